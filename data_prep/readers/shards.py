"""A Hugging Face data set in portions, each of which is fetched by itself and read a few rows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from data_prep.downloads import RANGE_BYTES, KeptRanges

Row = dict[str, Any]
BATCH_ROWS = 8
MOST_PORTIONS = 50
# A row group's clips come from few speakers, so a sample is drawn from this many times its size.
SAMPLE_POOL = 6


@dataclass(frozen=True)
class Portion:
    split: str
    features: Any
    rows: Callable[[str], Iterator[Row]]
    """Given the audio's column, whose cells stay undecoded: decoding would need a system FFmpeg."""


def dataset_portions(dataset: Any, split: str, format: str = "arrow") -> Iterator[Portion]:
    """For the formats that only `datasets` reads."""
    import datasets

    count = min(getattr(dataset, "num_shards", 1), MOST_PORTIONS)
    # To make even undecoded audio of these formats' cells, `datasets` wants torchcodec. So they stay as they are.
    stored = {
        "audiofolder": datasets.Value("string"),
        "webdataset": {"bytes": datasets.Value("binary"), "path": datasets.Value("string")},
    }.get(format, datasets.Audio(decode=False))

    def rows(index: int, audio: str) -> Iterator[Row]:
        shard = dataset.shard(count, index, contiguous=True) if count > 1 else dataset
        for row in shard.cast_column(audio, stored):
            yield row | {audio: {"bytes": None, "path": row[audio]}} if isinstance(row[audio], str) else row

    return (Portion(split, dataset.features or {}, partial(rows, index)) for index in range(count))


def parquet_portions(
    files: Sequence[str], split: str, scratch: Path, features: Any = None, sample: int | None = None
) -> Iterator[Portion]:
    """One for each row group, or for evenly spaced ones that are enough for a `sample` of clips."""
    import datasets

    groups = []
    for file in files:
        with ExitStack() as stack:
            parquet, _ = _open(file, scratch, stack)
            features = features or datasets.Features.from_arrow_schema(parquet.schema_arrow)
            groups += [(file, index, parquet.metadata) for index in range(parquet.num_row_groups)]
    clips = sum(metadata.row_group(index).num_rows for _, index, metadata in groups)
    if sample and SAMPLE_POOL * sample < clips:
        count = math.ceil(len(groups) * SAMPLE_POOL * sample / clips)
        groups = [groups[int((step + 0.5) * len(groups) / count)] for step in range(count)]
    return (Portion(split, features, partial(_row_group, *group, scratch)) for group in groups)


def _open(file: str, scratch: Path, stack: ExitStack, metadata: Any = None) -> tuple[Any, KeptRanges | None]:
    import pyarrow.parquet
    from huggingface_hub import HfFileSystem

    kept = None
    if file.startswith("hf://"):
        remote = stack.enter_context(HfFileSystem().open(file, "rb", cache_type="none"))
        kept = KeptRanges(cast(BinaryIO, remote), file, scratch)
    # Without these two settings, a whole row group is read at once.
    parquet = pyarrow.parquet.ParquetFile(kept or file, metadata=metadata, pre_buffer=False, buffer_size=RANGE_BYTES)
    return stack.enter_context(parquet), kept


def _row_group(file: str, index: int, metadata: Any, scratch: Path, audio: str) -> Iterator[Row]:
    import datasets

    with ExitStack() as stack:
        parquet, kept = _open(file, scratch, stack, metadata)
        for batch in parquet.iter_batches(BATCH_ROWS, [index], use_threads=False):
            sounds = datasets.Audio(decode=False).cast_storage(batch[audio]).to_pylist()
            for row, sound in zip(batch.drop_columns(audio).to_pylist(), sounds, strict=True):
                yield row | {audio: sound}
    if kept:
        kept.discard()
