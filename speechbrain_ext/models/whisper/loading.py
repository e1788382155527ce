"""Open a Whisper checkpoint, and choose which of its weights learn."""

from functools import cache
from typing import Any

from data_prep.errors import InputError
from speechbrain_ext.models.hub import load_whole, loading
from speechbrain_ext.models.lora import add_lora
from speechbrain_ext.models.whisper.calibration import calibrate
from speechbrain_ext.models.whisper.network import Whisper

LORA_LAYERS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]


def load_whisper(
    source: str,
    fold_padding: bool = True,
    lora_rank: int = 0,
    time_masking: float = 0.0,
    gradient_checkpointing: bool = False,
    revision: str | None = None,
) -> Whisper:
    """`source` is a name on the Hugging Face Hub or a folder."""
    from transformers import WhisperForConditionalGeneration  # it takes seconds, and `open_lean` does without

    with loading(source, "--base_model", revision):
        processor = _processor(source)
        model = load_whole(WhisperForConditionalGeneration, source, revision=revision)
    whisper = Whisper(model, processor, time_masking, gradient_checkpointing).eval()
    if fold_padding:
        calibrate(whisper)
    if lora_rank:
        whisper.model = add_lora(model, lora_rank, LORA_LAYERS)
    return whisper.eval()


@cache
def _processor(source: str) -> Any:
    from transformers import AutoConfig, WhisperProcessor

    family = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if family != "whisper":
        raise InputError(f"'{source}' is a {family} model. Pass a Whisper model as --base_model.")
    return WhisperProcessor.from_pretrained(source)
