"""What is scored: references, each system's hypotheses, and what is known of each clip."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data_prep.clip_tags import is_tags_column
from data_prep.errors import InputError, refuse
from data_prep.files import read_keyed_lines, read_text
from data_prep.readers.table import ID_COLUMNS, SPEAKER_COLUMNS
from data_prep.tables import Table, cell_text, column_key, read_table, write_table

REFERENCE_COLUMNS = ("reference", "ref", "wrd", "transcription", "transcript", "ground_truth", "sentence", "text")
HYPOTHESIS_COLUMNS = ("hypothesis", "hyp", "prediction", "pred", "pred_text")
SYSTEM_COLUMN = re.compile(r"hyp(?:othesis)?[\s_-]+(.+)", re.IGNORECASE)
AUDIO_COLUMNS = ("wav", "start", "stop", "duration")
TRN_LINE = re.compile(r"(.*)\((\S+)\)\s*")


@dataclass(frozen=True)
class Predictions:
    references: Sequence[str]
    hypotheses: Mapping[str, Sequence[str]]
    """By system. The first is the baseline."""
    speakers: Sequence[str] = ()
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Groups, and also `wav`, `start`, `stop`, `duration`, `language_tags` and `info_*`."""
    ids: Sequence[str] = ()
    folder: Path = Path()
    """Where relative paths in `wav` start."""

    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        """Columns may come as any sequence, such as a data frame's, and groups as numbers."""
        rows = len(self.references)
        if not rows or not self.hypotheses:
            raise InputError("There is nothing to score: give at least one reference and one system.")
        checked = {
            "references": _column("references", self.references, rows, transcripts=True),
            "hypotheses": {
                name: _column(name, cells, rows, transcripts=True) for name, cells in self.hypotheses.items()
            },
            "speakers": _column("speakers", self.speakers, rows) if len(self.speakers) else (),
            "ids": _column("ids", self.ids, rows) if len(self.ids) else (),
            "columns": {name: _column(name, cells, rows) for name, cells in self.columns.items()},
        }
        vars(self).update(checked)

    def id(self, row: int) -> str:
        return self.ids[row] if len(self.ids) else str(row + 1)

    @property
    def group_columns(self) -> list[str]:
        names = [name for name in self.columns if name not in AUDIO_COLUMNS and not is_tags_column(name)]
        return [name for name in names if not name.lower().startswith("info_")]

    def write(self, path: Path) -> None:
        systems = {f"hyp_{system}": texts for system, texts in self.hypotheses.items()}
        known = {name: cells for name, cells in (("ID", self.ids), ("spk_id", self.speakers)) if cells}
        write_table(path, {**known, "reference": self.references, **systems, **self.columns})


def _column(name: str, cells: Sequence[Any], rows: int, transcripts: bool = False) -> list[str]:
    cells = cells if isinstance(cells, list) else list(cells)
    if len(cells) != rows:
        raise InputError(f"'{name}' has {len(cells)} entries for {rows} references.")
    if all(issubclass(kind, str) for kind in set(map(type, cells))):
        return cells
    if transcripts:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, str))
        raise InputError(
            f"Entry {row} of '{name}' is {cells[row]!r}, not text. Have pandas read it with dtype=str, na_filter=False."
        )
    return ["" if cell != cell else cell_text(cell) for cell in cells]  # NaN is unequal to itself


def read_predictions(
    path: Path | str,
    reference: str | None = None,
    hypotheses: Sequence[str] = (),
    speaker: str | None = None,
    id: str | None = None,
) -> Predictions:
    """Read a CSV, TSV or JSON Lines table. The arguments name columns that do not have one of the usual names."""
    table = read_table(Path(path), [reference] if reference else [*REFERENCE_COLUMNS, *hypotheses, *HYPOTHESIS_COLUMNS])
    reference = table.choose(reference, REFERENCE_COLUMNS, "the references", "--reference")
    speaker = table.choose_optional(speaker, SPEAKER_COLUMNS, "the speakers")
    id = table.choose_optional(id, ID_COLUMNS, "the ids")
    systems = _system_columns(table, hypotheses)
    ids = [cell.strip() for cell in table.columns[id]] if id else []
    speakers = [cell.strip() for cell in table.columns[speaker]] if speaker else []
    _check_rows(table, ids, speakers, {reference: "reference", **{column: name for name, column in systems.items()}})
    others = {
        column_key(name) if column_key(name) in (*AUDIO_COLUMNS, "fold") else name: cells
        for name, cells in table.columns.items()
        if name not in (reference, speaker, id, *systems.values()) and not SYSTEM_COLUMN.fullmatch(name)
    }
    texts = {system: table.columns[column] for system, column in systems.items()}
    return Predictions(table.columns[reference], texts, speakers, others, ids, table.path.parent)


def _system_columns(table: Table, named: Sequence[str]) -> dict[str, str]:
    columns = [table.require([name, f"hyp_{name}"], "a system's output") for name in named]
    columns = columns or [name for name in table.columns if SYSTEM_COLUMN.fullmatch(name)]
    columns = columns or [table.require(("hyp_<system>", *HYPOTHESIS_COLUMNS), "a system's output (see --hypothesis)")]
    return {match[1] if (match := SYSTEM_COLUMN.fullmatch(column)) else column: column for column in columns}


def _check_rows(table: Table, ids: list[str], speakers: list[str], texts: dict[str, str]) -> None:
    problems = [
        f"line {table.lines[row]}: {ids[row] if ids else 'the clip'} has no '{name}'. Write \"\" if it is empty."
        for column, name in texts.items()
        for row in table.absent.get(column, ())
    ]
    if len(set(ids)) < len(ids):
        counts = Counter(ids)
        problems += [
            f"line {line}: the id '{id}' repeats." for line, id in zip(table.lines, ids, strict=True) if counts[id] > 1
        ]
    if any(speakers) and not all(speakers):
        problems += [
            f"line {line}: name the speaker." for line, name in zip(table.lines, speakers, strict=True) if not name
        ]
    refuse(f"{table.path} cannot be scored until these are fixed:", problems)


def read_transcript_files(reference: Path, hypotheses: Sequence[Path], utt2spk: Path | None = None) -> Predictions:
    """Kaldi `text` or `trn` files. Speakers come from `utt2spk`, or from `trn` ids of the form speaker-clip."""
    references, is_trn = _read_transcripts(reference)
    ids = list(references)
    systems = {}
    for name, path in zip(_system_names(hypotheses), hypotheses, strict=True):
        texts, _ = _read_transcripts(path)
        refuse(f"{path} lacks these ids of {reference}. Add them, with no text if there is none:", _missing(ids, texts))
        refuse(f"{path} has these ids that {reference} lacks. Remove them:", _missing(list(texts), references))
        systems[name] = [texts[id] for id in ids]
    speakers, notes = [], []
    if utt2spk is None and reference.with_name("utt2spk").exists():
        utt2spk = reference.with_name("utt2spk")
    if utt2spk:
        entries = {id: speaker for id, (_, speaker) in read_keyed_lines(utt2spk).items() if speaker}
        refuse(f"{utt2spk} has no speaker for these ids. Add them:", _missing(ids, entries))
        speakers = [entries[id] for id in ids]
    elif is_trn and all(re.search("[-_]", id) for id in ids):
        speakers = [id.split("-" if "-" in id else "_")[0] for id in ids]
        notes = [f"Each id starts with its speaker, as '{ids[0]}' does with '{speakers[0]}'. If not, pass --utt2spk."]
    return Predictions(list(references.values()), systems, speakers, ids=ids, notes=notes)


def _missing(ids: Sequence[str], entries: Mapping[str, str]) -> list[str]:
    return [id for id in ids if id not in entries]


def _system_names(paths: Sequence[Path]) -> list[str]:
    for names in (
        [p.stem for p in paths],
        [p.name for p in paths],
        [p.parent.name for p in paths],
        list(map(str, paths)),
    ):
        if len(set(names)) == len(paths):
            return names
    raise InputError("The same hypothesis file is given twice.")


def _read_transcripts(path: Path) -> tuple[dict[str, str], bool]:
    lines = [
        (number, TRN_LINE.fullmatch(line)) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()
    ]
    texts = {match[2]: match[1].strip() for _, match in lines if match}
    if path.suffix.lower() != ".trn" and not all(match for _, match in lines):
        return {id: text for id, (_, text) in read_keyed_lines(path).items()}, False
    counts = Counter(match[2] for _, match in lines if match)
    wrong = [f"line {number}" for number, match in lines if not match or counts[match[2]] > 1]
    refuse(f"{path}: each line must end in an id of its own, in brackets. These do not:", wrong)
    return texts, True
