"""Read users' text files, and write ours whole or not at all."""

import gzip
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from data_prep.errors import InputError

PREPARED = "prepared.json"
UNTRANSCRIBED = "untranscribed.csv"
MAX_TEXT_BYTES = 2 * 1024**3
MAX_NAME_BYTES = 255
SAVE_AS_UTF8 = "Save it as UTF-8 (in Excel, 'CSV UTF-8')."


@contextmanager
def text_lines(path: Path) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 GB. Split it into smaller files.")
        opener: Any = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be opened: {getattr(error, 'strerror', None) or error}.") from error
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20].decode(errors="replace")
        raise InputError(f"{path} is not UTF-8 text, near {near!r}. {SAVE_AS_UTF8}") from error


def read_text(path: Path) -> str:
    with text_lines(path) as file:
        return file.read()


def read_json(path: Path, decode: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    try:
        return {**decode(read_text(path))}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not one JSON object: {error}.") from error


def json_lines(path: Path, decode: Callable[[str], Any] = json.loads) -> Iterator[tuple[int, dict[str, Any]]]:
    with text_lines(path) as source:
        for line, text in enumerate(source, 1):
            if text.strip():
                try:
                    record = {**decode(text)}
                except (ValueError, TypeError) as error:
                    raise InputError(
                        f"{path}, line {line}: not JSON Lines. Put one whole object on each line."
                    ) from error
                yield line, record


def read_keyed_lines(path: Path) -> dict[str, tuple[int, str]]:
    """A Kaldi file: each line's first word, with the line's number and the rest of it."""
    entries: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in entries:
                raise InputError(f"{path}, line {number}: the id '{fields[0]}' is on line {entries[fields[0]][0]} too.")
            entries[fields[0]] = number, "".join(fields[1:]).strip()
    return entries


def is_clutter(name: str) -> bool:
    """Hidden, or left by a program: an editor's lock, or the resource forks in a Mac's archive."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")


def files_under(folder: Path, skip: Callable[[Path, str], object] = lambda path, reason: None) -> list[Path]:
    """Every file in a tree, also through links, and each folder once. `skip` is told what is left out, and why."""
    files: list[Path] = []
    above = {_identity(parent) for parent in folder.resolve().parents}
    seen, tops = set[object](), [folder]
    for top in tops:  # links come last, so that a folder goes by its own name
        if _identity(top) in above:
            skip(top, "a link to a folder above")
            continue
        for root, folders, names in os.walk(top, onerror=lambda error: skip(Path(error.filename), "cannot be opened")):
            if (identity := _identity(root)) in seen:
                skip(Path(root), "already read under another name")
                folders.clear()
                continue
            seen.add(identity)
            folders[:] = [name for name in sorted(folders) if _is_wanted(Path(root, name), skip)]
            tops += [Path(root, name) for name in folders if os.path.islink(Path(root, name))]
            for name in sorted(names):
                if is_clutter(name):
                    skip(Path(root, name), "hidden")
                else:
                    files.append(Path(root, name))
    return files


def _identity(folder: Path | str) -> object:
    return os.path.normcase(os.path.realpath(folder))


def _is_wanted(folder: Path, skip: Callable[[Path, str], object]) -> bool:
    if is_clutter(folder.name):
        skip(folder, "hidden")
    elif os.path.exists(folder / PREPARED):
        skip(folder, "written by `manyvoices prepare`")
    else:
        return True
    return False


def fitted_name(stem: str, suffix: str = "", most_bytes: int = MAX_NAME_BYTES) -> str:
    """A name that a disk takes. One that has to be cut ends in a hash of the whole, so that it stays apart."""
    if len(os.fsencode(stem + suffix)) <= most_bytes:
        return stem + suffix
    suffix = f"~{hashlib.sha256(os.fsencode(stem)).hexdigest()[:10]}{suffix}"
    return os.fsencode(stem)[: most_bytes - len(os.fsencode(suffix))].decode(errors="ignore") + suffix


def printable(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8. They are spelled out, as in `caf\\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A place to write a file or a new folder, which takes the name `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(fitted_name(f".{path.name}", f".{os.getpid()}.partial", MAX_NAME_BYTES // 2))
    try:
        yield partial
        if partial.is_file():  # or a power cut could leave an empty file under the new name
            flush_to_disk(partial)
        partial.replace(path)
    finally:
        _remove(partial)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def remove_partial_files(folder: Path) -> None:
    """What `atomically` left in a process that was killed."""
    for partial in list(folder.rglob(".*.partial")):
        _remove(partial)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")
