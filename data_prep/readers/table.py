"""A table beside audio files: a `metadata.csv`, or one of our manifests."""

from pathlib import Path

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import resolve_path
from data_prep.tables import Table, column_key, read_table

AUDIO_COLUMNS = ("file_name", "wav", "path", "audio", "file", "audio_path", "audio_filepath")
TEXT_COLUMNS = ("transcription", "text", "wrd", "transcript", "sentence")
SPEAKER_COLUMNS = ("spk_id", "speaker", "speaker_id", "client_id")
ID_COLUMNS = ("ID", "utt_id", "utterance_id", "clip_id")
TIME_COLUMNS = ("start", "start_time", "offset")


def read_clip_table(path: Path) -> list[Clip]:
    table = read_table(path, AUDIO_COLUMNS + TEXT_COLUMNS)
    audio, text = table.require(AUDIO_COLUMNS, "the audio files"), table.require(TEXT_COLUMNS, "the transcripts")
    speaker, ids = table.find(SPEAKER_COLUMNS), table.find(ID_COLUMNS)
    used = {audio, text, speaker, ids, *(table.find([name]) for name in ("duration", "start", "stop"))}
    groups = {_group_name(name): cells for name, cells in table.columns.items() if name not in used}
    return [
        Clip(
            id=table.columns[ids][row].strip() if ids else resolve_path(Path(), file).as_posix().rsplit(".", 1)[0],
            wav=resolve_path(path.parent, file),
            text=table.columns[text][row],
            speaker=table.columns[speaker][row].strip() if speaker else "",
            groups={name: cells[row].strip() for name, cells in groups.items()},
            segment=segment,
            origin=table.where(row),
        )
        for row, (file, segment) in enumerate(zip(table.columns[audio], _segments(table), strict=True))
    ]


def _group_name(column: str) -> str:
    """Lower case, and clear of the names that predictions keep for themselves."""
    name = "_".join(column.lower().split())
    taken = column_key(name) in ("fold", "reference", "wav", "wrd") or name.startswith(("hyp_", "info_"))
    return f"corpus_{name}" if taken else name


def _segments(table: Table) -> list[tuple[int, int] | None]:
    start, stop = table.find(TIME_COLUMNS), table.find(["stop"])
    if start is None:
        return [None] * len(table.lines)
    if stop is None or table.find(["wrd"]) is None:
        raise InputError(
            f"{table.path}: the unit of '{start}' is not known. For parts of long recordings, use a Kaldi folder "
            "with 'segments', or the manifest columns wav, wrd, start and stop (in samples)."
        )
    segments: list[tuple[int, int] | None] = []
    for row, (first, last) in enumerate(zip(table.columns[start], table.columns[stop], strict=True)):
        try:
            segments.append((int(first), int(last)) if first or last else None)
        except ValueError as error:
            raise InputError(f"{table.where(row)}: start and stop must be whole numbers of samples.") from error
    return segments
