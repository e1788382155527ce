"""An accent model's folder: the trained weights alone, and which Whisper they belong to."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load_file, save_file

from data_prep.errors import InputError
from data_prep.files import read_json, write_text
from speechbrain_ext.models.accent.network import AccentWhisper
from speechbrain_ext.models.hub import cached_revision
from speechbrain_ext.models.integrity import check_model
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.models.whisper.network import Whisper

SETTINGS, WEIGHTS = "accents.json", "accents.safetensors"


def save_accent_model(model: AccentWhisper, folder: Path, base_model: str) -> None:
    """A base model in a local folder is known by its fingerprint alone: its path would mean nothing elsewhere."""
    base: dict[str, str | None] = {"base_model": None, "revision": None}
    if not Path(base_model).exists():
        base = {"base_model": base_model, "revision": cached_revision(base_model, model.revision)}
    own = {
        "accents": model.accents,
        "stride": model.stride,
        "choice": model.choice,
        "clips": sorted(model.learned_from),
    }
    write_text(folder / SETTINGS, json.dumps({**base, "fingerprint": _fingerprint(model), **own}, ensure_ascii=False))
    save_file({k: v for k, v in model.state_dict().items() if not k.startswith("whisper.")}, folder / WEIGHTS)


def load_accent_model(
    folder: Path | str, base_model: str | None = None, open_whisper: Callable[..., Whisper] = load_whisper
) -> AccentWhisper:
    """`base_model` serves only where the folder names none."""
    folder = Path(folder).expanduser()
    check_model(folder)
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} holds no accent model. Pass the model/ folder of a finished whisper_adaln run.")
    settings = read_json(folder / SETTINGS)
    source = settings["base_model"] or base_model
    whisper = source and open_whisper(source=source, revision=settings["revision"])
    model = whisper and AccentWhisper(whisper, settings["accents"], settings["stride"], settings["choice"])
    if not model or _fingerprint(model) != settings["fingerprint"]:
        raise InputError(f"{folder} was trained on another Whisper. Pass that one's folder as --base_model.")
    model.load_state_dict(load_file(folder / WEIGHTS), strict=False)
    model.revision, model.learned_from = settings["revision"], set(settings["clips"])
    return model.eval()


def _fingerprint(model: AccentWhisper) -> str:
    return hashlib.sha256(model.modulator.pretrained.cpu().numpy().tobytes()).hexdigest()
