"""A table beside audio files: a spreadsheet, a `metadata.csv`, or a SpeechBrain or NeMo manifest."""

import os
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import repeat
from pathlib import Path

from data_prep.audio_paths import AUDIO_FOLDERS, find_audio
from data_prep.clips import Clip
from data_prep.columns import AUDIO, ID, SPEAKER, TRANSCRIPT, choose_column, describe_columns, find_column
from data_prep.errors import InputError
from data_prep.readers.timing import TimeFault, Timing
from data_prep.reading import Reading, ReadOptions
from data_prep.tables import Table, column_key, read_table

TRIED_FILES = 20
DATA_ROOT = re.compile(r"^(\$data_root|\{data_root\})")


def read_clip_table(path: Path, reading: Reading, ignored: Collection[str] = (), needs_text: bool = True) -> list[Clip]:
    """Without `needs_text`, a table with no transcripts gives clips whose text is empty."""
    options, table = reading.options, _open(path, reading.options)
    reading.columns.update(table.columns)
    if root := options.data_folder and os.path.abspath(os.path.expanduser(options.data_folder)):
        rooted = {name: [DATA_ROOT.sub(lambda _: root, c) for c in cells] for name, cells in table.columns.items()}
        table = replace(table, columns=rooted)
    audio = choose_column(table, AUDIO, options.audio_column, "--audio_column", partial(_names_audio, path))
    text = _text_column(table, options, needs_text)
    speaker = find_column(table, SPEAKER, options.speaker_column, "--speaker_column")
    id = find_column(table, ID, options.id_column, "--id_column")
    timing = Timing(table, audio, {audio, text, speaker, id, *ignored})
    reading.note(describe_columns({"audio": audio, "transcript": text, "speaker": speaker, "id": id}))
    if timing.start:
        reading.note(f"Times: {timing.describe()}.")
    used = {audio, text, speaker, id, *timing.columns, *ignored}
    groups = {group_name(name): cells for name, cells in table.columns.items() if name not in used}
    shared: dict[tuple[str, ...], dict[str, str]] = {}
    folder, clips = str(path.parent), []
    texts = table.columns[text] if text else [""] * len(table.lines)
    # A recording's segments usually follow each other.
    find = lru_cache(maxsize=4096)(partial(find_audio, str(_audio_folder(path, table.columns[audio]) or folder)))
    ids, speakers = ([cell.strip() for cell in table.columns[name]] if name else None for name in (id, speaker))
    group_rows = zip(*groups.values(), strict=True) if groups else repeat(())
    for row, (file, values) in enumerate(zip(table.columns[audio], group_rows, strict=False)):
        wav = find(file)
        try:
            segment, times = timing.of(row)
        except TimeFault as fault:
            reading.fault(table.where(row), _own_id(wav, folder), *fault.args)
            continue
        if values not in shared:  # most clips of a speaker have the same groups
            shared[values] = dict(zip(groups, map(str.strip, values), strict=True))
        own_id = ids[row] if ids else _own_id(wav, folder, (segment or times or [0])[0])
        who = sys.intern(speakers[row]) if speakers else ""
        clips.append(Clip(own_id, wav, texts[row], who, shared[values], segment, 0, table.where(row), times))
    return clips


def _own_id(wav: Path, folder: str, start: float = 0) -> str:
    name = os.path.splitext(str(wav).removeprefix(folder + os.sep))[0].replace(os.sep, "/")
    return f"{name}_{start:.12g}" if start else name


def _audio_folder(path: Path, files: Sequence[str]) -> Path | None:
    """The table's own folder, that of `train/` or `audio/train/` for `train.csv`, or the one subfolder that fits."""
    tried = [file for file in files[:TRIED_FILES] if file.strip()]

    def holds_audio(place: Path) -> bool:
        return any(os.path.isfile(find_audio(str(place), file)) for file in tried)

    places = [path.parent, path.parent / path.stem, *(path.parent / name / path.stem for name in AUDIO_FOLDERS)]
    if place := next(filter(holds_audio, places), None):
        return place
    fitting = list(filter(holds_audio, path.parent.glob("[!.]*/")))
    return fitting[0] if len(fitting) == 1 else None


def _names_audio(path: Path, files: Sequence[str]) -> bool:
    return _audio_folder(path, files) is not None


def _open(path: Path, options: ReadOptions) -> Table:
    named = [name for name in (options.audio_column, options.text_column) if name]
    return read_table(path, [*named, *AUDIO.names[:2], *TRANSCRIPT.names, *AUDIO.names[2:]])


def _text_column(table: Table, options: ReadOptions, needs_text: bool) -> str | None:
    if not needs_text and not table.find([options.text_column] if options.text_column else TRANSCRIPT.names):
        return None
    return choose_column(table, TRANSCRIPT, options.text_column, "--text_column", _holds_words)


def _holds_words(cells: Sequence[str]) -> bool:
    """A column `words` may count them, and `utterance` may number the rows."""
    return not all(cell.strip().isdecimal() for cell in cells if cell.strip())


def lists_clips(path: Path, options: ReadOptions) -> bool:
    try:
        table = _open(path, options)
    except InputError:
        return False
    roles = (options.audio_column, AUDIO), (options.text_column, TRANSCRIPT)
    return all(table.find([named] if named else role.names) for named, role in roles)


def group_name(column: str) -> str:
    """Lower case, and clear of the names that manifests and predictions keep for themselves."""
    name = "_".join(column.lower().split())
    reserved = ("id", "duration", "wav", "spkid", "wrd", "start", "stop", "fold", "reference")
    return f"corpus_{name}" if column_key(name) in reserved or name.startswith(("hyp_", "info_")) else name
