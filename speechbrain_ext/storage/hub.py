"""Pretrained models: which revision is in use, and what the user is told when one does not load."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from data_prep.counting import counted
from data_prep.errors import InputError
from speechbrain_ext.storage.integrity import check_model

# Many wav2vec2 checkpoints lack the vector that pretraining masks frames with.
UNUSED_WEIGHTS = ("masked_spec_embed",)


@contextmanager
def loading(source: str, option: str, revision: str | None = None, tokenizer: bool = True) -> Iterator[None]:
    check_model(source, revision, tokenizer)
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load the model '{source}'. Check the name and the connection, "
            f"or pass a folder that holds the model as {option}."
        ) from error
    check_model(source, revision, tokenizer)  # a name on the Hub can be checked only once it is downloaded


def load_whole(kind: Any, source: str, **options: Any) -> Any:
    """A `transformers` model in fp32. `from_pretrained` alone makes up the weights that a checkpoint lacks."""
    options |= {"dtype": "float32", "output_loading_info": True, "ignore_mismatched_sizes": True}
    model, report = kind.from_pretrained(source, trust_remote_code=False, **options)
    lacking = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if lacking := sorted(name for name in lacking if not name.endswith(UNUSED_WEIGHTS)):
        raise InputError(
            f"The checkpoint '{source}' lacks {counted(len(lacking), 'weight')} of the sizes that its config.json "
            f"describes, such as {lacking[0]}. Copy or download it again, or pass another model."
        )
    return model


def cached_revision(name: str, revision: str | None = None) -> str | None:
    """The commit of a model that has been loaded from the Hub. It needs no connection."""
    try:
        file = try_to_load_from_cache(name, "config.json", revision=revision)
    except HFValidationError:
        return None
    return Path(file).parent.name if isinstance(file, str) else None
