"""ELAN, Praat, SRT and WebVTT files, each as tiers of timed text."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from data_prep.errors import InputError
from data_prep.files import read_text

CUE_TIME = re.compile(r"^\d+:\d+:\d+[.,]\d+", re.MULTILINE)
Span = tuple[float | None, float | None, str]
"""Start and end in seconds, where they are known, and the text."""


@dataclass(frozen=True)
class Tier:
    name: str
    spans: list[Span]
    speaker: str = ""


@dataclass(frozen=True)
class Annotations:
    tiers: list[Tier]
    all_speech: bool
    """Whether the file itself shows that each tier is a transcript, and not a translation or a gloss."""
    media: dict[str, float] = field(default_factory=dict)
    """The recordings that the file links to, and where in each its time 0 lies."""


def parse_elan(path: Path) -> Annotations:
    from pympi import Eaf

    eaf, tiers, dependent = Eaf(str(path), suppress_version_warning=True), [], False
    for name in eaf.get_tier_names():
        settings = eaf.get_parameters_for_tier(name)
        parts = defaultdict(list)  # the words of a subdivided tier share their parent's times
        for start, end, text, *_ in eaf.get_annotation_data_for_tier(name):
            if text.strip():
                parts[start, end].append(text)
        if spans := [(_seconds(start), _seconds(end), " ".join(texts)) for (start, end), texts in parts.items()]:
            parent = eaf.get_parameters_for_tier(settings["PARENT_REF"]) if settings.get("PARENT_REF") else {}
            tiers.append(Tier(name, spans, settings.get("PARTICIPANT") or parent.get("PARTICIPANT") or ""))
            dependent |= bool(parent)
    media = {
        unquote(link[key]).removeprefix("file://"): int(link.get("TIME_ORIGIN") or 0) / 1000
        for link in sorted(eaf.media_descriptors, key=lambda link: not link.get("MIME_TYPE", "").startswith("audio"))
        for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
        if link.get(key)
    }
    one_for_each = not dependent and len({tier.speaker for tier in tiers} - {""}) == len(tiers)
    return Annotations(tiers, len(tiers) == 1 or one_for_each, media)


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def parse_textgrid(path: Path) -> Annotations:
    from praatio import textgrid

    grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    tiers = [
        Tier(t.name, list(map(tuple, t.entries))) for t in grid.tiers if t.tierType == "IntervalTier" and t.entries
    ]
    return Annotations(tiers, len(tiers) == 1)


def parse_subtitles(path: Path) -> Annotations:
    """A WebVTT voice is a tier and its speaker."""
    import webvtt

    subtitles = webvtt.from_buffer(io.StringIO(read_text(path)), path.suffix.lower()[1:])
    if subtitles.parse_issues:
        raise InputError("; ".join(map(str, subtitles.parse_issues[:5])))
    by_voice = defaultdict(list)
    for caption in subtitles.captions:
        if CUE_TIME.search(caption.text):  # the parser takes a mistyped cue for more text of the one before
            raise InputError(f"the cue after the one at {caption.start} has a mistyped line of times")
        if len(set(caption.voices)) > 1:
            raise InputError(f"the cue at {caption.start} has several voices")
        start, end = (_seconds(time.in_milliseconds()) for time in (caption.start_time, caption.end_time))
        by_voice[next(iter(caption.voices), "")].append((start, end, caption.text))
    return Annotations([Tier(voice or "subtitles", spans, voice) for voice, spans in by_voice.items()], True)
