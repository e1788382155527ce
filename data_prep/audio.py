"""Audio files as 16 kHz mono."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from data_prep.clips import Clip
from data_prep.errors import InputError

SAMPLE_RATE = 16000


def read_audio(clip: Clip) -> np.ndarray:
    start, stop = clip.segment or (0, None)
    try:
        samples, rate = soundfile.read(clip.wav, start=start, stop=stop, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise InputError(f"{clip.origin}: {_unreadable(clip.wav)}") from error
    mono = samples.mean(axis=1)
    return mono if rate == SAMPLE_RATE else soxr.resample(mono, rate, SAMPLE_RATE)


def measure_audio(path: Path) -> tuple[int, int]:
    """A file's number of samples and its rate."""
    try:
        with soundfile.SoundFile(path) as file:
            return file.frames, file.samplerate
    except soundfile.SoundFileError as error:
        raise InputError(_unreadable(path)) from error


def _unreadable(path: Path) -> str:
    if not path.is_file():
        return f"{path} does not exist. Correct the path or remove the row."
    return f"{path} cannot be read. Save it again as WAV, FLAC, MP3, Ogg or Opus, or remove the row."
