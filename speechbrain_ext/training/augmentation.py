"""Vary speech, so that a few voices stand for many. The modules are for SpeechBrain's `Augmenter`."""

import math
import random
import re
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

import torch
from torch import Tensor, nn

from speechbrain_ext.models.encoders.encoder import at_speed
from speechbrain_ext.models.tensors import seeded
from speechbrain_ext.training.data import Batch

REOPENED_SPAN = re.compile(r"</(\S+)> <\1> ")


def augment_waves(batch: Batch, augmenter: nn.Module | None, max_samples: float = math.inf) -> Batch:
    """Clip by clip, so that neither padding nor the batch changes the result. Copies become further rows."""
    if augmenter is None:
        return batch
    rows = []
    for row in seeded(batch.rows, batch.seed, "wave"):
        waves, lengths = augmenter(row["sig"][None], torch.ones(1))
        for copy, (wave, length) in enumerate(zip(waves, lengths.tolist(), strict=True)):
            wave = wave[: round(len(wave) * length)]
            rows.append(
                row | {"sig": wave if len(wave) <= max_samples else row["sig"], "seed": f"{row['seed']} {copy}"}
            )
    return Batch(rows)


def join_clips(batch: Batch, encode: Callable[[str], list[int]], max_tokens: float = math.inf) -> Batch:
    """The clips of each `group` as one, so that a model learns to go on after an utterance, as in a long recording."""
    rows = []
    for _, members in groupby(batch.rows, itemgetter("group")):
        first, *others = group = list(members)
        text = REOPENED_SPAN.sub("", " ".join([first["text"], *(row["text"].strip() for row in others)]))
        if others and len(tokens := encode(text)) <= max_tokens:
            sig, duration = torch.cat([row["sig"] for row in group]), sum(row["duration"] for row in group)
            group = [first | {"sig": sig, "duration": duration, "text": text, "tokens": tokens}]
        rows += group
    return Batch(rows)


class SpeedChange(nn.Module):
    """Faster and higher, or slower and lower. SpeechBrain's `SpeedPerturb` needs a filter for each speed."""

    def __init__(self, percent: int = 15) -> None:
        super().__init__()
        self.percent = percent

    def forward(self, waves: Tensor) -> Tensor:
        speed = 100 + random.randint(-self.percent, self.percent)
        return torch.stack([at_speed(wave, speed) for wave in waves])


class ColouredNoise(nn.Module):
    """Of a random colour from white to brown, so many decibels below the speech."""

    def __init__(self, probability: float, snr_low: float = 12, snr_high: float = 40) -> None:
        super().__init__()
        self.probability, self.snr = probability, (snr_low, snr_high)

    def forward(self, waves: Tensor) -> Tensor:
        if random.random() >= self.probability:
            return waves
        slope = (torch.arange((1 << waves.shape[1].bit_length()) // 2 + 1) + 50.0) ** -random.random()
        noise = torch.fft.irfft(torch.randn(len(slope), dtype=torch.complex64) * slope)[: waves.shape[1]]
        return waves + noise * (
            waves.norm(dim=1, keepdim=True) / noise.norm() * 10 ** (-random.uniform(*self.snr) / 20)
        )


class VocalTractChange(nn.Module):
    """Bend the formants of [clip, frame, band], and hide two runs of bands. Sizes are shares of the bands."""

    def __init__(self, warp: float = 0.04, widest_mask: float = 0.15) -> None:
        super().__init__()
        self.warp, self.widest_mask = warp, widest_mask

    def forward(self, mel: Tensor) -> Tensor:
        bands = mel.shape[-1]
        angle = torch.linspace(0, math.pi, bands, device=mel.device)
        bend = self.warp * (angle.sin() * random.uniform(-1, 1) + (2 * angle).sin() * random.uniform(-0.5, 0.5))
        source = (angle / math.pi * (bands - 1) + bend * bands).clamp(0, bands - 1.001)
        mel = torch.lerp(mel[..., source.long()], mel[..., source.long() + 1], source.frac())
        for _ in range(2):
            width = random.randint(0, round(self.widest_mask * bands))
            hidden = mel[..., (lowest := random.randint(0, bands - width)) : lowest + width]
            hidden[:] = hidden.mean()
        return mel


class TimeMask(nn.Module):
    """SpecAugment's masks on [clip, frame, width]: two at least, and more to hide a `share` of a long clip."""

    def __init__(self, share: float, frames: int = 10) -> None:
        super().__init__()
        self.share, self.frames = share, frames

    def forward(self, features: Tensor) -> Tensor:
        length = features.shape[1]
        count = max(2, int(self.share * length / self.frames + random.random()))
        if not self.share or length <= count * self.frames:
            return features
        hidden = torch.randint(length - self.frames + 1, (count, 1)) + torch.arange(self.frames)
        return features.index_fill(1, hidden.flatten().to(features.device), 0)
