"""Upload a model to the Hugging Face Hub."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import atomically, read_json
from speechbrain_ext.export.card import card_files, transcribe_command
from speechbrain_ext.export.card_facts import CardFacts
from speechbrain_ext.export.public_files import public_files
from speechbrain_ext.storage.folder import FACTS, SavedModel
from speechbrain_ext.storage.integrity import NGRAMS

Files = Mapping[str, Path | bytes]
HUBS_OWN = ".gitattributes"
NO_NGRAMS = (
    "The n-gram language model is left out, since it spells out the text that it was built from. "
    "Expect the results of `beam`, and not of `beam_lm` or `rescored`."
)


def files_to_push(model: SavedModel, repo: str, facts: CardFacts, with_ngrams: bool = False) -> Files:
    if not (model.folder / FACTS).is_file():
        raise InputError(f"'{model.name}' was not made by ManyVoices. Pass the model/ folder of a finished run.")
    limits = [NO_NGRAMS] if not with_ngrams and has_ngrams(model) else []
    if model.family == "adaln" and not read_json(model.folder / "accents.json")["base_model"]:
        limits.append("Its base model is not on the Hub. Pass that Whisper's folder as `--base_model`.")
    library = "transformers" if model.family == "whisper" else "manyvoices"
    card = card_files(facts, model.base_model, library, transcribe_command(repo), limits)
    return {**public_files(model.folder, with_ngrams), **{name: text.encode() for name, text in card.items()}}


def has_ngrams(model: SavedModel) -> bool:
    return any((model.folder / name).is_file() for name in NGRAMS)


def write_preview(files: Files, output: Path) -> None:
    if output.exists():
        raise InputError(f"{output} exists. Pass a new folder as --preview.")
    with atomically(output) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                (folder / name).write_bytes(content)
            else:
                shutil.copyfile(content, folder / name)


def push(files: Files, repo: str, public: bool = False, replace: bool = False) -> str:
    """In one commit. It gives the repository's address and visibility."""
    from huggingface_hub import get_token
    from huggingface_hub.utils import httpx

    if not get_token():
        raise InputError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN to a write token.")
    try:
        return _commit(files, repo, public, replace)
    except (httpx.HTTPError, OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Could not push to '{repo}'. Check the name, the connection, and that your token may write there.\n{error}"
        ) from error


def _commit(files: Files, repo: str, public: bool, replace: bool) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    hub = HfApi()
    address = hub.create_repo(repo, private=not public, exist_ok=True)  # one that exists keeps its visibility
    found = hub.model_info(address.repo_id)
    if not found.private and not public:
        raise InputError(
            f"'{address.repo_id}' exists and is public. Pass --public to publish there, or another --repo."
        )
    old = {file.rfilename for file in found.siblings or []} - {HUBS_OWN}
    if old and not replace:
        raise InputError(f"'{address.repo_id}' already holds files. Pass --replace to replace them all.")
    deletions = [CommitOperationDelete(name) for name in sorted(old - set(files))]
    additions = [CommitOperationAdd(name, content) for name, content in files.items()]
    hub.create_commit(address.repo_id, [*deletions, *additions], commit_message="Upload with ManyVoices")
    return f"{address} ({'private' if found.private else 'public'})"
