"""The Brain that every recipe builds on: it trains, validates, stops early and resumes. It never tests."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import speechbrain as sb
import torch
from speechbrain.utils.checkpoints import torch_recovery, torch_save
from torch import Tensor

from data_prep.errors import InputError
from data_prep.tags import untagged
from speechbrain_ext.hardware import release_freed_memory
from speechbrain_ext.models.tensors import reseed
from speechbrain_ext.progress import progress, say
from speechbrain_ext.scoring import mer
from speechbrain_ext.training import checkpoints, data, distributed, stopping
from speechbrain_ext.training.data import Batch, Datasets
from speechbrain_ext.training.history import Check, History
from speechbrain_ext.training.schedulers import ScheduledOptimizer


class RecipeBrain(sb.Brain):
    """A recipe supplies `compute_forward`, `compute_objectives`, `augment`, `validate_batch` and `save_model`.

    One round of SpeechBrain's loop is the steps between two validations. Under torchrun, every process draws the same
    batch and takes its shard of it.
    """

    step: int

    def __init__(self, hparams: dict[str, Any], datasets: Datasets, name: str = "Training") -> None:
        options = {"distributed_backend": distributed.backend_for(hparams["device"]), "find_unused_parameters": True}
        super().__init__(hparams["modules"], hparams["opt_class"], hparams, options, hparams["checkpointer"])
        self.datasets, self.name, self.history = datasets, name, History(margin=hparams["later_wins_within"])
        self.on_check: Callable[[str, Check], None] = lambda name, check: None
        self.notes: list[str] = []
        """What the user should know about this model."""
        self.facts: dict[str, Any] = {}
        """For the saved model's `manyvoices.json`."""
        self.tuned: dict[str, float] = {}
        """What `save_model` fits on validation clips. The final model has none, and is given the folds' medians."""

    def augment(self, batch: Batch) -> Batch:
        """A training batch, before its targets are counted and it is divided into passes."""
        raise NotImplementedError

    def validate_batch(self, batch: Batch) -> list[tuple[str, float | None]]:
        """Each clip's transcript and any loss. It must call the modules themselves, and not their DDP wrappers."""
        raise NotImplementedError

    def save_model(self, folder: Path) -> None:
        """What `Recognizer` opens. Only the first process calls it."""
        raise NotImplementedError

    def compute_penalty(self, seed: str) -> Tensor | None:
        """This process's shard of any term of the loss that depends on no clip."""
        return None

    def count_targets(self, batch: Batch) -> list[int]:
        """The number of terms that each clip adds to the mean that `compute_objectives` gives."""
        return [max(1, len(tokens)) for tokens in batch.tokens]

    def seconds_of_work(self, duration: float) -> float:
        """What a clip counts for in `seconds_per_pass`."""
        return duration

    def needs_audio(self, clip_id: str) -> bool:
        """If not, its `sig` in a training batch is None."""
        return True

    def make_optimizers(self) -> list[ScheduledOptimizer]:
        return [ScheduledOptimizer(self.opt_class(self.trained.weights), self.hparams.lr_annealing)]

    def train(self, steps: int | None = None) -> None:
        """Train for `steps` of the whole schedule, and end with the weights that did best on validation."""
        hparams, datasets = self.hparams, self.datasets
        self.clips_per_step = hparams.batch_size * self.grad_accumulation_factor
        self.steps_per_epoch = math.ceil(len(datasets["train"]) / self.clips_per_step)
        epochs = hparams.epoch_counter.limit if hparams.epoch_counter else hparams.epochs
        self.total_steps = min(filter(None, [hparams.max_steps, epochs and epochs * self.steps_per_epoch]))
        self.planned_steps, self.last_step = self.total_steps, steps or self.total_steps
        self.planned_last_step = self.last_step
        valid_loader = data.as_loader(self._validation_batches) if "valid" in datasets else None
        with stopping.held_back():
            try:
                self.fit(self._rounds(), data.as_loader(self._training_batches), valid_loader, progressbar=False)
            except stopping.Stopped:
                self._save_checkpoint()
                raise
            self._save_checkpoint()
        self.trained.set(self.trained.best)
        self.modules.eval()

    def on_fit_start(self) -> None:
        self.trained = checkpoints.TrainedWeights(self.modules)
        with checkpoints.recovering(self.checkpointer):
            super().on_fit_start()
        if self.optimizer_step:
            say(f"{self.name}: going on from step {self.optimizer_step}.")
        self.saved_at = self.timed_at = time.monotonic()
        self.plans = self._plans(self.optimizer_step)
        self._fit_into_time()

    def init_optimizers(self) -> None:
        self.optimizers = {f"optimizer{number}": own for number, own in enumerate(self.make_optimizers())}
        self.optimizers_dict = {name: own.optimizer for name, own in self.optimizers.items()}
        if self.checkpointer:
            for name, state in {"weights": self.trained, "history": self.history, **self.optimizers}.items():
                self.checkpointer.add_recoverable(name, state, torch_recovery, torch_save)
            if self.hparams.epoch_counter:
                self.checkpointer.add_recoverable("counter", self.hparams.epoch_counter)

    def freeze_optimizers(self, optimizers: dict[str, torch.optim.Optimizer]) -> dict[str, torch.optim.Optimizer]:
        """fp16's scaler refuses one with no gradient at all, such as an encoder's that has not yet thawed."""
        return {
            name: own for name, own in optimizers.items() if self.optimizer_step >= self.optimizers[name].first_step
        }

    def fit_batch(self, batch: Batch) -> Tensor:
        """One step. SpeechBrain's own would give each pass and each process the same weight, whatever its targets."""
        seed, processes = f"{self.hparams.seed} {self.optimizer_step}", distributed.world_size()
        reseed(f"{seed} {distributed.rank()}")  # so no generator's state needs saving
        self.on_fit_batch_start(batch, True)
        batch = self.augment(batch)
        work = list(map(self.seconds_of_work, batch.duration))
        passes = max(self.grad_accumulation_factor, math.ceil(sum(work) / self.hparams.seconds_per_pass))
        parts = batch.parts(work, passes)
        counts = [math.sumprod(self.count_targets(part), part.weight) for part in parts]
        targets, own_loss = sum(distributed.gathered(sum(counts))), 0.0
        for part, count in zip(parts, counts, strict=True):
            with self.no_sync(part is not parts[-1]):
                with self.training_ctx:
                    predictions = self.compute_forward(part, sb.Stage.TRAIN)
                    loss = self.compute_objectives(predictions, part, sb.Stage.TRAIN) * (count / targets)
                    if part is parts[-1] and (penalty := self.compute_penalty(seed)) is not None:
                        loss = loss + penalty
                self.scaler.scale(loss * processes).backward()  # DDP takes the processes' mean
            own_loss += loss.item()
        total = torch.tensor(sum(distributed.gathered(own_loss)))
        _require_finite(total, f"The loss is not a number at step {self.optimizer_step + 1}")
        for optimizer in self.optimizers.values():
            optimizer.before_step(self.optimizer_step, self.total_steps, self.optimizer_step // self.steps_per_epoch)
        self.optimizers_step()
        self.on_fit_batch_end(batch, predictions, total, True)
        return total

    @torch.no_grad()
    def evaluate_batch(self, batch: Batch, stage: sb.Stage) -> Tensor:
        """In training's precision, which is the faster. A clip is validated by one process only."""
        with self.training_ctx:
            found = self.validate_batch(batch)
        self.validated += zip(batch.index, batch.wrd, self.count_targets(batch), found, strict=False)
        return torch.zeros(())

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        if stage == sb.Stage.TRAIN:
            weights = torch.stack([weight.detach().sum() for weight in self.trained.weights]).sum()
            _require_finite(weights, f"A weight is not a number after step {self.optimizer_step}")
            self.round_steps, self.train_loss, self.validated = self.step, stage_loss, list[tuple[Any, ...]]()
        elif any(distributed.gathered(stopping.is_requested())):
            self.step, self.avg_train_loss = self.round_steps, self.train_loss  # so that it validates on resuming
            raise stopping.Stopped
        if stage == sb.Stage.VALID or "valid" not in self.datasets:
            self._record(self._check())
        release_freed_memory()

    def _check(self) -> Check:
        if not (rows := sorted(row for own in distributed.gathered(self.validated) for row in own)):
            return Check(self.optimizer_step, self.train_loss)
        _, references, counts, found = zip(*rows, strict=True)
        texts, losses = zip(*found, strict=True)
        wer = mer(references, [untagged(text, self.hparams.languages) for text in texts], self.hparams.normalizer)
        loss = None if None in losses else math.sumprod(losses, counts) / sum(counts)
        return Check(self.optimizer_step, self.train_loss, wer, loss)

    def _record(self, check: Check) -> None:
        self.history.checks.append(check)
        counter, epochs_done = self.hparams.epoch_counter, self.optimizer_step // self.steps_per_epoch
        if counter:
            counter.current = epochs_done
        if check.valid_wer is not None:
            if self.history.best is check:
                self.trained.keep_as_best()
            for optimizer in self.optimizers.values():
                optimizer.after_validation(self.optimizer_step, epochs_done, check.valid_loss or check.valid_wer)
            if hasattr(counter, "update_metric"):
                counter.update_metric(check.valid_wer)
        self.on_check(self.name, check)

    def _rounds(self) -> Iterator[int]:
        """It takes the epoch counter's place in `fit`, and gives the epoch in which each round starts."""
        first = self.optimizer_step
        with progress(self.name, lambda: self.last_step - first) as self.advance:
            while self.step or (
                self.optimizer_step < self.last_step
                and self.history.checks_without_gain < self.hparams.patience
                and not getattr(self.hparams.epoch_counter, "should_stop", False)
            ):
                yield self.optimizer_step // self.steps_per_epoch + 1

    def _plans(self, first_step: int) -> Iterator[list[data.Row]]:
        """This process's clips for each step. They depend on the seed and the step alone."""
        hparams, reader = self.hparams, data.Reader(self.datasets["train"])
        durations = data.column(reader.dataset, "duration")
        batches = data.shuffled_forever(durations, self.clips_per_step, hparams.length_pool, hparams.seed)
        for step, indices in islice(enumerate(batches), first_step, None):
            fit = list(filterfalse(reader.why_unfit, indices))  # a large corpus comes unchecked
            fit = fit or list(islice(filterfalse(reader.why_unfit, range(len(durations))), 1))
            if not fit:
                raise InputError(f"No training clip fits the model: the first is {reader.why_unfit(0)}.")
            seed = f"{hparams.seed} {step}"
            groups = data.group_clips(fit, durations, hparams.join_share, hparams.join_seconds, seed)
            # DDP needs a pass from every process, so one that is left without clips repeats some, with no weight.
            own = distributed.shard(groups)
            yield [
                {"index": index, "group": group[0], "seed": f"{seed} {index}", "weight": float(bool(own))}
                for group in own or groups[:1]
                for index in group
            ]

    def _training_batches(self) -> Iterator[Batch]:
        steps = min(
            (self.hparams.valid_every or self.steps_per_epoch) - self.step, self.last_step - self.optimizer_step
        )
        for batch in data.Reader(self.datasets["train"]).batches(islice(self.plans, steps), self.needs_audio):
            yield batch
            self._fit_into_time()
            self.advance(1)
            is_due = time.monotonic() - self.saved_at >= 60 * self.hparams.checkpoint_minutes
            stop, due = map(any, zip(*distributed.gathered((stopping.is_requested(), is_due)), strict=True))
            if stop:
                raise stopping.Stopped
            if due:
                self._save_checkpoint()
            if self.optimizer_step >= self.last_step:
                return

    def _fit_into_time(self) -> None:
        """Shrink the schedule to the steps that fit at the mean pace so far, so that the rate still falls to zero."""
        if not (limit := 60 * self.hparams.max_minutes) or not self.optimizer_step:
            return
        started, self.timed_at = self.timed_at, time.monotonic()
        self.history.seconds += max(distributed.gathered(self.timed_at - started))
        fitting = max(self.optimizer_step, round(self.optimizer_step * limit / self.history.seconds))
        self.total_steps, self.last_step = min(self.planned_steps, fitting), min(self.planned_last_step, fitting)

    def _validation_batches(self) -> Iterator[Batch]:
        reader = data.Reader(self.datasets["valid"])
        fit = filterfalse(reader.why_unfit, range(len(reader.dataset)))
        batches = distributed.shard(
            data.by_length(fit, data.column(reader.dataset, "duration"), self.hparams.eval_batch_size)
        )
        for batch in reader.batches_of(batches):
            if stopping.is_requested():
                return
            yield batch

    def _save_checkpoint(self) -> None:
        if self.checkpointer:
            checkpoints.save_whole(self.checkpointer)
        self.saved_at = time.monotonic()


def _require_finite(value: Tensor, fault: str) -> None:
    if not value.isfinite():
        raise InputError(f"{fault}. Start again in a new --output_folder, with a lower --lr or --precision fp32.")
