"""Build a run's settings, and the parts of each training, from its YAML."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from hyperpyyaml import load_hyperpyyaml, resolve_references
from ruamel.yaml import YAMLError
from ruamel.yaml.comments import CommentedSeq

from data_prep.errors import InputError
from data_prep.reading import as_list
from speechbrain_ext.audio.windows import LONGEST_SECONDS
from speechbrain_ext.experiment.command_line import AUTO, Settings, as_data, dump, parse, referred_to
from speechbrain_ext.hardware import with_hardware
from speechbrain_ext.models.tensors import reseed
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.scoring import ScoringOptions, read_features
from speechbrain_ext.text.equivalents import read_equivalents
from speechbrain_ext.text.languages import is_english
from speechbrain_ext.text.normalizers import normalizers_for

BUILT = re.compile(r"!new:|!apply:speechbrain|!PLACEHOLDER")
HARDWARE = ("device", "precision", "eval_precision", "seconds_per_pass")
DECIDED = (*HARDWARE, "language", "folds", "normalizers", "features", "other_models", "max_grad_norm", "output_folder")
"""All else is built anew for each training, so that no fold gets another's objects."""


def plain_settings(settings: Settings, *parts: str, **overrides: Any) -> dict[str, Any]:
    """With each shared `auto` decided. Of the objects, which may take long or make folders, only `parts` are built."""
    tree = parse(settings.yaml)
    built = {key for key in tree if BUILT.search(json.dumps(as_data(tree[key])))}
    plain = [key for key in tree if not built & referred_to(tree, [key])]
    wanted = referred_to(tree, [*plain, *(part for part in parts if part in tree)])
    hparams = _load(tree, overrides, set(tree) - wanted)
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
    hparams["other_models"] = system_names(hparams["other_models"])
    hparams["max_grad_norm"] = hparams["max_grad_norm"] or 1e30  # at 0, SpeechBrain would clip to nothing
    return with_hardware(hparams)


def build_parts(settings: Settings, plain: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """All that one training needs. Each module that the YAML names has its own `layout`, by which it can be saved."""
    reseed(str((plain | overrides)["seed"]))  # type: ignore[operator]
    hparams = _load(tree := parse(settings.yaml), {**{key: plain[key] for key in HARDWARE}, **overrides})
    resolved = parse(resolve_references(dump(tree)).getvalue())
    for key, part in hparams.items():
        if isinstance(part, torch.nn.Module):
            part.layout = as_data(resolved[key])
    hparams |= {**{key: plain[key] for key in DECIDED}, **overrides}
    if not (hparams["max_steps"] or hparams["epochs"] or hparams["epoch_counter"]):
        raise InputError("Training needs an end. Pass --max_steps or --epochs.")
    if hparams["join_seconds"] > LONGEST_SECONDS:
        raise InputError(f"join_seconds may be {LONGEST_SECONDS} at most, which is the longest window of any model.")
    for key in filter(lambda key: key.endswith("opt_class"), hparams):
        try:
            hparams[key]([torch.zeros(1, requires_grad=True)])
        except (TypeError, ValueError) as error:
            raise InputError(f"{key} does not make an optimiser: {error}.") from error
    return hparams


def _load(tree: Any, overrides: Mapping[str, Any], left_out: set[str] | tuple[()] = ()) -> dict[str, Any]:
    """It changes the tree."""
    for key in left_out:
        del tree[key]
    for key in filter(tree.__contains__, overrides):
        tree[key] = value = overrides[key]
        if isinstance(value, list):  # HyperPyYAML would take a label such as "(none)" for a tuple
            tree[key] = CommentedSeq([json.dumps(value)])
            tree[key].yaml_set_ctag(parse("!apply:json.loads []").tag)
    for key in ("output_folder", "save_folder"):
        tree[key] = str(Path(tree[key]).expanduser()) if isinstance(tree[key], str) else tree[key]
    try:
        return load_hyperpyyaml(dump(tree))
    except (ValueError, ImportError, TypeError, YAMLError) as error:
        raise InputError(f"The settings cannot be loaded: {'; '.join(map(str, error.args))}") from error


def scoring_options(hparams: Mapping[str, Any]) -> ScoringOptions:
    return ScoringOptions(
        normalizers=hparams["normalizers"],
        equivalents=read_equivalents(Path(hparams["equivalents"]).expanduser()) if hparams["equivalents"] else (),
        features=read_features(hparams["features"]) if hparams["features"] else (),
        draws=hparams["bootstrap_draws"],
        **{key: hparams[key] for key in ("seed", "interval", "letters", "language", "spoken_brackets")},
    )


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
