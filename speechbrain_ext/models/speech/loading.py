"""Open any supported checkpoint as a speech encoder."""

from transformers import AutoConfig, AutoFeatureExtractor, AutoModel

from data_prep.errors import InputError
from speechbrain_ext.hardware import choose_precision, device_fault
from speechbrain_ext.models.hub import load_whole, loading
from speechbrain_ext.models.speech.attention import BY_HEAD
from speechbrain_ext.models.speech.encoder import SpeechEncoder
from speechbrain_ext.models.speech.wav2vec import Wav2VecEncoder
from speechbrain_ext.models.speech.whisper import WhisperSpeechEncoder
from speechbrain_ext.models.whisper.calibration import calibrate

WAV2VEC_FAMILIES = ("hubert", "wav2vec2", "wavlm")  # MMS is a wav2vec2
# We mask frames ourselves. Dropout inside the layers would draw more random numbers than the rest of a step costs.
WAV2VEC_SETTINGS = {
    "mask_time_prob": 0.0,
    "mask_feature_prob": 0.0,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}


def load_encoder(
    source: str,
    freeze: str = "encoder",
    time_masking: float = 0.0,
    gradient_checkpointing: bool = False,
    fold_padding: bool = True,
) -> SpeechEncoder:
    """`source` is a name on the Hugging Face Hub or a folder."""
    with loading(source, "--base_model", tokenizer=False):
        family = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
        if family not in (*WAV2VEC_FAMILIES, "whisper"):
            raise InputError(
                f"'{source}' is a {family} model. Pass a HuBERT, wav2vec2, WavLM, MMS or Whisper one as --base_model."
            )
        extractor = AutoFeatureExtractor.from_pretrained(source, trust_remote_code=False)
        if family == "whisper":
            from transformers.models.whisper.modeling_whisper import WhisperEncoder

            model = load_whole(WhisperEncoder, source, key_mapping={r"^(model\.)?encoder\.": ""})
        else:
            bf16_cpu = bool(device_fault("cuda")) and choose_precision("auto", "cpu") == "bf16"
            attention = BY_HEAD if bf16_cpu and family != "wavlm" else None  # WavLM has only its own
            model = load_whole(AutoModel, source, attn_implementation=attention, **WAV2VEC_SETTINGS)
    kind = WhisperSpeechEncoder if family == "whisper" else Wav2VecEncoder
    encoder = kind(model, extractor, freeze, time_masking, gradient_checkpointing).eval()
    if fold_padding and isinstance(encoder, WhisperSpeechEncoder):
        calibrate(encoder.folded)
    return encoder
