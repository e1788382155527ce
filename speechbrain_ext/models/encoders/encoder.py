"""What a head needs of a speech encoder, and Whisper's encoder as one."""

from pathlib import Path
from typing import Any

import soxr
import torch
from torch import Tensor, nn

from data_prep.errors import InputError
from speechbrain_ext.audio.pauses import cut_at_pauses
from speechbrain_ext.audio.windows import Window, map_windows
from speechbrain_ext.models.tensors import Seeds
from speechbrain_ext.models.whisper.encoder import FoldedEncoder
from speechbrain_ext.models.whisper.folding import speech_positions

FREEZE = ("nothing", "feature_extractor", "encoder")


def at_speed(wave: Tensor, percent: int) -> Tensor:
    return wave if percent == 100 else torch.from_numpy(soxr.resample(wave.numpy(), percent, 100))


class SpeechEncoder(nn.Module):
    """Waves to 50 frames a second. A clip's frames do not depend on its batch.

    It works in two steps, so that training can cache what the frozen part gives: `self(self.frozen_part(waves))`.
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

    def contextualize(self, features: list[Tensor], seeds: Seeds = None) -> list[Tensor]:
        """[frame, width] for each clip."""
        raise NotImplementedError

    @torch.no_grad()
    def frozen_part(self, waves: list[Tensor]) -> list[Tensor]:
        features = waves if self.freeze == "nothing" else self.extract(waves)
        return self.contextualize(features) if self.freeze == "encoder" else features

    def forward(self, inputs: list[Tensor], seeds: Seeds = None) -> list[Tensor]:
        inputs = [tensor.to(self.model.device) for tensor in inputs]
        features = self.extract(inputs) if self.freeze == "nothing" else inputs
        return features if self.freeze == "encoder" else self.contextualize(features, seeds)

    def train(self, mode: bool = True) -> SpeechEncoder:
        """An output that is cached must hold no dropout and no masks."""
        return super().train(mode and self.freeze != "encoder")

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, save_original_format=False)
        self.extractor.save_pretrained(folder)


class WhisperSpeechEncoder(SpeechEncoder):
    def __init__(self, model: Any, extractor: Any, freeze: str, fea_augment: nn.Module | None, recompute: bool) -> None:
        super().__init__(model, extractor, freeze)
        self.width = model.config.d_model
        self.folded = FoldedEncoder(model, fea_augment, recompute)

    def count_frames(self, samples: int) -> int:
        return speech_positions(samples)

    def contextualize(self, features: list[Tensor], seeds: Seeds = None) -> list[Tensor]:
        """A wave over 30 s is cut at pauses, and its pieces' frames are joined."""

        def encode(windows: list[Window]) -> list[Tensor]:
            own = seeds and [f"{seeds[window.recording]} {window.start}" for window in windows]
            encoded = zip(self.folded.encode([window.wave for window in windows], own).states, windows, strict=True)
            return [states[: speech_positions(len(window.wave))] for states, window in encoded]

        clips = (cut_at_pauses(wave, self.folded.max_samples) for wave in features)
        return list(map(torch.cat, map_windows(encode, clips)))
