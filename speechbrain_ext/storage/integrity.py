"""Which files make up a model, their checksums, and the refusal of a damaged one. It needs no torch."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import xxhash

from data_prep.errors import InputError, listing
from data_prep.files import read_json
from data_prep.reading import cache_folder
from speechbrain_ext.storage.weight_damage import weight_damage

FACTS, LEARNED_FROM = "manyvoices.json", "learned_from.json"
PARTS = (".", "encoder", "llm", "rescorer")
# People edit these, to change a beam or a language. Damage still shows, since it leaves no valid JSON.
SETTINGS = (
    *(FACTS, "config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json"),
    *("tokenizer_config.json", "decoder.json"),
)
MODEL_FILES = (
    *SETTINGS,
    *("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json", "chat_template.jinja"),
    *("tokenizer.json", "tokenizer.model", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "normalizer.json"),
    *("head.json", "head.safetensors", "accents.json", "accents.safetensors", LEARNED_FROM),
)
NGRAMS = ("ngram.arpa", "ngram.bin")
PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model-*-of-*.bin", "pytorch_model.bin.index.json")
TEXT = (".json", ".txt", ".jinja", ".arpa")
CHUNK_BYTES = 2**18

# Any one file of a tuple will do. The first is the one that a message names.
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
FEATURES = ("processor_config.json", "preprocessor_config.json")
TOKENIZERS = ("tokenizer.json", "merges.txt", "tokenizer.model", "sentencepiece.bpe.model", "spiece.model", "vocab.txt")
ENCODER = ["config.json", WEIGHTS, FEATURES[::-1]]
LANGUAGE_MODEL = ["config.json", WEIGHTS, TOKENIZERS, "tokenizer_config.json"]
REQUIRED: dict[str, dict[str, Any]] = {
    "whisper": {
        ".": ["config.json", "generation_config.json", WEIGHTS, FEATURES, "tokenizer.json", "tokenizer_config.json"]
    },
    "ctc": {".": ["head.json", "head.safetensors", "decoder.json"], "encoder": ENCODER},
    "llm": {".": ["head.json", "head.safetensors"], "encoder": ENCODER, "llm": LANGUAGE_MODEL},
    "adaln": {".": ["accents.json", "accents.safetensors"]},
}


def model_files(folder: Path, patterns: Iterable[str] = (*MODEL_FILES, *NGRAMS)) -> dict[str, Path]:
    """By their names within the folder. Whatever else was put there is no part of the model."""
    paths = [path for part in PARTS for path in sorted((folder / part).glob("*")) if path.is_file()]
    own = [path for path in paths if any(fnmatchcase(path.name, pattern) for pattern in patterns)]
    return {path.relative_to(folder).as_posix(): path for path in own}


def checksums(files: Mapping[str, Path | bytes]) -> dict[str, str]:
    """What `manyvoices.json` records of these files."""
    return {name: _checksum(name, content) for name, content in files.items() if Path(name).name not in SETTINGS}


def check_model(source: str | Path, revision: str | None = None, tokenizer: bool = True) -> None:
    """Raise an InputError if a file of the model is missing or damaged. A speech encoder needs no `tokenizer`.

    `source` is a folder, or a name on the Hub. Nothing is downloaded, so a name is checked as far as it is cached.
    What holds no model at all passes, for the caller to refuse in its own words.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        problems = [*_damaged(folder)] or [f"{name} is missing" for name in _missing(folder, tokenizer)]
    elif snapshot := _snapshot(str(source), revision):
        folder, problems = snapshot, [*_damaged(snapshot)]
        if tokenizer and _hub_has_no_tokenizer(str(source), revision):
            problems.append(f"{TOKENIZERS[0]} is missing")
    else:
        return
    if not problems:
        return
    if cache := next((above for above in folder.absolute().parents if above.name.startswith("models--")), None):
        fix = f"Delete {cache}, and it is downloaded again. If that does not help, its copy on the Hub is damaged."
    else:
        fix = "Copy the folder again from where it came."
        if any("checksum" in problem for problem in problems):
            fix += f' If you changed a file on purpose, delete its entry under "checksums" in {FACTS}.'
    raise InputError(f"{listing(f'The model in {folder} is damaged:', problems)}\n{fix}")


def _snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    with suppress(HFValidationError):
        if isinstance(file := try_to_load_from_cache(name, "config.json", revision=revision), str):
            return Path(file).parent
    return None


def _hub_has_no_tokenizer(name: str, revision: str | None) -> bool:
    """`transformers` would make an empty one. The cache knows what was asked for in vain."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    found = [try_to_load_from_cache(name, file, revision=revision) for file in TOKENIZERS]
    return found[0] is _CACHED_NO_EXIST and not any(isinstance(file, str) for file in found)


def _missing(folder: Path, tokenizer: bool) -> Iterator[str]:
    if (folder / FACTS).is_file():
        required = dict(REQUIRED.get(str(read_json(folder / FACTS).get("family")), {}))
    else:
        required = {".": [WEIGHTS, *[TOKENIZERS] * tokenizer]} if (folder / "config.json").is_file() else {}
    if "encoder" in required and (folder / "decoder.json").is_file():
        options = read_json(folder / "decoder.json").get("options", {})
        required["."] = [*required["."], *(name for name in NGRAMS if name == options.get("language_model"))]
        required |= {"rescorer": LANGUAGE_MODEL} if options.get("rescorer") == "rescorer" else {}
    for part, needs in required.items():
        weights = next((folder / part / name for name in WEIGHTS if (folder / part / name).is_file()), None)
        shards = read_json(weights).get("weight_map", {}).values() if weights and weights.suffix == ".json" else ()
        for need in [*needs, *sorted(set(shards))]:
            names = [need] if isinstance(need, str) else need
            if not any((folder / part / name).is_file() for name in names):
                yield Path(part, names[0]).as_posix()


def _damaged(folder: Path) -> Iterator[str]:
    files, recorded = model_files(folder), _recorded(folder)
    if not any(name.endswith(".safetensors") for name in files):
        files |= model_files(folder, PICKLED_WEIGHTS)
    for name, path in files.items():
        if damage := _damage(path, recorded.get(name)):
            yield f"{name} {damage}"


def _recorded(folder: Path) -> dict[str, str]:
    """A part, such as `encoder/`, may be used by itself. Its checksums are in the folder above."""
    is_part = folder.name in PARTS and not (folder / FACTS).is_file()
    file, prefix = (folder.parent / FACTS, f"{folder.name}/") if is_part else (folder / FACTS, "")
    with suppress(InputError, AttributeError):  # there are none, or `_damage` will name the file
        entries = read_json(file).get("checksums", {}).items()
        return {name.removeprefix(prefix): value for name, value in entries if name.startswith(prefix)}
    return {}


def _damage(path: Path, recorded: str | None) -> str | None:
    found = _checksum(path.name, path)
    if recorded and found != recorded:
        return "does not match its checksum"
    # Hashing is ten times as fast as the checks below, so each content goes through them once.
    published = _published_sha256(path)
    passed = cache_folder() / "sound_files" / "-".join([found[-32:], path.suffix[1:], published, str(bool(recorded))])
    if path.stat().st_size > CHUNK_BYTES and passed.exists():
        return None
    if published:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != published:
                return "is not the file that the Hub sent"
    if damage := _content_damage(path, is_vouched_for=bool(recorded)):
        return damage
    if path.stat().st_size > CHUNK_BYTES:
        with suppress(OSError):  # a cache that cannot be written costs only time
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return None


def _published_sha256(path: Path) -> str:
    """The Hub's cache links each large file to a blob that is named by its hash."""
    blob = path.readlink() if path.is_symlink() else path
    return blob.name if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name) else ""


def _content_damage(path: Path, is_vouched_for: bool) -> str | None:
    with path.open("rb") as file:
        opening = file.read(64)
        file.seek(max(0, path.stat().st_size - 64))
        ending = file.read()
    if not opening:
        return "is empty"
    if opening.startswith(b"version https://git-lfs"):
        return "is only a pointer to the real file, which `git lfs pull` fetches"
    if path.suffix == ".safetensors":
        return weight_damage(path, zeros_too=not is_vouched_for)
    if path.suffix == ".json":
        try:
            return None if isinstance(json.loads(path.read_bytes()), dict) else "holds no JSON object"
        except ValueError as error:
            return f"is not valid JSON ({error})"
    if path.suffix in TEXT and any(b"\0" in chunk for chunk in _chunks(path)):
        return "has zeros in place of text"
    is_cut_ngram = path.suffix == ".arpa" and not ending.rstrip().endswith(b"\\end\\")
    is_cut_pickle = path.suffix == ".bin" and opening.startswith(b"PK") and not zipfile.is_zipfile(path)
    return "is cut short" if is_cut_ngram or is_cut_pickle else None


def _checksum(name: str, content: Path | bytes) -> str:
    """Git on Windows changes the line ends of text files, which is no damage."""
    digest = xxhash.xxh3_128()
    for chunk in _chunks(content):
        digest.update(chunk.replace(b"\r", b"") if name.endswith(TEXT) else chunk)
    return f"xxh128:{digest.hexdigest()}"


def _chunks(content: Path | bytes) -> Iterator[bytes]:
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
