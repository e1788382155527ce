"""Pick the device and the precision, and set the process up for speed."""

import ctypes
import gc
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from data_prep.errors import InputError

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
CPU_SECONDS_PER_PASS, GPU_SECONDS_PER_PASS = 80, 480
M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = 1, -1, -4, -8
# The keys, and what means that there is simply no GPU, are torch's own words.
REMEDIES = {
    "driver on your system is too old": f"Update the driver to one for CUDA {torch.version.cuda}.",
    "no kernel image": "Install a build of PyTorch that supports this GPU, from pytorch.org.",
    "not compiled with CUDA": "Install a build of PyTorch with CUDA, from pytorch.org.",
}
NO_GPU = ("Found no NVIDIA driver", "No CUDA GPUs are available", "No HIP GPUs are available")


def with_hardware(hparams: dict[str, Any]) -> dict[str, Any]:
    """The settings with each `auto` of the hardware decided."""
    device = choose_device(str(hparams["device"]))
    if device.startswith("cuda"):
        torch.cuda.set_device(device)  # before anything makes a context on the first GPU
    chosen: dict[str, Any] = {key: choose_precision(hparams[key], device) for key in ("precision", "eval_precision")}
    if hparams["seconds_per_pass"] == "auto":
        chosen["seconds_per_pass"] = CPU_SECONDS_PER_PASS if device == "cpu" else GPU_SECONDS_PER_PASS
    return {**hparams, **chosen, "device": device}


def choose_device(wanted: str) -> str:
    """Under torchrun, each process of a node takes a GPU of its own."""
    if wanted not in ("auto", "cuda"):
        device = wanted
    elif (index := int(os.environ.get("LOCAL_RANK", "0"))) >= (gpus := torch.cuda.device_count()) > 0:
        raise InputError(f"This node has more processes than GPUs. Pass torchrun --nproc_per_node {gpus}.")
    else:
        device = f"cuda:{index}"
    if not (fault := device_fault(device)):
        return device
    if wanted == "auto" and not _has_gpu(fault):
        return "cpu"
    remedy = next((f" {remedy}" for sign, remedy in REMEDIES.items() if sign in fault), "")
    # One process that fell back would hold up all the others.
    if wanted != "auto" or int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError(f"The device '{device}' is not available: {fault}.{remedy} To do without, pass --device cpu.")
    _say_once(f"Using the CPU, since PyTorch cannot use this GPU: {fault}.{remedy} --device cpu hides this note.")
    return "cpu"


@cache
def device_fault(device: str) -> str | None:
    """Why torch cannot compute there. It calls a GPU available even if it has no kernels for it, so we run one."""
    try:
        torch.ones(2, device=device).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return re.split(r"\.\s|\n", f"{error} ", maxsplit=1)[0].strip() or type(error).__name__
    return None


def _has_gpu(fault: str) -> bool:
    """A build of torch with no CUDA cannot tell, but NVIDIA's driver comes with a program."""
    if "not compiled with CUDA" in fault:
        return bool(shutil.which("nvidia-smi")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    return not any(sign in fault for sign in NO_GPU)


@cache
def _say_once(note: str) -> None:
    print(note, file=sys.stderr)


def choose_precision(wanted: str, device: str) -> str:
    """`auto` is bf16 where the hardware has it. fp16 is for GPUs, and means fp32 elsewhere."""
    if wanted not in PRECISIONS:
        raise InputError(f"'{wanted}' is not a precision. Choose from {', '.join(PRECISIONS)}.")
    if device.startswith("cuda"):
        best = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return best if wanted == "auto" else wanted
    if wanted == "auto":
        return "bf16" if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    return "fp32" if wanted == "fp16" else wanted


def tune_cpu_memory() -> None:
    """Call before the first tensor operation. It holds for the whole process, so only commands call it."""
    # Kernels kept for shapes that seldom return would otherwise grow to half a gigabyte.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "400")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    if platform.libc_ver()[0] == "glibc":
        # glibc would hand each large tensor back to the kernel, which clears fresh pages for the next one.
        libc = ctypes.CDLL(None)
        for option, value in ((M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1), (M_MXFAST, 0), (M_ARENA_MAX, 1)):
            libc.mallopt(option, value)


@contextmanager
def collection_paused() -> Iterator[None]:
    """While a corpus is read, Python would search its growing millions of objects for cycles again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def release_freed_memory() -> None:
    """Between stages, whose tensors differ in size. Without it, the holes that each leaves add up over a run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
