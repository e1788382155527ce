"""From a corpus's name or path to its checked clips."""

from pathlib import Path

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.readers.hub import HUB_CORPORA, download
from data_prep.readers.kaldi import read_kaldi
from data_prep.readers.table import read_clip_table
from data_prep.validate import validate

DEMO_FOLDER = Path(__file__).parent / "demo_corpus"
TABLE_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
LAYOUTS = "a Kaldi folder (wav.scp, text, utt2spk) or a folder with a metadata.csv (file_name, transcription, speaker)"


def read_corpus(source: str, option: str = "--corpus") -> list[Clip]:
    """`option` is the command-line option that messages tell the user to change."""
    return validate(_read(_locate(source, option), option), source)


def _locate(source: str, option: str) -> Path:
    if source == "synthetic_demo":
        return DEMO_FOLDER
    path = Path(source).expanduser()
    if path.exists():
        return path
    corpus = next((hub for key, hub in HUB_CORPORA.items() if source.lower() in (key, hub.name.lower())), None)
    if corpus is None:
        names = ", ".join([*HUB_CORPORA, "synthetic_demo"])
        raise InputError(f"'{source}' does not exist. {option} takes {LAYOUTS}, or one of: {names}.")
    try:
        return download(corpus)
    except InputError as error:
        raise InputError(
            f"{error} Check the connection and run again, or pass {option} PATH with {LAYOUTS}."
        ) from error


def _read(path: Path, option: str) -> list[Clip]:
    if path.is_file():
        return read_clip_table(path)
    if (path / "wav.scp").exists():
        return read_kaldi(path)
    for file in sorted(path.iterdir()):
        if file.name.lower() in TABLE_NAMES:
            return read_clip_table(file)
    raise InputError(f"{path} holds no wav.scp and no metadata.csv. {option} takes {LAYOUTS}.")
