"""Whisper's encoder alone, folded."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from speechbrain_ext.decoding.pauses import cut_at_pauses
from speechbrain_ext.models.speech.encoder import SpeechEncoder
from speechbrain_ext.models.whisper.folded_encoder import FoldedEncoder
from speechbrain_ext.models.whisper.folding import speech_positions


class WhisperSpeechEncoder(SpeechEncoder):
    def __init__(self, model: Any, extractor: Any, freeze: str, time_masking: float, recompute: bool) -> None:
        super().__init__(model, extractor, freeze)
        self.width = model.config.d_model
        self.folded = FoldedEncoder(model, time_masking, recompute)

    def count_frames(self, samples: int) -> int:
        return speech_positions(samples)

    def contextualize(self, features: list[Tensor]) -> list[Tensor]:
        """A wave over 30 s is cut at pauses, and its pieces' frames are joined."""
        clips = [cut_at_pauses(wave, self.folded.max_samples) for wave in features]
        windows = [window for pieces in clips for window in pieces]
        encoded = zip(self.folded.encode(windows).states, windows, strict=True)
        speech = (states[: speech_positions(len(window))] for states, window in encoded)
        return [torch.cat(list(islice(speech, len(pieces)))) for pieces in clips]
