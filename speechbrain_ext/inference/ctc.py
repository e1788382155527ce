"""Transcribe with a CTC model and its language model."""

from dataclasses import replace

import numpy as np

from data_prep.audio import SAMPLE_RATE
from data_prep.tags import languages_among
from speechbrain_ext.decoding.alignment import align_ctc
from speechbrain_ext.decoding.ctc import CTCDecoder
from speechbrain_ext.decoding.ctc_spans import with_best_spans
from speechbrain_ext.decoding.transcriber import Window
from speechbrain_ext.inference.listener import OneLanguage, Piece, TokenTimes, Voice, needs_times, timed_words
from speechbrain_ext.inference.model_folder import SavedModel
from speechbrain_ext.models.ctc import LONGEST_SECONDS, CTCModel
from speechbrain_ext.text.alphabet import SPACE


class CTCListener(OneLanguage):
    max_samples = LONGEST_SECONDS * SAMPLE_RATE
    samples_at_once = max_samples

    def __init__(self, saved: SavedModel, device: str, beam_size: int | None, fold_padding: bool) -> None:
        self.model, self.decoder = CTCModel.load(saved.folder, fold_padding).to(device), CTCDecoder.load(saved.folder)
        if beam_size:
            self.decoder.options = replace(self.decoder.options, beam_size=beam_size)
        self.languages = languages_among(self.model.alphabet.labels)

    def listen(self, windows: list[Window], voices: list[Voice], words: bool) -> list[list[Piece]]:
        posteriors = self.model.posteriors([window.wave for window in windows])
        texts = with_best_spans(self.decoder.best(posteriors), posteriors, self.model.alphabet, self.languages)
        return [
            [self._timed(window, text, log_probs, words) if needs_times(window, text, words) else Piece(window, text)]
            for window, text, log_probs in zip(windows, texts, posteriors, strict=True)
        ]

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
