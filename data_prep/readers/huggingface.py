"""Hugging Face data sets: on the Hub, saved to disk, or as parquet. Each is written out once as audio and a table."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from data_prep.clips import Clip
from data_prep.columns import AUDIO, ID
from data_prep.downloads import resumable_folder
from data_prep.errors import InputError
from data_prep.files import atomically, files_under, read_json, remove_partial_files, write_text
from data_prep.readers.coraal import describe_hub_clip
from data_prep.readers.shards import Portion, Row, dataset_portions, parquet_portions
from data_prep.readers.table import read_clip_table
from data_prep.reading import Reading, ReadOptions, stamps
from data_prep.splits import split_name
from data_prep.tables import cell_text, column_key, write_table

METADATA = "metadata.csv"
PROGRESS = ".progress"
"""Inside an unfinished folder: the rows of each finished portion, and the bytes of the current one."""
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
    """A download that breaks off goes on from there the next time."""
    name, options = Path(corpus.name).name, reading.options
    key = (corpus.name, corpus.config, corpus.split, corpus.revision), options.audio_column
    folder = reading.folder_for(name, key)  # where 0.2.0 put it, always whole
    if not folder.exists():
        folder = reading.folder_for(name, (key, options.sample))
    if not folder.exists():
        with resumable_folder(folder) as unfinished:
            if unfinished:
                _fetch(corpus, unfinished, options, option)
    return read_clip_table(folder / METADATA, reading)


def _fetch(corpus: HubCorpus, folder: Path, options: ReadOptions, option: str) -> None:
    failure = f"Could not download {corpus.name} ({{}})."
    with _explained(f"{failure} Check the name and the connection, or pass {option} PATH with a corpus on disk."):
        portions = _hub_portions(corpus, folder, options.sample)
    with _explained(f"{failure} The same command goes on where it stopped."):
        _write_out(portions, folder, options.audio_column, corpus.describe)


def _hub_portions(corpus: HubCorpus, folder: Path, sample: int | None) -> list[Portion]:
    import datasets

    builder = datasets.load_dataset_builder(corpus.name, corpus.config, revision=corpus.revision)
    config, files = builder.config, {str(split): list(urls) for split, urls in builder.config.data_files.items()}
    if corpus.split:
        if corpus.split not in files:
            raise ValueError(f"it has no split '{corpus.split}'")
        files = {corpus.split: files[corpus.split]}
    _restart_if_changed(folder, files)
    config.decode_num_threads = None  # or an audio folder's files are decoded ahead, which needs torchcodec
    is_parquet = builder.name == "parquet" and not config.columns and not config.filters
    portions: list[Portion] = []
    for split, urls in files.items():
        part = "" if corpus.split else split
        if is_parquet and all(url.startswith("hf://") or "://" not in url for url in urls):
            portions += parquet_portions(urls, part, folder / PROGRESS, builder.info.features, sample)
        else:
            portions += dataset_portions(builder.as_streaming_dataset(split), part, builder.name)
    return portions


def _restart_if_changed(folder: Path, files: dict[str, list[str]]) -> None:
    """The files' addresses hold the data set's commit, and two commits must not be mixed."""
    sources = folder / PROGRESS / "sources.json"
    if not sources.exists() or read_json(sources) != files:
        shutil.rmtree(folder)
        write_text(sources, json.dumps(files))
    remove_partial_files(folder)


def read_saved(folder: Path, reading: Reading) -> list[Clip]:
    def portions() -> Iterator[Portion]:
        import datasets

        saved = datasets.load_from_disk(str(folder))
        for split, dataset in saved.items() if isinstance(saved, Mapping) else [("", saved)]:
            yield from dataset_portions(dataset, split)

    failure = f"{folder} cannot be read ({{}}). Save the data set again."
    return _read_local(folder, files_under(folder), portions(), failure, reading)


def read_parquet(files: list[Path], reading: Reading, describe: Callable[[Row], Row] = dict) -> list[Clip]:
    by_split = defaultdict(list)
    for file in files:
        by_split[split_name(file.name) or split_name(file.parent.name) or ""].append(str(file))
    portions = (part for split, names in by_split.items() for part in parquet_portions(names, split, reading.workspace))
    near = files[0].parent
    failure = f"The parquet files in {near} cannot be read ({{}}). Copy them again."
    return _read_local(near, files, portions, failure, reading, describe, near)


def _read_local(
    source: Path,
    files: list[Path],
    portions: Iterable[Portion],
    failure: str,
    reading: Reading,
    describe: Callable[[Row], Row] = dict,
    near: Path | None = None,
) -> list[Clip]:
    column = reading.options.audio_column

    def fill(folder: Path) -> None:
        with _explained(failure):
            _write_out(portions, folder, column, describe, near)

    return read_clip_table(reading.made_once(source.name, (stamps(files), column), fill) / METADATA, reading)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    import datasets  # slow to import, and other corpora never need it

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the Hub, its HTTP client and Arrow share no base class
        # These say something that helps, such as which subsets there are, or that the disk is full.
        telling = isinstance(error, ValueError | datasets.exceptions.DatasetsError) or getattr(error, "errno", None)
        cause = " ".join(str(error).split())[:200] if telling else type(error).__name__
        raise InputError(failure.replace("{}", cause)) from error


def _write_out(
    portions: Iterable[Portion],
    folder: Path,
    column: str | None,
    describe: Callable[[Row], Row],
    near: Path | None = None,
) -> None:
    """As audio files beside a table."""
    rows: list[Row] = []
    written = Counter[str]()
    with tqdm(desc="Fetching", unit=" clips", leave=False, disable=None) as progress:
        for number, portion in enumerate(portions):
            receipt = folder / PROGRESS / f"{number}.json"
            if receipt.exists():
                own = read_json(receipt)["rows"]
                progress.update(len(own))
            else:
                own = []
                for row in _write_audio(portion, written[portion.split], folder, column, describe, near):
                    own.append({name: cell_text(value) for name, value in row.items()})
                    progress.update()
                write_text(receipt, json.dumps({"rows": own}))
            written[portion.split] += len(own)
            rows += own
    _write_metadata(folder / METADATA, rows)
    shutil.rmtree(folder / PROGRESS, ignore_errors=True)


def _write_audio(
    portion: Portion, first: int, folder: Path, column: str | None, describe: Callable[[Row], Row], near: Path | None
) -> Iterator[Row]:
    import datasets

    features, split = portion.features, portion.split
    audio = column or next((name for name, kind in features.items() if isinstance(kind, datasets.Audio)), "audio")
    if features and audio not in features:
        raise InputError(
            f"The data set has no column '{audio}'. Pass --audio_column with one of: {', '.join(features)}."
        )
    labels = {name: kind.names for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
    for index, row in enumerate(portion.rows(audio), first):
        sound = row.pop(audio) or {"bytes": b"", "path": None}
        file = f"{split or 'clip'}_{index:06d}{_suffix(sound)}"
        if sound["bytes"] is not None or sound["path"] is None:
            (folder / file).write_bytes(sound["bytes"] or b"")
        elif "://" in sound["path"] and near is None:
            _download(sound["path"], folder / file)
        else:
            file = str((near or Path()).resolve() / sound["path"])
        row |= {name: _label(row[name], names) for name, names in labels.items()}
        row["path"] = row.get("path") or sound["path"]
        kept = {name: value for name, value in describe(row).items() if column_key(name) not in REPLACED}
        yield {column or "file_name": file, **kept, **({"split": split} if split else {})}


def _label(value: int | str | None, names: list[str]) -> str:
    return names[value] if isinstance(value, int) and value >= 0 else value if isinstance(value, str) else ""


def _download(url: str, file: Path) -> None:
    from datasets.utils.file_utils import xopen

    if not file.exists():
        with atomically(file) as partial, xopen(url, "rb") as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)


def _suffix(sound: Row) -> str:
    """Audio is read by its content, so this is only for people."""
    suffix = Path(sound["path"] or "").suffix
    return suffix if suffix[1:].isalnum() else ".wav"


def _write_metadata(path: Path, rows: list[Row]) -> None:
    columns = {
        name: [row.get(name, "") for row in rows] for name in dict.fromkeys(name for row in rows for name in row)
    }
    ids = set(map(column_key, ID.names))
    # On the Hub, an id that repeats names a sentence and not a clip.
    repeating = {name for name, cells in columns.items() if column_key(name) in ids and len(set(cells)) < len(cells)}
    write_table(path, {f"source_{name}" if name in repeating else name: cells for name, cells in columns.items()})
