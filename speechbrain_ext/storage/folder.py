"""Find a model by its folder or its name on the Hub, and say what kind it is. It needs no torch."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.files import read_json, text_lines
from speechbrain_ext.storage.integrity import FACTS, MODEL_FILES, NGRAMS, PARTS, PICKLED_WEIGHTS, check_model

FORMAT_VERSION = 1
FAMILIES = {"whisper": "whisper", "ctc": "ctc", "llm": "speech_llm", "adaln": "accent"}
"""Each one's folder in `models/`, by its name in a saved model."""
# Repositories often hold the same weights several times: for other libraries, in other precisions, in checkpoints.
WANTED = [
    Path(run, part, name).as_posix()
    for run in (".", "model")
    for part in PARTS
    for name in (*MODEL_FILES, *NGRAMS, "README.md", "card.json")
]
PLAIN_WHISPER = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
STOCK_SECONDS, SAMPLED_ROWS = 20, 20_000


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    family: str
    name: str
    """It holds no path."""
    language: str | None
    """None for a model that no recipe saved."""
    base_model: str
    source: str
    """What `transformers` can open: the folder, or the name on the Hub."""
    facts: dict[str, Any] = field(default_factory=dict)
    """All that the recipe recorded. Older releases recorded less."""

    @property
    def is_plain_whisper(self) -> bool:
        """As `transformers` saves one today. Other forms need `transformers` to open them."""
        return all((self.folder / name).is_file() for name in PLAIN_WHISPER)

    @property
    def clip_seconds(self) -> float:
        """How long its training clips were. Folders of 0.2.0 do not say, but their manifests may lie beside them."""
        if not self.language:
            return STOCK_SECONDS
        if recorded := self.facts.get("clip_seconds"):
            if not isinstance(recorded, int | float):
                raise InputError(f"clip_seconds in {self.folder / FACTS} must be a number with no quotes, such as 12.")
            return recorded
        manifest = self.folder.parent / "manifests" / "fold1" / "train.csv"
        with suppress(InputError, LookupError, ValueError, TypeError), text_lines(manifest) as file:
            return usual_seconds([float(row["duration"]) for row in islice(csv.DictReader(file), SAMPLED_ROWS)])
        return STOCK_SECONDS if self.family == "ctc" else 0


def usual_seconds(durations: Sequence[float]) -> float:
    """The length that nearly all clips stay under."""
    return round(float(np.percentile(durations, 95)), 1)


def find_model(source: str | Path, revision: str | None = None) -> SavedModel:
    """A recipe's `model/`, the run's folder above it, or any Whisper in `transformers`' format. Never a damaged one."""
    path = Path(source).expanduser()
    folder = path.resolve() if path.exists() else _download(str(source), revision, WANTED)
    if (folder / "model" / FACTS).is_file():
        folder /= "model"
    name = (folder.parent if folder.name == "model" else folder).name if path.exists() else str(source)
    if not (folder / FACTS).is_file():
        if not (folder / "config.json").is_file() or _read(folder, "config.json").get("model_type") != "whisper":
            raise InputError(
                f"'{source}' holds no model. Pass the model/ folder of a finished run, or a Whisper in the format of "
                "transformers, such as openai/whisper-small."
            )
        if not path.exists() and not any(folder.glob("*.safetensors")):
            _download(name, folder.name, PICKLED_WEIGHTS)
        check_model(folder)
        return SavedModel(folder, "whisper", name, None, name, str(folder) if path.exists() else name)
    facts = _read(folder, FACTS)
    if facts.get("format_version") != FORMAT_VERSION or facts.get("family") not in FAMILIES:
        raise InputError(f"{folder / FACTS} is damaged or from a newer ManyVoices. Upgrade, or copy it again.")
    check_model(folder)
    language, base_model = facts.get("language"), facts.get("base_model", name)
    return SavedModel(folder, facts["family"], name, language, base_model, str(folder), facts)


def find_tuned_model(source: str | Path | None) -> SavedModel | None:
    """The model that a recipe saved, if `source` is one, its run, or one of its parts such as `encoder/`."""
    from huggingface_hub import hf_hub_download

    if not source or not isinstance(source, str | Path):
        return None
    if (path := Path(source).expanduser()).exists():
        places = [path, path / "model", *[path.resolve().parent] * (path.resolve().name in (*PARTS, *NGRAMS))]
        return next((find_model(place) for place in places if (place / FACTS).is_file()), None)
    for file in (FACTS, f"model/{FACTS}") if "/" in str(source) else ():
        with suppress(OSError, ValueError):
            hf_hub_download(str(source), file)
            return find_model(source)
    return None


def _read(folder: Path, name: str) -> dict[str, Any]:
    try:
        return read_json(folder / name)
    except InputError:
        check_model(folder)  # which names all the damage, and the remedy
        raise


def _download(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    if name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise InputError(f"There is no model at '{name}'. Pass a folder, or a Hub name such as openai/whisper-small.")
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except (OSError, ValueError) as error:
        raise InputError(
            f"'{name}' is no folder here, and could not be downloaded from the Hub. Check the name and the connection."
        ) from error
