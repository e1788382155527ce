"""A corpus at a glance."""

import statistics
import unicodedata
from collections import Counter

from data_prep.clip_tags import TAGS, has_tags
from data_prep.clips import Clip, Omission
from data_prep.counting import counted
from data_prep.splits import count_speakers

SHOWN_VALUES = 12
SHOWN_CHARACTERS = 200
LONG_SECONDS = 30


def size(clips: list[Clip]) -> str:
    speakers, seconds = count_speakers(clips), sum(clip.duration for clip in clips)
    length = f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"
    return f"{counted(len(clips), 'clip')}, {length}, {counted(speakers, 'speaker') if speakers else 'no speaker ids'}"


def describe(clips: list[Clip]) -> list[str]:
    durations = sorted(clip.duration for clip in clips)
    long = sum(duration > LONG_SECONDS for duration in durations)
    lengths = f"Clip length: {durations[0]:.1f} to {durations[-1]:.1f} s, median {statistics.median(durations):.1f} s"
    lines = [size(clips), f"{lengths}; {long:,} over {LONG_SECONDS} s" if long else lengths]
    for name in dict.fromkeys(name for clip in clips for name in clip.groups):
        if name == TAGS and has_tags(clips[0]):
            labels = Counter(label for clip in clips for label in clip.groups[TAGS].split())
            lines.append(f"Words by language: {_values(labels)}")
        elif name != "split":
            lines.append(f"Group {name}: {_values(Counter(clip.groups.get(name, '') for clip in clips))}")
    return [*lines, _characters(clips)]


def _values(counts: Counter[str]) -> str:
    if len(counts) > SHOWN_VALUES or max(map(len, counts)) > 40:
        return counted(len(counts), "value")
    return ", ".join(f"{value or '(not given)'} ({count:,})" for value, count in counts.most_common())


def _characters(clips: list[Clip]) -> str:
    used: set[str] = set()
    for clip in clips:
        used.update(clip.text)
    shown = [
        f"◌{char}" if unicodedata.category(char)[0] == "M" else char if char.isprintable() else f"U+{ord(char):04X}"
        for char in sorted(used - {" "})
    ]
    return f"Characters ({len(shown)}): {' '.join(shown[:SHOWN_CHARACTERS])}{' …' * (len(shown) > SHOWN_CHARACTERS)}"


def describe_omissions(left_out: list[Omission], file: str) -> list[str]:
    reasons = Counter(omission.reason for omission in left_out).most_common()
    return [f"Left out, and listed in {file}: {'; '.join(f'{why} ({n:,})' for why, n in reasons)}."] if reasons else []
