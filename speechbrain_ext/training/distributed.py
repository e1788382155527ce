"""What the processes of distributed training tell each other beside gradients. All of it also works with only one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, wraps
from typing import Any

import torch.distributed as dist
from speechbrain.utils.distributed import MainProcessContext, ddp_init_group, ddp_prevent_block


def backend_for(device: str) -> str:
    return "nccl" if device.startswith("cuda") else "gloo"


@contextmanager
def process_group(device: str) -> Iterator[None]:
    ddp_init_group({"distributed_backend": backend_for(device)})
    if dist.is_initialized():
        _patient_group()
    yield
    if dist.is_initialized():
        dist.destroy_process_group()  # not after an error: the others would be told before the message is out


@cache
def _patient_group() -> Any:
    """SpeechBrain's group gives up after two hours, which a corpus's download can take."""
    return dist.new_group(backend="gloo", timeout=timedelta(hours=24))


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def shard[Item](items: Sequence[Item]) -> list[Item]:
    """Dealt out in turn, so that items in order of length make equal work."""
    return list(items[rank() :: world_size()])


def on_main[**Arguments, Item](function: Callable[Arguments, Item]) -> Callable[Arguments, Item]:
    """As SpeechBrain's `main_process_only`, with more patience."""

    @wraps(function)
    def shared(*arguments: Arguments.args, **options: Arguments.kwargs) -> Item:
        if ddp_prevent_block():  # it is alone, or already inside such a call
            return function(*arguments, **options)
        with MainProcessContext():
            result: list[Any] = [function(*arguments, **options) if rank() == 0 else None]
        dist.broadcast_object_list(result, 0, _patient_group())
        return result[0]

    return shared


def gathered[Item](own: Item) -> list[Item]:
    """Each process's value, in the order of their ranks."""
    values = [own] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, own)
    return values
