"""Open any supported checkpoint as a speech encoder."""

from typing import Any

from torch import nn
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel

from data_prep.errors import InputError
from speechbrain_ext.hardware import choose_precision, device_fault
from speechbrain_ext.models.encoders.encoder import SpeechEncoder, WhisperSpeechEncoder
from speechbrain_ext.models.encoders.wav2vec import BY_HEAD, Wav2VecEncoder
from speechbrain_ext.models.whisper.calibration import calibrate
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.storage.hub import load_whole, loading

WAV2VEC_FAMILIES = ("hubert", "wav2vec2", "wavlm")  # MMS is a wav2vec2
# We mask frames ourselves. Dropout inside the layers would draw more random numbers than the rest of a step costs.
WAV2VEC_SETTINGS = {
    "mask_time_prob": 0.0,
    "mask_feature_prob": 0.0,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}


def encoder_config(source: str) -> Any:
    """`source` is a name on the Hugging Face Hub, a folder, or a model that a recipe saved."""
    if tuned := find_tuned_model(source):
        source = str(part) if (part := tuned.folder / "encoder").is_dir() else tuned.source
    with loading(source, "--base_model", tokenizer=False):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if config.model_type not in (*WAV2VEC_FAMILIES, "whisper"):
        raise InputError(
            f"'{source}' is a {config.model_type} model. "
            "Pass a HuBERT, wav2vec2, WavLM, MMS or Whisper one as --base_model."
        )
    return config


def load_encoder(
    source: str,
    freeze: str = "encoder",
    fea_augment: nn.Module | None = None,
    gradient_checkpointing: bool = False,
    fold_padding: bool = True,
) -> SpeechEncoder:
    config = encoder_config(source)
    source, family = config.name_or_path, config.model_type
    with loading(source, "--base_model", tokenizer=False):
        extractor = AutoFeatureExtractor.from_pretrained(source, trust_remote_code=False)
        if family == "whisper":
            from transformers.models.whisper.modeling_whisper import WhisperEncoder

            model = load_whole(WhisperEncoder, source, key_mapping={r"^(model\.)?encoder\.": ""})
        else:
            bf16_cpu = bool(device_fault("cuda")) and choose_precision("auto", "cpu") == "bf16"
            attention = BY_HEAD if bf16_cpu and family != "wavlm" else None  # WavLM has only its own
            model = load_whole(AutoModel, source, attn_implementation=attention, **WAV2VEC_SETTINGS)
    kind = WhisperSpeechEncoder if family == "whisper" else Wav2VecEncoder
    encoder = kind(model, extractor, freeze, fea_augment, gradient_checkpointing).eval()
    if fold_padding and isinstance(encoder, WhisperSpeechEncoder):
        calibrate(encoder.folded)
    return encoder
