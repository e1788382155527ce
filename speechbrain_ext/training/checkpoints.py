"""What a checkpoint holds beside the optimisers, and how SpeechBrain's `Checkpointer` is made to survive a kill."""

import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from speechbrain.utils.checkpoints import Checkpointer
from torch import Tensor, nn

from data_prep.errors import InputError
from data_prep.files import flush_to_disk
from speechbrain_ext.training import distributed


class TrainedWeights:
    """Those that learn, now and at their best. A module's own state would include gigabytes that never change."""

    def __init__(self, modules: nn.Module) -> None:
        self.weights = [weight for weight in modules.parameters() if weight.requires_grad]
        self.tensors: list[Tensor] = [*self.weights, *modules.buffers()]
        self.best: list[Tensor] = []

    def keep_as_best(self) -> None:
        self.best = [tensor.detach().to("cpu", copy=True) for tensor in self.tensors]

    @torch.no_grad()
    def set(self, values: list[Tensor]) -> None:
        for tensor, value in zip(self.tensors, values, strict=False):  # the buffers may be left out
            tensor.copy_(value)

    def state_dict(self) -> dict[str, Any]:
        return {"now": [tensor.detach() for tensor in self.tensors], "best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.set(state["now"])
        self.best = state["best"]


@distributed.on_main
def save_whole(checkpointer: Checkpointer) -> None:
    """In place of the one before. Left alone, a `Checkpointer` takes a half-written checkpoint for a good one."""
    folder, older = Path(checkpointer.checkpoints_dir), checkpointer.list_checkpoints()
    with TemporaryDirectory(".partial", ".", folder) as scratch:
        checkpointer.checkpoints_dir = Path(scratch)
        try:
            new = checkpointer.save_checkpoint(name=str(time.time_ns())).path
        finally:
            checkpointer.checkpoints_dir = folder
        for file in new.iterdir():
            flush_to_disk(file)
        new.rename(folder / new.name)
        for checkpoint in older:
            checkpoint.path.rename(Path(scratch, checkpoint.path.name))


@contextmanager
def recovering(checkpointer: Checkpointer | None) -> Iterator[None]:
    """A `Checkpointer` goes on in silence where it finds nothing, even if another process does."""
    found = checkpointer and checkpointer.find_checkpoint()
    if len(set(distributed.gathered(bool(found)))) > 1:
        raise InputError("Some processes cannot see the checkpoint. Put the output folder on a disk that all share.")
    try:
        yield
    except (RuntimeError, OSError, EOFError, TypeError, pickle.UnpicklingError) as error:
        if not found or isinstance(error, torch.OutOfMemoryError):
            raise
        raise InputError(f"{found.path} is damaged. Delete it, and that one training starts again.") from error
