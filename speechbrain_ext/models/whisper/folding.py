"""Which of Whisper's encoder positions a clip needs, and how much padding each stands for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from speechbrain_ext.models.whisper.shapes import round_up

SAMPLES_PER_POSITION = 320


def speech_positions(samples: int) -> int:
    return math.ceil(samples / SAMPLES_PER_POSITION)


@dataclass(frozen=True)
class Folding:
    """Keep the speech, `margin` positions after it and the last `tail`; at least `stand_ins` share the rest.

    Training makes do with fewer stand-ins and draws each at random from its stretch, so that the
    model meets all of the padding and cannot come to rely on a few positions.
    """

    margin: int = 16
    stand_ins: int = 48
    training_stand_ins: int = 16
    tail: int = 4

    def choose(self, samples: int, total: int, training: bool = False) -> tuple[Tensor, Tensor]:
        """One clip's positions out of `total`, and the number of positions that each stands for."""
        kept = speech_positions(samples) + self.margin
        size = round_up(kept + (self.training_stand_ins if training else self.stand_ins) + self.tail, 16)
        if size >= total:
            return unfolded(total)
        count = size - kept - self.tail
        edges = kept + torch.arange(count + 1) * (total - self.tail - kept) // count
        widths = edges.diff()
        stand_ins = edges[:-1] + (widths * (torch.rand(count) if training else 0.5)).long()
        positions = torch.cat([torch.arange(kept), stand_ins, torch.arange(total - self.tail, total)])
        return positions, torch.cat([torch.ones(kept), widths, torch.ones(self.tail)])


def unfolded(total: int) -> tuple[Tensor, Tensor]:
    return torch.arange(total), torch.ones(total)
