"""Manifests: `ID,duration,wav,spk_id,wrd`, then `start`, `stop` for segments, then the groups."""

from collections.abc import Sequence
from pathlib import Path

from data_prep.clips import Clip
from data_prep.tables import write_table


def write_manifest(path: Path, clips: Sequence[Clip]) -> None:
    write_table(path, manifest_columns(clips, path.parent))


def manifest_columns(clips: Sequence[Clip], folder: Path) -> dict[str, list[str]]:
    """Audio inside `folder` gets a relative path and other audio an absolute one, so the folder can move."""
    folder = folder.resolve()
    columns = {
        "ID": [clip.id for clip in clips],
        "duration": [f"{clip.duration:.3f}" for clip in clips],
        "wav": [(c.wav.relative_to(folder) if c.wav.is_relative_to(folder) else c.wav).as_posix() for c in clips],
        "spk_id": [clip.speaker for clip in clips],
        "wrd": [clip.text for clip in clips],
    }
    if any(clip.segment for clip in clips):
        for index, name in enumerate(("start", "stop")):
            columns[name] = [str(clip.segment[index]) if clip.segment else "" for clip in clips]
    for name in dict.fromkeys(name for clip in clips for name in clip.groups):
        columns.setdefault(name, [clip.groups.get(name, "") for clip in clips])
    return columns
