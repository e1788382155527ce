"""What is scored: references, each system's hypotheses, and what is known of each clip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from data_prep.clip_tags import is_tags_column
from data_prep.errors import InputError
from data_prep.tables import cell_text, write_table
from speechbrain_ext.scoring.paths import without_paths

BEFORE, AFTER = "zero_shot", "fine_tuned"
AUDIO_COLUMNS = ("wav", "start", "stop", "duration")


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
    sources: Sequence[Mapping[str, str | None]] = ()
    """The columns that were read: each one's `role`, `column`, `file`, and `system` if it holds one."""

    def __post_init__(self) -> None:
        """Columns may come as any sequence, such as a data frame's, and groups as numbers."""
        rows = len(self.references)
        if not rows or not self.hypotheses:
            raise InputError("There is nothing to score: give at least one reference and one system.")
        checked = {
            "references": text_cells("references", self.references, rows, transcripts=True),
            "hypotheses": {
                name: text_cells(name, cells, rows, transcripts=True) for name, cells in self.hypotheses.items()
            },
            "speakers": text_cells("speakers", self.speakers, rows) if len(self.speakers) else (),
            "ids": text_cells("ids", self.ids, rows) if len(self.ids) else (),
            "columns": {name: text_cells(name, cells, rows) for name, cells in self.columns.items()},
        }
        vars(self).update(checked)

    def id(self, row: int) -> str:
        return self.public_ids[row]

    @cached_property
    def public_ids(self) -> list[str]:
        """As results and reports show them."""
        return without_paths(self.ids) or [str(row) for row in range(1, len(self.references) + 1)]

    @cached_property
    def public_speakers(self) -> list[str]:
        names = list(dict.fromkeys(self.speakers))
        return list(map(dict(zip(names, without_paths(names), strict=True)).__getitem__, self.speakers))

    def only(self, rows: Sequence[int]) -> Predictions:
        def taken(cells: Sequence[str]) -> list[str]:
            return [cells[row] for row in rows] if cells else []

        return replace(
            self,
            references=taken(self.references),
            hypotheses={system: taken(texts) for system, texts in self.hypotheses.items()},
            speakers=taken(self.speakers),
            columns={name: taken(cells) for name, cells in self.columns.items()},
            ids=taken(self.ids or self.public_ids),
        )

    @property
    def group_columns(self) -> list[str]:
        names = [name for name in self.columns if name not in AUDIO_COLUMNS and not is_tags_column(name)]
        return [name for name in names if not name.lower().startswith("info_")]

    def write(self, path: Path) -> None:
        systems = {f"hyp_{system}": texts for system, texts in self.hypotheses.items()}
        known = {name: cells for name, cells in (("ID", self.ids), ("spk_id", self.speakers)) if cells}
        write_table(path, {**known, "reference": self.references, **systems, **self.columns})


def text_cells(name: str, cells: Sequence[Any], rows: int, transcripts: bool = False) -> list[str]:
    cells = cells if isinstance(cells, list) else list(cells)
    if len(cells) != rows:
        raise InputError(f"'{name}' has {len(cells)} entries for {rows} references.")
    if all(issubclass(kind, str) for kind in set(map(type, cells))):
        return cells
    if transcripts:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, str))
        raise InputError(
            f"Entry {row} of '{name}' is {cells[row]!r}, not text. "
            "Have pandas read it with dtype=str, na_filter=False, since it takes words such as 'None' for gaps. "
            "If a gap is an empty transcript, use fillna('')."
        )
    return ["" if cell != cell else cell_text(cell) for cell in cells]  # NaN is unequal to itself
