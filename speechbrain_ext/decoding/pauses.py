"""Cut audio where it is quietest."""

import torch
from torch import Tensor

FRAME = 160
PAUSE_FRAMES = 20


def cut_at_pauses(wave: Tensor, longest: int) -> list[Tensor]:
    """Pieces of at most `longest` samples that together are the whole wave."""
    pieces = []
    while len(wave) > longest:
        # Leave enough for the last piece: Whisper invents text for a sliver of audio.
        cut = _quietest(wave, longest // 2, min(longest, len(wave) - longest // 6))
        pieces.append(wave[:cut])
        wave = wave[cut:]
    return [*pieces, wave]


def cut_in_two(wave: Tensor) -> list[Tensor]:
    cut = _quietest(wave, len(wave) // 4, 3 * len(wave) // 4)
    return [wave[:cut], wave[cut:]]


def _quietest(wave: Tensor, start: int, stop: int) -> int:
    """The middle of the quietest fifth of a second between two samples."""
    energy = wave[start:stop].unfold(0, FRAME, FRAME).square().sum(dim=1)
    pause = torch.argmin(energy.unfold(0, PAUSE_FRAMES, 1).sum(dim=1))
    return start + (int(pause) + PAUSE_FRAMES // 2) * FRAME
