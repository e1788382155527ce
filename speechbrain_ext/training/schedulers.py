"""An optimiser with its scheduler, which may be any of SpeechBrain's or torch's."""

import inspect
from dataclasses import dataclass
from typing import Any

from speechbrain.nnet.schedulers import NewBobScheduler, update_learning_rate
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from data_prep.errors import InputError

# SpeechBrain's schedulers share no interface, but they name their arguments alike.
BEFORE_A_STEP = {"opt", "num_updates", "total_steps", "current_epoch"}
AFTER_VALIDATION = {"optim_list", "current_epoch", "metric_value", "current_loss", "metrics"}


@dataclass
class LinearDecay:
    """Up to the optimiser's own rate, over some steps or a share of all, and then down to zero at the last."""

    warmup_steps: int = 0
    warmup_share: float = 0.0

    def __call__(self, opt: Optimizer, num_updates: int, total_steps: int) -> None:
        peak = self.warmup_steps or int(self.warmup_share * total_steps)
        factor = num_updates / peak if num_updates < peak else (total_steps - num_updates) / max(1, total_steps - peak)
        for group in opt.param_groups:
            group["lr"] = opt.defaults["lr"] * factor


def newbob_or_linear(newbob: bool, lr: float, annealing_factor: float, warmup_steps: int) -> Any:
    return NewBobScheduler(lr, annealing_factor) if newbob else LinearDecay(warmup_steps)


class ScheduledOptimizer:
    """The schedule starts at `first_step`, for weights that are frozen until then."""

    def __init__(self, optimizer: Optimizer, scheduler: Any, first_step: int = 0) -> None:
        if inspect.isclass(kind := getattr(scheduler, "func", scheduler)) and issubclass(kind, LRScheduler):
            scheduler = scheduler(optimizer)
        self.optimizer, self.scheduler, self.first_step = optimizer, scheduler, first_step
        self.update = getattr(scheduler, "step", None) or getattr(scheduler, "on_batch_end", scheduler)
        parameters = inspect.signature(self.update).parameters.values() if callable(self.update) else ()
        self.takes = {parameter.name for parameter in parameters if parameter.default is parameter.empty}
        is_known = callable(self.update) and (self.takes <= BEFORE_A_STEP or self.takes <= AFTER_VALIDATION)
        if scheduler is not None and not is_known:
            raise InputError(
                "lr_annealing takes a scheduler of SpeechBrain's, built with !new:, or one of torch's, with !name:."
            )

    def before_step(self, step: int, total_steps: int, epochs_done: int) -> None:
        own_step = step - self.first_step
        # torch's set the first step's rate when they are made.
        if self.takes <= BEFORE_A_STEP and own_step >= isinstance(self.scheduler, LRScheduler):
            self._call(num_updates=own_step, total_steps=total_steps - self.first_step, current_epoch=epochs_done)

    def after_validation(self, step: int, epochs_done: int, error: float) -> None:
        if not self.takes <= BEFORE_A_STEP and step > self.first_step:
            self._call(current_epoch=epochs_done, metric_value=error, current_loss=error, metrics=error)

    def _call(self, **facts: Any) -> None:
        facts |= {"opt": self.optimizer, "optim_list": [self.optimizer]}
        rates = self.update and self.update(**{name: facts[name] for name in self.takes})
        if rates and "opt" not in self.takes:
            update_learning_rate(self.optimizer, rates[1])

    def state_dict(self) -> dict[str, Any]:
        """Some of SpeechBrain's schedulers save only part of their state, and some none."""
        own = self.scheduler.state_dict() if isinstance(self.scheduler, LRScheduler) else self._attributes
        return {
            "optimizer": self.optimizer.state_dict(),
            "scheduler": {k: v for k, v in own.items() if not callable(v)},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        getattr(self.scheduler, "load_state_dict", self._attributes.update)(state["scheduler"])

    @property
    def _attributes(self) -> dict[str, Any]:
        return getattr(self.scheduler, "__dict__", {})
