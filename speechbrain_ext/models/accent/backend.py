"""Transcribe with a Whisper that is conditioned on each recording's accent."""

from collections.abc import Mapping

import torch
from torch import Tensor

from speechbrain_ext.audio.vad import has_speech
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.models.accent.storage import load_accent_model
from speechbrain_ext.models.backend import DecodingOptions, ModelOptions
from speechbrain_ext.models.whisper.backend import WhisperBackend, open_whisper
from speechbrain_ext.models.whisper.encoder import EncoderOutput
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.storage.folder import SavedModel, find_model


class AccentBackend(WhisperBackend):
    def __init__(self, saved: SavedModel, options: ModelOptions) -> None:
        def open_base(source: str, revision: str | None) -> Whisper:
            return open_whisper(find_model(source, revision), options.fold_padding, revision)

        self.model = load_accent_model(saved.folder, options.base_model, open_base).to(options.device)
        super().__init__(saved, options, self.model.whisper)
        self.model.whisper, self.accents = self.whisper, self.model.accents

    def options(self, language: str | None, accent: str | None) -> DecodingOptions:
        """An empty `accent` is the neutral embedding."""
        options = super().options(language, accent)
        if accent is not None:
            options.accent = accent and self.model.known(accent)
            options.mixture_weights = self.model.mixture_weights([options.accent])
        return options

    def encode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[EncoderOutput]:
        encoded = self.model.encode([window.wave for window in windows])
        for window, output in zip(windows, encoded, strict=True):
            if (own := options[window.recording]).mixture_weights is None:
                opening = [own.opening] if own.opening is not None and has_speech(own.opening) else []
                chosen = self.model.choose(self.model.encode(opening) if opening else [output])
                own.mixture_weights, (own.accent,), (own.accent_confidence,) = chosen
            del output["layers"]
        return encoded

    def modulation(self, options: list[DecodingOptions]) -> Tensor:
        return torch.cat([self.model.modulator(own.mixture_weights) for own in options])


BACKEND = AccentBackend
