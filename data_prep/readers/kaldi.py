"""A Kaldi data folder: `wav.scp` and `text`, with `utt2spk`, `segments` and `spk2*` where they exist."""

from functools import cache
from pathlib import Path

from data_prep.audio import measure_audio
from data_prep.clips import Clip
from data_prep.errors import InputError, refuse
from data_prep.files import read_keyed_lines, resolve_path

Entries = dict[str, tuple[int, str]]


def read_kaldi(folder: Path) -> list[Clip]:
    recordings, texts = _recordings(folder), read_keyed_lines(folder / "text")
    has_segments, has_speakers = (folder / "segments").exists(), (folder / "utt2spk").exists()
    sources = _segments(folder, recordings) if has_segments else {key: (wav, None) for key, wav in recordings.items()}
    speakers = read_keyed_lines(folder / "utt2spk") if has_speakers else {}
    listing = "segments" if has_segments else "wav.scp"
    refuse(
        f"The files of {folder} do not list the same clips. Add or remove these lines:",
        [f"text, line {line}: '{key}' is not in {listing}" for key, (line, _) in texts.items() if key not in sources]
        + [f"{listing}: '{key}' is not in text" for key in sources if key not in texts],
    )
    traits = {
        file.name.removeprefix("spk2"): read_keyed_lines(file)
        for file in sorted(folder.glob("spk2*"))
        if file.name != "spk2utt" and not file.suffix
    }
    clips = []
    for key, (line, text) in texts.items():
        speaker, (wav, segment) = _value(speakers, key), sources[key]
        groups = {name: _value(entries, speaker) for name, entries in traits.items()}
        clips.append(Clip(key, wav, text, speaker, groups, segment, origin=f"{folder / 'text'}, line {line}"))
    return clips


def _value(entries: Entries, key: str) -> str:
    return entries[key][1] if key in entries else ""


def _recordings(folder: Path) -> dict[str, Path]:
    entries = read_keyed_lines(folder / "wav.scp")
    refuse(
        f"{folder / 'wav.scp'} holds commands, which are never run. Put the audio file's path in their place:",
        [f"line {line}: {value}" for line, value in entries.values() if value.endswith("|")],
    )
    # Kaldi itself reads relative paths from the working directory; a folder that was shared means its own.
    return {
        key: inside if (inside := resolve_path(folder, value)).exists() or not Path(value).exists() else Path(value)
        for key, (_, value) in entries.items()
    }


def _segments(folder: Path, recordings: dict[str, Path]) -> dict[str, tuple[Path, tuple[int, int] | None]]:
    measure = cache(measure_audio)
    sources: dict[str, tuple[Path, tuple[int, int] | None]] = {}
    for key, (line, value) in read_keyed_lines(folder / "segments").items():
        try:
            recording, start, end = value.split()
            samples, rate = measure(recordings[recording])
            stop = samples if float(end) == -1 else round(float(end) * rate)
            sources[key] = recordings[recording], (round(float(start) * rate), stop)
        except (ValueError, KeyError, OverflowError) as error:
            raise InputError(
                f"{folder / 'segments'}, line {line}: expected an id, a recording of wav.scp, and two times in seconds."
            ) from error
    return sources
