"""Predictions from one table, in a file or a DataFrame, and which of its columns is what."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.columns import AUDIO, ID, SPEAKER, Role, choose_column, find_column
from data_prep.errors import InputError, refuse
from data_prep.tables import Table, column_key, read_table
from speechbrain_ext.scoring.predictions import AUDIO_COLUMNS, Predictions, text_cells

if TYPE_CHECKING:
    from pandas import DataFrame

REFERENCE = Role(
    "the references",
    ("reference", "ref", "wrd", "transcription", "transcript", "ground_truth", "sentence", "text"),
    own=("reference", "wrd"),
)
HYPOTHESIS = Role(
    "a system's output",
    ("hypothesis", "hyp", "prediction", "pred", "pred_text", "predicted_text", "predicted_transcript",
     "predicted_transcription", "predicted", "asr_text", "asr_transcript", "asr_output"),
)  # fmt: skip
SYSTEM_COLUMN = re.compile(r"hyp(?:othesis)?[\s_-]+(.+)", re.IGNORECASE)
PREDICTIONS = "predictions.csv"
FRAME = Path("The DataFrame")
Source = dict[str, str | None]


def read_predictions(
    path: Path | str | DataFrame,
    reference: str | None = None,
    hypotheses: Sequence[str] = (),
    speaker: str | None = None,
    id: str | None = None,
) -> Predictions:
    """Read a table, a run's folder or a DataFrame. The arguments name columns that have none of the usual names."""
    if isinstance(path, str | os.PathLike):
        landmarks = [reference] if reference else [*REFERENCE.names, *hypotheses, *HYPOTHESIS.names]
        table = read_table(table_path(Path(path)), landmarks)
    else:
        table = _frame_table(path)
    # In a notebook, the messages name this function's arguments.
    reference = choose_column(table, REFERENCE, reference, "reference=" if table.path == FRAME else "--reference")
    systems = _system_columns(table, hypotheses, "hypotheses=" if table.path == FRAME else "--hypothesis")
    if reference in systems.values():
        raise InputError(f"'{reference}' cannot hold both the references and a system's output. Name the two apart.")
    if not isinstance(path, str | os.PathLike):  # a gap or a number there may be a word that pandas misread
        for name, cells in path.items():
            if str(name).strip() in (reference, *systems.values()):
                text_cells(str(name), cells, len(cells), transcripts=True)
    texts = {system: table.columns[column] for system, column in systems.items()}
    sources = [source(table, "system", column, system) for system, column in systems.items()]
    return from_table(table, reference, texts, sources, speaker, id)


def table_path(path: Path) -> Path:
    """A run's folder stands for its predictions."""
    if path.is_dir() and not (path / PREDICTIONS).is_file():
        raise InputError(f"{path} is a folder with no {PREDICTIONS}. Pass a table, or the folder of a finished run.")
    return path / PREDICTIONS if path.is_dir() else path


def _frame_table(frame: DataFrame) -> Table:
    from speechbrain_ext.scoring.frames import frame_columns  # pandas is slow to import

    return Table(FRAME, frame_columns(frame), range(len(frame)), row_name="row")


def source(table: Table, role: str, column: str, system: str | None = None) -> Source:
    return {"role": role, "column": column, "file": None if table.path == FRAME else table.path.name, "system": system}


def from_table(
    table: Table,
    reference: str,
    texts: Mapping[str, Sequence[str]],
    sources: Sequence[Source],
    speaker: str | None,
    id: str | None,
) -> Predictions:
    """`texts` are each system's transcripts for the table's rows, and `sources` the columns that they came from."""
    speaker = find_column(table, SPEAKER, speaker, "speaker=" if table.path == FRAME else "--speaker")
    id = find_column(table, ID, id, "id=" if table.path == FRAME else "--id") or file_column(table)
    ids = [cell.strip() for cell in table.columns[id]] if id else []
    speakers = [cell.strip() for cell in table.columns[speaker]] if speaker else []
    systems = {name: system for system, own in texts.items() for name, cells in table.columns.items() if cells is own}
    _check_rows(table, ids, speakers, {reference: "reference", **systems})
    others = {
        column_key(name) if column_key(name) in (*AUDIO_COLUMNS, "fold") else name: cells
        for name, cells in table.columns.items()
        if name not in (reference, speaker, *systems) and not SYSTEM_COLUMN.fullmatch(name)
        if name != id or column_key(name) == "wav"
    }
    described = [source(table, role, column) for role, column in (("speaker", speaker), ("id", id)) if column]
    sources = [source(table, "reference", reference), *sources, *described]
    return Predictions(table.columns[reference], texts, speakers, others, ids, table.path.parent, sources=sources)


def file_column(table: Table) -> str | None:
    """The audio files, if they tell the clips apart."""
    name = table.find(AUDIO.names)
    return name if name and len({cell.strip() for cell in table.columns[name]}) == len(table.lines) else None


def named_systems(table: Table) -> dict[str, str]:
    """Each system that has a column `hyp_<system>`, with that column."""
    return {match[1]: column for column in table.columns if (match := SYSTEM_COLUMN.fullmatch(column))}


def _system_columns(table: Table, named: Sequence[str], option: str) -> dict[str, str]:
    what = f"{HYPOTHESIS.what} (see {option})"
    if not named and (systems := named_systems(table)):
        return systems
    columns = [table.require([name, f"hyp_{name}"], what) for name in named] or [
        find_column(table, HYPOTHESIS, None, option) or table.require(("hyp_<system>", *HYPOTHESIS.names), what)
    ]
    return {match[1] if (match := SYSTEM_COLUMN.fullmatch(column)) else column: column for column in columns}


def _check_rows(table: Table, ids: list[str], speakers: list[str], texts: dict[str, str]) -> None:
    def place(row: int) -> str:
        return f"{table.row_name} {table.lines[row]}"

    problems = [
        f"{place(row)}: {ids[row] if ids else 'the clip'} has no '{name}'. Write \"\" if it is empty."
        for column, name in texts.items()
        for row in table.absent.get(column, ())
    ]
    if len(set(ids)) < len(ids):
        counts = Counter(ids)
        problems += [f"{place(row)}: the id '{id}' repeats." for row, id in enumerate(ids) if counts[id] > 1]
    if any(speakers) and not all(speakers):
        problems += [f"{place(row)}: name the speaker." for row, name in enumerate(speakers) if not name]
    refuse(f"{table.path} cannot be scored until these are fixed:", problems)
