"""Open a Whisper checkpoint with `transformers`, to train or save it."""

import copy
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from tokenizers import AddedToken
from tokenizers.models import BPE
from torch import nn

from data_prep.errors import InputError
from data_prep.tags import tags_of
from speechbrain_ext.models.lora import add_lora
from speechbrain_ext.models.whisper.calibration import calibrate
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.models.whisper.vocabulary import Vocabulary
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.storage.hub import load_whole, loading


def load_whisper(
    source: str,
    fold_padding: bool = True,
    lora_rank: int = 0,
    fea_augment: nn.Module | None = None,
    gradient_checkpointing: bool = False,
    revision: str | None = None,
    languages: Sequence[str] | None = None,
) -> Whisper:
    """`source` is a name on the Hugging Face Hub or a folder. It writes the tags of `languages`, and no others."""
    from transformers import WhisperForConditionalGeneration  # it takes seconds, and `open_lean` does without

    if not revision and (tuned := find_tuned_model(source)):
        if tuned.family != "whisper":
            raise InputError(f"'{source}' is of the family '{tuned.family}'. Pass a Whisper model as --base_model.")
        source = tuned.source
    with loading(source, "--base_model", revision):
        processor = _processor(source)
        model = load_whole(WhisperForConditionalGeneration, source, revision=revision)
    whisper = Whisper(model, processor, fea_augment, gradient_checkpointing).eval()
    if fold_padding:
        calibrate(whisper)
    if languages is not None:
        _use_tags(whisper, [f" {tag}" for tag in tags_of(languages)])
    if lora_rank:
        add_lora(model, lora_rank)
    return whisper.eval()


@cache
def _processor(source: str) -> Any:
    from transformers import AutoConfig, WhisperProcessor

    family = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if family != "whisper":
        raise InputError(f"'{source}' is a {family} model. Pass a Whisper model as --base_model.")
    return WhisperProcessor.from_pretrained(source)


def _use_tags(whisper: Whisper, tags: list[str]) -> None:
    if new := [tag for tag in tags if tag not in whisper.vocabulary.ids]:
        _add_tokens(whisper, new)
    whisper.model.generation_config.suppress_tokens, whisper.model.generation_config.tag_tokens = [], tags
    whisper.vocabulary = Vocabulary(whisper.processor.tokenizer.backend_tokenizer, whisper.model)


def _add_tokens(whisper: Whisper, tags: list[str]) -> None:
    """Whisper's runtimes take every id past the last special token for a timestamp, so none can be added there.

    Each tag takes over the id of one of the rarest text tokens, whose text is then spelled in two pieces.
    """
    whisper.processor = copy.deepcopy(whisper.processor)  # other models share it
    tokenizer = whisper.processor.tokenizer
    spellings = [tokenizer.encode(tag, add_special_tokens=False) for tag in tags]
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    vocabulary, merges = bpe["vocab"], list(map(tuple, bpe["merges"]))
    parts = {part for merge in merges for part in merge}
    rarest = sorted({"".join(merge) for merge in merges} - parts, key=vocabulary.get)[-len(tags) :]
    ids = [vocabulary.pop(token) for token in rarest]
    vocabulary.update(zip(tags, ids, strict=True))
    tokenizer.backend_tokenizer.model = BPE(vocabulary, [merge for merge in merges if "".join(merge) not in rarest])
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    with torch.no_grad():
        embeddings = whisper.model.get_input_embeddings().weight
        embeddings[ids] = torch.stack([embeddings[spelling].mean(0) for spelling in spellings])
