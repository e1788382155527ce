"""Transcripts in text files: Kaldi `text`, `trn`, or a sentence on each line with no id."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from data_prep.counting import counted
from data_prep.errors import InputError, refuse
from data_prep.files import read_keyed_lines, read_text

LINE_KINDS = ("ids", "sentences")
TRN_LINE = re.compile(r"(.*)\((\S+)\)\s*")
# A first word with a digit or a sign that words lack, or one that a tab follows.
STARTS_WITH_ID = re.compile(r"\s*(?:\S*[\d_/\\]|\S+\t|\S+\.\w\w)")
TONE_NUMBERED = re.compile(r"(?:[^\d_/\\]+\d{1,3})+\W*$")
USUAL_SHARE = 0.9
SAMPLED_LINES = 200


def read_with_ids(path: Path) -> tuple[dict[str, str], bool]:
    """Each id's transcript, and whether the file is `trn`."""
    lines = [(number, TRN_LINE.fullmatch(line)) for number, line in enumerate(_lines(path), 1) if line.strip()]
    texts = {match[2]: match[1].strip() for _, match in lines if match}
    if not _is_trn(path, _filled(path)):
        return {id: text for id, (_, text) in read_keyed_lines(path).items()}, False
    counts = Counter(match[2] for _, match in lines if match)
    wrong = [f"line {number}" for number, match in lines if not match or counts[match[2]] > 1]
    refuse(f"{path}: each line must end in an id of its own, in brackets. These do not:", wrong)
    return texts, True


def are_sentences(paths: Sequence[Path]) -> bool:
    """Whether the lines have no ids. Where their first words would do as ids, and look like none, it asks."""
    files = [_filled(path) for path in paths]
    if any(map(_is_trn, paths, files, strict=True)):
        return False
    marked = sum(map(bool, map(STARTS_WITH_ID.match, files[0])))
    if marked >= USUAL_SHARE * len(files[0]) and not _start_with_tone_numbers(files[0]):
        return False
    ours, *theirs = (Counter(line.split(maxsplit=1)[0] for line in lines) for lines in files)
    if len(ours) == ours.total() and any(len(ours & words) >= USUAL_SHARE * len(ours) for words in theirs):
        raise InputError(
            f"{paths[0]}: is '{next(iter(ours))}' the id of a clip, or the first word of its sentence? "
            "Pass --lines ids, or --lines sentences to compare the files line by line."
        )
    return True


def _start_with_tone_numbers(lines: list[str]) -> bool:
    """In `ni3 hao3`, the first word is like the others. Ids such as utt1 and utt2 differ in their numbers alone."""
    rows = [line.split() for line in lines[:SAMPLED_LINES]]
    firsts, others = [row[0] for row in rows], [word for row in rows for word in row[1:]]
    are_numbered = (sum(map(bool, map(TONE_NUMBERED.match, words))) > len(words) / 2 for words in (firsts, others))
    return all(are_numbered) and len({re.sub(r"\d", "", word) for word in firsts}) > 1


def read_sentences(paths: Sequence[Path]) -> tuple[list[str], list[list[str]]]:
    """The numbers of the lines that any file fills, and those lines of each file. A blank one is an empty text."""
    files = [_lines(path) for path in paths]
    last = max((number for lines in files for number, line in enumerate(lines, 1) if line.strip()), default=0)
    if any(len(lines) < last for lines in files):
        lengths = ", ".join(
            f"{path} has {counted(len(lines), 'line')}" for path, lines in zip(paths, files, strict=True)
        )
        raise InputError(
            f"The files are compared line by line, but {lengths}. Leave a blank line for an empty transcript. "
            "If each line starts with an id, pass --lines ids."
        )
    rows = [row for row in range(last) if any(lines[row].strip() for lines in files)]
    return [f"line {row + 1}" for row in rows], [[lines[row].strip() for row in rows] for lines in files]


def _lines(path: Path) -> list[str]:
    return read_text(path).removesuffix("\n").split("\n")


def _filled(path: Path) -> list[str]:
    return [line for line in _lines(path) if line.strip()]


def _is_trn(path: Path, lines: list[str]) -> bool:
    return path.suffix.lower() == ".trn" or (bool(lines) and all(map(TRN_LINE.fullmatch, lines)))
