"""Attention over folded positions, by the fastest route for the device."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from speechbrain_ext.models.tensors import pad_to_multiple

# Past this many positions, a clip's attention weights are too large to keep for the backward pass.
KEEP_WEIGHTS_UP_TO = 768
# Fused kernels take widths in steps of 8. Three numbers in half precision add up to any in single precision.
BIAS_COLUMNS, BIAS_TERMS = 8, 3
# In place of -inf, which would make the gradient of its column NaN. fp16 can hold it.
LOWEST = -(2.0**15)


@dataclass(frozen=True)
class Packing:
    """Clips laid end to end along one axis, so that none is padded to the length of another."""

    sizes: list[int]
    bias: Tensor
    """Added to each position's attention score: the log of the number of positions that it stands for."""

    def pad(self, packed: Tensor, value: float = 0.0) -> Tensor:
        return pad_clips(self.split(packed), value)

    def split(self, packed: Tensor) -> list[Tensor]:
        """Each clip's rows. Idle rows may follow the last clip's."""
        return list(packed.split([*self.sizes, len(packed) - len(self.bias)]))[:-1]

    @cached_property
    def padded_bias(self) -> Tensor:
        return self.pad(self.bias, -torch.inf)


def pad_clips(clips: list[Tensor], value: float) -> Tensor:
    return pad_to_multiple(pad_sequence(clips, batch_first=True, padding_value=value), 64, 1, value)


def split_heads(states: Tensor, heads: int) -> Tensor:
    """[..., position, width] to [..., head, position, head width]."""
    return states.unflatten(-1, (heads, -1)).transpose(-3, -2)


def merge_heads(states: Tensor) -> Tensor:
    return states.transpose(-3, -2).flatten(-2)


def attend_within_clips(query: Tensor, key: Tensor, value: Tensor, heads: int, packing: Packing) -> Tensor:
    """Self-attention over packed [position, width] inputs: one kernel on a GPU, clip by clip in a CPU's cache."""
    route = attend_one_by_one if query.is_cpu else attend_padded
    idle = query.new_zeros(len(query) - len(packing.bias), query.shape[1])
    return torch.cat([*route([query, key, value], heads, packing), idle])


def attend_one_by_one(inputs: list[Tensor], heads: int, packing: Packing) -> list[Tensor]:
    clips = zip(*map(packing.split, inputs), packing.split(packing.bias), strict=True)
    return [_with_heads([tensor[None] for tensor in clip], heads, bias[None]).squeeze(0) for *clip, bias in clips]


def attend_padded(inputs: list[Tensor], heads: int, packing: Packing) -> list[Tensor]:
    padded = _with_heads([packing.pad(tensor) for tensor in inputs], heads, packing.padded_bias)
    return [clip[:size] for clip, size in zip(padded, packing.sizes, strict=True)]


def _with_heads(inputs: list[Tensor], heads: int, bias: Tensor) -> Tensor:
    query, key, value = (split_heads(tensor, heads) for tensor in inputs)
    return merge_heads(attend(query, key, value, bias, query.shape[-1] ** -0.5))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float) -> Tensor:
    """Inputs are [clip, head, position, width], and `bias` is [clip, key position]."""
    if query.is_cuda and query.dtype != torch.float32:
        return attend_with_bias_in_keys(query, key, value, bias, scale)
    bias = bias.to(query.dtype)[:, None, None]
    if not (query.is_cpu and query.dtype == torch.bfloat16):
        return scaled_dot_product_attention(query, key, value, bias, scale=scale)
    # torch's fused CPU kernel leaves the bf16 instructions idle; plain products are twice as fast.
    if torch.is_grad_enabled() and min(query.shape[2], key.shape[2]) > KEEP_WEIGHTS_UP_TO:
        return checkpoint(_plain_attention, query * scale, key, value, bias, use_reentrant=False)
    return _plain_attention(query * scale, key, value, bias)


def attend_with_bias_in_keys(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float) -> Tensor:
    """For half precision on a GPU, where a mask would be rounded, and would rule FlashAttention out.

    The bias rides in further columns of the keys, and meets ones in the queries. Kernels sum in single precision.
    """
    rest, terms = (bias.float() / scale).clamp(min=LOWEST), []
    for _ in range(BIAS_TERMS):
        terms.append(rest.to(query.dtype))
        rest = rest - terms[-1]
    columns = pad(torch.stack(terms, -1), (0, BIAS_COLUMNS - BIAS_TERMS))[:, None].expand(*key.shape[:-1], -1)
    wide_key = torch.cat([key, columns], -1)
    wide_value = wide_key if value is key else pad(value, (0, BIAS_COLUMNS))
    attended = scaled_dot_product_attention(pad(query, (0, BIAS_COLUMNS), value=1.0), wide_key, wide_value, scale=scale)
    return attended[..., :-BIAS_COLUMNS]


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    return (query @ key.mT).add_(bias).softmax(-1) @ value
