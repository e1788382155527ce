"""What the user is told when the machine runs out of memory or disk, or another process ends."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from data_prep.errors import InputError

NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc", "ALLOC_FAILED")
# safetensors and tokenizers report these in exceptions of their own. torch says only that its archive is cut short.
CUT_SHORT = ("unexpected pos", "PytorchStreamWriter failed", "iostream error")
NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), *CUT_SHORT)
LOST_PROCESS = ("gloo", "NCCL", "Connection closed by peer", "Connection reset by peer")


@contextmanager
def explained(hparams: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or any(text in str(error) for text in NO_MEMORY):
            raise InputError(_memory_advice(hparams)) from error
        if isinstance(error, RuntimeError) and any(text in str(error) for text in LOST_PROCESS):
            raise InputError(
                "This process lost touch with another of the run, whose own message says why. "
                f"The same command resumes the run. ({str(error).partition('\n')[0][:200]})"
            ) from error
        if any(text in str(error) for text in NO_ROOM):
            raise InputError(
                f"Could not write to {hparams['output_folder']}, for lack of room. What was saved before is intact. "
                "Free some space, and run the same command to go on."
            ) from error
        raise


def _memory_advice(hparams: dict[str, Any]) -> str:
    halved = [f"--{key} {hparams[key] // 2}" for key in ("seconds_per_pass", "eval_batch_size") if hparams[key] > 1]
    options = " ".join(halved + ["--gradient_checkpointing"] * (not hparams["gradient_checkpointing"]))
    resume = f"Add {options} to the same command: it resumes, and trains to the same gradients. Or else " * bool(
        options
    )
    return (
        f"Out of memory on {hparams['device']}. {resume or 'You can '}"
        "start a new run with a smaller --base_model, or with --lora_rank or --freeze where the recipe has it."
    )
