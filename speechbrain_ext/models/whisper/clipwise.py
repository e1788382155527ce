"""Whisper's decoder with each clip's own keys and values: nothing is padded, and no clip's sums depend on another's."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from speechbrain_ext.models.whisper.attention import split_heads
from speechbrain_ext.models.whisper.decoder import DecoderPass
from speechbrain_ext.models.whisper.encoder import Encoding, Heard

Memory = list[tuple[Tensor, Tensor, Tensor]]
"""One clip's cross-attention keys, values and bias, for each layer."""


def memory_of(model: Any, clip: Heard) -> Memory:
    return [_memory(layer.encoder_attn, clip) for layer in model.model.decoder.layers]


class ClipwisePass(DecoderPass):
    def __init__(self, model: Any, memories: list[Memory], modulation: Tensor | None = None) -> None:
        super().__init__(model, Encoding(torch.empty(0), torch.empty(0)), modulation=modulation)
        self.memories = memories
        self.queries: dict[int, Tensor] = {}

    def _prepare_weights(self) -> None:
        """It calls the layers themselves, which may hold integers."""

    def logits(self, states: Tensor) -> Tensor:
        return self.output(states)

    def attention(self, layer: int, head: int) -> Tensor:
        """The first clip's cross-attention scores for the tokens last read, as [token, position]."""
        query, key = self.queries[layer][0, 0, head], self.memories[0][layer][0][0, head]
        return (query @ key.T).float() * query.shape[-1] ** -0.5

    def _keep_clips(self, clips: list[int]) -> None:
        self.memories = [self.memories[clip] for clip in clips]

    def _attend_to_audio(self, index: int, attention: Any, states: Tensor) -> Tensor:
        queries = attention.q_proj(states).view(len(self.memories), 1, -1, states.shape[-1])
        queries = self.queries[index] = split_heads(queries, attention.num_heads)
        pairs = zip(queries, self.memories, strict=True)
        heard = torch.cat([scaled_dot_product_attention(query, *memory[index]) for query, memory in pairs])
        return attention.out_proj(heard.transpose(1, 2).reshape(states.shape))


def _memory(attention: Any, clip: Heard) -> tuple[Tensor, Tensor, Tensor]:
    states = clip["states"].float()[None]
    key, value = (split_heads(project(states), attention.num_heads) for project in (attention.k_proj, attention.v_proj))
    return key.contiguous(), value.contiguous(), clip["bias"][None, None, None]
