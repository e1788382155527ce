#!/usr/bin/env python3
"""Fine-tune Whisper on a dialect corpus, and score it on speakers that it has not heard.

python recipes/CORAAL/whisper/train.py hparams/tiny.yaml [--corpus PATH] [--key value ...]
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from data_prep.clips import Clip
from speechbrain_ext.batching import Batch
from speechbrain_ext.brain import RecipeBrain
from speechbrain_ext.experiment import run_recipe
from speechbrain_ext.models.whisper.network import Whisper


class WhisperBrain(RecipeBrain):
    @classmethod
    def build_modules(cls, hparams: dict[str, Any]) -> dict[str, torch.nn.Module]:
        return {"whisper": hparams["whisper"]()}

    @property
    def whisper(self) -> Whisper:
        return self.modules.whisper

    @property
    def prefix(self) -> list[int]:
        return self.whisper.vocabulary.prefix(self.hparams.language)

    @cached_property
    def target_text(self) -> Callable[[str], str]:
        return self.hparams.targets([clip.text for clip in self.corpus])

    def target(self, clip: Clip) -> list[int]:
        return self.whisper.vocabulary.encode(self.target_text(clip.text))

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> tuple[Tensor, list[list[int]]]:
        targets = [self.target(clip) for clip in batch.clips]
        return self.modules.whisper(batch.waves, self.prefix, targets), targets

    def compute_objectives(self, predictions: tuple[Tensor, list[list[int]]], batch: Batch, stage: sb.Stage) -> Tensor:
        logits, targets = predictions
        tokens = torch.tensor([token for target in targets for token in target], device=logits.device)
        return torch.nn.functional.cross_entropy(logits, tokens)

    def count_targets(self, clip: Clip) -> int:
        return len(self.target(clip))

    def seconds_of_work(self, clip: Clip) -> float:
        return clip.duration if self.whisper.folding else self.whisper.max_samples / SAMPLE_RATE

    def transcribe(self, waves: list[Tensor], language: str) -> list[str]:
        return self.hparams.transcriber(self.whisper, waves, language)

    def why_untrainable(self, clip: Clip) -> str | None:
        if clip.duration * SAMPLE_RATE > self.whisper.max_samples:
            return f"longer than {self.whisper.max_samples // SAMPLE_RATE} s"
        if len(self.prefix) + self.count_targets(clip) > self.whisper.max_tokens:
            return f"more than {self.whisper.max_tokens} tokens"
        return None

    def caveats(self) -> list[str]:
        return self.whisper.vocabulary.caveats(self.hparams.language)

    def save_model(self, folder: Path) -> None:
        self.whisper.save(folder, self.hparams.language)


if __name__ == "__main__":
    run_recipe(WhisperBrain, Path(__file__).parent)
