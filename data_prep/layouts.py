"""Tell which reader a file or folder needs."""

from dataclasses import replace
from pathlib import Path

from data_prep.archives import ARCHIVE_SUFFIXES, unpack
from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import PREPARED, UNTRANSCRIBED, files_under, is_clutter, read_json
from data_prep.own_split import SEEN_SPEAKERS
from data_prep.readers import (
    aligned,
    common_voice,
    coraal,
    english_accents,
    fleurs,
    huggingface,
    kaldi,
    lhotse,
    librispeech,
    table,
)
from data_prep.reading import Reading
from data_prep.splits import split_name
from data_prep.tables import TABLE_SUFFIXES

# A name that ends so is a file's, and never a Hub data set's.
FILE_SUFFIXES = (
    *TABLE_SUFFIXES,
    *ARCHIVE_SUFFIXES,
    *aligned.PARSERS,
    ".parquet",
    ".scp",
    ".gz",
    ".zip",
    ".txt",
    ".xls",
)
# By these, a copy of the English accents is known.
ACCENTS_COLUMNS = {"audio_id", "raw_text", "gender", "speaker_id", "accent", "duration"}
LAYOUTS = (
    "a table or a folder with a metadata.csv (file_name, transcription, speaker); a Kaldi, Common Voice, LibriSpeech, "
    "CORAAL, FLEURS or Hugging Face folder; SpeechBrain, NeMo or lhotse manifests; "
    "recordings with ELAN, TextGrid, SRT or VTT files"
)


def read_path(path: Path, reading: Reading) -> list[Clip]:
    clips = _read_folder(path, reading) if path.is_dir() else read_file(path, reading)
    if clips is None:
        raise InputError(f"No corpus was recognised in {path}. It can be {LAYOUTS}.")
    return english_accents.cleaned(clips, reading) if reading.columns >= ACCENTS_COLUMNS else clips


def read_file(path: Path, reading: Reading, is_test: bool = False) -> list[Clip] | None:
    name = path.name.lower()
    if name.endswith(ARCHIVE_SUFFIXES):
        return _read_folder(unpack(path, reading), reading)
    if name in ("wav.scp", "text"):
        return kaldi.read_kaldi(path.parent, reading)
    if name.endswith(".parquet"):
        return huggingface.read_parquet([path], reading)
    if lhotse.is_manifest(path):
        return lhotse.read_lhotse([path], reading)
    if common_voice.is_spontaneous(path):
        return common_voice.read_spontaneous(path, reading)
    if common_voice.is_release_table(path):
        return common_voice.read_release_table(path, reading)
    if fleurs.is_table(path):
        return fleurs.read_fleurs_table(path, reading)
    if path.suffix.lower() in aligned.PARSERS:
        return aligned.read_aligned([path], path.parent, reading)
    return table.read_clip_table(path, reading, needs_text=not is_test)


def _read_folder(folder: Path, reading: Reading, is_test: bool = False) -> list[Clip] | None:
    children = {child.name.lower(): child for child in sorted(folder.iterdir()) if not is_clutter(child.name)}
    if PREPARED in children and not read_json(children[PREPARED]).get("files"):
        raise InputError(f"{folder} is not fully prepared. Run manyvoices prepare again.")
    if "wav.scp" in children:
        return kaldi.read_kaldi(folder, reading)
    if "dataset_dict.json" in children or {"state.json", "dataset_info.json"} <= children.keys():
        return huggingface.read_saved(folder, reading)
    if languages := fleurs.language_folders(folder):
        return fleurs.read_fleurs_folder(folder, languages, reading)
    if common_voice.is_release(children):
        return common_voice.read_common_voice(folder, reading)
    if spontaneous := list(filter(common_voice.is_spontaneous, children.values())):
        return common_voice.read_spontaneous(_only(spontaneous), reading)
    if manifests := [child for child in children.values() if lhotse.is_manifest(child)]:
        return lhotse.read_lhotse(manifests, reading)
    tables = [child for name, child in children.items() if name.endswith(TABLE_SUFFIXES)]
    if named := [file for file in tables if file.stem.lower() == "metadata"]:
        return table.read_clip_table(_only(named), reading, needs_text=not is_test)
    subfolders = [child for child in children.values() if child.is_dir() and not (child / PREPARED).exists()]
    for entries in (tables, subfolders):
        parts = [entry for entry in entries if split_name(entry.stem)]
        # Without a training part, "pre-test" is only a name.
        is_split = "train" in (split_name(part.stem) for part in parts) or parts == entries
        if is_split and (clips := read_parts({part: split_name(part.name) or "" for part in parts}, reading)):
            if PREPARED not in children and (others := [entry.name for entry in entries if entry not in parts]):
                reading.note(f"Not read, since their names give no split: {', '.join(others)}.")
            if PREPARED in children and UNTRANSCRIBED in children:
                reading.untranscribed += table.read_clip_table(children[UNTRANSCRIBED], reading)
            if PREPARED in children and (seen := children.get(f"{SEEN_SPEAKERS}.csv")):
                clips += [_in_part(clip, SEEN_SPEAKERS) for clip in table.read_clip_table(seen, reading)]
            return clips
    if PREPARED in children:
        raise InputError(f"{folder} holds several folds. Pass one of them, such as {folder / 'fold1'}.")
    return _read_tree(folder, tables, subfolders, reading, is_test)


def _read_tree(
    folder: Path, tables: list[Path], subfolders: list[Path], reading: Reading, is_test: bool
) -> list[Clip] | None:
    """Layouts that show only in the files further down."""

    def note_skipped(path: Path, why: str) -> None:
        if path.is_dir() and not (path / PREPARED).exists():
            reading.note(f"Not read ({why}): {path}.")

    files = files_under(folder, note_skipped)
    if any(map(coraal.is_release_file, files)):
        return coraal.read_release(files, reading)
    if len(subfolders) == 1 and all(
        file.parent != folder or file.suffix.lower() in (".md", ".txt", "") for file in files
    ):
        return _read_folder(subfolders[0], reading)
    if transcripts := [file for file in files if file.name.endswith(".trans.txt")]:
        return librispeech.read_librispeech(transcripts)
    if shards := [file for file in files if file.suffix == ".parquet"]:
        return huggingface.read_parquet(shards, reading)
    listings = [file for file in tables if table.lists_clips(file, reading.options)]
    if transcripts := [file for file in files if file.suffix.lower() in aligned.PARSERS]:
        if listings:
            raise InputError(
                f"{folder} holds both {listings[0].name} and {transcripts[0].name}. Pass the table, or move it."
            )
        return aligned.read_aligned(transcripts, folder, reading)
    return read_file(_only(listings or tables), reading, is_test) if tables else None


def _only(tables: list[Path]) -> Path:
    if len(tables) > 1:
        raise InputError(f"{tables[0].parent} holds {', '.join(file.name for file in tables)}. Pass the one to read.")
    return tables[0]


def read_parts(parts: dict[Path, str], reading: Reading) -> list[Clip]:
    """Files or folders, each with its split."""
    read = {
        part: (_read_folder if part.is_dir() else read_file)(part, reading, len(parts) > 1 and split == "test")
        for part, split in parts.items()
    }
    if unread := [part for part, clips in read.items() if clips is None]:
        if len(unread) == len(parts):
            return []
        raise InputError(f"No transcripts were recognised in {unread[0]}. Add them, or move it away.")
    ids = [{clip.id for clip in clips or []} for clips in read.values()]
    clash = any(map(Path.is_dir, parts)) and sum(map(len, ids)) > len(set().union(*ids))  # each has its own 001.wav
    return [
        _in_part(replace(clip, id=f"{part.name}/{clip.id}") if clash else clip, parts[part])
        for part, clips in read.items()
        for clip in clips or []
    ]


def _in_part(clip: Clip, part: str) -> Clip:
    return replace(clip, groups={**clip.groups, "split": part})
