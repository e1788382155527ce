"""What recipes with their own head on a speech encoder share: speeds, kept outputs and two optimisers."""

import random
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import speechbrain as sb
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from data_prep.clips import Clip
from speechbrain_ext.batching import Batch
from speechbrain_ext.brain import RecipeBrain, Settings
from speechbrain_ext.models.ctc import CTCModel
from speechbrain_ext.models.speech.encoder import SpeechEncoder, at_speed
from speechbrain_ext.models.speech_llm import SpeechLLM
from speechbrain_ext.models.whisper.calibration import recalibrate
from speechbrain_ext.training.frozen_outputs import FrozenOutputs, outputs_of
from speechbrain_ext.training.history import History

MODELS: dict[str, type[CTCModel | SpeechLLM]] = {"ctc": CTCModel, "llm": SpeechLLM}


class SpeechEncoderBase(RecipeBrain):
    """Its module `model` has an `encoder`, and is called with what that one's frozen part gives."""

    has_untuned_baseline = False
    checkpointed = (*RecipeBrain.checkpointed, "frozen")
    most_alone = 0.5
    """The largest share of the steps in which the head learns alone."""

    @classmethod
    def opened(cls, settings: Settings, folder: Path, corpus: Sequence[Clip]) -> Self:
        return cls(settings() | {"modules": {"model": MODELS[cls.family].load(folder)}}, corpus)

    @property
    def encoder(self) -> SpeechEncoder:
        return self.modules.model.encoder

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        history = super().train(clips, valid, steps)
        self.frozen = self.encoder.lasting_freeze
        recalibrate(self.modules)
        return history

    @property
    def head_steps(self) -> int:
        """The head starts alone: a random one's gradients would wreck the encoder before it learns anything."""
        return min(self.hparams.head_steps, int(self.most_alone * self.total_steps))

    def fit_batch(self, batch: Batch) -> Tensor:
        self.frozen = "encoder" if self.optimizer_step < self.head_steps else self.encoder.lasting_freeze
        return super().fit_batch(batch)

    @property
    def frozen(self) -> str:
        return self.encoder.freeze

    @frozen.setter
    def frozen(self, part: str) -> None:
        self.encoder.freeze = part
        self.encoder.train(self.modules.training)

    def seconds_of_work(self, clip: Clip) -> float:
        """Attention's memory grows with the square of the length."""
        return clip.duration * (1 + clip.duration / 20)

    def speeds(self, stage: sb.Stage) -> list[int]:
        """In percent. A frozen encoder hears one, so that its output is computed once."""
        return self.hparams.speeds if stage == sb.Stage.TRAIN and self.encoder.freeze != "encoder" else [100]

    @cached_property
    def kept(self) -> FrozenOutputs:
        hparams, folder = self.hparams, Path(self.hparams.output_folder)
        return outputs_of((hparams.base_model, hparams.precision), folder, hparams.cache_gb, self.device)

    def needs_audio(self, clip: Clip) -> bool:
        """Audio is read a batch ahead, so none is skipped while the encoder may yet thaw."""
        keys = (self._key(clip, speed) for speed in self.speeds(sb.Stage.TRAIN))
        thawing = self.encoder.lasting_freeze != "encoder" and self.optimizer_step <= self.head_steps
        return thawing or not all(key in self.kept for key in keys)

    def _key(self, clip: Clip, speed: int) -> Hashable:
        return clip.wav, clip.segment, speed, self.encoder.freeze

    def encoder_inputs(self, batch: Batch, stage: sb.Stage) -> list[Tensor]:
        speeds = random.choices(self.speeds(stage), k=len(batch.clips))

        def compute(indices: list[int]) -> list[Tensor]:
            waves = [at_speed(batch.waves[index], speeds[index]) for index in indices]
            return [output.clone() for output in self.encoder.frozen_part(waves)]

        if self.encoder.freeze == "nothing":
            return compute(list(range(len(speeds))))
        return self.kept.get(list(map(self._key, batch.clips, speeds, strict=True)), compute)

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        encoder = [weight for weight in self.encoder.parameters() if weight.requires_grad]
        in_encoder = set(encoder)
        head = self.opt_class([weight for weight in self.trained_weights if weight not in in_encoder])
        return {"head": head, "encoder": self.hparams.encoder_opt_class(encoder)} if encoder else {"head": head}

    def make_schedules(self) -> list[LambdaLR]:
        starts = {"head": 0, "encoder": self.head_steps}
        warmup = self.hparams.warmup_steps
        return [
            self.linear_schedule(optimizer, warmup, starts[name]) for name, optimizer in self.optimizers_dict.items()
        ]
