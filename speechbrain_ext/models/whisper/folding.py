"""Which of Whisper's encoder positions a clip needs, and how much padding each stands for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from speechbrain_ext.models.tensors import round_up

SAMPLES_PER_POSITION = 320
MARGIN = 16
"""The positions after the speech that are always computed."""
# The last few positions are not worth an approximation.
MOST_FOLDED_SHARE = 0.9


def speech_positions(samples: int) -> int:
    return math.ceil(samples / SAMPLES_PER_POSITION)


@dataclass(frozen=True)
class Plan:
    """The positions that are computed for one clip. Its stand-ins come last."""

    positions: Tensor
    counts: Tensor
    """The number of positions that each stands for."""
    corrections: Tensor | None = None
    """[layer, stand-in, width], added to the stand-ins' states after each of the first layers."""


@dataclass(frozen=True)
class Folding:
    """A few positions that stand in for all of one model's padding. `calibration` finds them."""

    stand_ins: Tensor
    """In ascending order."""
    distances: Tensor
    """[position, stand-in], for the window's last positions. Those before them are always computed."""
    corrections: Tensor
    """[layer, stand-in, width]: what a stand-in would have got from its neighbours, which are not computed."""

    def plan(self, samples: int, total: int) -> Plan:
        """Each position of the padding is counted with the most similar stand-in that the speech has not covered."""
        first = total - len(self.distances)
        computed = max(first, speech_positions(samples) + MARGIN)
        covered = int((self.stand_ins < computed).sum())
        stand_ins = self.stand_ins[covered:]
        size = round_up(computed + len(stand_ins), 16)
        if not len(stand_ins) or size > MOST_FOLDED_SHARE * total:
            return unfolded(total)
        others = torch.arange(total)[~torch.isin(torch.arange(total), stand_ins)]
        exact, folded = others.tensor_split([size - len(stand_ins)])
        counts = self.distances[folded - first, covered:].argmin(1).bincount(minlength=len(stand_ins)) + 1
        weights = torch.cat([torch.ones(len(exact)), counts])
        return Plan(torch.cat([exact, stand_ins]), weights, self.corrections[:, covered:])


def unfolded(total: int) -> Plan:
    return Plan(torch.arange(total), torch.ones(total))
