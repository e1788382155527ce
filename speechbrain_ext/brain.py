"""The life cycle that every recipe's Brain shares: steps, schedule, validation and early stopping."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.batching import Batch, BatchLoader, by_length, shuffled_forever
from speechbrain_ext.hardware import release_freed_memory
from speechbrain_ext.progress import progress
from speechbrain_ext.scoring import mer


@dataclass(frozen=True)
class Check:
    step: int
    train_loss: float
    valid_wer: float | None


@dataclass
class History:
    checks: list[Check] = field(default_factory=list)

    @property
    def best(self) -> Check:
        """The first check with the lowest WER or, without validation, the last."""
        if self.checks[-1].valid_wer is None:
            return self.checks[-1]
        return min(self.checks, key=lambda check: check.valid_wer or 0.0)

    @property
    def checks_without_gain(self) -> int:
        return len(self.checks) - 1 - self.checks.index(self.best) if self.checks else 0


class RecipeBrain(sb.Brain):
    """A recipe supplies `compute_forward`, `compute_objectives` and the methods that raise here.

    SpeechBrain's "epoch" is here the `valid_every` steps between two checks.
    """

    @classmethod
    def build_modules(cls, hparams: dict[str, Any]) -> dict[str, torch.nn.Module]:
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

    def seconds_of_work(self, clip: Clip) -> float:
        """How much audio the model computes for the clip, padding included."""
        return clip.duration

    def caveats(self) -> list[str]:
        """What the user should know about this model before it trains."""
        return []

    def __init__(self, hparams: dict[str, Any], corpus: Sequence[Clip], name: str = "Training") -> None:
        sb.utils.seed_everything(hparams["seed"], verbose=False)
        super().__init__(self.build_modules(hparams), hparams["opt_class"], hparams)
        self.corpus, self.name = corpus, name
        self.history = History()
        self.on_check: Callable[[Check], None] = lambda check: None
        self.advance: Callable[[int], None] = lambda steps: None
        self.best_weights: list[Tensor] = []
        self.valid_clips: Sequence[Clip] = ()
        self.trained_weights = [weight for weight in self.modules.parameters() if weight.requires_grad]

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        """Train for `steps` of the `max_steps` schedule, and end with the weights that did best on `valid`."""
        hparams, last = self.hparams, steps or self.hparams.max_steps
        self.valid_clips = valid
        batches = shuffled_forever(clips, hparams.batch_size, hparams.length_pool, hparams.seed)
        loader = BatchLoader(batches, lambda: min(hparams.valid_every, last - self.optimizer_step))
        with progress(self.name, last) as self.advance:
            self.fit(self._rounds(last), loader, progressbar=False)
        with torch.no_grad():
            for weight, best in zip(self.trained_weights, self.best_weights, strict=False):
                weight.copy_(best)
        self.best_weights = []
        self.optimizer.state.clear()
        return self.history

    def _rounds(self, last_step: int) -> Iterator[int]:
        while self.optimizer_step < last_step and self.history.checks_without_gain < self.hparams.patience:
            yield len(self.history.checks) + 1

    def init_optimizers(self) -> None:
        self.optimizer = self.opt_class(self.trained_weights)
        self.optimizers_dict = {"opt_class": self.optimizer}
        self.schedule = get_linear_schedule_with_warmup(
            self.optimizer, self.hparams.warmup_steps, self.hparams.max_steps
        )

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
        self.schedule.step()
        self.advance(1)
        self.on_fit_batch_end(batch, None, total, True)
        return total.cpu()

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        check = Check(self.optimizer_step, stage_loss, self._validate() if self.valid_clips else None)
        self.history.checks.append(check)
        if self.valid_clips and self.history.best is check:
            self.best_weights = [weight.detach().to("cpu", copy=True) for weight in self.trained_weights]
        self.on_check(check)
        release_freed_memory()

    def _validate(self) -> float:
        # Training's precision is faster than the test's, and is enough to rank checkpoints.
        hypotheses = self._decode(self.valid_clips, self.hparams.language, self.training_ctx, lambda clips: None)
        return mer([clip.text for clip in self.valid_clips], hypotheses, self.hparams.normalizers[0])

    def predict(self, clips: Sequence[Clip], title: str, language: str | None = None) -> list[str]:
        """The clips' transcripts, in their order."""
        with progress(title, len(clips)) as advance:
            return self._decode(clips, language or self.hparams.language, self.evaluation_ctx, advance)

    def _decode(
        self, clips: Sequence[Clip], language: str, precision: Any, advance: Callable[[int], None]
    ) -> list[str]:
        self.modules.eval()
        release_freed_memory()
        batches = by_length(clips, self.hparams.eval_batch_size)
        texts: dict[str, str] = {}
        with torch.no_grad(), precision:
            for batch in BatchLoader(iter(batches), batches.__len__):
                texts.update(
                    zip((clip.id for clip in batch.clips), self.transcribe(batch.waves, language), strict=True)
                )
                advance(len(batch.clips))
        return [texts[clip.id] for clip in clips]
