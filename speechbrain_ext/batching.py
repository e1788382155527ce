"""Clips in batches of similar length, with their audio."""

import math
import random
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from data_prep.audio import read_audio
from data_prep.clips import Clip

READ_THREADS = 4


@dataclass(frozen=True)
class Batch:
    clips: list[Clip]
    waves: list[Tensor]

    def parts(self, seconds: float, seconds_of: Callable[[Clip], float]) -> list[Batch]:
        """Runs of clips with nearly equal shares of the audio, about `seconds` at most."""
        if not self.clips:  # a process's share of a small batch
            return []
        ends = list(accumulate(map(seconds_of, self.clips)))
        count = math.ceil(ends[-1] / seconds)
        cuts = {bisect(ends, ends[-1] * part / count) for part in range(1, count)}
        edges = sorted({0, *cuts, len(ends)})
        return [Batch(self.clips[start:stop], self.waves[start:stop]) for start, stop in pairwise(edges)]


def read_batch(clips: list[Clip], needs_audio: Callable[[Clip], bool] = bool) -> Batch:
    def read(clip: Clip) -> Tensor:
        return torch.from_numpy(read_audio(clip)) if needs_audio(clip) else torch.empty(0)

    with ThreadPoolExecutor(READ_THREADS) as pool:
        return Batch(clips, list(pool.map(read, clips)))


def chunks(clips: Sequence[Clip], size: int) -> list[list[Clip]]:
    return [list(clips[start : start + size]) for start in range(0, len(clips), size)]


def by_length(clips: Sequence[Clip], size: int) -> list[list[Clip]]:
    """The longest first, so that a lack of memory shows at once."""
    return chunks(sorted(clips, key=lambda clip: -clip.duration), size)


def shuffled_forever(clips: Sequence[Clip], size: int, pool: int, seed: int) -> Iterator[list[Clip]]:
    """Epoch after epoch of batches. Clips are sorted by length within random pools of `pool` batches."""
    generator = random.Random(seed)
    while clips:
        pools = chunks(generator.sample(clips, len(clips)), size * pool)
        batches = [batch for part in pools for batch in by_length(part, size)]
        yield from generator.sample(batches, len(batches))


class BatchLoader(DataLoader):
    """Each pass reads the next `count()` batches of a stream, so that a pass can be shorter than an epoch."""

    def __init__(
        self, batches: Iterator[list[Clip]], count: Callable[[], int], needs_audio: Callable[[Clip], bool] = bool
    ) -> None:
        self.batches, self.count, self.needs_audio = batches, count, needs_audio

    def __len__(self) -> int:
        return self.count()

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        """One batch is read ahead while the model works on the one before."""
        with ThreadPoolExecutor(1) as reader:
            ready = None
            for clips in islice(self.batches, len(self)):
                upcoming = reader.submit(read_batch, clips, self.needs_audio)
                if ready:
                    yield ready.result()
                ready = upcoming
            if ready:
                yield ready.result()
