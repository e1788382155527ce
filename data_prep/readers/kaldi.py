"""A Kaldi data folder: `wav.scp` and `text`, with `utt2spk`, `segments` and `spk2*` where they exist."""

import math
from pathlib import Path

from data_prep.audio_paths import find_audio
from data_prep.clips import Clip
from data_prep.files import read_keyed_lines
from data_prep.readers.table import group_name
from data_prep.reading import Reading

Entries = dict[str, tuple[int, str]]


def read_kaldi(folder: Path, reading: Reading) -> list[Clip]:
    recordings, texts = read_keyed_lines(folder / "wav.scp"), read_keyed_lines(folder / "text")
    segments, speakers = (
        read_keyed_lines(file) if file.exists() else {} for file in (folder / "segments", folder / "utt2spk")
    )
    if all(key == speaker for key, (_, speaker) in speakers.items()):  # Kaldi's way to say that they are unknown
        speakers = {}
    traits = {
        group_name(file.name.removeprefix("spk2")): read_keyed_lines(file)
        for file in sorted(folder.glob("spk2*"))
        if file.name != "spk2utt" and not file.suffix
    }
    listing, listed = ("segments", segments) if segments else ("wav.scp", recordings)
    for key, (line, _) in texts.items():
        if key not in listed:
            reading.fault(f"{folder / 'text'}, line {line}", key, "missing audio", f"Add '{key}' to {listing}.")
    clips = []
    for key, (line, value) in listed.items():
        origin = f"{folder / listing}, line {line}"
        try:
            recording, times = _segment(value) if segments else (key, None)
            written = recordings[recording][1]
        except ValueError, KeyError:
            reading.fault(
                origin, key, "unreadable segment", "Write an id, a recording of wav.scp and two times in seconds."
            )
            continue
        if written.endswith("|"):
            reading.fault(origin, key, "command in wav.scp", "Commands are never run. Put the audio file's path there.")
            continue
        speaker = _value(speakers, key)
        groups = {name: _value(entries, speaker) for name, entries in traits.items()}
        clips.append(
            Clip(key, find_audio(str(folder), written), _value(texts, key), speaker, groups, origin=origin, times=times)
        )
    return clips


def _value(entries: Entries, key: str) -> str:
    return entries[key][1] if key in entries else ""


def _segment(value: str) -> tuple[str, tuple[float, float]]:
    recording, start, end = value.split()
    if not math.isfinite(float(start) + float(end)):
        raise ValueError(value)
    return recording, (float(start), math.inf if float(end) == -1 else float(end))
