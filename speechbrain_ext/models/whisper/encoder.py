"""Whisper's encoder, run on the positions that folding keeps."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu
from torch.utils.checkpoint import checkpoint

from speechbrain_ext.models.whisper.attention import Packing, attend_within_clips, pad_clips
from speechbrain_ext.models.whisper.folding import Plan, speech_positions
from speechbrain_ext.models.whisper.shapes import fill_up, round_up

# Two positions past the speech still hear it. The third is pure padding, and the fourth is the window's edge.
CONVOLUTION_REACH = 4
Heard = dict[str, Tensor]
"""One clip's `states` and `bias` with no padding, and for an accent classifier its `layers`."""


@dataclass(frozen=True)
class Encoding:
    states: Tensor
    """[clip, position, width]"""
    bias: Tensor
    """[clip, position], added to cross-attention scores; -inf past a clip's end."""

    @classmethod
    def of(cls, clips: list[Heard], device: torch.device | None = None) -> Encoding:
        fills = {"states": 0.0, "bias": -torch.inf}
        return cls(*(pad_clips([clip[name] for clip in clips], fill).to(device) for name, fill in fills.items()))

    def by_clip(self) -> list[Heard]:
        """Copies, so that keeping one does not keep the batch."""
        rows = zip(self.states, self.bias, self.bias.isfinite().sum(1).tolist(), strict=True)
        return [{"states": states[:size].clone(), "bias": bias[:size].clone()} for states, bias, size in rows]


def frames_needed(samples: int, total: int) -> int:
    """How many log-mel frames give every distinct output of the convolutions."""
    return 2 * min(total, round_up(speech_positions(samples) + CONVOLUTION_REACH, 32))


def encode(
    encoder: Any, mel: Tensor, plans: list[Plan], recompute: bool, layers: list[list[Tensor]] | None = None
) -> Encoding:
    """Run a `transformers` encoder on each clip's planned positions.

    `layers` is filled with each clip's states at the input and after each layer.
    """
    states, packing = embed(encoder, mel, plans)
    ends = zip(accumulate(packing.sizes), plans, strict=True)
    corrected = [(end, plan.corrections.to(states)) for end, plan in ends if plan.corrections is not None]
    rows = [row for end, corrections in corrected for row in range(end - corrections.shape[1], end)]
    stand_ins = torch.tensor(rows, device=states.device)
    record = (lambda states: None) if layers is None else lambda states: layers.append(packing.split(states))
    record(states)
    for index, layer in enumerate(encoder.layers):
        if recompute:
            states = checkpoint(run_layer, layer, states, packing, use_reentrant=False)
        else:
            states = run_layer(layer, states, packing)
        if corrected and index < len(corrected[0][1]):
            states.index_add_(0, stand_ins, torch.cat([corrections[index] for _, corrections in corrected]))
        record(states)
    return Encoding(packing.pad(lowered(encoder.layer_norm(states))), packing.padded_bias)


def embed(encoder: Any, mel: Tensor, plans: list[Plan]) -> tuple[Tensor, Packing]:
    """The first layer's input, with the clips end to end."""
    positions = torch.cat([plan.positions for plan in plans]).to(mel.device)
    counts = torch.cat([plan.counts for plan in plans]).to(mel.device)
    packing = Packing([len(plan.positions) for plan in plans], counts.log())
    convolved = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).mT
    computed = convolved.shape[1]
    # The convolutions' output is constant over padding, except at the window's edge.
    at_edge = positions == encoder.max_source_positions - 1
    sources = torch.where(at_edge, computed - 1, positions.clamp(max=computed - 2))
    clips = torch.repeat_interleave(torch.tensor(packing.sizes)).to(mel.device)
    states = convolved.flatten(0, 1).index_select(0, clips * computed + sources) + encoder.embed_positions(positions)
    states = fill_up(states, 128 if len(plans) > 1 else 16)
    return lowered(states) if states.is_cpu else states, packing  # there, moving memory costs as much as products do


def run_layer(layer: Any, states: Tensor, packing: Packing) -> Tensor:
    attention = layer.self_attn
    normed = lowered(layer.self_attn_layer_norm(states))
    query, key, value = attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)
    states = states + attention.out_proj(attend_within_clips(query, key, value, attention.num_heads, packing))
    return states + feed_forward(layer, layer.final_layer_norm(states))


def feed_forward(layer: Any, normed: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(normed)))


def lowered(tensor: Tensor) -> Tensor:
    """Cast once, for a tensor that mixed precision would cast again at each use."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor
