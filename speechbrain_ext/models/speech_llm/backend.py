"""Transcribe with a speech encoder and a language model."""

from collections.abc import Mapping

import numpy as np

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.alignment import align_ctc
from speechbrain_ext.models.backend import (
    Backend,
    DecodingOptions,
    ModelOptions,
    Piece,
    TokenTimes,
    needs_times,
    timed_words,
)
from speechbrain_ext.models.speech_llm import SpeechLLM
from speechbrain_ext.storage.folder import SavedModel


class LLMBackend(Backend):
    max_samples = SpeechLLM.max_samples
    samples_at_once = 8 * max_samples

    def __init__(self, saved: SavedModel, options: ModelOptions) -> None:
        self.model = SpeechLLM.load(saved.folder, options.fold_padding).to(options.device)
        self.transcriber, self.languages = options.transcriber(), self.model.vocabulary.languages

    def decode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[list[Piece]]:
        return [
            [self._piece(window, tokens, options[window.recording].words) for window, tokens in written]
            for written in self.transcriber.decode(self.model, windows, "")
        ]

    def _piece(self, window: Window, tokens: list[int], words: bool) -> Piece:
        """The times are the projector's. A token that it cannot spot is placed wherever it spots any."""
        model, vocabulary = self.model, self.model.vocabulary
        if not needs_times(window, text := vocabulary.decode(tokens), words):
            return Piece(window, text)
        (spotted,), logits = model(model.encoder.frozen_part([window.wave]), [tokens])
        log_probs = logits.float().log_softmax(-1)[range(len(tokens)), tokens].cpu().numpy()
        spoken = [i for i, token in enumerate(tokens) if token < vocabulary.size and token != vocabulary.end]
        scores = spotted.cpu().numpy()
        unknown: int = scores.shape[1]
        labels = [model.projector.label_of.get(tokens[i], unknown) for i in spoken]
        spans = np.zeros((len(tokens), 2))
        spans[spoken] = align_ctc(np.column_stack([scores, scores[:, 1:].max(1)]), labels)[0]
        times = TokenTimes(spans * len(window.wave) / SAMPLE_RATE / len(scores), log_probs)
        timed = timed_words(window, tokens, times, vocabulary.decode, self.languages) if words else ()
        return Piece(window, text, TokenTimes(times.spans[spoken], log_probs[spoken]), timed)


BACKEND = LLMBackend
