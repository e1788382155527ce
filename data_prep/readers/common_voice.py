"""One language of a Common Voice release, scripted or spontaneous."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Clip, Omission
from data_prep.counting import counted
from data_prep.markup import READ_ALOUD
from data_prep.readers.table import read_clip_table
from data_prep.reading import Reading
from data_prep.splits import own_split_names, split_name
from data_prep.tables import read_table

SPLITS = ("train", "dev", "test")
BOOKKEEPING = ("up_votes", "down_votes", "locale", "segment", "sentence_id", "sentence_domain")
SPONTANEOUS = re.compile(r"ss-corpus-(.+)\.tsv", re.IGNORECASE)
SPONTANEOUS_BOOKKEEPING = (
    "prompt_id", "prompt", "votes", "prompt_upvotes", "prompt_reports", "is_edited", "char_per_sec", "quality_tags",
)  # fmt: skip


def is_release(names: Collection[str]) -> bool:
    return "clips" in names and ("validated.tsv" in names or all(f"{split}.tsv" in names for split in SPLITS))


def read_common_voice(folder: Path, reading: Reading) -> list[Clip]:
    files = [folder / f"{split}.tsv" for split in SPLITS]
    if not all(map(_has_rows, files)):
        return read_release_table(folder / "validated.tsv", reading)
    reading.note("Common Voice's own train, dev and test are used. For every validated clip, pass validated.tsv.")
    return [
        replace(clip, groups={**clip.groups, "split": file.stem})
        for file in files
        for clip in read_release_table(file, reading)
    ]


def is_release_table(path: Path) -> bool:
    return path.suffix == ".tsv" and is_release([entry.name for entry in path.parent.iterdir()])


def read_release_table(path: Path, reading: Reading) -> list[Clip]:
    reading.markup = READ_ALOUD
    return read_clip_table(path, reading, BOOKKEEPING)


def is_spontaneous(path: Path) -> bool:
    return bool(SPONTANEOUS.fullmatch(path.name))


def read_spontaneous(file: Path, reading: Reading) -> list[Clip]:
    """Its table also lists the answers that nobody has transcribed yet."""
    reports = file.with_name(SPONTANEOUS.sub(r"ss-reported-audios-\1.tsv", file.name))
    reported = set()
    if _has_rows(reports):
        table = read_table(reports, ["audio_file"])
        reported = {Path(cell.strip()).name for cell in table.columns[table.require(["audio_file"], "the audio files")]}
    clips = []
    for clip in read_clip_table(file, reading, SPONTANEOUS_BOOKKEEPING):
        if clip.wav.name in reported:
            reading.left_out.append(Omission(clip.origin, clip.id, "reported by a listener", f"See {reports.name}."))
        elif not clip.text.strip():
            reading.left_out.append(Omission(clip.origin, clip.id, "not transcribed yet"))
        else:
            clips.append(clip)
    return _all_assigned(clips, reading) if reading.options.own_split and own_split_names(clips) else clips


def _all_assigned(clips: list[Clip], reading: Reading) -> list[Clip]:
    """The release puts only reviewed transcripts in a part. The rest can be trained on."""
    parts = [split_name(clip.groups["split"]) for clip in clips]
    held_out = {clip.speaker for clip, part in zip(clips, parts, strict=True) if part in ("valid", "test")}
    kept, joined = [], 0
    for clip, part in zip(clips, parts, strict=True):
        if part:
            kept.append(clip)
        elif clip.speaker in held_out:
            reading.left_out.append(Omission(clip.origin, clip.id, "in no part, and by a held-out speaker"))
        else:
            kept.append(replace(clip, groups={**clip.groups, "split": "train"}))
            joined += 1
    if joined:
        reading.note(f"Training also gets {counted(joined, 'transcribed clip')} that Common Voice has put in no part.")
    return kept


def _has_rows(file: Path) -> bool:
    """A small language's splits hold only their header."""
    if not file.exists():
        return False
    with file.open("rb") as lines:
        return bool(lines.readline()) and any(map(bytes.strip, lines))
