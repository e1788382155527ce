"""What makes a run the same run: its settings, and the contents of all that it reads."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar

from data_prep.reading import as_list
from speechbrain_ext.models.hub import cached_revision

# These change where and how the work is done, and its result only by rounding and random draws.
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

    def changes_from(self, earlier: Identity) -> list[str]:
        """A setting that the earlier run's release did not have is no change while it is null."""
        unused = [
            f"!ref <{key}>" for key, value in self.settings.items() if value is None and key not in earlier.settings
        ]
        now = _without(unused, self.settings)
        settings = [
            f"{key} was {_shown(earlier.settings.get(key))} and is now {_shown(now.get(key))}"
            for key in now | earlier.settings
            if now.get(key) != earlier.settings.get(key)
        ]
        changed = (name for name, digest in self.contents.items() if earlier.contents.get(name) != digest)
        return settings or [f"the contents of {name} are not the same" for name in changed]


def written_settings(yaml: str) -> dict[str, Any]:
    return {key: _plain(value) for key, value in YAML().load(yaml).items() if key not in MAY_CHANGE}


def revisions(hparams: Mapping[str, Any]) -> dict[str, str]:
    """For each model and file that the settings name: its commit on the Hub, or a hash of it."""
    found = {key: ",".join(filter(None, map(revision, _sources(hparams.get(key))))) for key in NAMING_INPUTS}
    return {key: digest for key, digest in found.items() if digest}


def revision(source: str) -> str | None:
    path = Path(source).expanduser()
    if not path.exists():
        return cached_revision(source)
    digest = hashlib.sha256()
    for file in [path] if path.is_file() else sorted(file for file in path.iterdir() if file.suffix in MODEL_FILES):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _without(references: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if value not in references}
    return {key: _without(references, value) if isinstance(value, dict) else value for key, value in kept.items()}


def _sources(value: Any) -> list[str]:
    return as_list(list(value.values()) if isinstance(value, Mapping) else value)


def _plain(value: Any) -> Any:
    """As JSON can hold it, with YAML's tags."""
    if isinstance(value, TaggedScalar):
        return f"{value.tag} {value.value}"
    if isinstance(value, Mapping):
        tag = getattr(getattr(value, "tag", None), "value", None)
        return ({"class": tag} if tag else {}) | {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)


def _shown(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
