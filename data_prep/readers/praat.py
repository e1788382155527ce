"""Praat's TextGrids, in each form that it saves: text, short text, chronological text and binary."""

import io
import re
import struct
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.readers.annotations import GAPS_TIER, Annotations, Span, Tier

BINARY = b"ooBinaryFile\x08TextGrid"
CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
# How such a file starts in each of the encodings that Praat writes.
CHRONOLOGICAL_STARTS = {
    CHRONOLOGICAL.encode(): "utf-8",
    **{f"\ufeff{CHRONOLOGICAL}".encode(codec): codec for codec in ("utf-8", "utf-16-be", "utf-16-le")},
}
# A string, a comment, or a number.
TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\r\n]*|(\S+)')
WIDE_STRING = 0xFFFF
Tiers = list[tuple[str, list[Span]]]


def parse_textgrid(path: Path) -> Annotations:
    from praatio.utilities.errors import PraatioException

    content = path.read_bytes()
    codec = next((codec for start, codec in CHRONOLOGICAL_STARTS.items() if content.startswith(start)), None)
    try:
        if content.startswith(BINARY):
            found = _binary(io.BytesIO(content[len(BINARY) :]))
        else:
            found = _chronological(content.decode(codec)) if codec else _text(path)
    except PraatioException as error:
        raise InputError(" ".join(str(error).split())) from error
    except UnicodeError as error:
        raise InputError("it is not Unicode text. In Praat's 'Text writing settings', choose UTF-8") from error
    except (LookupError, ValueError, AttributeError, StopIteration, struct.error) as error:
        raise InputError("it is cut short, or is no TextGrid. In Praat, use 'Save as text file'") from error
    tiers: dict[str, Tier] = {}
    for name, spans in found:
        unique = next(other for other in (name, *(f"{name}_{n + 2}" for n in range(len(tiers)))) if other not in tiers)
        tiers[unique] = Tier(unique, [span for span in spans if span[2].strip()])
    filled = [tier for tier in tiers.values() if tier.spans]
    spoken = [tier for tier in filled if tier.name != GAPS_TIER]
    return Annotations(filled, spoken if len(spoken) == 1 else [])


def _text(path: Path) -> Tiers:
    from praatio import textgrid

    grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    return [(tier.name, list(map(tuple, tier.entries))) for tier in grid.tiers if tier.tierType == "IntervalTier"]


def _chronological(text: str) -> Tiers:
    """The tiers are declared first. Each entry then gives its tier's number, its one or two times and its text."""
    matches = TOKEN.finditer(text.removeprefix("\ufeff"))
    tokens = (match[2] or match[1].replace('""', '"') for match in matches if match.lastindex)

    def take(count: int) -> list[str]:
        return [next(tokens) for _ in range(count)]

    declared = [take(4) for _ in range(int(take(4)[-1]))]
    spans: dict[int, list[Span]] = {number: [] for number in range(1, len(declared) + 1)}
    for number in map(int, tokens):
        if declared[number - 1][0] == "IntervalTier":
            start, end, label = take(3)
            spans[number].append((float(start), float(end), label))
        else:
            take(2)
    return [(name, spans[number]) for number, (_, name, _, _) in enumerate(declared, 1)]


def _binary(file: io.BytesIO) -> Tiers:
    def unpack(layout: str) -> tuple:
        return struct.unpack(f">{layout}", file.read(struct.calcsize(f">{layout}")))

    def string() -> str:
        if (length := unpack("H")[0]) != WIDE_STRING:
            return unpack(f"{length}s")[0].decode("latin-1")
        units = b""
        for _ in range(unpack("H")[0]):  # it counts characters, and one outside the basic plane takes two units
            units += unpack("2s")[0]
            if 0xD8 <= units[-2] <= 0xDB:
                units += unpack("2s")[0]
        return units.decode("utf-16-be")

    tiers: Tiers = []
    *_, has_tiers = unpack("dd?")
    for _ in range(unpack("i")[0] if has_tiers else 0):
        is_intervals = unpack(f"{unpack('B')[0]}s")[0] == b"IntervalTier"
        name, (*_, count) = string(), unpack("ddi")
        entries: list[Any] = [(*unpack("dd" if is_intervals else "d"), string()) for _ in range(count)]
        tiers.append((name, entries if is_intervals else []))
    return tiers
