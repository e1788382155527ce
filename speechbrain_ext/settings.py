"""The settings that every recipe shares, with each `auto` decided."""

import re
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from speechbrain_ext.hardware import with_hardware
from speechbrain_ext.hparams import AUTO, load_hparams
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.scoring import ScoringOptions, read_features
from speechbrain_ext.text.equivalents import read_equivalents
from speechbrain_ext.text.normalizers import is_english, normalizers_for


def load_settings(yaml: str, **overrides: Any) -> dict[str, Any]:
    hparams = load_hparams(yaml, overrides)
    english = is_english(hparams["language"])
    chosen = {
        "folds": None,
        "normalizers": normalizers_for(hparams["language"]),
        "features": "aae" if english else None,
    }
    hparams |= {key: value for key, value in chosen.items() if hparams[key] == AUTO}
    hparams["normalizers"] = _as_list(hparams["normalizers"])
    hparams["other_models"] = {_system_name(model): model for model in _as_list(hparams["other_models"])}
    return with_hardware(hparams)


def scoring_options(hparams: dict[str, Any]) -> ScoringOptions:
    return ScoringOptions(
        normalizers=hparams["normalizers"],
        equivalents=read_equivalents(Path(hparams["equivalents"])) if hparams["equivalents"] else (),
        features=read_features(hparams["features"]) if hparams["features"] else (),
        draws=hparams["bootstrap_draws"],
        seed=hparams["seed"],
        interval=hparams["interval"],
    )


def _as_list(value: Any) -> list[str]:
    """A YAML list, or names with commas between."""
    return [str(item).strip() for item in (value if isinstance(value, list) else str(value).split(","))]


def _system_name(model: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", "/".join(Path(model).parts[-2:])).strip("_")
    if name in (BEFORE, AFTER):
        raise InputError(f"'{name}' names one of the run's own systems. Give other_models a longer path to it.")
    return name
