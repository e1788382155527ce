"""Recordings as 16 kHz mono. A segment is read in place, without the rest of its file."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soxr

from data_prep.clips import Clip
from data_prep.container_ends import FileView
from data_prep.errors import InputError
from data_prep.header_lengths import header_length

if TYPE_CHECKING:
    from data_prep.tracks import Track

SAMPLE_RATE, LOWEST_RATE = 16000, 4000
FIXES = {"missing audio": "Correct the path", "truncated audio": "Copy it again"}


class AudioError(InputError):
    def __init__(self, path: Path | str, reason: str) -> None:
        self.reason, self.fix = reason, FIXES.get(reason, "Check that it plays, and save it again")
        self.detail = f"{path}: {self.fix}, or remove the row."
        super().__init__(f"{reason}. {self.detail}")


@contextmanager
def _track(source: Path | str | BinaryIO) -> Iterator[Track]:
    from data_prep.tracks import TrackError, open_track  # FFmpeg's libraries are slow to load

    try:
        with open_track(source) as track:
            if track.rate < LOWEST_RATE:
                raise AudioError(_name(source), "unreadable audio")
            yield track
    except TrackError as error:
        raise AudioError(_name(source), str(error)) from error


def _name(source: Path | str | BinaryIO) -> str:
    return str(source) if isinstance(source, Path | str) else "the audio"


def measure_audio(path: Path | str) -> tuple[int, int]:
    """A file's number of samples and its rate, after a check that its end is there."""
    if os.path.isfile(path):  # and no pipe, which would block
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            if (length := header_length(FileView(file))) and length[1] >= LOWEST_RATE:
                return length
    with _track(path) as track:
        return track.measure(), track.rate


def read_audio(clip: Clip) -> np.ndarray:
    try:
        return np.concatenate(list(stream_audio(clip.wav, clip.segment)))
    except AudioError as error:
        raise InputError(f"{clip.origin}: {error}".removeprefix(": ")) from error


def stream_audio(source: Path | BinaryIO, segment: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
    """A recording of any length, some seconds at a time. One that was cut short fails, at its end at the latest."""
    with _track(source) as track:
        rate, is_empty = track.decoded_rate, True
        resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        for block in track.blocks(*segment or (0, None)):
            mono, is_empty = _mixed_down(block), False
            if not np.isfinite(mono).all():
                raise AudioError(_name(source), "unreadable audio")
            yield resampler.resample_chunk(mono) if resampler else mono
    if is_empty:
        raise AudioError(_name(source), "empty audio")
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _mixed_down(channels: np.ndarray) -> np.ndarray:
    """Two channels that are wired in opposite phase would cancel, so then the first stands alone."""
    first = np.ascontiguousarray(channels[0])
    if len(channels) == 1:
        return first
    mono = sum(channels[1:], first) / len(channels)
    return first if np.abs(mono).sum() < 0.1 * np.abs(first).sum() / len(channels) else mono


def has_media_suffix(path: Path | str) -> bool:
    """A name decides nothing but whether a file that cannot be read is a broken recording or something else."""
    return Path(path).suffix.lower() in media_suffixes()


@cache
def media_suffixes() -> set[str]:
    types = mimetypes.MimeTypes().types_map  # Python's own, which are the same on every machine
    media = {suffix for known in types for suffix, kind in known.items() if kind.startswith(("audio/", "video/"))}
    return media - {".ass", ".mid", ".midi"}  # subtitles and scores


def choose_recording(namesakes: Sequence[Path]) -> Path | None:
    """Among such files as talk.txt, talk.mp4 and talk.wav, the one with the best sound. A broken one beats none."""
    if len(namesakes) == 1 and has_media_suffix(namesakes[0]):
        return namesakes[0]
    ranks: dict[Path, tuple[bool, ...]] = {}
    for file in sorted(namesakes):
        try:
            with _track(file) as track:
                ranks[file] = True, not track.has_video, track.is_lossless, track.format == "wav"
        except AudioError:
            if has_media_suffix(file):
                ranks[file] = (False,)
    return max(ranks, key=ranks.__getitem__, default=None)
