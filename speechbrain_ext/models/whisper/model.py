"""Whisper behind our own forward pass, with its decoder for whole transcripts or one token at a time."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, layer_norm, linear, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from speechbrain_ext.models.lora import merge_lora
from speechbrain_ext.models.tensors import Seeds, autocast, pad_to_multiple
from speechbrain_ext.models.whisper.attention import attend, merge_heads, split_heads
from speechbrain_ext.models.whisper.encoder import Encoding, FoldedEncoder, feed_forward
from speechbrain_ext.models.whisper.vocabulary import Vocabulary


class Whisper(FoldedEncoder):
    def __init__(
        self, model: Any, processor: Any, fea_augment: nn.Module | None = None, recompute: bool = False
    ) -> None:
        super().__init__(model, fea_augment, recompute)
        self.processor = processor
        self.vocabulary = Vocabulary(processor.tokenizer.backend_tokenizer, model)
        self.max_tokens: int = model.config.max_target_positions

    def start_decoding(self, waves: list[Tensor], seeds: Seeds = None) -> DecoderPass:
        return DecoderPass(self.model, self.encode(waves, seeds), self.recompute and self.training)

    def forward(self, waves: list[Tensor], prefix: list[int], targets: list[list[int]], seeds: Seeds = None) -> Tensor:
        return self.read_targets(self.start_decoding(waves, seeds), prefix, targets)

    def read_targets(self, decoder: DecoderPass, prefix: list[int], targets: list[list[int]]) -> Tensor:
        """Logits for the target tokens alone, one clip's after another's."""
        tokens = pad_sequence([torch.tensor(prefix + target[:-1]) for target in targets], batch_first=True)
        states = decoder.read(pad_to_multiple(tokens, 4, dim=1)[:, : self.max_tokens].to(self.model.device))
        wanted = torch.cat([row[len(prefix) - 1 :][: len(target)] for row, target in zip(states, targets, strict=True)])
        return decoder.logits(pad_to_multiple(wanted, 16))[: len(wanted)]

    def save(self, folder: Path, language: str) -> None:
        """Write a plain `transformers` folder that decodes with the prefix of training. LoRA is merged for good."""
        merge_lora(self.model)
        if self.vocabulary.multilingual:
            generation = self.model.generation_config
            generation.language, generation.task = self.vocabulary.language_code(language), "transcribe"
            generation.forced_decoder_ids = None
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)


def layer_norms(decoder: Any) -> list[Any]:
    """Each layer's three, in the order of their use."""
    names = "self_attn_layer_norm", "encoder_attn_layer_norm", "final_layer_norm"
    return [getattr(layer, name) for layer in decoder.layers for name in names]


class DecoderPass:
    """The decoder at work on one batch. Each clip has the same number of rows (beams), side by side.

    `modulation` is [clip, norm, scale or shift, width], in place of the `layer_norms`' own.
    """

    def __init__(
        self, model: Any, encoding: Encoding, recompute: bool = False, modulation: Tensor | None = None
    ) -> None:
        self.decoder = model.model.decoder
        self.encoding = encoding
        self.recompute = recompute
        self.norms, self.modulation = layer_norms(self.decoder), modulation
        self.output = model.proj_out
        self.tied = model.proj_out.weight is self.decoder.embed_tokens.weight
        self.cache: list[Tensor | None] = [None] * len(self.decoder.layers)
        self.length = 0
        self._prepare_weights()

    def _prepare_weights(self) -> None:
        self.output_weight = autocast(self.output.weight)
        self.cross_weights = [  # as [head, head width, width]
            [
                autocast(each.weight).unflatten(0, (attention.num_heads, -1))
                for each in (attention.k_proj, attention.v_proj)
            ]
            for attention in (layer.encoder_attn for layer in self.decoder.layers)
        ]

    def read(self, tokens: Tensor) -> Tensor:
        """Hidden states for [row, token]: any number of tokens at the first call, then one at a time."""
        end = self.length + tokens.shape[1]
        # A dense gradient for these few tokens would clear and add up a matrix the size of the vocabulary.
        states = embedding(tokens, self.decoder.embed_tokens.weight, sparse=self.tied and tokens.is_cpu)
        states = states + self.decoder.embed_positions.weight[self.length : end]
        for index, past in enumerate(self.cache):
            if self.recompute:
                states, _ = checkpoint(self._layer, index, states, past, use_reentrant=False)
            else:
                states, self.cache[index] = self._layer(index, states, past)
        self.length = end
        return self.decoder.layer_norm(states)

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.output_weight)

    def step(self, tokens: list[list[int]]) -> Tensor:
        """Scores for each row's next token."""
        return self.logits(self.read(torch.tensor(tokens, device=self.output.weight.device))[:, -1])

    def keep(self, clips: list[int], rows: list[int]) -> None:
        """Go on with these clips only, and continue these rows of theirs, in this order."""
        self._keep_clips(clips)
        index = torch.tensor(rows, device=self.output.weight.device)
        self.cache = [None if past is None else past.index_select(1, index) for past in self.cache]
        self.modulation = None if self.modulation is None else self.modulation[index]

    def _keep_clips(self, clips: list[int]) -> None:
        if len(clips) < len(self.encoding.states):
            self.encoding = Encoding(self.encoding.states[clips], self.encoding.bias[clips])

    def _norm(self, number: int, states: Tensor) -> Tensor:
        norm = self.norms[number]
        if self.modulation is None:
            return norm(states)
        scale, shift = self.modulation[:, number, :, None].unbind(1)
        return torch.addcmul(shift, scale, layer_norm(states, norm.normalized_shape, eps=norm.eps))

    def _layer(self, index: int, states: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        layer = self.decoder.layers[index]
        attended, keys_values = _attend_to_text(layer.self_attn, self._norm(3 * index, states), past)
        states = states + attended
        states = states + self._attend_to_audio(index, layer.encoder_attn, self._norm(3 * index + 1, states))
        return states + feed_forward(layer, self._norm(3 * index + 2, states)), keys_values

    def _attend_to_audio(self, index: int, attention: Any, states: Tensor) -> Tensor:
        """Cross-attention, with the key and value projections moved from the many positions to the few tokens.

        q·(Wx) = (qW)·x and Σ p(Wx + b) = W(Σ px) + b, so all layers, heads and beams read one copy of the encoding.
        """
        key_weight, value_weight = self.cross_weights[index]
        heads, audio = attention.num_heads, self.encoding.states[:, None]
        query = split_heads(attention.q_proj(states).flatten(0, 1), heads) @ key_weight
        by_clip = query.unflatten(1, (len(audio), -1)).transpose(0, 1).flatten(1, 2)[:, None]
        attended = attend(by_clip, audio, audio, self.encoding.bias, attention.scaling)[:, 0]
        by_head = attended.unflatten(1, (heads, -1)).transpose(0, 1).flatten(1, 2)
        return attention.out_proj(merge_heads(by_head @ value_weight.mT) + attention.v_proj.bias).view(states.shape)


def _attend_to_text(attention: Any, states: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
    heads = attention.num_heads
    keys_values = split_heads(torch.stack([attention.k_proj(states), attention.v_proj(states)]), heads)
    if past is not None:
        keys_values = torch.cat([past, keys_values], dim=-2)
    key, value = keys_values
    attended = scaled_dot_product_attention(
        split_heads(attention.q_proj(states), heads), key, value, is_causal=past is None
    )
    return attention.out_proj(merge_heads(attended)), keys_values
