"""Find the file that a table means, though it was written on another machine."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

from data_prep.audio import choose_recording
from data_prep.reading import stamp

# An absolute path, a Windows drive, or SpeechBrain's $data_root and {data_root}.
ROOTED = re.compile(r"/|[A-Za-z]:/|\$\w+/|\{\w+\}/")
AUDIO_FOLDERS = ("audio", "clips", "wav", "wavs", "recordings")


def find_audio(folder: str, written: str) -> Path:
    """The first place where the file exists, or else the place that the path plainly names."""
    written = written.strip().replace("\\", "/")
    plain = os.path.normpath(os.path.join(folder, written))
    if not written or os.path.isfile(plain):
        return Path(plain)
    return Path(os.path.abspath(next(filter(None, map(_recording_at, _places(folder, written))), plain)))


def _recording_at(place: str) -> str | Path | None:
    """The path may lack its suffix."""
    if os.path.isfile(place):
        return place
    folder, stem = os.path.split(os.path.abspath(place))
    return choose_recording([Path(folder, name) for name in _names_by_stem(folder, stamp(folder)).get(stem, ())])


@lru_cache(4096)
def _names_by_stem(folder: str, version: object) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in next(os.walk(folder), ("", [], []))[2]:
        names.setdefault(os.path.splitext(name)[0], []).append(name)
    return names


def _places(folder: str, written: str) -> Iterator[str]:
    parts, roots = written.split("/"), [folder]
    if ROOTED.match(written):
        # The longest end of the path whose folder is here. A shorter one could name another speaker's 001.wav.
        roots.append(os.path.dirname(folder))  # for manifests that moved along with their corpus
        tails = (os.path.join(root, *parts[start:]) for start in range(1, len(parts) - 1) for root in roots)
        if place := next((path for path in chain([written], tails) if os.path.isdir(os.path.dirname(path))), None):
            yield place
            return
    elif len(parts) > 1:
        yield from (os.path.join(folder, written), written)  # Kaldi and lhotse start from the working directory
        return
    yield from (os.path.join(folder, name, parts[-1]) for name in ("", *AUDIO_FOLDERS))
