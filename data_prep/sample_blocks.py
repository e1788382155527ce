"""FFmpeg's small frames, each with its position, as arrays of samples that follow on one another."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

BLOCK_SAMPLES = 2**18


def joined_blocks(frames: Iterator[tuple[int, Any]], start: int) -> Iterator[tuple[int, np.ndarray]]:
    """[channel, sample] from `start` on, each with its position. Gaps become silence, and overlaps are dropped."""
    done = start
    for position, block in _runs(frames):
        for silence in range(done, position, BLOCK_SAMPLES):
            yield silence, np.zeros((len(block), min(BLOCK_SAMPLES, position - silence)), np.float32)
        yield max(position, done), block[:, max(0, done - position) :]
        done = max(done, position + block.shape[1])


def _runs(frames: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, np.ndarray]]:
    """Adjacent frames as one array, since they are too small to be worth converting one by one."""
    queue, first, end = av.AudioFifo(), 0, None
    for position, frame in frames:
        if position != end or end - first >= BLOCK_SAMPLES:
            if run := queue.read():
                yield first, _as_floats(run)
            first = position
        frame.pts, end = None, position + frame.samples
        queue.write(frame)
    if run := queue.read():
        yield first, _as_floats(run)


def _as_floats(frame: Any) -> np.ndarray:
    samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    floats = np.multiply(samples, 2.0 ** (1 - frame.format.bits), dtype=np.float32)
    return floats - 1 if samples.dtype.kind == "u" else floats
