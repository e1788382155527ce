"""M4A and other containers that libsndfile does not open, through the FFmpeg that PyAV brings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

# A codec needs some frames to settle after a seek.
RUN_UP_SECONDS = 0.5
# Named, so that a playlist under an audio file's name cannot make FFmpeg open other files.
FORMATS = {"format_whitelist": "mov,mp4,m4a,aac,matroska,webm,asf,mp3,ogg,wav,flac"}


@contextmanager
def _audio_stream(path: str) -> Iterator[Any]:
    try:
        with Path(path).open("rb") as file, av.open(file, "r", options=FORMATS) as container:
            yield container.streams.audio[0]
    except (av.FFmpegError, OSError, IndexError) as error:
        raise ValueError(path) from error


def measure(path: str) -> tuple[int, int]:
    with _audio_stream(path) as stream:
        if stream.duration and stream.container.format.name != "aac":  # bare AAC's duration is a guess
            return round(stream.duration * stream.time_base * stream.cctx.rate), stream.cctx.rate
        return sum(frame.samples for frame in stream.container.decode(stream)), stream.cctx.rate


def read(path: str, start: int, stop: int | None) -> tuple[np.ndarray, int]:
    """[sample, channel] from `start` to `stop`, and the rate."""
    with _audio_stream(path) as stream:
        rate, origin = stream.cctx.rate, stream.start_time or 0
        if (seconds := start / rate - RUN_UP_SECONDS) > 0:
            stream.container.seek(origin + int(seconds / stream.time_base), stream=stream)
        as_floats, parts, position = av.AudioResampler("fltp"), [np.zeros((0, stream.cctx.channels), np.float32)], None
        for frame in stream.container.decode(stream):
            if position is None:
                position = round((frame.pts - origin) * stream.time_base * rate) if seconds > 0 else 0
            if stop is not None and position >= stop:
                break
            for converted in as_floats.resample(frame):
                parts.append(
                    converted.to_ndarray().T[max(0, start - position) : None if stop is None else stop - position]
                )
                position += converted.samples
        return np.concatenate(parts), rate
