"""Whisper at its fastest on a CPU, in ways that leave each clip's result independent of its batch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from speechbrain_ext.hardware import choose_precision
from speechbrain_ext.models.int8 import to_int8
from speechbrain_ext.models.tensors import Seeds
from speechbrain_ext.models.whisper.attention import split_heads
from speechbrain_ext.models.whisper.encoder import EncoderOutput, Encoding
from speechbrain_ext.models.whisper.model import DecoderPass, Whisper


class CompactWhisper(Whisper):
    """The decoder works in int8. The encoder takes one clip at a time, in bf16 if the CPU has it and else in int8."""

    def __init__(self, whisper: Whisper) -> None:
        """It takes over the weights, for good."""
        super().__init__(whisper.model, whisper.processor)
        self.folding = whisper.folding
        self.vocabulary, self.in_bf16 = whisper.vocabulary, choose_precision("auto", "cpu") == "bf16"
        to_int8(self.model, ("model.decoder", "proj_out") if self.in_bf16 else ("",))
        for name, layer in self.model.named_modules():
            if isinstance(layer, nn.Linear | nn.Conv1d):
                layer.to(torch.bfloat16 if self.in_bf16 else torch.float32)
            elif name.endswith("embed_positions"):
                layer.float()
        self.eval()

    def encode(self, waves: list[Tensor], seeds: Seeds = None, layers: list[list[Tensor]] | None = None) -> Encoding:
        with torch.autocast("cpu", torch.bfloat16, self.in_bf16):
            return super().encode(waves, seeds, layers)


Memory = list[tuple[Tensor, Tensor, Tensor]]
"""One clip's cross-attention keys, values and bias, for each layer."""


def memory_of(model: Any, clip: EncoderOutput) -> Memory:
    return [_memory(layer.encoder_attn, clip) for layer in model.model.decoder.layers]


class ClipwisePass(DecoderPass):
    """The decoder with each clip's own keys and values: nothing is padded, and no clip's sums depend on another's."""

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
        attended = torch.cat([scaled_dot_product_attention(query, *memory[index]) for query, memory in pairs])
        return attention.out_proj(attended.transpose(1, 2).reshape(states.shape))


def _memory(attention: Any, clip: EncoderOutput) -> tuple[Tensor, Tensor, Tensor]:
    states = clip["states"].float()[None]
    key, value = (split_heads(project(states), attention.num_heads) for project in (attention.k_proj, attention.v_proj))
    return key.contiguous(), value.contiguous(), clip["bias"][None, None, None]
