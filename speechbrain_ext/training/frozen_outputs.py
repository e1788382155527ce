"""Cache what a frozen network gives for each clip on disk, so that it is computed once in a run."""

import io
import random
import shutil
import tempfile
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speechbrain_ext.models.encoders.encoder import SpeechEncoder, at_speed
from speechbrain_ext.progress import say
from speechbrain_ext.training import distributed
from speechbrain_ext.training.augmentation import augment_waves
from speechbrain_ext.training.data import Batch


class FrozenOutputs:
    """Past its budget, or half of the free disk, it caches no more. Its file goes when the process ends."""

    def __init__(self, folder: Path, gigabytes: float, device: str = "cpu") -> None:
        self.one_by_one = device == "cpu"
        folder.mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.budget = min(gigabytes * 1e9, shutil.disk_usage(folder).free / 2) / distributed.world_size()
        self.places: dict[Hashable, tuple[int, int]] = {}
        self.size, self.is_full = 0, not gigabytes

    def __contains__(self, key: Hashable) -> bool:
        return key in self.places

    def get(self, keys: Sequence[Hashable], compute: Callable[[list[int]], list[Any]]) -> list[Any]:
        """`compute` is given the indices of the keys that are missing. A view would be stored with all of its base."""
        missing = [index for index, key in enumerate(keys) if key not in self]
        # A resumed run fills the cache from other batches, so an output must not owe its rounding to them, nor use
        # up random numbers. A GPU needs whole batches, and does not repeat its rounding anyway.
        groups = [[index] for index in missing] if self.one_by_one else filter(None, [missing])
        with torch.random.fork_rng([]):
            computed = {index: out for group in groups for index, out in zip(group, compute(group), strict=True)}
        for index, output in computed.items():
            self.put(keys[index], output)
        return [computed[index] if index in computed else self._read(key) for index, key in enumerate(keys)]

    def put(self, key: Hashable, output: Any) -> None:
        if self.is_full or key in self:
            return
        torch.save(output, saved := io.BytesIO())
        self.is_full = self.size + saved.tell() > self.budget
        if self.is_full:
            say(f"The encoder's output fills {self.budget / 1e9:.1f} GB of --cache_gb; the rest is recomputed.")
            return
        self.file.seek(self.size)
        self.places[key] = self.size, self.file.write(saved.getbuffer())
        self.size += saved.tell()

    def _read(self, key: Hashable) -> Any:
        start, length = self.places[key]
        self.file.seek(start)
        return torch.load(io.BytesIO(self.file.read(length)), weights_only=True)


def cache_for(hparams: Any, gigabytes: float, *network: Hashable) -> FrozenOutputs:
    """The same for each fold and variant with that `network`. Augmented audio never comes twice, and is not cached."""
    own = hparams.base_model, hparams.precision, *network
    return _cache(own, Path(hparams.output_folder), 0 if hparams.wav_augment else gigabytes, hparams.device)


@lru_cache(maxsize=2)
def _cache(network: Hashable, folder: Path, gigabytes: float, device: str) -> FrozenOutputs:
    return FrozenOutputs(folder, gigabytes, device)


class EncoderFeed:
    """From waves to what a speech encoder's learning part takes: its frozen part's output, at one of some speeds.

    All of the encoder is frozen for the first `head_steps`.
    """

    def __init__(
        self,
        encoder: SpeechEncoder,
        hparams: Any,
        cache_gb: float,
        speeds: list[int],
        head_steps: int,
        downsampling: int = 1,
    ) -> None:
        self.encoder, self.cache, self.wav_augment = (
            encoder,
            cache_for(hparams, cache_gb, downsampling),
            hparams.wav_augment,
        )
        self.speeds = [100] if encoder.lasting_freeze == "encoder" else speeds
        self.head_steps, self.downsampling = head_steps, downsampling

    def divide(self, weights: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Those outside the encoder, and those inside."""
        own = set(self.encoder.parameters())
        return [weight for weight in weights if weight not in own], [weight for weight in weights if weight in own]

    def needs_audio(self, clip_id: str, step: int) -> bool:
        """Audio is read a batch ahead, so none is skipped while the encoder may yet thaw."""
        freeze = self.encoder.lasting_freeze
        may_thaw = freeze != "encoder" and step <= self.head_steps
        return may_thaw or not all((clip_id, speed, freeze) in self.cache for speed in self.speeds)

    def for_training(self, batch: Batch, step: int) -> Batch:
        """With the encoder's input in place of `sig`."""
        batch = augment_waves(batch, self.wav_augment)
        self._freeze(step < self.head_steps, training=True)
        speeds = [100 if step < self.head_steps else random.Random(seed).choice(self.speeds) for seed in batch.seed]
        return batch.with_items(sig=self._inputs(batch, speeds))

    def for_validation(self, batch: Batch, steps_done: int) -> list[Tensor]:
        self._freeze(steps_done <= self.head_steps, training=False)
        return self._inputs(batch, [100] * len(batch))

    def _freeze(self, is_head_alone: bool, training: bool) -> None:
        self.encoder.freeze = "encoder" if is_head_alone else self.encoder.lasting_freeze
        self.encoder.train(training)

    def _inputs(self, batch: Batch, speeds: list[int]) -> list[Tensor]:
        def compute(indices: list[int]) -> list[Tensor]:
            waves = [at_speed(batch.sig[index], speeds[index] * self.downsampling) for index in indices]
            return [output.clone() for output in self.encoder.frozen_part(waves)]

        if self.encoder.freeze == "nothing":
            return compute(list(range(len(batch))))
        return self.cache.get([(*own, self.encoder.freeze) for own in zip(batch.id, speeds, strict=True)], compute)
