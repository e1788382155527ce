"""An accent model's folder: the trained weights alone, and which Whisper they belong to."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from data_prep.errors import InputError
from data_prep.files import read_json, write_text
from speechbrain_ext.models.accent.model import AccentWhisper
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.storage.hub import cached_revision

SETTINGS, WEIGHTS = "accents.json", "accents.safetensors"


def save_accent_model(model: AccentWhisper, folder: Path, base_model: str, revision: str | None = None) -> None:
    """A base model in a local folder is known by its fingerprint alone: its path would mean nothing elsewhere."""
    base: dict[str, str | None] = {"base_model": None, "revision": None}
    if not Path(base_model).expanduser().exists():
        base = {"base_model": base_model, "revision": cached_revision(base_model, revision)}
    own = {"fingerprint": _fingerprint(model), "accents": model.accents, "stride": model.stride, "choice": model.choice}
    write_text(folder / SETTINGS, json.dumps(base | own, ensure_ascii=False))
    save_file({k: v for k, v in model.state_dict().items() if not k.startswith("whisper.")}, folder / WEIGHTS)


def settings_of(source: Path | str, base_model: str | None) -> dict[str, Any]:
    """Under the recipe's keys. `base_model` serves only where the folder names none."""
    if not (saved := find_tuned_model(source)) or saved.family != "adaln":
        raise InputError(f"{source} holds no accent model. Pass the model/ folder of a finished whisper_adaln run.")
    own = read_json(saved.folder / SETTINGS)
    if not (base_model := own["base_model"] or base_model):
        raise _other_whisper(saved.folder)
    base = {"start_from": str(saved.folder), "base_model": base_model, "revision": own["revision"]}
    return base | {"accents": own["accents"], "classifier_stride": own["stride"], "accent_choice": own["choice"]}


def load_accent_model(
    folder: Path | str, base_model: str | None = None, open_whisper: Callable[..., Whisper] = load_whisper
) -> AccentWhisper:
    own = settings_of(folder, base_model)
    whisper = open_whisper(source=own["base_model"], revision=own["revision"])
    model = AccentWhisper(whisper, own["accents"], own["classifier_stride"], own["accent_choice"])
    load_weights(model, Path(own["start_from"]))
    return model.eval()


def load_weights(model: AccentWhisper, folder: Path) -> None:
    if _fingerprint(model) != read_json(folder / SETTINGS)["fingerprint"]:
        raise _other_whisper(folder)
    model.load_state_dict(load_file(folder / WEIGHTS), strict=False)


def _other_whisper(folder: Path) -> InputError:
    return InputError(f"{folder} was trained on another Whisper. Pass that one's folder as --base_model.")


def _fingerprint(model: AccentWhisper) -> str:
    return hashlib.sha256(model.modulator.pretrained.cpu().numpy().tobytes()).hexdigest()
