"""Find the file that a table means, though it was written on another machine."""

import os
import re
from collections.abc import Iterator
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
    parts = written.split("/")
    tails = [written]
    if ROOTED.match(written):
        # Where the path's own folder exists, the file is missing from it; a namesake elsewhere is another clip.
        tails += [] if os.path.isdir(os.path.dirname(written)) else ["/".join(parts[i:]) for i in range(1, len(parts))]
    for tail in tails:
        yield os.path.join(folder, tail)
        if "/" not in tail:
            yield from (os.path.join(folder, name, tail) for name in AUDIO_FOLDERS)
    if len(parts) > 1:
        yield written  # Kaldi and lhotse write paths from the working directory
