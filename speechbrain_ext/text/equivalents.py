"""A user's accepted spellings: each line of a file lists forms that count as the same."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import read_text

Equivalents = Sequence[Sequence[str]]
SEPARATORS = "\t;,|"
QUOTED = re.compile('"[^"]*"')
THOUSANDS = re.compile(r"\d,\d{3}\b")


def read_equivalents(path: Path) -> Equivalents:
    """A CSV file with no header, in which each line may have any number of cells."""
    sets = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line.lstrip('"').startswith("#"):
            continue
        unquoted = QUOTED.sub("", line)
        separator = next((char for char in SEPARATORS if char in unquoted), ",")
        if '"' in unquoted or (separator == "," and THOUSANDS.search(unquoted)):
            raise InputError(f'{path}, line {number}: put a spelling that has a comma between quotes: "1,000", 1000')
        (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
        if forms := list(filter(None, map(str.strip, cells))):
            if len(forms) < 2:
                raise InputError(f"{path}, line {number}: list two or more spellings with commas between: okay, ok")
            sets.append(forms)
    return sets


def unifier(equivalents: Iterable[Sequence[str]]) -> Callable[[str], str]:
    """Writes each form as the first of its set. Sets that share a form are one set. All is normalised text."""
    standard: dict[str, str] = {}
    for written in equivalents:
        if forms := list(filter(None, written)):
            joined = [standard[form] for form in forms if form in standard]
            members = forms + ([form for form, first in standard.items() if first in joined] if joined else [])
            standard.update(dict.fromkeys(members, (joined or forms)[0]))
    if not standard:
        return str
    pattern = re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, sorted(standard, key=len, reverse=True)))})(?!\S)")
    return lambda text: pattern.sub(lambda match: standard[match[0]], text)
