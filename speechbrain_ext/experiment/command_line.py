"""A recipe's command line and its YAML file, which states only how it differs from another.

A file with a `parent` changes that one's keys. One that `extends` another may add keys too.
"""

import argparse
import ast
import difflib
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hyperpyyaml.core import recursive_update
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import TaggedScalar

from data_prep.errors import InputError
from data_prep.files import read_text
from speechbrain_ext.recipes import recipe_code

# The least value of each setting that the shared code reads. Any other number keeps its default's sign.
AT_LEAST_ONE = (
    "batch_size", "beam_size", "bootstrap_draws", "classifier_stride", "dnn_neurons", "downsampling", "epochs",
    "eval_batch_size", "folds", "grad_accumulation_factor", "length_pool", "max_new_tokens", "max_steps", "patience",
    "regression_clips", "seconds_per_pass", "seeds", "stack", "valid_every",
)  # fmt: skip
MAY_BE_NULL = ("regression_corpus", "stratify_by", "split_by", "features", "language_model", "start_from")
OPTIONAL_OBJECTS = ("epoch_counter", "fea_augment", "lr_annealing", "lr_annealing_encoder", "wav_augment")
OBJECTS = (*OPTIONAL_OBJECTS, "checkpointer", "head", "modules", "opt_class", "train_logger")
UNLIMITED_IF_NULL = ("epochs", "max_new_tokens", "max_steps", "valid_every")
MAY_BE_AUTO = ("folds", "max_steps", "seconds_per_pass")
AUTO = "auto"
COMMAND_LINE = "the command line"
COMMENT_ON_A_TAG = re.compile(r"(!(?:new|name|apply):\S+)[ \t]+#.*")
"""ruamel writes what follows one as invalid YAML."""
PIPELINE_ITEMS = re.compile(r"(?:(?<=takes)|(?<=provides))\([^()]*\)|\[\"id\", [^][]*\]")
DEFAULTS = Path(__file__).with_name("defaults.yaml")
Layers = list[tuple[str, list[str], set[str]]]
"""From the first parent to the command line: each one's name, the keys that it sets, and those read by then."""


@dataclass(frozen=True)
class Settings:
    yaml: str
    """With its parents and the command line's overrides."""
    recipe_folder: Path
    layers: Layers

    def layer_of(self, key: str) -> int:
        """The number of the last that sets it."""
        return max((number for number, (_, keys, _) in enumerate(self.layers) if key in keys), default=-1)

    def is_given(self, key: str) -> bool:
        """Whether the user set it, and not the recipe's own files."""
        source = Path(self.layers[self.layer_of(key)][0])
        return self.layer_of(key) >= 0 and source != DEFAULTS and "hparams" not in source.parts[-3:]


def parse_command_line(arguments: Sequence[str], recipe_folder: Path) -> Settings:
    """`FILE [--key value ...]`. FILE may be given from the recipe's folder, or by its name."""
    names = ", ".join(sorted(file.stem for file in recipe_folder.glob("hparams/*.yaml")))
    usage = f"usage: train.py hparams/NAME.yaml [--key value ...]\nNAME is one of: {names}"
    if not arguments or arguments[0].startswith("-"):
        raise InputError(usage)
    layers, read = Layers(), {*parse(read_text(DEFAULTS)), *_names_in(recipe_code(recipe_folder).values())}
    tree = _with_parents(_find(arguments[0], Path(), recipe_folder), recipe_folder, layers, read)
    if {"-h", "--help"}.intersection(arguments):
        print(f"{usage}\n\n{dump(tree)}")
        raise SystemExit
    _override(tree, options := _options(arguments[1:], tree), COMMAND_LINE)
    read = referred_to(tree, [key for key in tree if key in read or key.startswith("__")])
    layers.append((COMMAND_LINE, list(options), read))
    for source, keys, read_then in layers:
        for key in (key for key in keys if key not in read | read_then):
            close = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(key, read, n=1))
            raise InputError(f"In {source}, nothing reads '{key}'.{close} Remove it, or use it in train.py or a !ref.")
    return Settings(dump(tree), recipe_folder, layers)


def _names_in(scripts: Iterable[Path]) -> set[str]:
    """A script reads a key as an attribute of `hparams`, which it may have renamed, or by a string."""
    names = set()
    for script in scripts:
        for node in ast.walk(ast.parse(PIPELINE_ITEMS.sub("()", read_text(script)), script)):
            match node:
                case ast.Attribute(ast.Name("self" | "batch")):
                    pass
                case ast.Attribute(ast.Name() | ast.Attribute(attr="hparams"), name) | ast.Constant(str(name)):
                    names.add(name)
    return names


def referred_to(tree: Mapping[str, Any], keys: Iterable[str]) -> set[str]:
    """These keys, and those that their `!ref`s lead to."""
    found = list(keys)
    for key in found:
        references = " ".join(re.findall(r'"!(?:ref|copy) [^"]*', json.dumps(as_data(tree[key]))))
        found += {name for name in re.findall(r"<(\w+)", references) if name in tree and name not in found}
    return set(found)


def as_data(value: Any) -> Any:
    """As JSON can hold it. An object's tag is under `class`, and its unnamed arguments under `args`."""
    tag = getattr(getattr(value, "tag", None), "value", None)
    if isinstance(value, TaggedScalar):
        return f"{tag} {value.value}" if value.value else {"class": tag}
    if isinstance(value, Mapping):
        return ({"class": tag} if tag else {}) | {str(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return {"class": tag, "args": list(map(as_data, value))} if tag else list(map(as_data, value))
    return value if isinstance(value, str | int | float | None) else str(value)


def _find(name: str, near: Path, recipe_folder: Path) -> Path:
    known = recipe_folder / "hparams"
    for path in (near / name, recipe_folder / name, known / name, known / f"{name}.yaml", DEFAULTS.parent / name):
        if path.is_file():
            return path.resolve()
    raise InputError(f"'{name}' was not found. This recipe has: {', '.join(sorted(f.name for f in known.iterdir()))}.")


def _with_parents(
    file: Path, recipe_folder: Path, layers: Layers, read: set[str], children: tuple[Path, ...] = ()
) -> Any:
    if file in children:
        raise InputError(f"{file} is its own parent. Name another file as 'parent'.")
    # A parent's opening comment is not true of its child.
    text = re.sub(r"\A(#.*\n)*" if children else r"\A", "", read_text(file))
    own = tree = parse(COMMENT_ON_A_TAG.sub(r"\1", text), str(file))
    if not isinstance(own, Mapping):
        raise InputError(f"{file} must hold 'key: value' lines.")
    if link := next((key for key in ("parent", "extends") if key in own), None):
        parent = _find(str(own[link]), file.parent, recipe_folder)
        tree = _with_parents(parent, recipe_folder, layers, read, (*children, file))
        changes = {key: value for key, value in own.items() if key != link and (link == "parent" or key in tree)}
        _override(tree, changes, str(file))
        if link == "extends":  # joined as text, since that keeps both files' comments for --help
            for key in changes:
                own[key] = tree.pop(key)  # type: ignore[index]
            tree = parse(re.sub(r"(?m)^extends:.*\n", "", f"{dump(own)}\n{dump(tree)}"), str(file))
    layers.append((str(file), [key for key in own if key != link], referred_to(tree, filter(read.__contains__, tree))))
    return tree


def _options(arguments: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(
        allow_abbrev=False, add_help=False, argument_default=argparse.SUPPRESS, exit_on_error=False
    )
    for key, value in settings.items():
        flag: dict[str, Any] = {"nargs": "?", "const": "true"} if isinstance(value, bool) else {}
        parser.add_argument(*{f"--{key}", f"--{key.replace('_', '-')}"}, dest=key, **flag)
    try:
        known, unknown = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise InputError(f"{error}.") from error
    if unknown:
        raise _unknown_key(unknown[0].lstrip("-").split("=")[0], settings, COMMAND_LINE)
    return {key: _typed(key, text, settings[key]) for key, text in vars(known).items()}


def _typed(key: str, text: str, default: Any) -> Any:
    """A path or a name stays as typed: a folder `007`, or the tiers `*={file}`."""
    named = isinstance(default, str | None) or default == []
    if key not in AT_LEAST_ONE and named and text != "null" and not text.startswith(("[", "!new:")):
        return text
    return parse(text, f"--{key}")


def _override(settings: Any, changes: Mapping[str, Any], source: str) -> None:
    for key, value in changes.items():
        if key not in settings:
            raise _unknown_key(key, settings, source)
        if as_data(settings[key]) == {"class": "!PLACEHOLDER"} and source == COMMAND_LINE:
            raise InputError(f"{key} is found from the training clips, so it cannot be set.")
        if expected := _expected(key, settings[key], value):
            raise InputError(f"In {source}, {key} must be {expected}, not '{value}'.")
        # Another class takes none of the old one's arguments.
        if isinstance(value, Mapping) and isinstance(settings[key], Mapping) and not _is_tagged(value):
            recursive_update(settings[key], value)
        else:
            settings[key] = value


def _is_tagged(value: Any) -> bool:
    return bool(hasattr(value, "tag") and value.tag.value)


def _expected(key: str, default: Any, value: Any) -> str | None:
    """What the value should have been, if it is not of its default's kind."""
    if _is_tagged(value):  # !ref and its like are resolved later
        return None
    if key in OBJECTS and not (value is None or isinstance(value, Mapping)):
        return "an object that the YAML file builds with !new:"
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "true or false"
    if key in AT_LEAST_ONE:
        unset = key in UNLIMITED_IF_NULL if value is None else value == AUTO and key in MAY_BE_AUTO
        return None if unset or (_is_a(value, int) and value >= 1) else "a whole number of 1 or more"
    if isinstance(default, int):
        return None if _is_a(value, int) and value >= 0 else "a whole number of 0 or more"
    if isinstance(default, list) and default and _is_a(default[0], int):
        whole = isinstance(value, list) and value and all(_is_a(item, int) and item >= 1 for item in value)
        return None if whole else f"a list of whole numbers, such as {default}"
    if isinstance(default, float) and default < 0:
        return None if _is_a(value, int | float) and value < 0 else "a number below 0"
    if isinstance(default, float):
        return None if _is_a(value, int | float) and value >= 0 else "a number of 0 or more"
    if value is None and key not in (*MAY_BE_NULL, *OPTIONAL_OBJECTS) and default is not None:
        return "given a value"
    return None


def _is_a(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _unknown_key(key: str, settings: Mapping[str, Any], source: str) -> InputError:
    close = difflib.get_close_matches(key, list(settings), n=1)
    hint = f"Did you mean --{close[0]}?" if close else "--help lists the settings."
    hint += "" if source == COMMAND_LINE else " To add a key, write 'extends' in place of 'parent'."
    return InputError(f"In {source}, '{key}' is not a setting. {hint}")


def parse(text: str, source: str = "The settings") -> Any:
    try:
        return YAML().load(text)
    except YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error


def dump(settings: Any) -> str:
    stream = io.StringIO()
    writer = YAML()
    writer.width = 1000
    writer.dump(settings, stream)
    return stream.getvalue()
