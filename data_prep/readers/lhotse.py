"""lhotse manifests: cuts, or supervisions beside their recordings. lhotse itself would import torch."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.audio_paths import find_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import json_lines
from data_prep.readers.table import group_name
from data_prep.reading import Reading
from data_prep.splits import split_name

MANIFEST = re.compile(r"(.*[._-])?(cuts|supervisions)([._-].*)?\.jsonl(\.gz)?")


def is_manifest(path: Path) -> bool:
    return bool(MANIFEST.fullmatch(path.name))


def read_lhotse(files: list[Path], reading: Reading) -> list[Clip]:
    clips = []
    for file in [file for file in files if "supervisions" in file.name] or files:
        split = {"split": name} if (name := split_name(file.name)) else {}
        recordings = _recordings(file) if "supervisions" in file.name else None
        for line, entry in json_lines(file):
            origin = f"{file}, line {line}"
            try:
                clips += [_clip(*parts, file.parent, split, origin) for parts in _supervisions(entry, recordings)]
            except KeyError, TypeError, ValueError, StopIteration:
                fix = "Only plain audio files are read: no commands, addresses, mixes, transforms or single channels."
                reading.fault(origin, str(entry.get("id", "")), "unsupported lhotse entry", fix)
    return clips


def _recordings(supervisions: Path) -> dict[str, Any]:
    file = supervisions.with_name(supervisions.name.replace("supervisions", "recordings"))
    if not file.exists():
        raise InputError(f"{supervisions} needs {file.name} beside it.")
    return {entry.get("id", ""): entry for _, entry in json_lines(file)}


def _supervisions(entry: dict[str, Any], recordings: dict[str, Any] | None) -> Iterator[tuple[Any, Any, float]]:
    """Each supervision with its recording and its start there. In a cut, times count from the cut's start."""
    if recordings is not None:
        yield entry, recordings[entry["recording_id"]], entry["start"]
    else:
        for supervision in entry["supervisions"]:
            yield supervision, entry["recording"], entry["start"] + supervision["start"]


def _clip(supervision: Any, recording: Any, start: float, folder: Path, split: dict[str, str], origin: str) -> Clip:
    channel = supervision.get("channel", 0)
    source = next(
        s for s in recording["sources"] if (channel[0] if isinstance(channel, list) else channel) in s["channels"]
    )
    # Resampling keeps the times and the words; speed and other transforms do not.
    if source["type"] != "file" or any(step["name"] != "Resample" for step in recording.get("transforms") or ()):
        raise ValueError(origin)
    if len(source["channels"]) > 1 and channel not in (0, source["channels"]):  # a mix-down would add other voices
        raise ValueError(origin)
    traits = {name: supervision.get(name) for name in ("gender", "language")} | (supervision.get("custom") or {})
    groups = {group_name(name): str(value) for name, value in traits.items() if isinstance(value, str | int | float)}
    wav, times = find_audio(str(folder), source["source"]), (float(start), float(start + supervision["duration"]))
    text, speaker = supervision.get("text") or "", str(supervision.get("speaker") or "")
    return Clip(str(supervision["id"]), wav, text, speaker, groups | split, origin=origin, times=times)
