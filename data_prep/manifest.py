"""Manifests: `ID,duration,wav,spk_id,wrd`, then `start`, `stop` for segments, then the groups."""

import os
from collections.abc import Sequence
from pathlib import Path

from data_prep.clips import Clip, Omission
from data_prep.tables import for_speechbrain, write_rows, write_table


def write_manifest(path: Path, clips: Sequence[Clip], root: Path | None = None) -> None:
    """For SpeechBrain's loader. `root` is the folder that moves as a whole, which it takes as `data_root`."""
    columns = {name: for_speechbrain(cells, name == "ID") for name, cells in manifest_columns(clips, root).items()}
    columns["wav"] = [wav if os.path.isabs(wav) or not root else f"$data_root/{wav}" for wav in columns["wav"]]
    write_rows(path, [columns, *zip(*columns.values(), strict=True)])


def manifest_columns(clips: Sequence[Clip], folder: Path | None) -> dict[str, list[str]]:
    """Audio inside `folder` gets a path from there, so that the folder can move."""
    inside, paths = f"{folder.resolve()}{os.sep}" if folder else "", (str(clip.wav) for clip in clips)
    columns = {
        "ID": [clip.id for clip in clips],
        "duration": [f"{clip.duration:.3f}" for clip in clips],
        "wav": [path.removeprefix(inside) for path in paths],
        "spk_id": [clip.speaker for clip in clips],
        "wrd": [clip.text for clip in clips],
    }
    if any(clip.segment for clip in clips):
        for index, name in enumerate(("start", "stop")):
            columns[name] = [str(clip.segment[index]) if clip.segment else "" for clip in clips]
    for name in dict.fromkeys(name for clip in clips for name in clip.groups):
        columns.setdefault(name, [clip.groups.get(name, "") for clip in clips])
    columns.pop("split", None)  # a manifest's name says its part, and the corpus's own split may have been replaced
    return columns


def write_omissions(path: Path, omissions: Sequence[Omission]) -> None:
    fields = {"ID": "id", "reason": "reason", "origin": "origin", "detail": "detail"}
    write_table(path, {column: [getattr(omission, name) for omission in omissions] for column, name in fields.items()})
