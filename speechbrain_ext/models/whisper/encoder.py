"""From waves to Whisper's encoding: log-mel features, and the encoder on the positions that folding keeps."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.models.tensors import Seeds, augment_features, autocast, pad_to_multiple, round_up, seeded
from speechbrain_ext.models.whisper.attention import Packing, attend_within_clips, pad_clips
from speechbrain_ext.models.whisper.folding import SAMPLES_PER_POSITION, Folding, Plan, speech_positions, unfolded

# Two positions past the speech still depend on it. The third is pure padding, and the fourth is the window's edge.
CONVOLUTION_REACH = 4
WINDOW, HOP = 400, 160
EncoderOutput = dict[str, Tensor]
"""One clip's `states` and `bias` with no padding, and for an accent classifier its `layers`."""


@dataclass(frozen=True)
class Encoding:
    states: Tensor
    """[clip, position, width]"""
    bias: Tensor
    """[clip, position], added to cross-attention scores; -inf past a clip's end."""

    @classmethod
    def of(cls, clips: list[EncoderOutput], device: torch.device | None = None) -> Encoding:
        fills = {"states": 0.0, "bias": -torch.inf}
        return cls(*(pad_clips([clip[name] for clip in clips], fill).to(device) for name, fill in fills.items()))

    def by_clip(self) -> list[EncoderOutput]:
        """Copies, so that keeping one does not keep the batch."""
        rows = zip(self.states, self.bias, self.bias.isfinite().sum(1).tolist(), strict=True)
        return [{"states": states[:size].clone(), "bias": bias[:size].clone()} for states, bias, size in rows]


class FoldedEncoder(nn.Module):
    """Until `calibrate` gives it a `folding`, it computes all of the padding, and equals `transformers`."""

    folding: Folding | None = None

    def __init__(self, model: Any, fea_augment: nn.Module | None = None, recompute: bool = False) -> None:
        super().__init__()
        self.model, self.fea_augment, self.recompute = model, fea_augment, recompute
        self.log_mel = LogMel(model.config.num_mel_bins)
        self.max_samples: int = model.config.max_source_positions * SAMPLES_PER_POSITION
        # Whisper's audio positions are fixed sinusoids, and loading does not always leave them frozen.
        model.get_encoder().embed_positions.requires_grad_(False)

    def encode(self, waves: list[Tensor], seeds: Seeds = None, layers: list[list[Tensor]] | None = None) -> Encoding:
        """With `seeds` the speech is augmented. The padding never is: folding needs it to stay constant."""
        lengths, total = [len(wave) for wave in waves], self.model.config.max_source_positions
        if max(lengths) > self.max_samples:
            raise ValueError(f"Whisper takes {self.max_samples} samples at most, and was given {max(lengths)}.")
        mel = self.log_mel(waves, frames_needed(max(lengths), total))
        for clip, length in seeded(zip(mel, lengths, strict=True), seeds, "features") if seeds else ():
            clip.T[: length // HOP] = augment_features(self.fea_augment, clip.T[: length // HOP])
        plans = [self.folding.plan(n, total) if self.folding else unfolded(total) for n in lengths]
        return run_encoder(self.model.get_encoder(), mel, plans, self.recompute and self.training, layers)


class LogMel(nn.Module):
    """The first frames of what `WhisperFeatureExtractor` gives for each clip alone."""

    window: Tensor
    filters: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        # Slaney's mel scale is linear up to 15 mels, which are 1 kHz, and logarithmic from there.
        mels = torch.linspace(0, 15 + 27 * math.log(SAMPLE_RATE / 2000, 6.4), bins + 2)
        edges = torch.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))[:, None]
        low, peak, high, hertz = edges[:-2], edges[1:-1], edges[2:], torch.linspace(0, SAMPLE_RATE / 2, WINDOW // 2 + 1)
        triangles = torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clamp(min=0)
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        self.register_buffer("filters", triangles * 2 / (high - low), persistent=False)

    def forward(self, waves: list[Tensor], frames: int) -> Tensor:
        batch = pad_sequence(waves, batch_first=True).to(self.window.device)
        batch = nn.functional.pad(batch, (0, frames * HOP - batch.shape[1]))
        with torch.autocast(batch.device.type, enabled=False):
            spectrum = torch.stft(batch, WINDOW, HOP, window=self.window, return_complex=True)[..., :-1]
            mel = (self.filters @ (spectrum.real.square() + spectrum.imag.square())).clamp(min=1e-10).log10()
        floor = mel.amax(dim=(1, 2), keepdim=True) - 8
        return (torch.maximum(mel, floor) + 4) / 4


def frames_needed(samples: int, total: int) -> int:
    """How many log-mel frames give every distinct output of the convolutions."""
    return 2 * min(total, round_up(speech_positions(samples) + CONVOLUTION_REACH, 32))


def run_encoder(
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
    return Encoding(packing.pad(autocast(encoder.layer_norm(states))), packing.padded_bias)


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
    states = pad_to_multiple(states, 128 if len(plans) > 1 else 16)
    return autocast(states) if states.is_cpu else states, packing  # there, moving memory costs as much as products do


def run_layer(layer: Any, states: Tensor, packing: Packing) -> Tensor:
    attention = layer.self_attn
    normed = autocast(layer.self_attn_layer_norm(states))
    query, key, value = attention.q_proj(normed), attention.k_proj(normed), attention.v_proj(normed)
    states = states + attention.out_proj(attend_within_clips(query, key, value, attention.num_heads, packing))
    return states + feed_forward(layer, layer.final_layer_norm(states))


def feed_forward(layer: Any, normed: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(normed)))
