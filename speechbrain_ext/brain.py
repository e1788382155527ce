"""The life cycle that every recipe's Brain shares: steps, schedule, validation, early stopping and resuming."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, ClassVar, Self

import speechbrain as sb
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.batching import Batch, BatchLoader, by_length, shuffled_forever
from speechbrain_ext.hardware import release_freed_memory
from speechbrain_ext.inference.windows import clip_seconds
from speechbrain_ext.progress import progress, say
from speechbrain_ext.reporting.wording import AFTER
from speechbrain_ext.scoring import mer
from speechbrain_ext.scoring.results import Results
from speechbrain_ext.settings import conventions_of
from speechbrain_ext.training import checkpoints, ranks, stopping
from speechbrain_ext.training.history import Check, History

Columns = dict[str, list[str]]
"""Transcripts by system, and other outputs by a name that starts with `info_`."""
Settings = Callable[..., dict[str, Any]]
"""Gives the run's settings, with any keys changed."""
SEEDS_APART = 1_000_003


class RecipeBrain(sb.Brain):
    """A recipe supplies `compute_forward`, `compute_objectives` and the methods that raise here.

    SpeechBrain's "epoch" is here the steps between two checks. Under torchrun, every process draws the same batch
    and sees only its own share of it.
    """

    family: ClassVar[str]
    """The kind of `model/` that it saves."""
    has_untuned_baseline: ClassVar[bool] = True
    checkpointed: ClassVar[tuple[str, ...]] = (
        "history", "best_weights", "optimizer_step", "step", "avg_train_loss"
    )  # fmt: skip
    """The attributes that a checkpoint holds beside `trained_weights`, optimisers, schedules and random states.

    A subclass adds its own: `checkpointed = (*Base.checkpointed, "average")`. Each exists once `on_fit_start` has run,
    is the same in all processes, and has a `state_dict` or is made of tensors, numbers, text, lists and dicts.
    """

    @classmethod
    def labelled(cls, hparams: dict[str, Any], clips: list[Clip], for_training: bool = True) -> list[Clip]:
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

    @classmethod
    def opened(cls, settings: Settings, folder: Path, corpus: Sequence[Clip]) -> Self:
        """Around a finished `model/`, to test it."""
        return cls(settings(base_model=str(folder)), corpus)

    def untuned_settings(self) -> dict[str, Any]:
        """The changes that give the untuned model to compare with."""
        return {}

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
        super().__init__(hparams.get("modules") or self.build_modules(hparams, corpus), hparams["opt_class"], hparams)
        self.corpus, self.name = corpus, name
        self.history = History()
        self.tuned: dict[str, float] = {}
        self.conventions = conventions_of(hparams, corpus)
        self.facts: dict[str, Any] = self.conventions.options  # for the saved model's manyvoices.json
        self.on_check: Callable[[Check], None] = lambda check: None
        self.advance: Callable[[int], None] = lambda steps: None
        self.checkpoint_folder: Path | None = None
        self.best_weights: list[Tensor] = []
        self.valid_clips: Sequence[Clip] = ()
        self.total_steps: int = hparams["max_steps"] or 1
        self.trained_weights = [weight for weight in self.modules.parameters() if weight.requires_grad]

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        """Train for `steps` of the whole schedule, and end with the weights that did best on `valid`."""
        return self.train_stage(clips, valid, steps, self.hparams.epochs, self.hparams.valid_every)

    def train_stage(
        self,
        clips: Sequence[Clip],
        valid: Sequence[Clip],
        steps: int | None,
        epochs: int | None,
        valid_every: int | None,
    ) -> History:
        """It goes on from the checkpoint of its `name`, if `checkpoint_folder` has one."""
        hparams, self.valid_clips = self.hparams, valid
        self.facts["clip_seconds"] = clip_seconds([clip.duration for clip in clips])
        epoch = math.ceil(len(clips) / hparams.batch_size)
        self.total_steps = min(filter(None, [hparams.max_steps, epochs and epochs * epoch]))
        last, between_checks = steps or self.total_steps, valid_every or epoch
        loader = BatchLoader(
            self._batches(clips), lambda: min(between_checks - self.step, last - self.optimizer_step), self.needs_audio
        )
        with stopping.held_back():
            try:
                self.fit(self._rounds(last), loader, progressbar=False)
            except stopping.Stopped:
                self.save_checkpoint()
                raise
            self._set_weights(self.best_weights or self.trained_weights)
            self.best_weights = []
            for optimizer in self.optimizers_dict.values():
                optimizer.state.clear()
            self.save_checkpoint()
        return self.history

    def _batches(self, clips: Sequence[Clip]) -> Iterator[list[Clip]]:
        batches = shuffled_forever(clips, self.hparams.batch_size, self.hparams.length_pool, self.hparams.seed)
        for batch in islice(batches, self.optimizer_step, None):
            fit = list(filterfalse(self.why_untrainable, batch))  # a large corpus comes unchecked
            yield ranks.share(fit or [next(filterfalse(self.why_untrainable, clips))])

    def _rounds(self, last_step: int) -> Iterator[int]:
        self._resume()  # here, since a subclass's `on_fit_start` may make what it restores
        with progress(self.name, last_step - self.optimizer_step) as self.advance:
            while self.step or (
                self.optimizer_step < last_step and self.history.checks_without_gain < self.hparams.patience
            ):
                yield len(self.history.checks) + 1

    @torch.no_grad()
    def _set_weights(self, values: Sequence[Tensor]) -> None:
        for weight, value in zip(self.trained_weights, values, strict=True):
            weight.copy_(value)

    def on_fit_start(self) -> None:
        """Without SpeechBrain's DDP wrappers: they sum gradients only through `forward`, and of a fixed set."""
        self.init_optimizers()
        self.saved_at = time.monotonic()
        if ranks.rank():  # the same weights, but masks and dropout of its own
            sb.utils.seed_everything((self.hparams.seed + SEEDS_APART * ranks.rank()) % 2**32, verbose=False)

    @property
    def _steppers(self) -> list[Any]:
        return [*self.optimizers_dict.values(), *self.schedules]

    def save_checkpoint(self) -> None:
        if self.checkpoint_folder:
            state = {
                "attributes": checkpoints.attribute_states(self, self.checkpointed),
                "weights": [weight.detach() for weight in self.trained_weights],
                "steppers": [stepper.state_dict() for stepper in self._steppers],
                "scaler": self.scaler.state_dict(),
                "random": ranks.gathered(checkpoints.random_state(self.device)),
            }
            checkpoints.write_checkpoint(self.checkpoint_folder / f"{self.name}.pt", state)
        self.saved_at = time.monotonic()

    def _resume(self) -> None:
        folder = self.checkpoint_folder
        if state := folder and checkpoints.read_checkpoint(folder / f"{self.name}.pt", self.device):
            checkpoints.restore_attributes(self, state["attributes"])
            self._set_weights(state["weights"])
            for stepper, saved in zip(self._steppers, state["steppers"], strict=True):
                stepper.load_state_dict(saved)
            if state["scaler"]:  # it is empty unless that machine trained in fp16
                self.scaler.load_state_dict(state["scaler"])
            if ranks.rank() < len(state["random"]):
                checkpoints.restore_random_state(state["random"][ranks.rank()], self.device)
            say(f"{self.name}: going on from step {self.optimizer_step}.")

    def _should_save_intra_epoch_ckpt(self, *since: float) -> bool:
        """SpeechBrain asks after each whole step."""
        is_due = time.monotonic() - self.saved_at >= 60 * self.hparams.checkpoint_minutes
        stop, due = ranks.summed(stopping.is_requested(), is_due)
        if stop:
            raise stopping.Stopped
        return bool(due)

    def _save_intra_epoch_ckpt(self) -> None:
        self.save_checkpoint()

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

    def freeze_optimizers(self, optimizers: dict[str, torch.optim.Optimizer]) -> dict[str, torch.optim.Optimizer]:
        """fp16's scaler refuses one with no gradient at all, such as an encoder's that has not yet thawed."""
        return {
            name: optimizer
            for name, optimizer in optimizers.items()
            if not self.scaler.is_enabled()
            or any(weight.grad is not None for group in optimizer.param_groups for weight in group["params"])
        }

    def fit_batch(self, batch: Batch) -> Tensor:
        """One step. Each process's share goes through in parts, weighted so that the gradient is the whole batch's."""
        parts = batch.parts(self.hparams.seconds_per_pass, self.seconds_of_work)
        counts = [sum(map(self.count_targets, part.clips)) for part in parts]
        (targets,) = ranks.summed(sum(counts))
        own = self.scaler.scale(torch.zeros((), device=self.device))  # it starts the scaler where there are no parts
        for part, count in zip(parts, counts, strict=True):
            with self.training_ctx:
                loss = self.compute_objectives(self.compute_forward(part, sb.Stage.TRAIN), part, sb.Stage.TRAIN)
            loss = loss * (count / targets)
            self.scaler.scale(loss).backward()
            own += loss.detach()
        total = torch.tensor(ranks.summed(float(own))[0])
        self._check_finite(total, f"The loss is not a number at step {self.optimizer_step + 1}")
        ranks.sum_gradients(self.trained_weights)
        self.optimizers_step()
        for schedule in self.schedules:
            schedule.step()
        self.advance(1)
        self.on_fit_batch_end(batch, None, total, True)
        return total

    def _check_finite(self, value: Tensor, fault: str) -> None:
        if not value.isfinite():
            raise InputError(f"{fault}. Start again in a new --output_folder, with a lower --lr or --precision fp32.")

    def on_stage_end(self, stage: sb.Stage, stage_loss: float, epoch: int | None = None) -> None:
        # No loss shows what the last step did.
        weights = torch.stack([weight.detach().sum() for weight in self.trained_weights]).sum()
        self._check_finite(weights, f"A weight is not a number after step {self.optimizer_step}")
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
        return mer(
            [clip.text for clip in self.valid_clips], texts, self.conventions.normalizer(self.hparams.normalizers[0])
        )

    def test(self, clips: Sequence[Clip], title: str, system: str) -> Columns:
        """What the predictions table gets. `system` is this model's name there."""
        return {system: self.predict(clips, title)}

    def predict(self, clips: Sequence[Clip], title: str, language: str | None = None) -> list[str]:
        """The clips' transcripts, in their order."""
        return self.over_clips(
            clips, lambda batch: self.transcribe(batch.waves, language or self.hparams.language), title
        )

    def over_clips[Output](
        self, clips: Sequence[Clip], compute: Callable[[Batch], Sequence[Output]], title: str | None = None
    ) -> list[Output]:
        """One output for each clip, computed by one process and given to all, so it must not lie on a GPU.

        With no `title` it is validation: silent, and in training's faster precision.
        """
        self.modules.eval()
        release_freed_memory()
        batches = ranks.share(by_length(clips, self.hparams.eval_batch_size))
        own: dict[str, Output] = {}
        precision = self.evaluation_ctx if title else self.training_ctx
        # Some encoders draw random numbers even here, which a check that is cut short must not use up.
        with torch.no_grad(), torch.random.fork_rng([]), precision, progress(title, sum(map(len, batches))) as done:
            for batch in BatchLoader(iter(batches), batches.__len__):
                if stopping.is_requested():
                    break
                own.update(zip((clip.id for clip in batch.clips), compute(batch), strict=True))
                done(len(batch.clips))
        if any(ranks.summed(stopping.is_requested())):
            raise stopping.Stopped
        outputs = {id: output for part in ranks.gathered(own) for id, output in part.items()}
        return [outputs[clip.id] for clip in clips]

    def columns(self, clips: Sequence[Clip], compute: Callable[[Batch], Columns], title: str) -> Columns:
        """Several outputs for each clip."""

        def as_rows(batch: Batch) -> list[dict[str, str]]:
            found = compute(batch)
            return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

        rows = self.over_clips(clips, as_rows, title)
        return {name: [row[name] for row in rows] for name in rows[0]}
