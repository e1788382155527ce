"""Transcribe with a speech encoder and a language model."""

import numpy as np

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.decoding.alignment import align_ctc
from speechbrain_ext.decoding.transcriber import Transcriber, Window
from speechbrain_ext.inference.listener import OneLanguage, Piece, TokenTimes, Voice, needs_times, timed_words
from speechbrain_ext.inference.model_folder import SavedModel
from speechbrain_ext.models.speech_llm import SpeechLLM


class LLMListener(OneLanguage):
    max_samples = SpeechLLM.max_samples
    samples_at_once = 8 * max_samples

    def __init__(self, saved: SavedModel, device: str, transcriber: Transcriber, fold_padding: bool) -> None:
        self.model, self.transcriber = SpeechLLM.load(saved.folder, fold_padding).to(device), transcriber
        self.languages = self.model.vocabulary.languages

    def listen(self, windows: list[Window], voices: list[Voice], words: bool) -> list[list[Piece]]:
        return [
            [self._piece(window, tokens, words) for window, tokens in written]
            for written in self.transcriber.write(self.model, [[window] for window in windows], "")
        ]

    def _piece(self, window: Window, tokens: list[int], words: bool) -> Piece:
        """The times are the projector's. A token that it cannot spot is placed wherever it spots any."""
        model, vocabulary = self.model, self.model.vocabulary
        if not needs_times(window, text := vocabulary.decode(tokens), words):
            return Piece(window, text)
        heard, (spotted,) = model.hear(model.encoder.frozen_part([window.wave]))
        log_probs = model(heard, [tokens]).float().log_softmax(-1)[range(len(tokens)), tokens].cpu().numpy()
        spoken = [i for i, token in enumerate(tokens) if token < vocabulary.size and token != vocabulary.end]
        scores = spotted.cpu().numpy()
        unknown: int = scores.shape[1]
        labels = [model.projector.label_of.get(tokens[i], unknown) for i in spoken]
        spans = np.zeros((len(tokens), 2))
        spans[spoken] = align_ctc(np.column_stack([scores, scores[:, 1:].max(1)]), labels)[0]
        times = TokenTimes(spans * len(window.wave) / SAMPLE_RATE / len(scores), log_probs)
        timed = timed_words(window, tokens, times, vocabulary.decode, self.languages) if words else ()
        return Piece(window, text, TokenTimes(times.spans[spoken], log_probs[spoken]), timed)
