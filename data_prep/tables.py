"""Tables as people save them. Every cell stays the text that it is."""

import csv
import json
import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.files import MAX_TEXT_BYTES, SAVE_AS_UTF8, atomically, json_lines, read_json, text_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx")
SEPARATORS = ",\t;|"
TITLE_LINES = 20
FORMULA = re.compile(r"'*\s*[=@]|'*\s*[-+](?![\d.]+$)")
QUOTED = re.compile(r'"((?:[^"]|"")*)"')
OPENED = re.compile(r'"(?:[^"]|"")*+')
QUOTED_LINES = 200
JOINER = "\N{WORD JOINER}"


@dataclass(frozen=True)
class Table:
    path: Path
    columns: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    """The line of the file on which each row starts."""
    absent: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """In JSON Lines, the rows where a key is missing or null. Their cells read as empty."""
    row_name: str = "line"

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
        return f"{self.path}, {self.row_name} {self.lines[row]}"


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(path: Path, landmarks: Sequence[str]) -> Table:
    """Read CSV, TSV, JSON Lines or xlsx. The header is the first line that has one of the `landmarks` as a cell."""
    if path.suffix.lower() == ".xlsx":
        return _read_workbook(path, landmarks)
    with text_lines(path) as source:
        top = list(islice(source, TITLE_LINES))
        if "".join(top).lstrip().startswith("{"):
            return _read_json(path, top)
        if path.suffix.lower() in (".json", ".jsonl"):
            raise InputError(f"{path} does not start with '{{'. Save it as JSON Lines: one object on each line.")
        skipped, separator = _find_header(path, top, landmarks)
        csv.field_size_limit(2**31 - 1)
        lines = chain(top[skipped:], source)
        rows = _tab_rows(lines, skipped) if separator == "\t" else _separated_rows(path, lines, separator, skipped)
        return _collect(path, rows)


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
                    f"{path}, line {line}: {counted(len(row), 'cell')} under a header of {width}. "
                    "Give each column a cell, and put quotes around text that holds the separator."
                )
            lines.append(line)
            cells += row[:width]
    if not lines:
        raise InputError(f"{path} has a header and no rows.")
    return Table(path, {name: _unescaped(cells[index::width]) for index, name in enumerate(header) if name}, lines)


def _unescaped(cells: list[str]) -> list[str]:
    joined = "\0" + "\0".join(cells)
    if f"${JOINER}" in joined:
        cells = [cell.replace(f"${JOINER}", "$") for cell in cells]
    return [cell[1:] if _looks_escaped(cell) else cell for cell in cells] if "\0'" in joined else cells


def _looks_escaped(cell: str) -> bool:
    return cell[:1] == "'" and bool(FORMULA.match(cell))


def for_speechbrain(cells: list[str], are_ids: bool) -> list[str]:
    """Its loader takes `$name` for a variable, in all but ids, and has no escape. An invisible character parts them."""
    joined = "\0" + "\0".join(cells)
    if "$" in joined:
        dollar = re.compile(f"\\$(?={JOINER})" if are_ids else f"\\$(?=[\\w.{JOINER}])")
        cells = [dollar.sub(f"${JOINER}", cell) for cell in cells]
    return [f"'{cell}" if _looks_escaped(cell) else cell for cell in cells] if "\0'" in joined else cells


def _separated_rows(path: Path, source: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: a quote is not closed at the end of its cell. Write a quote within text as "".'
        ) from error


def _tab_rows(source: Iterator[str], skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Corpora leave quotes unmatched, and spreadsheets quote a cell that holds a tab or a line break.

    So a quote reaches past its cell only where the lines do not fit the header otherwise.
    """
    ahead: deque[str] = deque()
    line, width = skipped + 1, 0
    while text := ahead.popleft() if ahead else next(source, ""):
        row, further = [cell.lstrip(" ") for cell in text.removesuffix("\n").split("\t")], 0
        width = width or len(row)
        if '"' in text:
            if any(map(OPENED.fullmatch, row)):
                ahead.extend(islice(source, QUOTED_LINES - len(ahead)))
                row, further = _quoted_row([text, *ahead], width) or (list(map(unquoted, row)), 0)
            else:
                row = list(map(unquoted, row))
        yield line, row
        line += 1 + further
        for _ in range(further):
            ahead.popleft()


def _quoted_row(lines: list[str], width: int) -> tuple[list[str], int] | None:
    """The row that starts on the first line, and how many more lines it takes."""
    reader = csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True)
    try:
        row = next(reader)
    except csv.Error:
        return None
    fit_apart = all(text.count("\t") + 1 == width for text in lines[: reader.line_num] if text.strip())
    return (row, reader.line_num - 1) if len(row) == width and not fit_apart else None


def _find_header(path: Path, top: list[str], landmarks: Sequence[str]) -> tuple[int, str]:
    if "\0" in "".join(top):
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS_UTF8}")
    for index, line in enumerate(top):
        separator = max(SEPARATORS, key=line.count)
        if _is_header([cell.strip().strip('"') for cell in line.split(separator)], landmarks):
            return index, separator
    if top and column_key(top[0].strip().strip('"')) in map(column_key, landmarks):  # a list of audio files alone
        return 0, ","
    raise InputError(
        f"{path} has no header row with a column such as {' or '.join(map(repr, landmarks[:3]))}. "
        f"It starts with: {next(filter(None, map(str.strip, top)), 'nothing')[:100]}"
    )


def _is_header(cells: list[str], landmarks: Sequence[str]) -> bool:
    names = list(filter(None, map(column_key, cells)))
    return len(names) > 1 and not set(map(column_key, landmarks)).isdisjoint(names)


def unquoted(cell: str) -> str:
    match = QUOTED.fullmatch(cell) if cell[:1] == '"' else None
    return match[1].replace('""', '"') if match else cell


def _read_json(path: Path, top: list[str]) -> Table:
    """JSON Lines, or one object that maps each id to its record, as SpeechBrain writes."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
    keyed = path.suffix.lower() == ".json" and re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', "".join(top))
    if keyed:
        entries = read_json(path, decode).items()
        records = enumerate(({"ID": id, **_flat(entry)} for id, entry in entries), 1)
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for line, record in records if keyed else json_lines(path, decode):
        columns.update({name: [None] * len(lines) for name in record if name not in columns})
        for name, cells in columns.items():
            cells.append(record.get(name))
        lines.append(line)
    absent = {name: [row for row, cell in enumerate(cells) if cell is None] for name, cells in columns.items()}
    return Table(
        path,
        {name: list(map(cell_text, cells)) for name, cells in columns.items()},
        lines,
        absent,
        "entry" if keyed else "line",
    )


def _flat(entry: Any) -> dict[str, Any]:
    """SpeechBrain gives a segment as "wav": {"file", "start", "stop"}."""
    if not isinstance(entry, dict):
        return {}
    if not isinstance(wav := entry.get("wav"), dict):
        return entry
    return {"duration": "", **entry, "wav": wav.get("file"), "start": wav.get("start"), "stop": wav.get("stop")}


def _read_workbook(path: Path, landmarks: Sequence[str]) -> Table:
    """The one sheet that has the header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TEXT_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of 2 GB. Save it as smaller CSV files.")
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook. Save it again, as xlsx or CSV.") from error
    found = {}
    for name, cells in sheets.items():
        rows = [(line, list(map(cell_text, row))) for line, row in enumerate(cells, 1)]
        if headers := [line for line, row in rows[:TITLE_LINES] if _is_header(row, landmarks)]:
            found[name] = rows[headers[0] - 1 :]
    if len(found) != 1:
        wanted = f"with a column named {' or '.join(map(repr, landmarks[:3]))}"
        raise InputError(f"{path} needs exactly one sheet {wanted}, and has: {', '.join(found) or 'none'}.")
    return replace(_collect(path, iter(*found.values())), row_name="row")


def cell_text(value: Any) -> str:
    """A value of JSON, Arrow or a workbook, as it would stand in CSV."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def write_table(path: Path, columns: Mapping[str, Sequence[object]]) -> None:
    """Write CSV. A cell that a spreadsheet would run as a formula gets a leading ', which `read_table` removes."""
    write_rows(path, (map(_as_text, row) for row in [columns, *zip(*columns.values(), strict=True)]))


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
