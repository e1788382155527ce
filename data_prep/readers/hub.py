"""Corpora on the Hugging Face Hub. Each is saved once as a folder with a `metadata.csv`."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.files import atomically
from data_prep.tables import write_table

CORAAL_CLIP = re.compile(
    r"utt_\d+_(?P<speaker>(?P<site>[A-Z]{3})_se(?P<socioeconomic_group>\d)_ag(?P<age_group>\d)_(?P<gender>[fmn])_\d+)_\d+"
)


@dataclass(frozen=True)
class HubCorpus:
    name: str
    config: str | None
    split: str
    revision: str | None
    describe: Callable[[dict[str, Any]], dict[str, str]]
    """From a row of the data set to a row of `metadata.csv`."""


def _describe_coraal(row: dict[str, Any]) -> dict[str, str]:
    match = CORAAL_CLIP.search(row["file"])
    if match is None:
        raise InputError(f"The CORAAL clip '{row['file']}' is not named like utt_651_ROC_se0_ag2_f_04_1.")
    return {"ID": match[0], "transcription": row["label"], **match.groupdict()}


def _describe_librispeech(row: dict[str, Any]) -> dict[str, str]:
    return {"ID": row["id"], "transcription": row["text"], "speaker": str(row["speaker_id"])}


HUB_CORPORA = {
    "coraal": HubCorpus("DynamicSuperb/AAVESpeechRecognition_CORAAL", None, "test", "50efb1a", _describe_coraal),
    "librispeech": HubCorpus("openslr/librispeech_asr", "clean", "test", None, _describe_librispeech),
}


def download(corpus: HubCorpus) -> Path:
    """The corpus's folder in the cache, fetched if it is not there yet."""
    cache = Path(os.environ.get("MANYVOICES_CACHE") or Path.home() / ".cache" / "manyvoices")
    folder = cache / Path(corpus.name).name
    if not folder.exists():
        try:
            with atomically(folder) as partial:
                _save(corpus, _rows(corpus), partial)
        except InputError:
            raise
        except Exception as error:  # the Hub, its HTTP client and Arrow share no base class
            raise InputError(f"Could not download {corpus.name} ({type(error).__name__}).") from error
    return folder


def _rows(corpus: HubCorpus) -> Iterable[dict[str, Any]]:
    import datasets  # slow to import, and a corpus on disk never needs it

    datasets.disable_progress_bars()
    # Streaming fetches this split alone, and undecoded audio needs no FFmpeg.
    rows = datasets.load_dataset(
        corpus.name, corpus.config, split=corpus.split, revision=corpus.revision, streaming=True
    )
    return rows.cast_column("audio", datasets.Audio(decode=False))


def _save(corpus: HubCorpus, rows: Iterable[dict[str, Any]], folder: Path) -> None:
    folder.mkdir()
    described = []
    for index, row in enumerate(rows):
        file_name = f"{index:06d}{Path(row['audio']['path'] or row['file']).suffix or '.wav'}"
        (folder / file_name).write_bytes(row["audio"]["bytes"])
        described.append({"file_name": file_name, **corpus.describe(row)})
    write_table(folder / "metadata.csv", {name: [row[name] for row in described] for name in described[0]})
