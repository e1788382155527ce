"""LibriSpeech's folders: `SPEAKER-CHAPTER.trans.txt` beside one FLAC file for each line."""

from pathlib import Path

from data_prep.clips import Clip
from data_prep.files import read_keyed_lines


def read_librispeech(transcripts: list[Path]) -> list[Clip]:
    clips = []
    for file in transcripts:
        speaker, _, chapter = file.name.removesuffix(".trans.txt").partition("-")
        for id, (line, text) in read_keyed_lines(file).items():
            clips.append(
                Clip(id, file.parent / f"{id}.flac", text, speaker, {"chapter": chapter}, origin=f"{file}, line {line}")
            )
    return clips
