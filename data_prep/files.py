"""Read users' text files, and write ours whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from data_prep.errors import InputError

MAX_TEXT_BYTES = 2 * 1024**3
SAVE_AS_UTF8 = "Save it as UTF-8 (in Excel, 'CSV UTF-8')."


@contextmanager
def text_lines(path: Path) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 GB. Split it into smaller files.")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20].decode(errors="replace")
        raise InputError(f"{path} is not UTF-8 text, near {near!r}. {SAVE_AS_UTF8}") from error


def read_text(path: Path) -> str:
    with text_lines(path) as file:
        return file.read()


def read_keyed_lines(path: Path) -> dict[str, tuple[int, str]]:
    """A Kaldi file: each line's first word, with the line's number and the rest of it."""
    entries: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in entries:
                raise InputError(f"{path}, line {number}: the id '{fields[0]}' is on line {entries[fields[0]][0]} too.")
            entries[fields[0]] = number, "".join(fields[1:]).strip()
    return entries


def resolve_path(folder: Path, written: str) -> Path:
    """A path as written in a file in `folder`, on Windows or elsewhere."""
    return folder / written.strip().replace("\\", "/")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A place to write a file or a new folder, which takes the name `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")
