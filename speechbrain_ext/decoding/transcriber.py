"""Transcribe clips of any length with a model that writes one token after another."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.decoding.loops import is_looping, without_loop
from speechbrain_ext.decoding.pauses import cut_at_pauses, cut_in_two
from speechbrain_ext.decoding.search import Rules, Stepper, beam_search, greedy_search

# A shorter window that fails to end is not cut again: its halves would hold too little to go by.
SHORTEST_TO_CUT = 8 * SAMPLE_RATE


class TokenModel(Protocol):
    vocabulary: Any
    max_samples: int
    max_tokens: int

    def start_decoding(self, waves: list[Tensor]) -> Stepper: ...


@dataclass(frozen=True)
class Window:
    """A clip, or a piece of one."""

    wave: Tensor
    clip: int


Start = Callable[[list[Window]], Stepper]
Search = Callable[[list[Window]], list[list[int]]]


@dataclass(frozen=True)
class Transcriber:
    """`max_new_tokens` is a hard limit for each window. Without it, no transcript is cut short."""

    beam_size: int = 1
    loop_guard: bool = True
    max_new_tokens: int | None = None
    batch_size: int = 32

    @torch.no_grad()
    def __call__(
        self, model: TokenModel, waves: list[Tensor], language: str = "en", start: Start | None = None
    ) -> list[str]:
        """One transcript for each 16 kHz mono wave. `start` is for a decoder that depends on a window's clip."""
        start = start or (lambda windows: model.start_decoding([window.wave for window in windows]))
        clips = [[Window(piece, i) for piece in cut_at_pauses(wave, model.max_samples)] for i, wave in enumerate(waves)]
        return self._in_pieces(model, clips, lambda windows: self._search(model, start(windows), windows, language))

    def _in_pieces(self, model: TokenModel, clips: list[list[Window]], search: Search) -> list[str]:
        windows = [window for pieces in clips for window in pieces]
        batches = (windows[start : start + self.batch_size] for start in range(0, len(windows), self.batch_size))
        texts = (text for batch in batches for text in self._windows(model, batch, search))
        return [" ".join(filter(None, islice(texts, len(pieces)))) for pieces in clips]

    def _windows(self, model: TokenModel, windows: list[Window], search: Search) -> list[str]:
        """A window that loops or runs out of tokens is decoded again in halves, so its later speech is not lost."""
        texts, halved = {}, {}
        for index, (window, tokens) in enumerate(zip(windows, search(windows), strict=True)):
            ended = tokens[-1] == model.vocabulary.end
            capped = len(tokens) == self.max_new_tokens and not (self.loop_guard and without_loop(tokens) != tokens)
            if not ended and not capped and len(window.wave) >= SHORTEST_TO_CUT:
                halved[index] = [Window(half, window.clip) for half in cut_in_two(window.wave)]
            else:
                texts[index] = model.vocabulary.decode(without_loop(tokens) if self.loop_guard else tokens)
        texts.update(zip(halved, self._in_pieces(model, list(halved.values()), search), strict=True))
        return [texts[index] for index in range(len(windows))]

    def _search(self, model: TokenModel, decoder: Stepper, windows: list[Window], language: str) -> list[list[int]]:
        seconds = [len(window.wave) / SAMPLE_RATE for window in windows]
        vocabulary = model.vocabulary
        prefix = vocabulary.prefix(language)
        limit = min(model.max_tokens - len(prefix), self.max_new_tokens or model.max_tokens)

        def must_stop(clip: int, tokens: list[int]) -> bool:
            return len(tokens) >= limit or (self.loop_guard and is_looping(tokens, seconds[clip]))

        rules = Rules(prefix, vocabulary.end, vocabulary.never, vocabulary.never_first, must_stop, vocabulary.grammar)
        if self.beam_size == 1:
            return greedy_search(decoder, len(windows), rules)
        ranked = beam_search(decoder, len(windows), rules, self.beam_size)
        # A loop is very probable, token for token, and would outrank a real transcript.
        return [min(found, key=lambda tokens: self.loop_guard and without_loop(tokens) != tokens) for found in ranked]
