"""Sizes in steps. A CPU builds and keeps a kernel for each new shape, which costs more than a few idle rows."""

import math

from torch import Tensor
from torch.nn.functional import pad


def round_up(size: int, step: int) -> int:
    return math.ceil(size / step) * step


def fill_up(tensor: Tensor, step: int, dim: int = 0, value: float = 0) -> Tensor:
    """Extend one axis to a multiple of `step`."""
    missing = round_up(tensor.shape[dim], step) - tensor.shape[dim]
    return pad(tensor, (0, 0) * (tensor.dim() - dim - 1) + (0, missing), value=value) if missing else tensor
