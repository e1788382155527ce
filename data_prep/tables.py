"""Tables as people save them. Every cell stays the text that it is."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.files import SAVE_AS_UTF8, atomically, text_lines

SEPARATORS = ",\t;|"
TITLE_LINES = 20
FORMULA = re.compile(r"'*\s*[=@]|'*\s*[-+](?![\d.]+$)")
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Table:
    path: Path
    columns: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    """The line of the file on which each row starts."""
    absent: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """In JSON Lines, the rows where a key is missing or null. Their cells read as empty."""

    def find(self, names: Iterable[str]) -> str | None:
        """The column with the first of these names, whatever its letter case and spacing."""
        present = {column_key(column): column for column in self.columns}
        return next((present[key] for key in map(column_key, names) if key in present), None)

    def require(self, names: Sequence[str], what: str) -> str:
        column = self.find(names)
        if column is None:
            raise InputError(
                f"{self.path} has no column for {what}. Name one {' or '.join(map(repr, names[:3]))}; "
                f"the columns are: {', '.join(self.columns)}."
            )
        return column

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(path: Path, landmarks: Sequence[str]) -> Table:
    """Read CSV, TSV or JSON Lines. The header is the first line that has one of the `landmarks` as a cell."""
    with text_lines(path) as source:
        top = list(islice(source, TITLE_LINES))
        if "".join(top).lstrip().startswith("{"):
            return _read_json_lines(path, chain(top, source))
        skipped, separator = _find_header(path, top, landmarks)
        return _collect(path, _separated_rows(path, chain(top[skipped:], source), separator, skipped))


def _collect(path: Path, rows: Iterator[tuple[int, list[str]]]) -> Table:
    header = [name.strip() for name in next(rows)[1]]
    named = [column_key(name) for name in header if name]
    if len(set(named)) < len(named):
        raise InputError(f"{path}: two columns have the same name in '{', '.join(header)}'. Rename one.")
    width = max(index for index, name in enumerate(header, 1) if name)
    lines, cells = [], []
    for line, row in rows:
        if any(map(str.strip, row)):
            if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells under a header of {width}. "
                    "Give each column a cell, and put quotes around text that holds the separator."
                )
            lines.append(line)
            cells += row[:width]
    if not lines:
        raise InputError(f"{path} has a header and no rows.")
    return Table(path, {name: _unescaped(cells[index::width]) for index, name in enumerate(header) if name}, lines)


def _unescaped(cells: list[str]) -> list[str]:
    if "\0'" not in "\0" + "\0".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]


def _separated_rows(path: Path, source: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    # Tab-separated corpora leave quotes unmatched, so there a quote never reaches past its cell.
    quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(source, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, [_unquoted(cell) for cell in row] if separator == "\t" else row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: a quote is not closed at the end of its cell. Write a quote within text as "".'
        ) from error


def _find_header(path: Path, top: list[str], landmarks: Sequence[str]) -> tuple[int, str]:
    if "\0" in "".join(top):
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS_UTF8}")
    wanted = set(map(column_key, landmarks))
    for index, line in enumerate(top):
        separator = max(SEPARATORS, key=line.count)
        names = [column_key(cell.strip().strip('"')) for cell in line.split(separator)]
        if wanted.intersection(names) and sum(map(bool, names)) > 1:
            return index, separator
    raise InputError(
        f"{path} has no header with a column named {' or '.join(map(repr, landmarks[:3]))}. "
        f"It starts with: {next(filter(None, map(str.strip, top)), 'nothing')[:100]}"
    )


def _unquoted(cell: str) -> str:
    match = QUOTED.fullmatch(cell) if cell[:1] == '"' else None
    return match[1].replace('""', '"') if match else cell


def _read_json_lines(path: Path, source: Iterable[str]) -> Table:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for line, text in enumerate(source, 1):
        if text.strip():
            try:
                record = {**decode(text)}
            except (ValueError, TypeError) as error:
                raise InputError(f"{path}, line {line}: not JSON Lines. Put one whole object on each line.") from error
            columns.update({name: [None] * len(lines) for name in record if name not in columns})
            for name, cells in columns.items():
                cells.append(record.get(name))
            lines.append(line)
    absent = {name: [row for row, cell in enumerate(cells) if cell is None] for name, cells in columns.items()}
    texts = {name: ["" if cell is None else str(cell) for cell in cells] for name, cells in columns.items()}
    return Table(path, texts, lines, absent)


def write_table(path: Path, columns: Mapping[str, Sequence[object]]) -> None:
    """Write CSV. A cell that a spreadsheet would run as a formula gets a leading ', which `read_table` removes."""
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for_spreadsheets = (map(_as_text, row) for row in [columns, *zip(*columns.values(), strict=True)])
        csv.writer(file).writerows(for_spreadsheets)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
