"""One language of a Common Voice release."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Clip
from data_prep.readers.table import read_clip_table
from data_prep.reading import Reading

SPLITS = ("train", "dev", "test")
BOOKKEEPING = ("up_votes", "down_votes", "locale", "segment", "sentence_id", "sentence_domain")


def is_release(names: Collection[str]) -> bool:
    return "clips" in names and ("validated.tsv" in names or all(f"{split}.tsv" in names for split in SPLITS))


def read_common_voice(folder: Path, reading: Reading) -> list[Clip]:
    files = [folder / f"{split}.tsv" for split in SPLITS]
    if not all(map(_has_rows, files)):
        return read_clip_table(folder / "validated.tsv", reading, BOOKKEEPING)
    reading.note("Common Voice's own train, dev and test are used. For every validated clip, pass validated.tsv.")
    return [
        replace(clip, groups={**clip.groups, "split": file.stem})
        for file in files
        for clip in read_clip_table(file, reading, BOOKKEEPING)
    ]


def _has_rows(file: Path) -> bool:
    """A small language's splits hold only their header."""
    if not file.exists():
        return False
    with file.open("rb") as lines:
        return bool(lines.readline() and lines.readline().strip())
