"""What each file of transcripts was made from, so that the same command can skip it.

Receipts lie in the cache. They hold ids and hashes, and no text: a name taken out of a transcript is then gone.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import read_json, write_text
from data_prep.reading import cache_folder, stamp
from data_prep.validate import content_sample
from speechbrain_ext.storage.folder import find_model
from speechbrain_ext.storage.integrity import model_files


@dataclass(frozen=True)
class Receipt:
    checksum: str = ""
    """Of the file as it was written. Another one means that someone has changed it."""
    keys: dict[str, str] = field(default_factory=dict)
    """By the id of each recording in the file."""

    @classmethod
    def of(cls, output: Path, content: str) -> Receipt:
        """An empty one if it is missing or damaged, or if `content` is the checksum of another run's output."""
        with suppress(InputError, KeyError, TypeError):
            stored = read_json(_path_for(output))
            if stored["checksum"] == content or not (_folder() / content).exists():
                return cls(stored["checksum"], {**stored["keys"]})
        return cls()

    def save(self, output: Path) -> None:
        with suppress(OSError):  # a cache that cannot be written costs only the skipping
            write_text(_path_for(output), json.dumps(asdict(self)))
            (_folder() / self.checksum).touch()


def _folder() -> Path:
    return cache_folder() / "receipts"


def _path_for(output: Path) -> Path:
    return _folder() / f"{_hashed(os.path.realpath(output.parent), output.name)}.json"


def checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def model_key(options: Mapping[str, Any]) -> str:
    """It changes with the model's files, the options that open it, and our release."""
    saved = find_model(options["model"])
    folders = [saved.folder, *([Path(base).expanduser()] if (base := options.get("base_model")) else [])]
    files = [(str(file), stamp(file)) for folder in folders for file in model_files(folder).values()]
    others = sorted((name, value) for name, value in options.items() if name != "model")
    return _hashed(version("manyvoices"), files, saved.facts, others)


def job_keys(model: str, format: str) -> Callable[[Clip], str]:
    """A clip's key changes with the model's, the format, the segment, and the recording's place, time and content."""

    @cache
    def recording(wav: Path) -> object:
        return os.path.realpath(wav), stamp(wav), content_sample(wav)

    return lambda clip: _hashed(model, format, recording(clip.wav), clip.segment)


def _hashed(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
