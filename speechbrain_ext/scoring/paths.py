"""Names in place of paths. Results and reports get passed on, and a path tells who made them and where."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep.errors import InputError

SEPARATOR = re.compile(r"[/\\]")
# From any system, since a table is often scored on another machine than the one that wrote it.
PATH = re.compile(r"\s*(?:[A-Za-z]:[/\\]|\\\\|(?:file:|~\w*|\.\.)[/\\]|/[^/]+/+[^/]|/\w.*\.\w+$|\w+://)")


def last_part(path: str) -> str:
    return SEPARATOR.split(path.partition("?")[0].rstrip("/\\ "))[-1]


def without_paths(names: Sequence[str]) -> list[str]:
    """Each path as its file's name, with a number where that would not tell it from another."""
    if not SEPARATOR.search("".join(names)):
        return list(names)
    short = [last_part(name) if PATH.match(name) else name for name in names]
    counts = Counter(short)
    return [
        f"{new} (#{number})" if new != old and counts[new] > 1 else new
        for number, (old, new) in enumerate(zip(names, short, strict=True), 1)
    ]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """For each file or folder, the last part of its path that tells it from the others."""
    paths = [Path(os.path.abspath(path)) for path in paths]
    if len(set(paths)) < len(paths):
        raise InputError("The same file or folder is given twice.")
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    depth = min(len(path.parts) for path in paths)
    choices = [stems, *([path.parts[-up] for path in paths] for up in range(1, depth))]
    choices.append([f"{path.parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)])
    numbered = [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]
    return next((names for names in choices if len(set(names)) == len(paths)), numbered)


def public_settings(value: Any) -> Any:
    """A run's settings, with files and folders by their names alone. Names on the Hub stay whole."""
    if isinstance(value, Mapping):
        return {key: public_settings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(public_settings, value))
    if not isinstance(value, str):
        return value
    parts = [value] if os.path.exists(os.path.expanduser(value)) else value.split(",")
    return ",".join(last_part(part) if _is_path(part) else part for part in parts)


def _is_path(text: str) -> bool:
    """A name on the Hub has one slash, and is no file here."""
    return bool(PATH.match(text)) or len(SEPARATOR.findall(text)) > 1 or os.path.exists(text.strip())
