"""The YAML's `train_logger`, TensorBoard and Weights & Biases. Each gets figures, and no transcript or audio."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.files import read_text
from speechbrain_ext.progress import say
from speechbrain_ext.scoring.results import Results
from speechbrain_ext.training.distributed import on_main
from speechbrain_ext.training.history import Check

Log = Callable[[str, int, dict[str, float]], None]
"""Takes a training's name, its step, and figures."""


def check_trackers(hparams: dict[str, Any]) -> None:
    for name in ("tensorboard", "wandb"):
        if hparams[name] and not find_spec(name):
            raise InputError(f"--{name} needs the package {name}. Install it, or ManyVoices' extra 'tracking'.")


class Trackers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.logs: list[Log] = []

    @on_main
    def open(self, train_logger: Any, settings: dict[str, Any], folder: Path, began: str) -> None:
        """`began` tells this run from an earlier one in the same place."""
        self.train_logger = train_logger
        if settings["tensorboard"]:
            self.logs.append(self._tensorboard(folder))
        if settings["wandb"]:
            self.logs.append(self._wandb(settings, folder, began))

    @on_main
    def log_check(self, name: str, check: Check) -> None:
        validation = "" if check.valid_wer is None else f", validation WER {check.valid_wer:.2f}"
        say(f"{name}, step {check.step}: loss {check.train_loss:.3f}{validation}")
        valid = {
            key: value for key, value in {"loss": check.valid_loss, "WER": check.valid_wer}.items() if value is not None
        }
        if self.log_stats(
            name, {"step": check.step}, train_stats={"loss": check.train_loss}, valid_stats=valid or None
        ):
            for log in self.logs:
                log(name, check.step, {k: v for k, v in vars(check).items() if k != "step" and v is not None})

    @on_main
    def log_stats(self, name: str, place: dict[str, Any], **stats: Any) -> bool:
        """Whether they are new: a resumed run passes again through what followed its checkpoint."""
        if file := getattr(self.train_logger, "save_file", None):  # SpeechBrain's other loggers take numbers alone
            place = {"run": name, **place}
            start = ", ".join(f"{key}: {value}" for key, value in place.items())
            if Path(file).exists() and f"\n{start} - " in f"\n{read_text(Path(file))}":
                return False
        self.train_logger.log_stats(place, **stats, verbose=False)
        return True

    def log_results(self, results: Results) -> None:
        rates = {
            f"{system}/{normalizer}_{measure}": entry[measure]
            for system, scores in results["scores"].items()
            for normalizer, entry in scores.items()
            for measure in ("wer", "cer")
            if entry[measure] is not None
        }
        for log in self.logs:
            log("test", 0, rates)

    def _tensorboard(self, folder: Path) -> Log:
        from torch.utils.tensorboard import SummaryWriter

        writer = self.enter_context(SummaryWriter(str(folder / "tensorboard")))

        def log(name: str, step: int, figures: dict[str, float]) -> None:
            for key, value in figures.items():
                writer.add_scalar(f"{name}/{key}", value, step)
            writer.flush()

        return log

    def _wandb(self, settings: dict[str, Any], folder: Path, began: str) -> Log:
        import wandb

        # The console may show a corpus's words.
        private = wandb.Settings(console="off", disable_git=True, save_code=False, x_disable_meta=True, quiet=True)
        id = hashlib.sha256(f"{folder.name} {began}".encode()).hexdigest()[:16]
        try:
            run = wandb.init(
                project=settings["wandb"],
                dir=folder,
                id=id,
                name=folder.name,
                config=settings,
                allow_val_change=True,
                resume="allow",
                settings=private,
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases did not start: {error} Run `wandb login`, or set WANDB_MODE=offline."
            ) from error
        self.push(lambda kind, error, trace: run.finish(exit_code=int(kind is not None)))

        def log(name: str, step: int, figures: dict[str, float]) -> None:
            run.define_metric(f"{name}/*", step_metric=f"{name}/step")  # each training counts its own steps
            run.log({f"{name}/{key}": value for key, value in {**figures, "step": step}.items()})

        return log
