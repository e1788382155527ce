"""Find damage in a safetensors file from its contents alone, without torch."""

import json
import math
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

# A float is NaN or infinite when all the bits of its exponent are set. numpy has no bfloat16, so we read the bits.
EXPONENT_BITS: dict[str, np.unsignedinteger] = {
    "F32": np.uint32(0x7F80_0000),
    "F16": np.uint16(0x7C00),
    "BF16": np.uint16(0x7F80),
}
CHUNK_BYTES = 2**20
DISK_BLOCK, SHORTEST_TAIL = 4096, 64
DENSE_VALUES = 32
# They stay zero in a model whose run left out the stage that trains them.
START_AT_ZERO = ("modulator.weight", "classifier.output.weight", "projector.learned.weight")


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: list[int]
    exponent: np.unsignedinteger
    start: int
    stop: int

    def bits(self, content: mmap.mmap, start: int, stop: int) -> np.ndarray:
        return np.frombuffer(content[max(start, self.start) : min(stop, self.stop)], self.exponent.dtype)


def weight_damage(path: Path, zeros_too: bool = True) -> str | None:
    """What is wrong with the file, if anything. Where a checksum vouches for it, its zeros need no judging."""
    try:
        with safe_open(path, "numpy"):
            pass
    except SafetensorError:
        return "is cut short, or is no safetensors file"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        tensors = _float_tensors(content)
        if broken := next((tensor for tensor in tensors if not _is_finite(tensor, content)), None):
            return f"has values that are not finite, in {broken.name}"
        for start, stop in _zero_runs(content) if zeros_too else ():
            if broken := next((tensor for tensor in tensors if _is_erased(tensor, content, start, stop)), None):
                return f"has {stop - start:,} bytes of zeros in place of weights, from {broken.name} on"
    return None


def _float_tensors(content: mmap.mmap) -> list[_Tensor]:
    """In the file's order. Older language models also store attention masks, with four dimensions or none."""
    data = 8 + int.from_bytes(content[:8], "little")
    tensors = [
        _Tensor(name, entry["shape"], EXPONENT_BITS[entry["dtype"]], *(data + at for at in entry["data_offsets"]))
        for name, entry in json.loads(content[8:data]).items()
        if name != "__metadata__" and entry["dtype"] in EXPONENT_BITS and 1 <= len(entry["shape"]) <= 3
    ]
    return sorted((tensor for tensor in tensors if tensor.stop > tensor.start), key=lambda tensor: tensor.start)


def _is_finite(tensor: _Tensor, content: mmap.mmap) -> bool:
    chunks = (tensor.bits(content, at, at + CHUNK_BYTES) for at in range(tensor.start, tensor.stop, CHUNK_BYTES))
    return all((bits & tensor.exponent).max() != tensor.exponent for bits in chunks)


def _zero_runs(content: mmap.mmap) -> Iterator[tuple[int, int]]:
    """Those as long as a block of a disk, and a shorter one at the file's end."""
    stop = 0
    while (start := content.find(bytes(DISK_BLOCK), stop)) >= 0:
        after = re.compile(rb"[^\0]").search(content, start)
        stop = after.start() if after else len(content)
        del after  # it holds the mapping open
        yield start, stop
    last = content[max(stop, len(content) - DISK_BLOCK) :]
    if (zeros := len(last) - len(last.rstrip(b"\0"))) >= SHORTEST_TAIL:
        yield len(content) - zeros, len(content)


def _is_erased(tensor: _Tensor, content: mmap.mmap, start: int, stop: int) -> bool:
    """Sound models have zeros too: whole biases, the rows of unused tokens, and scattered ones after pruning.

    A failed copy knows no rows. Its zeros begin in the middle of a dense one, or take a whole layer.
    """
    if start <= tensor.start and tensor.stop <= stop:
        is_layer = len(tensor.shape) > 1 or tensor.name.endswith("layer_norm.weight")
        return is_layer and tensor.name not in START_AT_ZERO
    if not tensor.start < start < tensor.stop:
        return False
    size = tensor.exponent.itemsize
    first_zero = math.ceil((start - tensor.start) / size)
    row = math.prod(tensor.shape[1:] or tensor.shape)
    end = tensor.start + first_zero * size
    return first_zero % row > 0 and bool(tensor.bits(content, end - DENSE_VALUES * size, end).all())
