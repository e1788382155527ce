"""What a head needs of a speech encoder."""

from pathlib import Path
from typing import Any

import soxr
import torch
from torch import Tensor, nn

from data_prep.errors import InputError

FREEZE = ("nothing", "feature_extractor", "encoder")


def at_speed(wave: Tensor, percent: int) -> Tensor:
    return wave if percent == 100 else torch.from_numpy(soxr.resample(wave.numpy(), percent, 100))


class SpeechEncoder(nn.Module):
    """Waves to 50 frames a second. A clip's frames do not depend on its batch.

    It works in two steps, so that training can keep what the frozen part gives: `self(self.frozen_part(waves))`.
    """

    width: int
    has_feature_extractor = False

    def __init__(self, model: Any, extractor: Any, freeze: str) -> None:
        super().__init__()
        if freeze not in FREEZE:
            raise InputError(f"'{freeze}' cannot be frozen. Pass --freeze with one of: {', '.join(FREEZE)}.")
        self.model, self.extractor = model, extractor
        self.freeze = "nothing" if freeze == "feature_extractor" and not self.has_feature_extractor else freeze
        self.lasting_freeze = self.freeze  # training sets `freeze` to "encoder" for its first steps
        if self.freeze != "nothing":
            (model if freeze == "encoder" else model.feature_extractor).requires_grad_(False)

    def count_frames(self, samples: int) -> int:
        raise NotImplementedError

    def extract(self, waves: list[Tensor]) -> list[Tensor]:
        return waves

    def contextualize(self, features: list[Tensor]) -> list[Tensor]:
        """[frame, width] for each clip."""
        raise NotImplementedError

    @torch.no_grad()
    def frozen_part(self, waves: list[Tensor]) -> list[Tensor]:
        features = waves if self.freeze == "nothing" else self.extract(waves)
        return self.contextualize(features) if self.freeze == "encoder" else features

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        inputs = [tensor.to(self.model.device) for tensor in inputs]
        features = self.extract(inputs) if self.freeze == "nothing" else inputs
        return features if self.freeze == "encoder" else self.contextualize(features)

    def train(self, mode: bool = True) -> SpeechEncoder:
        """An output that is kept must hold no dropout and no masks."""
        return super().train(mode and self.freeze != "encoder")

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, save_original_format=False)
        self.extractor.save_pretrained(folder)
