"""What makes a run the same run: its settings, its recipe's code, and the contents of all that it reads."""

import ast
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from data_prep.files import read_text
from data_prep.reading import as_list
from speechbrain_ext.experiment.command_line import Settings, as_data, parse
from speechbrain_ext.recipes import recipe_code
from speechbrain_ext.storage.hub import cached_revision

# These change where and how the work is done, and its result only by rounding.
MAY_CHANGE = (
    "output_folder", "device", "seconds_per_pass", "eval_batch_size", "gradient_checkpointing", "cache_gb",
    "checkpoint_minutes", "tensorboard", "wandb",
)  # fmt: skip
NAMING_INPUTS = (
    "base_model", "llm", "start_from", "evaluate", "other_models", "rescorer", "language_model", "lm_text",
    "equivalents", "features",
)  # fmt: skip
MODEL_FILES = (".json", ".safetensors", ".bin")


@dataclass(frozen=True)
class Identity:
    settings: dict[str, Any]
    """As written: `auto` stays, so that a run can go on on other hardware."""
    contents: dict[str, str]
    code: dict[str, str] = field(default_factory=dict)
    """A hash of each script, less its comments."""
    release: str | None = None
    given: list[str] = field(default_factory=list)
    """The keys that the user set."""

    @classmethod
    def of(cls, settings: Settings) -> Identity:
        written = {key: as_data(value) for key, value in parse(settings.yaml).items() if key not in MAY_CHANGE}
        files = recipe_code(settings.recipe_folder, settings.yaml)
        scripts = {name: ast.dump(ast.parse(read_text(file))) for name, file in files.items()}
        code = {name: hashlib.sha256(script.encode()).hexdigest() for name, script in scripts.items()}
        return cls(written, {}, code, version("manyvoices"), list(filter(settings.is_given, written)))

    def changes_from(self, earlier: Identity) -> list[str]:
        """Each release has its own code and parts, so one from another is known by the settings that both have."""
        keys, code = list(self.settings | earlier.settings), self.code
        if self.release != earlier.release:
            ours = [key for key, value in earlier.settings.items() if ":speechbrain_ext." in json.dumps(value)]
            keys = [key for key in self.settings if key in (*earlier.settings, *self.given) and key not in ours]
            code = {}
        changes = [
            f"{key} was {_shown(earlier.settings.get(key))} and is now {_shown(self.settings.get(key))}"
            for key in keys
            if self.settings.get(key) != earlier.settings.get(key)
        ]
        changes += [f"{name} was edited" for name, digest in code.items() if earlier.code.get(name) != digest]
        changed = (name for name, digest in self.contents.items() if earlier.contents.get(name) != digest)
        return changes or [f"the contents of {name} are not the same" for name in changed]


def revisions(hparams: Mapping[str, Any]) -> dict[str, str]:
    """For each model and file that the settings name: its commit on the Hub, or a hash of it."""
    found = {key: ",".join(filter(None, map(revision, _sources(hparams.get(key))))) for key in NAMING_INPUTS}
    return {key: digest for key, digest in found.items() if digest}


def revision(source: str) -> str | None:
    path = Path(source).expanduser()
    if not path.exists():
        with suppress(OSError, ValueError):  # whatever opens the model will say what is wrong
            if "/" in source:
                hf_hub_download(source, "config.json")
        return cached_revision(source)
    digest, path = hashlib.sha256(), path / "model" if (path / "model").is_dir() else path
    for file in [path] if path.is_file() else sorted(file for file in path.iterdir() if file.suffix in MODEL_FILES):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _sources(value: Any) -> list[str]:
    return as_list(list(value.values()) if isinstance(value, Mapping) else value)


def _shown(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
