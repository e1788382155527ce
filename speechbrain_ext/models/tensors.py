"""Small steps that several networks share: padding, casting, and random draws that belong to a clip."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

Seeds = Sequence[str] | None
"""One for each clip of a training step, so that its masks and dropout are the same in any batch and any process."""


def round_up(size: int, step: int) -> int:
    return math.ceil(size / step) * step


def pad_to_multiple(tensor: Tensor, step: int, dim: int = 0, value: float = 0) -> Tensor:
    """A CPU builds and keeps a kernel for each new shape, which costs more than a few idle rows."""
    missing = round_up(tensor.shape[dim], step) - tensor.shape[dim]
    return pad(tensor, (0, 0) * (tensor.dim() - dim - 1) + (0, missing), value=value) if missing else tensor


def autocast(tensor: Tensor) -> Tensor:
    """Cast once, for a tensor that mixed precision would cast again at each use."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor


def reseed(seed: str) -> None:
    random.seed(seed)
    np.random.seed(random.getrandbits(32))
    torch.default_generator.manual_seed(number := random.getrandbits(63))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(number)


def seeded[Item](clips: Iterable[Item], seeds: Seeds, purpose: str) -> Iterator[Item]:
    """Each clip comes with the random generators set for it."""
    for number, clip in enumerate(clips):
        if seeds:
            reseed(f"{seeds[number]} {purpose}")
        yield clip


def augment_features(augmenter: nn.Module | None, features: Tensor) -> Tensor:
    """One clip's [frame, width], through a SpeechBrain `Augmenter`."""
    return augmenter(features[None], features.new_ones(1))[0][-1] if augmenter and len(features) else features
