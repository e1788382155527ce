"""Hugging Face data sets: on the Hub, saved to disk, or as parquet. Each is written out once as audio and a table."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from data_prep.clips import Clip
from data_prep.columns import AUDIO, ID
from data_prep.errors import InputError
from data_prep.files import files_under
from data_prep.readers.coraal import describe_hub_clip
from data_prep.readers.table import read_clip_table
from data_prep.reading import Reading, stamps
from data_prep.splits import split_name
from data_prep.tables import cell_text, column_key, write_table

Row = dict[str, Any]
# These describe where the audio once was.
REPLACED = {column_key(name) for name in (*AUDIO.names, "num_samples")}


@dataclass(frozen=True)
class HubCorpus:
    name: str
    config: str | None = None
    split: str | None = None
    revision: str | None = None
    describe: Callable[[Row], Row] = dict
    """From a row of the data set to the columns that are kept."""


NAMED_CORPORA = {
    "coraal": HubCorpus("DynamicSuperb/AAVESpeechRecognition_CORAAL", None, "test", "50efb1a", describe_hub_clip),
    "librispeech": HubCorpus("openslr/librispeech_asr", "clean", "test"),
}


def read_hub(corpus: HubCorpus, reading: Reading, option: str) -> list[Clip]:
    def load(datasets: Any) -> Mapping[str, Any]:
        # Streaming fetches no other split, and keeps no second copy.
        splits = datasets.load_dataset(
            corpus.name, corpus.config, split=corpus.split, revision=corpus.revision, streaming=True
        )
        return {"": splits} if corpus.split else splits

    key = corpus.name, corpus.config, corpus.split, corpus.revision
    fix = f"Check the name and the connection, or pass {option} PATH with a corpus on disk."
    failure = f"Could not download {corpus.name} ({{}}). {fix}"
    return _read(Path(corpus.name).name, key, load, failure, reading, corpus.describe)


def read_saved(folder: Path, reading: Reading) -> list[Clip]:
    def load(datasets: Any) -> Mapping[str, Any]:
        saved = datasets.load_from_disk(str(folder))
        return saved if isinstance(saved, Mapping) else {"": saved}

    key = stamps(files_under(folder))
    return _read(folder.name, key, load, f"{folder} cannot be read ({{}}). Save the data set again.", reading)


def read_parquet(files: list[Path], reading: Reading, describe: Callable[[Row], Row] = dict) -> list[Clip]:
    def load(datasets: Any) -> Mapping[str, Any]:
        by_split = defaultdict(list)
        for file in files:
            by_split[split_name(file.name) or split_name(file.parent.name) or ""].append(str(file))
        return {split: datasets.IterableDataset.from_parquet(shards) for split, shards in by_split.items()}

    failure = f"The parquet files in {files[0].parent} cannot be read ({{}}). Copy them again."
    return _read(files[0].parent.name, stamps(files), load, failure, reading, describe, files[0].parent)


def _read(
    name: str,
    key: object,
    load: Callable[[Any], Mapping[str, Any]],
    failure: str,
    reading: Reading,
    describe: Callable[[Row], Row] = dict,
    near: Path | None = None,
) -> list[Clip]:
    def fill(folder: Path) -> None:
        import datasets  # slow to import, and other corpora never need it

        datasets.disable_progress_bars()
        datasets.logging.set_verbosity(datasets.logging.CRITICAL)
        try:
            rows = []
            for split, dataset in load(datasets).items():
                rows += _write_audio(dataset, split, folder, reading.options.audio_column, describe, near)
        except InputError:
            raise
        except Exception as error:  # the Hub, its HTTP client and Arrow share no base class
            # These two say something that helps, such as which subsets there are, or that the disk is full.
            telling = isinstance(error, ValueError) or getattr(error, "errno", None)
            cause = " ".join(str(error).split())[:200] if telling else type(error).__name__
            raise InputError(failure.replace("{}", cause)) from error
        _write_metadata(folder / "metadata.csv", rows)

    return read_clip_table(reading.made_once(name, (key, reading.options.audio_column), fill) / "metadata.csv", reading)


def _write_audio(
    dataset: Any, split: str, folder: Path, column: str | None, describe: Callable[[Row], Row], near: Path | None
) -> list[Row]:
    import datasets

    features = dataset.features or {}
    audio = column or next((name for name, kind in features.items() if isinstance(kind, datasets.Audio)), "audio")
    if features and audio not in features:
        raise InputError(
            f"The data set has no column '{audio}'. Pass --audio_column with one of: {', '.join(features)}."
        )
    labels = {name: kind.names for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
    rows = []
    # Undecoded audio needs no FFmpeg.
    undecoded = dataset.cast_column(audio, datasets.Audio(decode=False))
    for index, row in enumerate(tqdm(undecoded, f"Fetching {split}", unit=" clips", leave=False, disable=None)):
        sound = row.pop(audio) or {"bytes": b"", "path": None}
        file = f"{split or 'clip'}_{index:06d}{_suffix(sound)}"
        if sound["bytes"] is not None:
            (folder / file).write_bytes(sound["bytes"])
        elif "://" in sound["path"] and near is None:
            with datasets.utils.file_utils.xopen(sound["path"], "rb") as source, (folder / file).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        else:
            file = str((near or Path()).resolve() / sound["path"])
        row |= {
            name: names[row[name]] if row[name] is not None and row[name] >= 0 else "" for name, names in labels.items()
        }
        row["path"] = row.get("path") or sound["path"]
        kept = {name: value for name, value in describe(row).items() if column_key(name) not in REPLACED}
        rows.append({column or "file_name": file, **kept, **({"split": split} if split else {})})
    return rows


def _suffix(sound: Row) -> str:
    """Audio is read by its content, so this is only for people."""
    suffix = Path(sound["path"] or "").suffix
    return suffix if suffix[1:].isalnum() else ".wav"


def _write_metadata(path: Path, rows: list[Row]) -> None:
    columns = {
        name: [cell_text(row.get(name)) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)
    }
    ids = set(map(column_key, ID.names))
    # On the Hub, an id that repeats names a sentence and not a clip.
    repeating = {name for name, cells in columns.items() if column_key(name) in ids and len(set(cells)) < len(cells)}
    write_table(path, {f"source_{name}" if name in repeating else name: cells for name, cells in columns.items()})
