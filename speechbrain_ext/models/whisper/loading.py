"""Open a Whisper checkpoint, and choose which of its weights learn."""

from functools import cache
from typing import Any

import torch
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor

from data_prep.errors import InputError
from speechbrain_ext.models.whisper.folding import Folding
from speechbrain_ext.models.whisper.network import Whisper

LORA_LAYERS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]


def load_whisper(
    source: str,
    fold_padding: bool = True,
    train_decoder: bool = True,
    lora_rank: int = 0,
    time_masking: float = 0.0,
    gradient_checkpointing: bool = False,
) -> Whisper:
    """`source` is a name on the Hugging Face Hub or a folder."""
    try:
        processor = _processor(source)
        model: Any = WhisperForConditionalGeneration.from_pretrained(source, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load the model '{source}'. Check the name and the connection, "
            "or pass a folder that holds a Whisper model as --base_model."
        ) from error
    if lora_rank:
        from peft import LoraConfig, get_peft_model  # slow to import, and few runs need it

        lora = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules=LORA_LAYERS)
        model = get_peft_model(model, lora).get_base_model()
    # Whisper's audio positions are fixed sinusoids, and loading does not always leave them frozen.
    model.model.encoder.embed_positions.requires_grad_(False)
    if not train_decoder:
        model.model.decoder.requires_grad_(False)
    return Whisper(model, processor, Folding() if fold_padding else None, time_masking, gradient_checkpointing).eval()


@cache
def _processor(source: str) -> Any:
    family = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if family != "whisper":
        raise InputError(f"'{source}' is a {family} model. Pass a Whisper model as --base_model.")
    return WhisperProcessor.from_pretrained(source)
