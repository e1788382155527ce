"""What the user asked of the readers, and what they found beside the clips."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data_prep.clips import Clip, Omission
from data_prep.files import atomically
from data_prep.markup import USUAL, Markup


@dataclass(frozen=True)
class ReadOptions:
    audio_column: str | None = None
    text_column: str | None = None
    speaker_column: str | None = None
    id_column: str | None = None
    subset: str | None = None
    """The configuration of a Hugging Face data set, or FLEURS languages with commas between."""
    tiers: Sequence[str] = ()
    """Each is NAME or NAME=SPEAKER."""
    own_split: bool = True
    """Whether the corpus's own split will be used, and so must be sound."""
    skip_problems: bool = False
    tags_column: str | None = None
    """The column with each word's language."""
    language: str | None = None
    """A recipe's, which picks FLEURS languages where no subset does."""
    spoken_brackets: Sequence[str] = ()
    """The kinds of bracket that hold spoken words, and not remarks."""
    data_folder: str | None = None
    """What `$data_root` in a manifest stands for, where the audio does not lie near it."""
    sample: int | None = None
    """How many clips will be used, if only some: then only a part of a Hub data set is fetched."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> ReadOptions:
        """From a command's or a recipe's settings of the same names."""
        columns = (f"{role}_column" for role in ("audio", "text", "speaker", "id", "tags"))
        names = *columns, "subset", "language", "data_folder"
        texts: dict[str, Any] = {name: _as_text(settings[name]) for name in names if settings.get(name) is not None}
        return cls(
            **texts,
            tiers=as_list(settings["tiers"]),
            spoken_brackets=as_list(settings.get("spoken_brackets")),
            own_split=settings["folds"] is None,
            skip_problems=settings["skip_problems"],
        )


def _as_text(value: Any) -> str:
    return ",".join(as_list(value)) if isinstance(value, list) else str(value)


def as_list(value: Any) -> list[str]:
    """A YAML list, or names with commas between."""
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [text for item in items if (text := str(item).strip())]


def cache_folder() -> Path:
    return Path(os.environ.get("MANYVOICES_CACHE") or Path.home() / ".cache" / "manyvoices")


@dataclass
class Reading:
    options: ReadOptions = field(default_factory=ReadOptions)
    workspace: Path = field(default_factory=cache_folder)
    """Where audio goes that has to be downloaded or unpacked."""
    problems: list[Omission] = field(default_factory=list)
    """Faults, which stop the work unless the user has them skipped."""
    left_out: list[Omission] = field(default_factory=list)
    """What is left out by design, such as an interviewer's speech."""
    notes: list[str] = field(default_factory=list)
    untranscribed: list[Clip] = field(default_factory=list)
    digest: Any = field(default_factory=hashlib.sha256)
    """Of the sound clips."""
    columns: set[str] = field(default_factory=set)
    """Of the tables that were read, by which a copy of a known corpus is recognised."""
    markup: Markup = USUAL
    """The corpus's own convention, where its reader knows it."""

    def fault(self, origin: str, id: str, reason: str, fix: str) -> None:
        self.problems.append(Omission(origin, id, reason, fix))

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def folder_for(self, name: str, key: object) -> Path:
        return self.workspace.resolve() / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"

    def made_once(self, name: str, key: object, fill: Callable[[Path], None]) -> Path:
        """A folder in the workspace, filled again only when `key` changes."""
        folder = self.folder_for(name, key)
        if not folder.exists():
            with atomically(folder) as partial:
                partial.mkdir()
                fill(partial)
        return folder


def stamp(file: Path | str) -> tuple[int, int]:
    """Changes when the file does, or when it comes or goes."""
    try:
        return (stat := os.stat(file)).st_size, stat.st_mtime_ns
    except OSError:
        return 0, 0


def stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Changes when one of the files does."""
    return [(str(file), *stamp(file)) for file in files]
