"""Transcribe with a CTC model and its language model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from data_prep.audio import SAMPLE_RATE
from data_prep.tags import languages_among
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.alignment import align_ctc
from speechbrain_ext.decoding.ctc import CTCDecoder
from speechbrain_ext.decoding.ctc.spans import with_best_spans
from speechbrain_ext.models.backend import (
    Backend,
    DecodingOptions,
    ModelOptions,
    Piece,
    TokenTimes,
    needs_times,
    timed_words,
)
from speechbrain_ext.models.ctc import CTCModel
from speechbrain_ext.storage.folder import SavedModel
from speechbrain_ext.text.alphabet import SPACE


class CTCBackend(Backend):
    max_samples = samples_at_once = CTCModel.max_samples

    def __init__(self, saved: SavedModel, options: ModelOptions) -> None:
        self.model = CTCModel.load(saved.folder, options.fold_padding).to(options.device)
        self.decoder = CTCDecoder.load(saved.folder)
        if options.beam_size:
            self.decoder.options = replace(self.decoder.options, beam_size=options.beam_size)
        self.languages = languages_among(self.model.alphabet.labels)

    def decode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[list[Piece]]:
        posteriors, pieces = self.model.posteriors([window.wave for window in windows]), []
        texts = with_best_spans(self.decoder.best(posteriors), posteriors, self.model.alphabet, self.languages)
        for window, text, log_probs in zip(windows, texts, posteriors, strict=True):
            own = options[window.recording]
            is_timed = needs_times(window, text, own.words)
            piece = self._timed(window, text, log_probs, own.words) if is_timed else Piece(window, text)
            pieces.append([replace(piece, alternatives=self.decoder.simpler(log_probs) if own.alternatives else {})])
        return pieces

    def _timed(self, window: Window, text: str, log_probs: np.ndarray, words: bool) -> Piece:
        alphabet, parts = self.model.alphabet, text.split()
        labels = alphabet.encode(text)
        spans, peaks = align_ctc(log_probs, labels)
        letters = np.flatnonzero(np.array(labels) != alphabet.index[SPACE])
        own = np.split(letters, np.cumsum([len(alphabet.encode(part)) for part in parts[:-1]], dtype=int))
        frames = np.array([(spans[part[0], 0], spans[part[-1], 1]) for part in own])
        seconds = len(window.wave) / SAMPLE_RATE / len(log_probs)
        times = TokenTimes(frames * seconds, np.array([peaks[part].mean() for part in own]))

        def decode(numbers: list[int]) -> str:
            return " ".join(parts[number] for number in numbers)

        timed = timed_words(window, list(range(len(parts))), times, decode, self.languages) if words else ()
        return Piece(window, text, TokenTimes(spans[letters] * seconds, peaks[letters]), timed)


BACKEND = CTCBackend
