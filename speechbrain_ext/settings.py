"""The settings that every recipe shares, with each `auto` decided."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.reading import as_list
from speechbrain_ext.hardware import with_hardware
from speechbrain_ext.hparams import AUTO, load_hparams
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.scoring import ScoringOptions, read_features
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.equivalents import Equivalents, read_equivalents
from speechbrain_ext.text.languages import is_english
from speechbrain_ext.text.normalizers import normalizers_for


def load_settings(yaml: str, **overrides: Any) -> dict[str, Any]:
    hparams = load_hparams(yaml, overrides)
    if not (hparams["max_steps"] or hparams["epochs"]):
        raise InputError("Training needs an end. Pass --max_steps or --epochs.")
    hparams["language"] = ",".join(as_list(hparams["language"]))
    english = is_english(hparams["language"])
    chosen = {
        "folds": None,
        "normalizers": normalizers_for(hparams["language"]),
        "features": "aae" if english else None,
    }
    hparams |= {key: value for key, value in chosen.items() if hparams[key] == AUTO}
    listed = hparams["normalizers"]  # it may hold functions, given with !name:
    hparams["normalizers"] = listed if isinstance(listed, list) else [listed] if callable(listed) else as_list(listed)
    hparams["other_models"] = system_names(hparams.get("other_models"))
    hparams["max_grad_norm"] = hparams["max_grad_norm"] or 1e30  # at 0, SpeechBrain would clip to nothing
    return with_hardware(hparams)


def scoring_options(hparams: dict[str, Any]) -> ScoringOptions:
    return ScoringOptions(
        normalizers=hparams["normalizers"],
        equivalents=_equivalents(hparams),
        features=read_features(hparams["features"]) if hparams["features"] else (),
        draws=hparams["bootstrap_draws"],
        seed=hparams["seed"],
        interval=hparams["interval"],
    )


def conventions_of(hparams: Mapping[str, Any], corpus: Sequence[Clip]) -> Conventions:
    """One set for a whole run: its targets, its choice of checkpoint and its scores."""
    options = {key: hparams[key] for key in ("letters", "language", "spoken_brackets")}
    return Conventions.of([clip.text for clip in corpus], **options, equivalents=_equivalents(hparams))


def _equivalents(hparams: Mapping[str, Any]) -> Equivalents:
    return read_equivalents(Path(hparams["equivalents"]).expanduser()) if hparams["equivalents"] else ()


def system_names(models: Any) -> dict[str, str]:
    """Each model under the name that its column gets."""
    named = {_system_name(model): model for model in as_list(models)}
    if len(named) < len(set(as_list(models))):
        raise InputError(f"Two of {', '.join(as_list(models))} end in the same two names. Rename one of the folders.")
    return named


def _system_name(model: str) -> str:
    """The last two parts of its path, but never the user's home folder, since the name gets passed on."""
    path = Path(model).expanduser()
    name = re.sub(r"[^\w.-]+", "_", path.name if path.parent == Path.home() else "/".join(path.parts[-2:])).strip("_")
    if name in (BEFORE, AFTER):
        raise InputError(f"'{name}' names one of the run's own systems. Give a longer path to it.")
    return name
