"""Time-aligned transcripts as tiers of timed text, and the reader of SRT and WebVTT files."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import read_text

# Where `manyvoices transcribe` wrote no text, it says why on a tier of this name, or in a cue that starts so.
GAPS_TIER, GAP_CUE = "untranscribed", "[untranscribed:"
CUE_TIME = re.compile(r"^\d+:\d+:\d+[.,]\d+", re.MULTILINE)
Span = tuple[float | None, float | None, str]
"""Start and end in seconds, where they are known, and the text."""


@dataclass(frozen=True)
class Tier:
    name: str
    spans: list[Span]
    speaker: str = ""
    type: str = ""
    """ELAN's linguistic type."""


@dataclass(frozen=True)
class Annotations:
    tiers: list[Tier]
    """Those that hold text."""
    speech: list[Tier]
    """The transcripts, where the file itself tells them from translations and glosses."""
    media: dict[str, float] = field(default_factory=dict)
    """The recordings that the file links to, and where in each its time 0 lies."""


def parse_subtitles(path: Path) -> Annotations:
    """A WebVTT voice is a tier and its speaker."""
    import webvtt

    subtitles = webvtt.from_buffer(io.StringIO(read_text(path)), path.suffix.lower()[1:])
    if subtitles.parse_issues:
        raise InputError("; ".join(map(str, subtitles.parse_issues[:5])))
    by_voice: dict[str, list[Span]] = defaultdict(list)
    for caption in subtitles.captions:
        if CUE_TIME.search(caption.text):  # the parser takes a mistyped cue for more text of the one before
            raise InputError(f"the cue after the one at {caption.start} has a mistyped line of times")
        if len(set(caption.voices)) > 1:
            raise InputError(f"the cue at {caption.start} has several voices")
        start, end = (time.in_milliseconds() / 1000 for time in (caption.start_time, caption.end_time))
        if not caption.text.startswith(GAP_CUE):
            by_voice[next(iter(caption.voices), "")].append((start, end, caption.text))
    tiers = [Tier(voice or "subtitles", spans, voice) for voice, spans in by_voice.items()]
    return Annotations(tiers, tiers)
