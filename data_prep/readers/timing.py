"""Where in its recording a table's row lies. Each column of times has its own unit."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from data_prep.errors import InputError
from data_prep.tables import Table

SECONDS, MILLISECONDS, MINUTES, SAMPLES = "seconds", "milliseconds", "minutes", "samples"
UNITS = {
    # ELAN's exports have "Begin Time - ss.msec" and "Begin Time - hh:mm:ss.ms".
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "ssmsec", "hhmmss", "hhmmssms", "mmss"), SECONDS),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), MILLISECONDS),
    **dict.fromkeys(("min", "mins", "minutes"), MINUTES),
    **dict.fromkeys(("sample", "samples"), SAMPLES),
}
IN_SECONDS = {SECONDS: 1, MILLISECONDS: 0.001, MINUTES: 60}
WORDS = {
    "start": ("start", "begin", "beginning", "beg", "onset", "from", "tmin", "xmin", "sttime"),
    "end": ("end", "stop", "finish", "to", "until", "tmax", "xmax", "entime"),
    "duration": ("duration", "length", "dur"),
    "offset": ("offset",),
}
ROLES = {word: role for role, words in WORDS.items() for word in words}
# Without spaces and punctuation: "Start (s)", "begin_time", "segment_end_ms".
HEADER = re.compile(
    r"(?P<of>segment|seg|clip|chunk|utterance|utt|turn|interval|annotation|audio|speech)?(?:time|timestamp|ts|t)?"
    rf"(?P<word>{'|'.join(ROLES)})(?:time|timestamp|ts|at)?(?:in)?(?P<unit>{'|'.join(UNITS)})?"
)
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*([a-z]*)")
NUMBER_LIKE = re.compile(r"[-+.,]?\d[\d\s:;.,eE+-]*[a-z]{0,7}")
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
SPACED_THOUSANDS = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
MANIFEST = ["ID", "duration", "wav", "spk_id", "wrd"]
IN_MANIFESTS = re.compile(r"(start|begin|onset|offset|end|stop)(_?time)?(_m?s)?|duration", re.IGNORECASE)
LOOKED_AT = 1000
SAME_SECONDS = 0.011
SHORTEST_CLIP_MS = 100


@dataclass(frozen=True)
class _Column:
    name: str
    cells: Sequence[str]
    unit: str | None

    def at(self, row: int) -> float | None:
        """In seconds, or in samples where those are its unit."""
        if not (text := self.cells[row].strip()):
            return None
        text = text if text.isascii() and " " not in text else SPACED_THOUSANDS.sub("", text)
        if self.unit == SAMPLES:
            return int(text.removesuffix(".0"))
        if not (match := TIME.fullmatch(text)) or (match[4] and UNITS.get(match[4]) not in IN_SECONDS):
            raise ValueError(text)
        unit = SECONDS if match[2] else UNITS.get(match[4]) or self.unit or SECONDS
        number = float(match[3].replace(",", "."))
        is_ambiguous = unit == MILLISECONDS and THOUSANDS.fullmatch(match[3]) and self._may_group_thousands
        if is_ambiguous or not math.isfinite(number):
            raise ValueError(text)
        return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + number * IN_SECONDS[unit]

    @cached_property
    def _may_group_thousands(self) -> bool:
        """1.500 ms may be 1500, unless the column has such a number as 2500."""
        return not any(re.match(r"\s*\d{4}", cell) for cell in self.cells)

    def readable(self) -> dict[int, float]:
        """The first rows' values."""
        values = {}
        for row in range(min(LOOKED_AT, len(self.cells))):
            try:
                if (value := self.at(row)) is not None:
                    values[row] = value
            except ValueError:
                continue
        return values


class TimeFault(ValueError):
    """A row's fault, and its fix."""


class Timing:
    def __init__(self, table: Table, audio: str, taken: Collection[str | None]) -> None:
        """`taken` are the columns that have another role."""
        self.table = table
        found = _candidates(table, taken)
        self.columns = [column.name for columns in found.values() for column in columns]
        self.columns += [name for name in table.columns if _header(name) and not any(table.columns[name])]
        # "offset" is NeMo's start, and a phonetician's end.
        starts, ends = found["start"] or found["offset"], found["end"] or (found["offset"] if found["start"] else [])
        self.start, self.end = self._one(starts, "start"), self._one(ends, "end")
        self.duration = self._one(found["duration"], "duration") if self.start and not self.end else None
        if self.start and (self.end or self.duration):
            self._settle_units(self.start, found["duration"])
        else:
            self._check_whole_files(audio, taken)
            self.start = None

    def _one(self, columns: list[_Column], role: str) -> _Column | None:
        """ELAN exports each time in several units."""
        for other in columns[1:]:
            first, second = columns[0].readable(), other.readable()
            for row in sorted(first.keys() & second.keys()):
                if abs(first[row] - second[row]) > SAME_SECONDS:
                    raise InputError(
                        f"{self.table.where(row)}: which column holds the {role}, {_example(columns[0], row)} or "
                        f"{_example(other, row)}? Rename the other one, such as to 'other_{other.name}'."
                    )
        return next(iter(columns), None)

    def _settle_units(self, start: _Column, durations: list[_Column]) -> None:
        if self.end:
            shared = start.unit or self.end.unit or self._usual_unit(start, self.end, durations)
            self.start, self.end = replace(start, unit=shared), replace(self.end, unit=self.end.unit or shared)
        elif self.duration:
            self.start, unit = replace(start, unit=start.unit or SECONDS), self.duration.unit or start.unit or SECONDS
            if not self.duration.unit and max(self.duration.readable().values(), default=0) < SHORTEST_CLIP_MS:
                unit = SECONDS
            self.duration = replace(self.duration, unit=unit)
        if len({column.unit == SAMPLES for column in self._used.values()}) > 1:
            raise InputError(f"{self.table.path} has {self.describe()}. Give both in samples, or neither.")

    def _usual_unit(self, start: _Column, end: _Column, durations: list[_Column]) -> str:
        """A SpeechBrain manifest counts samples. A table in its style whose durations show seconds does not."""
        if (start.name, end.name) != ("start", "stop") or not _is_manifest(self.table):
            return SECONDS
        starts, ends, lengths = start.readable(), end.readable(), durations[0].readable() if durations else {}
        rows = starts.keys() & ends.keys() & lengths.keys()
        in_seconds = rows and all(math.isclose(ends[row] - starts[row], lengths[row], rel_tol=0.1) for row in rows)
        return SECONDS if in_seconds else SAMPLES

    def _check_whole_files(self, audio: str, taken: Collection[str | None]) -> None:
        """With no pair of columns, each row is a whole file. That must be what the table means."""
        table, files = self.table, self.table.columns[audio]
        lone, shares_files = self.start or self.end, 2 * len(set(files)) <= len(files)
        if lone and (shares_files or self.end or any(lone.readable().values())):
            lacking = "end" if self.start else "start"
            raise InputError(
                f"{table.path} has {lone.name!r} but no {lacking}. Where does each clip {lacking}? Add a column named "
                f"{lacking!r}, or rename the one that says so. If each row is a whole file, rename {lone.name!r}."
            )
        if shares_files:
            others = (name for name in table.columns if name not in taken)
            numeric = [name for name in others if _holds_times(table.columns[name])]
            varying = [name for name in numeric if len({*zip(files, table.columns[name], strict=True)}) > len({*files})]
            if len(varying) > 1:
                raise InputError(
                    f"{table.path} has several rows for each recording. Which of {', '.join(map(repr, varying))} give "
                    "the start and the end of a clip? Name them 'start' and 'end', or 'start_ms' and 'end_ms'."
                )

    @property
    def _used(self) -> dict[str, _Column]:
        roles = {"start": self.start, "end": self.end, "duration": self.duration}
        return {role: column for role, column in roles.items() if column}

    def describe(self) -> str:
        return ", ".join(f"{role} {column.name!r} in {column.unit}" for role, column in self._used.items())

    def of(self, row: int) -> tuple[tuple[int, int] | None, tuple[float, float] | None]:
        """In samples or in seconds. Both are None for a whole file."""
        if not self.start or not (closing := self.end or self.duration):
            return None, None
        try:
            first, last = self.start.at(row), closing.at(row)
        except ValueError as error:
            raise self._unreadable(row) from error
        if first is None:
            if self.end and last is not None:
                raise self._unreadable(row)
            return None, None
        if last is None:
            raise TimeFault("start with no end", f"Where does it end? Fill in {closing.name!r}.")
        last += 0 if self.end else first
        return ((int(first), int(last)), None) if self.start.unit == SAMPLES else (None, (first, last))

    def _unreadable(self, row: int) -> TimeFault:
        units = {column.unit for column in self._used.values()}
        form = "12500, with no commas or points" if units & {SAMPLES, MILLISECONDS} else "12.5 or 0:01:12.5"
        written = " and ".join(_example(column, row) for column in self._used.values())
        return TimeFault("unreadable times", f"It has {written}. Write times as {form}.")


def _candidates(table: Table, taken: Collection[str | None]) -> dict[str, list[_Column]]:
    """For each role, the columns that are equally likely."""
    headers = {name: match for name in table.columns if name not in taken and (match := _header(name))}
    if list(table.columns)[: len(MANIFEST)] == MANIFEST:  # it carries its corpus's other columns along as groups
        headers = {name: match for name, match in headers.items() if IN_MANIFESTS.fullmatch(name)}
    timed = {name: match for name, match in headers.items() if _holds_times(table.columns[name])}
    words = {match["word"] for match in timed.values()}
    if not {"from", "to"} <= words and not {"from", "until"} <= words:  # alone, these seldom mean times
        timed = {name: match for name, match in timed.items() if name.lower() not in ("from", "to", "until")}
    found = {}
    for role in WORDS:
        own = {name: match for name, match in timed.items() if ROLES[match["word"]] == role}
        best = [name for name in own if _rank(own[name]) == min(map(_rank, own.values()))]
        found[role] = [_Column(name, table.columns[name], UNITS.get(own[name]["unit"])) for name in best]
    return found


def _rank(header: re.Match[str]) -> tuple[bool, ...]:
    """A "turn_start" may be a place in some other recording, a "length" may count words, and samples need a rate."""
    return bool(header["of"]), header["word"] == "length", UNITS.get(header["unit"]) == SAMPLES


def _header(name: str) -> re.Match[str] | None:
    return HEADER.fullmatch(re.sub(r"[\W_]", "", name.lower()))


def _is_manifest(table: Table) -> bool:
    return "wav" in table.columns and bool(table.find(["duration", "length"]))


def _holds_times(cells: Sequence[str]) -> bool:
    """A column `from` may hold towns, and `onset` consonants."""
    return any(map(NUMBER_LIKE.fullmatch, islice(filter(None, map(str.strip, cells)), LOOKED_AT)))


def _example(column: _Column, row: int) -> str:
    return f"{column.name!r} ({column.cells[row].strip()[:20]!r})"
