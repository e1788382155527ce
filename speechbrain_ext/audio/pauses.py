"""Cut audio where it is quietest."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

FRAME = 160
PAUSE_FRAMES = 20
LONG_PAUSE_FRAMES = 80
SHORTEST_WINDOW_FRAMES = 100
DEEPEST_PAUSE = 45
"""In decibels below the speech. Digital silence is no better a place to cut than a quiet room."""


def cut_at_pauses(wave: Tensor, longest: int) -> list[Tensor]:
    """Pieces of at most `longest` samples that together are the whole wave."""
    return list(cut_stream([wave], longest))


def cut_stream(blocks: Iterable[Tensor], longest: int) -> Iterator[Tensor]:
    """The same pieces, however the wave is divided into blocks."""
    shortest, wave = longest // 6, torch.empty(0)  # Whisper invents text for a sliver of audio
    for block in blocks:
        wave = torch.cat([wave, block]) if len(wave) else block
        while len(wave) >= longest + shortest:
            cut = quietest(wave, longest // 2, longest)
            yield wave[:cut]
            wave = wave[cut:]
    cut = quietest(wave, longest // 2, len(wave) - shortest) if len(wave) > longest else 0
    yield from (wave[:cut], wave[cut:]) if cut else (wave,)


def cut_into_utterances(wave: Tensor, longest: int) -> list[Tensor]:
    """At its longest and deepest pause, and so on in each part, until none has more than `longest` samples."""
    if len(wave) <= longest:
        return [wave]
    frames = decibels(wave)
    frames = frames.clip(min=frames.max() - DEEPEST_PAUSE)
    loudness = 2 * _smoothed(frames, LONG_PAUSE_FRAMES) + _smoothed(frames, PAUSE_FRAMES)

    def cuts(start: int, stop: int) -> list[int]:
        if (stop - start + 1) * FRAME <= longest:
            return []
        edge = min(SHORTEST_WINDOW_FRAMES, (stop - start) // 3)
        inner = loudness[start + edge : stop - edge]
        lowest = np.flatnonzero(inner <= inner.min() + 0.1)
        cut = start + edge + int(lowest[len(lowest) // 2])
        return [*cuts(start, cut), cut, *cuts(cut, stop)]

    return list(wave.tensor_split([cut * FRAME for cut in cuts(0, len(frames))]))


def _smoothed(frames: np.ndarray, width: int) -> np.ndarray:
    return np.convolve(frames, np.hanning(width) / np.hanning(width).sum(), "same")


def decibels(wave: Tensor) -> np.ndarray:
    """Each frame's power, in dB of full scale."""
    return 10 * np.log10(wave.numpy()[: len(wave) // FRAME * FRAME].reshape(-1, FRAME).var(1) + 1e-12)


def cut_in_two(wave: Tensor) -> list[Tensor]:
    cut = quietest(wave, len(wave) // 4, 3 * len(wave) // 4)
    return [wave[:cut], wave[cut:]]


def quietest(wave: Tensor, start: int, stop: int) -> int:
    """The middle of the quietest fifth of a second between two samples."""
    energy = wave[start:stop].unfold(0, FRAME, FRAME).square().sum(dim=1)
    pause = torch.argmin(energy.unfold(0, PAUSE_FRAMES, 1).sum(dim=1))
    return start + (int(pause) + PAUSE_FRAMES // 2) * FRAME
