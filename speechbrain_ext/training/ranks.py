"""The processes that torchrun starts, and what they tell each other. Everything here also works with only one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, wraps
from typing import Any

import torch
import torch.distributed as dist
from speechbrain.utils.distributed import MainProcessContext, ddp_prevent_block
from torch import Tensor

from data_prep.errors import InputError

# A process that dies is missed at once. These are for a machine that falls silent.
STEP_TIMEOUT, DOWNLOAD_TIMEOUT = timedelta(minutes=30), timedelta(hours=24)


@contextmanager
def joined() -> Iterator[None]:
    """Gradients on GPUs go through NCCL, and all else through gloo."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=STEP_TIMEOUT)
    _patient_group()
    yield
    dist.destroy_process_group()  # not after an error: the others would be told before the message is out


@cache
def _patient_group() -> Any:
    return dist.new_group(backend="gloo", timeout=DOWNLOAD_TIMEOUT)


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def share[Item](items: Sequence[Item]) -> list[Item]:
    """Dealt out in turn, so that items in order of length make equal work."""
    return list(items[rank() :: count()])


@contextmanager
def _exchange() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(
            f"Process {rank()} lost touch with another of this run, whose own message says why. "
            f"The same command resumes the run. ({str(error).partition(chr(10))[0][:200]})"
        ) from error


def on_main[**Arguments, Item](function: Callable[Arguments, Item]) -> Callable[Arguments, Item]:
    """All call it, the first process runs it, and all get its result. SpeechBrain's own would time out as a step."""

    @wraps(function)
    def shared(*arguments: Arguments.args, **options: Arguments.kwargs) -> Item:
        if ddp_prevent_block():  # it is alone, or already inside such a call
            return function(*arguments, **options)
        with MainProcessContext():
            result: list[Any] = [function(*arguments, **options) if rank() == 0 else None]
        with _exchange():
            dist.broadcast_object_list(result, 0, _patient_group())
        return result[0]

    return shared


def gathered[Item](own: Item) -> list[Item]:
    """Each process's value, in the order of their ranks."""
    values = [own] * count()
    if count() > 1:
        with _exchange():
            dist.all_gather_object(values, own)
    return values


def summed(*own: float) -> list[float]:
    if count() == 1:
        return list(own)
    totals = torch.tensor(own, dtype=torch.float64)
    with _exchange():
        dist.all_reduce(totals)
    return totals.tolist()


def sum_gradients(weights: Sequence[Tensor]) -> None:
    """A weight that no process used keeps no gradient, as it would in one, so that its optimiser passes it over."""
    if count() == 1:
        return
    users = summed(*(weight.grad is not None for weight in weights))
    used = [weight for weight, number in zip(weights, users, strict=True) if number]
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense() for weight in used]
    for weight, gradient in zip(used, gradients, strict=True):
        weight.grad = gradient
    with _exchange():
        transfers: list[Any] = [dist.all_reduce(gradient, async_op=True) for gradient in gradients]
        for transfer in transfers:
            transfer.wait()
