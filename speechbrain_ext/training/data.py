"""From manifests to batches: data sets, the order of their clips, and reading ahead."""

import copy
import math
import random
import threading
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, batched, pairwise
from pathlib import Path
from typing import Any

import torch
from speechbrain.dataio.batch import PaddedBatch
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.utils.data_pipeline import provides, takes
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.tables import read_table

READ_THREADS = 4
Row = dict[str, Any]
Datasets = dict[str, DynamicItemDataset]


class _Rows(Mapping[str, Row]):
    """A manifest by columns. SpeechBrain's loader makes a dict for each row, which a million clips cannot afford."""

    def __init__(self, path: Path) -> None:
        self.columns: dict[str, Sequence[Any]] = dict(read_table(path, ["ID"]).columns)
        self.row_of = {id: row for row, id in enumerate(self.columns.pop("ID"))}
        self.columns["duration"] = list(map(float, self.columns["duration"]))

    def __getitem__(self, id: str) -> Row:
        return {"start": "", "stop": ""} | {name: cells[self.row_of[id]] for name, cells in self.columns.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.row_of)

    def __len__(self) -> int:
        return len(self.row_of)


def load_manifests(hparams: Mapping[str, Any]) -> Datasets:
    """`train`, and `valid` unless it is the final model's training, with each of the manifests' columns as an item."""
    files = {part: hparams[f"{part}_csv"] for part in ("train", "valid")}
    return {part: DynamicItemDataset(_Rows(Path(file))) for part, file in files.items() if file}


def column(dataset: DynamicItemDataset, name: str) -> list[Any]:
    """One of the manifest's own, without running the pipeline."""
    if isinstance(rows := dataset.data, _Rows):
        return [rows.columns[name][rows.row_of[id]] for id in dataset.data_ids]
    return [rows[id][name] for id in dataset.data_ids]


@takes("wav", "start", "stop")
@provides("sig")
def audio_pipeline(wav: str, start: str, stop: str) -> Tensor:
    """16 kHz mono, from any format and rate."""
    return torch.from_numpy(read_audio(Clip("", Path(wav), "", segment=(int(start), int(stop)) if stop else None)))


def why_too_long(model: Any, duration: float, tokens: int) -> str | None:
    """For a model that writes one token after another."""
    if duration * SAMPLE_RATE > model.max_samples:
        return f"longer than {model.max_samples // SAMPLE_RATE} s"
    return f"more than {model.max_tokens} tokens" if tokens > model.max_tokens else None


class Batch(PaddedBatch):
    """Each item is a list with an entry for each clip. Nothing is padded, since our models compute no padding."""

    def __init__(self, rows: list[Row]) -> None:
        super().__init__(rows, padded_keys=[], device_prep_keys=[], apply_default_convert=False, nonpadded_stack=False)
        self.rows = rows

    def with_items(self, **items: Sequence[Any]) -> Batch:
        return Batch([row | {key: values[n] for key, values in items.items()} for n, row in enumerate(self.rows)])

    def parts(self, sizes: Sequence[float], count: int) -> list[Batch]:
        """Up to `count` runs of clips, of nearly equal size."""
        ends = list(accumulate(sizes))
        edges = sorted({0, *(bisect(ends, ends[-1] * part / count) for part in range(1, count)), len(ends)})
        return [Batch(self.rows[start:stop]) for start, stop in pairwise(edges)]


class Reader:
    """A data set's rows, by their indices, from several threads."""

    def __init__(self, dataset: DynamicItemDataset) -> None:
        self.dataset, self.own = dataset, threading.local()
        self.keys = {"id", "duration", "wrd", *dataset.pipeline.output_mapping}

    def row(self, index: int, keys: Iterable[str]) -> Row:
        if not hasattr(self.own, "pipeline"):  # a pipeline with a generator in it has state
            functions = {id(item.func): item.func for item in self.dataset.pipeline.dynamic_items}
            self.own.pipeline = copy.deepcopy(self.dataset.pipeline, functions)
        clip_id = self.dataset.data_ids[index]
        return self.own.pipeline.compute_specific(list(keys), {"id": clip_id, **self.dataset.data[clip_id]})

    def why_unfit(self, index: int) -> str | None:
        """The item `unfit`, where a recipe provides it, says why the model cannot learn from a clip."""
        return self.row(index, ["unfit"])["unfit"] if "unfit" in self.dataset.pipeline.key_to_node else None

    def batches_of(self, indices: Iterable[Iterable[int]]) -> Iterator[Batch]:
        return self.batches(([{"index": index} for index in own] for own in indices), lambda clip_id: True)

    def batches(self, plans: Iterable[list[Row]], needs_audio: Callable[[str], bool]) -> Iterator[Batch]:
        """One is read while the model works on the one before. Each planned row has an `index`, and further items."""

        def read(planned: Row) -> Row:
            skipped = () if needs_audio(self.dataset.data_ids[planned["index"]]) else {"sig"}
            return dict.fromkeys(skipped) | self.row(planned["index"], self.keys.difference(skipped)) | planned

        with ThreadPoolExecutor(READ_THREADS) as pool:
            ready = None
            for plan in plans:
                upcoming = pool.map(read, plan)
                if ready:
                    yield Batch(list(ready))
                ready = upcoming
            if ready:
                yield Batch(list(ready))


def by_length(indices: Iterable[int], durations: Sequence[float], size: int) -> list[tuple[int, ...]]:
    """The longest first, so that a lack of memory shows at once."""
    return list(batched(sorted(indices, key=durations.__getitem__, reverse=True), size, strict=False))


def shuffled_forever(durations: Sequence[float], size: int, pool: int, seed: int) -> Iterator[tuple[int, ...]]:
    """Epoch after epoch of batches. Clips are sorted by length within random pools of `pool` batches."""
    generator = random.Random(seed)
    while durations:
        pools = batched(generator.sample(range(len(durations)), len(durations)), size * pool, strict=False)
        batches = [batch for part in pools for batch in by_length(part, durations, size)]
        yield from generator.sample(batches, len(batches))


def group_clips(
    indices: Sequence[int], durations: Sequence[float], share: float, seconds: float, seed: str
) -> list[list[int]]:
    """Those to be joined end to end: each joins the one before with the probability `share`, within `seconds`."""
    generator, groups, room = random.Random(seed), list[list[int]](), -math.inf
    for index in indices:
        if generator.random() >= share or durations[index] > room:
            groups.append([])
            room = seconds
        groups[-1].append(index)
        room -= durations[index]
    return groups


class _Stream(IterableDataset):
    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()


def as_loader(batches: Callable[[], Iterator[Batch]]) -> DataLoader:
    """SpeechBrain's own samplers repeat clips to even out the processes, which would change the gradient."""
    return DataLoader(_Stream(batches), batch_size=None)
