"""The life cycle that every recipe's Brain shares: steps, schedule, validation and early stopping."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import speechbrain as sb
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.batching import Batch, BatchLoader, by_length, shuffled_forever
from speechbrain_ext.hardware import release_freed_memory
from speechbrain_ext.history import Check, History
from speechbrain_ext.progress import progress
from speechbrain_ext.reporting.wording import AFTER
from speechbrain_ext.scoring import mer
from speechbrain_ext.scoring.results import Results

Output = TypeVar("Output")
Columns = dict[str, list[str]]
"""Transcripts by system, and other outputs by a name that starts with `info_`."""


class RecipeBrain(sb.Brain):
    """A recipe supplies `compute_forward`, `compute_objectives` and the methods that raise here.

    SpeechBrain's "epoch" is here the steps between two checks.
    """

    family: ClassVar[str]
    """The kind of `model/` that it saves."""
    has_untuned_baseline: ClassVar[bool] = True

    @classmethod
    def labelled(cls, hparams: dict[str, Any], clips: list[Clip]) -> list[Clip]:
        """A corpus's clips with any group that the recipe derives, before they are split."""
        return clips

    @classmethod
    def variants(cls, hparams: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The models to train on each fold, with the settings that set each apart. The last is the one saved."""
        return {AFTER: {}}

    @classmethod
    def conclusions(cls, results: Results) -> list[str]:
        """What the recipe adds to the findings."""
        return []

    @classmethod
    def build_modules(cls, hparams: dict[str, Any], corpus: Sequence[Clip]) -> dict[str, torch.nn.Module]:
        """The untuned model."""
        raise NotImplementedError

    def count_targets(self, clip: Clip) -> int:
        """The number of terms that the clip adds to the mean loss."""
        raise NotImplementedError

    def transcribe(self, waves: list[Tensor], language: str) -> list[str]:
        raise NotImplementedError

    def save_model(self, folder: Path) -> None:
        raise NotImplementedError

    def why_untrainable(self, clip: Clip) -> str | None:
        return None

    def has_learned_from(self, clip: Clip) -> bool:
        """In an earlier run, whose model this one starts from."""
        return False

    def seconds_of_work(self, clip: Clip) -> float:
        """How much audio the model computes for the clip, padding included."""
        return clip.duration

    def needs_audio(self, clip: Clip) -> bool:
        """Whether training must read the clip. If not, its wave in a batch is empty."""
        return True

    def caveats(self) -> list[str]:
        """What the user should know about this model before it trains."""
        return []

    def finish(self, clips: Sequence[Clip], held_out: Sequence[Clip]) -> None:
        """Fit what is not trained by gradient. With validation clips it sets `tuned`, and without, it uses it."""

    def __init__(self, hparams: dict[str, Any], corpus: Sequence[Clip], name: str = "Training") -> None:
        sb.utils.seed_everything(hparams["seed"], verbose=False)
        super().__init__(self.build_modules(hparams, corpus), hparams["opt_class"], hparams)
        self.corpus, self.name = corpus, name
        self.history = History()
        self.tuned: dict[str, float] = {}
        self.on_check: Callable[[Check], None] = lambda check: None
        self.advance: Callable[[int], None] = lambda steps: None
        self.best_weights: list[Tensor] = []
        self.valid_clips: Sequence[Clip] = ()
        self.total_steps: int = hparams["max_steps"] or 1
        self.trained_weights = [weight for weight in self.modules.parameters() if weight.requires_grad]

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        """Train for `steps` of the whole schedule, and end with the weights that did best on `valid`."""
        hparams, self.valid_clips = self.hparams, valid
        epoch = math.ceil(len(clips) / hparams.batch_size)
        self.total_steps = min(filter(None, [hparams.max_steps, hparams.epochs and hparams.epochs * epoch]))
        last, between_checks = steps or self.total_steps, hparams.valid_every or epoch
        batches = shuffled_forever(clips, hparams.batch_size, hparams.length_pool, hparams.seed)
        loader = BatchLoader(batches, lambda: min(between_checks, last - self.optimizer_step), self.needs_audio)
        with progress(self.name, last) as self.advance:
            self.fit(self._rounds(last), loader, progressbar=False)
        with torch.no_grad():
            for weight, best in zip(self.trained_weights, self.best_weights, strict=False):
                weight.copy_(best)
        self.best_weights = []
        for optimizer in self.optimizers_dict.values():
            optimizer.state.clear()
        return self.history

    def _rounds(self, last_step: int) -> Iterator[int]:
        while self.optimizer_step < last_step and self.history.checks_without_gain < self.hparams.patience:
            yield len(self.history.checks) + 1

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": self.opt_class(self.trained_weights)}

    def make_schedules(self) -> list[LambdaLR]:
        """They are stepped after every batch."""
        return [
            self.linear_schedule(optimizer, self.hparams.warmup_steps) for optimizer in self.optimizers_dict.values()
        ]

    def linear_schedule(self, optimizer: torch.optim.Optimizer, warmup: int, start: int = 0) -> LambdaLR:
        """Up from the step `start`, and then down to zero at the last."""
        peak, end = start + warmup, self.total_steps
        return LambdaLR(
            optimizer,
            lambda step: max(0, (step - start) / max(1, warmup) if step < peak else (end - step) / max(1, end - peak)),
        )

    def init_optimizers(self) -> None:
        self.optimizers_dict = self.make_optimizers()
        self.schedules = self.make_schedules()

    def fit_batch(self, batch: Batch) -> Tensor:
        """One step. A long batch goes through in parts, weighted so that the gradient is the whole batch's."""
        parts = batch.parts(self.hparams.seconds_per_pass, self.seconds_of_work)
        counts = [sum(map(self.count_targets, part.clips)) for part in parts]
        total = torch.zeros((), device=self.device)
        for part, count in zip(parts, counts, strict=True):
            with self.training_ctx:
                loss = self.compute_objectives(self.compute_forward(part, sb.Stage.TRAIN), part, sb.Stage.TRAIN)
            loss = loss * (count / sum(counts))
            self.scaler.scale(loss).backward()
            total += loss.detach()
        if not math.isfinite(total):
            raise InputError(
                f"The loss is not a number at step {self.optimizer_step + 1}. Pass a lower --lr, or --precision fp32."
            )
        self.optimizers_step()
        for schedule in self.schedules:
            schedule.step()
        self.advance(1)
        self.on_fit_batch_end(batch, None, total, True)
        return total.cpu()

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        check = Check(self.optimizer_step, stage_loss, **(self.validate() if self.valid_clips else {}))
        self.history.checks.append(check)
        if self.valid_clips and self.history.best is check:
            self.best_weights = [weight.detach().to("cpu", copy=True) for weight in self.trained_weights]
        self.on_check(check)
        release_freed_memory()

    def validate(self) -> dict[str, float]:
        """The fields of a `Check`."""
        texts = self.over_clips(self.valid_clips, lambda batch: self.transcribe(batch.waves, self.hparams.language))
        return {"valid_wer": self.validation_wer(texts)}

    def validation_wer(self, texts: list[str]) -> float:
        return mer([clip.text for clip in self.valid_clips], texts, self.hparams.normalizers[0])

    def test(self, clips: Sequence[Clip], title: str, system: str) -> Columns:
        """What the predictions table gets. `system` is this model's name there."""
        return {system: self.predict(clips, title)}

    def predict(self, clips: Sequence[Clip], title: str, language: str | None = None) -> list[str]:
        """The clips' transcripts, in their order."""
        return self.over_clips(
            clips, lambda batch: self.transcribe(batch.waves, language or self.hparams.language), title
        )

    def over_clips(
        self, clips: Sequence[Clip], compute: Callable[[Batch], Sequence[Output]], title: str | None = None
    ) -> list[Output]:
        """One output for each clip. With no `title` it is validation: silent, and in training's faster precision."""
        self.modules.eval()
        release_freed_memory()
        batches = by_length(clips, self.hparams.eval_batch_size)
        outputs: dict[str, Output] = {}
        with torch.no_grad(), self.evaluation_ctx if title else self.training_ctx, progress(title, len(clips)) as done:
            for batch in BatchLoader(iter(batches), batches.__len__):
                outputs.update(zip((clip.id for clip in batch.clips), compute(batch), strict=True))
                done(len(batch.clips))
        return [outputs[clip.id] for clip in clips]

    def columns(self, clips: Sequence[Clip], compute: Callable[[Batch], Columns], title: str) -> Columns:
        """Several outputs for each clip."""

        def as_rows(batch: Batch) -> list[dict[str, str]]:
            found = compute(batch)
            return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

        rows = self.over_clips(clips, as_rows, title)
        return {name: [row[name] for row in rows] for name in rows[0]}
