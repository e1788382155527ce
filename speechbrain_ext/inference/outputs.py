"""Write transcripts, in the format that a file's suffix names. No torch."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from data_prep.errors import InputError
from data_prep.files import atomically, printable, read_text
from data_prep.tables import read_table, write_table
from speechbrain_ext.inference.gaps import gap_in_words, gap_record
from speechbrain_ext.inference.phrases import one_line
from speechbrain_ext.inference.timed_formats import as_elan, as_subtitles, as_textgrid
from speechbrain_ext.text.transcript import Transcript, Word

Item = tuple[str, Path, Transcript]
"""A recording's id, its audio file, and its transcript."""
Row = dict[str, str]
"""A recording as a format holds it, with its id under "ID"."""


@dataclass(frozen=True)
class Format:
    suffix: str
    """As it is usually spelled."""
    row: Callable[[Item, Path], Row]
    """From an item and the folder that it goes to."""
    render: Callable[[Iterator[Row]], Iterable[str]]
    """The file's text, in pieces."""
    parse: Callable[[Path, Sequence[str]], list[Row]] | None = None
    """The rows of a file that was written with these ids, so that more can be added."""
    needs_words: bool = False

    @property
    def holds_many(self) -> bool:
        return self.parse is not None


def format_of(path: Path) -> Format:
    if (name := path.suffix.lower()[1:]) not in FORMATS:
        raise InputError(
            f"{path} names no format. End it with one of: {', '.join(f.suffix for f in FORMATS.values())}."
        )
    return FORMATS[name]


def write_transcripts(items: Iterable[Item], path: Path | None = None, format: str | None = None) -> None:
    """To `path`, whole or not at all, or else to stdout. `format` is a key of FORMATS, by default the suffix."""
    chosen = FORMATS[format] if format else format_of(path) if path else FORMATS["txt"]
    rows = (chosen.row(item, path.parent if path else Path()) for item in items)
    if path is None:
        for piece in chosen.render(rows):
            sys.stdout.write(piece)
            sys.stdout.flush()
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    with atomically(path) as partial:
        write_rows(rows, partial, chosen)


def write_rows(rows: Iterator[Row], path: Path, format: Format) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(format.render(rows))


def model_extras(transcript: Transcript) -> dict[str, str]:
    """What only some families give."""
    extras = {"accent": transcript.accent, "tagged": transcript.tagged}
    return {name: value for name, value in extras.items() if value is not None}


def word_record(word: Word) -> dict[str, Any]:
    figures = {name: round(float(getattr(word, name)), 3) for name in ("start", "end", "confidence")}
    return {"word": word.text, **figures, **({"language": word.language} if word.language else {})}


def findings(transcript: Transcript) -> dict[str, Any]:
    """What every answer in JSON holds beside the text."""
    gaps = list(map(gap_record, transcript.gaps))
    return {**model_extras(transcript), "languages": list(transcript.languages), "gaps": gaps}


def _table_row(item: Item, folder: Path) -> Row:
    id, _, transcript = item
    gaps = {"gaps": "; ".join(map(gap_in_words, transcript.gaps))} if transcript.gaps else {}
    return {"ID": printable(id), "text": transcript.text, **model_extras(transcript), **gaps}


def _text(rows: Iterator[Row]) -> Iterator[str]:
    """A line for each recording. Where there are several, it starts with the id and a tab."""
    first = list(islice(rows, 2))
    for row in chain(first, rows):
        yield (f"{one_line(row['ID'])}\t" if len(first) > 1 else "") + one_line(row["text"]) + "\n"


def _parse_text(path: Path, ids: Sequence[str]) -> list[Row]:
    if len(ids) == 1:
        return [{"ID": ids[0], "text": read_text(path)}]
    lines = (line.partition("\t") for line in read_text(path).split("\n"))
    return [{"ID": id, "text": text} for id, _, text in lines]


def _csv(items: Iterator[Row]) -> Iterator[str]:
    rows = list(items)
    names = dict.fromkeys(chain(["ID", "text"], *rows))
    with TemporaryDirectory() as scratch:  # `write_table` keeps text from running as a formula, and takes a path
        write_table(table := Path(scratch, "table.csv"), {name: [row.get(name, "") for row in rows] for name in names})
        yield table.read_bytes().decode()


def _parse_csv(path: Path, ids: Sequence[str]) -> list[Row]:
    """With any columns that the user has added."""
    columns = read_table(path, ["ID"]).columns
    rows = (zip(columns, cells, strict=True) for cells in zip(*columns.values(), strict=True))
    kept = [{name: cell for name, cell in row if cell or name != "gaps"} for row in rows]
    return kept if {"ID", "text"} <= columns.keys() else []


def _json_row(item: Item, folder: Path) -> Row:
    id, audio, transcript = item
    record = {"ID": printable(id), "audio": printable(str(audio)), "duration": round(transcript.duration, 3)}
    return _packed(
        {**record, "text": transcript.text, **findings(transcript), "words": list(map(word_record, transcript.words))}
    )


def _packed(record: dict[str, Any]) -> Row:
    """As text, a recording's words take a fraction of the memory."""
    return {"ID": str(record["ID"]), "json": json.dumps(record, ensure_ascii=False)}


def _json(rows: Iterator[Row]) -> Iterator[str]:
    """A list, with a recording on each line."""
    yield "["
    for index, row in enumerate(rows):
        yield (",\n" if index else "\n") + row["json"]
    yield "\n]\n"


def _parse_json(path: Path, ids: Sequence[str]) -> list[Row]:
    rows: list[Row] = []
    json.loads(read_text(path), object_hook=lambda found: rows.append(_packed(found)) if "ID" in found else found)
    return rows


def _timed(suffix: str, render: Callable[[Transcript, Path, Path], str]) -> Format:
    def row(item: Item, folder: Path) -> Row:
        id, audio, transcript = item
        if one_line(transcript.text) and not transcript.words:
            raise InputError(f"A {suffix} file needs word times, and '{id}' has none. Transcribe with words=True.")
        return {"ID": id, "file": render(transcript, audio, folder)}

    def render_one(rows: Iterator[Row]) -> Iterator[str]:
        if len(first := list(islice(rows, 2))) != 1:
            raise InputError(f"A {suffix} file holds exactly one recording. For several, write .csv or .json.")
        yield first[0]["file"]

    return Format(suffix, row, render_one, needs_words=True)


FORMATS = {
    format.suffix.lower()[1:]: format
    for format in (
        Format(".txt", _table_row, _text, _parse_text),
        Format(".csv", _table_row, _csv, _parse_csv),
        Format(".json", _json_row, _json, _parse_json, needs_words=True),
        _timed(".srt", lambda transcript, *_: as_subtitles(transcript, "srt")),
        _timed(".vtt", lambda transcript, *_: as_subtitles(transcript, "vtt")),
        _timed(".TextGrid", lambda transcript, *_: as_textgrid(transcript)),
        _timed(".eaf", as_elan),
    )
}
