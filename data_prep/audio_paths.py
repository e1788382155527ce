"""Find the file that a table means, though it was written on another machine."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

# An absolute path, a Windows drive, or SpeechBrain's $data_root and {data_root}.
ROOTED = re.compile(r"/|[A-Za-z]:/|\$\w+/|\{\w+\}/")
AUDIO_FOLDERS = ("audio", "clips", "wav", "wavs", "recordings")
IMPLIED_SUFFIXES = ("", ".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus")


def find_audio(folder: str, written: str) -> Path:
    """The first place where the file exists, or else the place that the path plainly names."""
    written = written.strip().replace("\\", "/")
    plain = os.path.normpath(os.path.join(folder, written))
    if not written or os.path.isfile(plain):
        return Path(plain)
    others = (place + suffix for place in _places(folder, written) for suffix in IMPLIED_SUFFIXES)
    return Path(os.path.abspath(next(filter(os.path.isfile, others), plain)))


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
