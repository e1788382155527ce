"""Checkpoints of releases before 0.4.0, which were one file each, as SpeechBrain's `Checkpointer` keeps them."""

import pickle
from pathlib import Path

import torch

from data_prep.errors import InputError
from data_prep.files import atomically, write_text
from speechbrain_ext.experiment.command_line import dump
from speechbrain_ext.training import distributed

MIGRATED = "migrated"


@distributed.on_main
def migrate_checkpoints(folder: Path) -> bool:
    """Whether this training began in such a release, whose alphabets and other choices came from the whole corpus."""
    for file in folder.glob("*.pt"):
        write_text(folder / MIGRATED, "")
        place = folder / "classifier" if file.stem.endswith(", classifier") else folder
        if not (place / "CKPT+0").exists():
            with atomically(place / "CKPT+0") as checkpoint:
                _convert(file, checkpoint)
        file.unlink()
    return (folder / MIGRATED).exists()


def _convert(file: Path, checkpoint: Path) -> None:
    try:
        old = torch.load(file, "cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{file} is damaged. Delete it, and that one training starts again.") from error
    own = old["attributes"]
    write_text(checkpoint / "CKPT.yaml", "unixtime: 0\nend-of-epoch: true\n")
    write_text(
        checkpoint / "brain.ckpt", dump({name: own[name] for name in ("step", "avg_train_loss", "optimizer_step")})
    )
    states = {"weights": {"now": old["weights"], "best": own["best_weights"]}, "history": own["history"]}
    for number, optimizer in enumerate(state for state in old["steppers"] if "param_groups" in state):
        newbob = own["annealing"][number] if own.get("annealing") else {}  # the linear schedules have no state now
        states[f"optimizer{number}"] = {"optimizer": optimizer, "scheduler": newbob}
    for name, state in (states | ({"scaler": old["scaler"]} if old["scaler"] else {})).items():
        torch.save(state, checkpoint / f"{name}.ckpt")
