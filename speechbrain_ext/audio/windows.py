"""Cut recordings into the windows that a model takes, and batch them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.audio.levelling import levelled
from speechbrain_ext.audio.pauses import cut_into_utterances, cut_stream

SECTION_SAMPLES = 90 * SAMPLE_RATE
"""What is levelled and cut at one time."""
# Shorter windows would have to be cut inside phrases.
SHORTEST_SECONDS, LONGEST_SECONDS = 8, 30
UNCUT_SHARE = 1.5


@dataclass(frozen=True, eq=False)
class Window:
    """A recording, or a piece of one."""

    wave: Tensor
    recording: int
    start: int = 0
    """In the recording's samples."""

    def divided(self, pieces: list[Tensor]) -> list[Window]:
        starts = accumulate(map(len, pieces), initial=self.start)
        return [Window(piece, self.recording, start) for piece, start in zip(pieces, starts, strict=False)]


@dataclass(frozen=True)
class Windowing:
    """Windows like the clips that a model learned from. On longer ones, a tuned model falls apart."""

    longest_window: int
    longest_uncut: int
    """A recording of up to so many samples is taken for one clip."""

    @classmethod
    def of(cls, clip_seconds: float, max_samples: int) -> Windowing:
        samples = min(max(clip_seconds, SHORTEST_SECONDS), LONGEST_SECONDS) * SAMPLE_RATE
        return cls(min(int(samples), max_samples), min(int(UNCUT_SHARE * samples), max_samples))

    def sections(self, blocks: Iterable[Tensor]) -> Iterator[list[Tensor]]:
        """The windows of each section. Together they are the whole recording, levelled."""
        for number, section in enumerate(map(levelled, cut_stream(blocks, SECTION_SAMPLES))):
            is_clip = not number and len(section) <= self.longest_uncut
            yield [section] if is_clip else cut_into_utterances(section, self.longest_window)


def map_windows[Output](
    compute: Callable[[list[Window]], Sequence[Output]],
    recordings: Iterable[Iterable[Tensor]],
    most_windows: float = math.inf,
    most_samples: float = math.inf,
) -> Iterator[list[Output]]:
    """Each recording's outputs, as soon as it is done. Recordings share batches, and only one batch is held."""
    unfinished, batch = deque[list[Output]](), list[tuple[Window, list[Output]]]()

    def run_batch() -> None:
        for (_, outputs), output in zip(batch, compute([window for window, _ in batch]) if batch else (), strict=True):
            outputs.append(output)
        batch.clear()

    for number, waves in enumerate(recordings):
        unfinished.append([])
        start = 0
        for wave in waves:
            if len(batch) == most_windows or sum(len(window.wave) for window, _ in batch) + len(wave) > most_samples:
                run_batch()
                while len(unfinished) > 1:
                    yield unfinished.popleft()
            batch.append((Window(wave, number, start), unfinished[-1]))
            start += len(wave)
    run_batch()
    yield from unfinished
