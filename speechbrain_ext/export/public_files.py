"""Which files of a model's folder are passed on, and what is taken out of them."""

import json
from pathlib import Path
from typing import Any

from data_prep.files import read_json
from speechbrain_ext.storage.integrity import FACTS, LEARNED_FROM, MODEL_FILES, NGRAMS, checksums, model_files


def public_files(folder: Path, with_ngrams: bool = False) -> dict[str, Path | bytes]:
    """By name: a file to pass on as it is, or what takes its place. An n-gram model spells out its sentences."""
    own = model_files(folder, (*MODEL_FILES, *(NGRAMS if with_ngrams else ())))
    files = {name: _public(path, with_ngrams) for name, path in own.items()}
    if FACTS in files:
        files[FACTS] = _as_json(read_json(folder / FACTS) | {"checksums": checksums(files)})
    return files


def _public(path: Path, with_ngrams: bool) -> Path | bytes:
    if path.name.endswith("config.json"):
        settings = _without_paths(read_json(path))
    elif path.name == LEARNED_FROM:  # the other hashes would confirm a guess at a name or a sentence
        settings = {"audio": read_json(path)["audio"]}
    elif path.name == "accents.json":  # and so would those that it held before 0.4.0
        settings = read_json(path) | {"clips": []}
    elif path.name == "decoder.json" and not with_ngrams:
        settings = read_json(path)
        settings["options"]["language_model"] = None
    else:
        return path
    return _as_json(settings)


def _as_json(settings: dict[str, Any]) -> bytes:
    return json.dumps(settings, ensure_ascii=False, indent=2).encode()


def _without_paths(settings: Any) -> Any:
    """`transformers` may note where a model and its tokenizer were loaded from."""
    if not isinstance(settings, dict):
        return settings
    kept = (key for key in settings if not key.endswith(("name_or_path", "_file", "cache_dir")))
    return {key: _without_paths(settings[key]) for key in kept}
