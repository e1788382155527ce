"""Transcribe clips of any length with a model that writes one token after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any, Protocol

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.decoding.loops import is_looping, is_repetitive, without_loop
from speechbrain_ext.decoding.pauses import cut_at_pauses, cut_in_two
from speechbrain_ext.decoding.search import Rules, Stepper, beam_search, greedy_search
from speechbrain_ext.decoding.voice import has_speech

# A shorter window that fails to end is not cut again: its halves would hold too little to go by.
SHORTEST_TO_CUT = 8 * SAMPLE_RATE


class TokenModel(Protocol):
    vocabulary: Any
    max_samples: int
    max_tokens: int

    def start_decoding(self, waves: list[Tensor]) -> Stepper: ...


@dataclass(frozen=True, eq=False)
class Window:
    """A clip, or a piece of one."""

    wave: Tensor
    clip: int
    start: int = 0
    """In the clip's samples."""

    def divided(self, pieces: list[Tensor]) -> list[Window]:
        starts = accumulate(map(len, pieces), initial=self.start)
        return [Window(piece, self.clip, start) for piece, start in zip(pieces, starts, strict=False)]


Start = Callable[[list[Window]], Stepper]
Search = Callable[[list[Window]], list[list[int]]]
Written = list[tuple[Window, list[int]]]
"""The pieces in which a window was decoded, each with its tokens."""


@dataclass(frozen=True)
class Transcriber:
    """`max_new_tokens` is a hard limit for each window. Without it, no transcript is cut short."""

    beam_size: int = 1
    loop_guard: bool = True
    max_new_tokens: int | None = None
    batch_size: int = 32
    skip_silence: bool = True

    def __call__(
        self, model: TokenModel, waves: list[Tensor], language: str = "en", start: Start | None = None
    ) -> list[str]:
        """One transcript for each 16 kHz mono wave. `start` is for a decoder that depends on a window's clip."""
        clips = [Window(wave, i).divided(cut_at_pauses(wave, model.max_samples)) for i, wave in enumerate(waves)]
        texts = ((model.vocabulary.decode(t) for _, t in clip) for clip in self.write(model, clips, language, start))
        return [" ".join(filter(None, pieces)) for pieces in texts]

    @torch.no_grad()
    def write(
        self, model: TokenModel, clips: list[list[Window]], language: str, start: Start | None = None
    ) -> list[Written]:
        """For clips that are already cut into windows."""
        start = start or (lambda windows: model.start_decoding([window.wave for window in windows]))
        return self._in_pieces(model, clips, lambda windows: self._search(model, start, windows, language))

    def _in_pieces(self, model: TokenModel, clips: list[list[Window]], search: Search) -> list[Written]:
        clips = [[window for window in clip if not self.skip_silence or has_speech(window.wave)] for clip in clips]
        windows = [window for pieces in clips for window in pieces]
        batches = (windows[start : start + self.batch_size] for start in range(0, len(windows), self.batch_size))
        written = (pieces for batch in batches for pieces in self._windows(model, batch, search))
        return [[piece for pieces in islice(written, len(clip)) for piece in pieces] for clip in clips]

    def _windows(self, model: TokenModel, windows: list[Window], search: Search) -> list[Written]:
        """A window that loops or runs out of tokens is decoded again in halves, so its later speech is not lost."""
        written: dict[int, Written] = {}
        halved = {}
        for index, (window, tokens) in enumerate(zip(windows, search(windows), strict=True)):
            ended = tokens[-1] == model.vocabulary.end
            capped = len(tokens) == self.max_new_tokens and not (self.loop_guard and without_loop(tokens) != tokens)
            if not ended and not capped and len(window.wave) >= SHORTEST_TO_CUT:
                halved[index] = window.divided(cut_in_two(window.wave))
            else:
                written[index] = [(window, without_loop(tokens) if self.loop_guard else tokens)]
        written.update(zip(halved, self._in_pieces(model, list(halved.values()), search), strict=True))
        return [written[index] for index in range(len(windows))]

    def _search(self, model: TokenModel, start: Start, windows: list[Window], language: str) -> list[list[int]]:
        seconds = [len(window.wave) / SAMPLE_RATE for window in windows]
        vocabulary = model.vocabulary
        prefix = vocabulary.prefix(language)
        limit = min(model.max_tokens - len(prefix), self.max_new_tokens or model.max_tokens)

        def must_stop(clip: int, tokens: list[int]) -> bool:
            return len(tokens) >= limit or (self.loop_guard and is_looping(tokens, seconds[clip]))

        rules = Rules(prefix, vocabulary.end, vocabulary.never, vocabulary.never_first, must_stop, vocabulary.grammar)
        if self.beam_size == 1:
            return greedy_search(start(windows), len(windows), rules)
        found = [ranked[0] for ranked in beam_search(start(windows), len(windows), rules, self.beam_size)]
        # A loop is very probable, token for token, and a beam slips past the guard by varying it. Greedy search cannot.
        if doubted := [index for index, tokens in enumerate(found) if self.loop_guard and is_repetitive(tokens)]:
            again = replace(self, beam_size=1)._search(model, start, [windows[index] for index in doubted], language)
            for index, tokens in zip(doubted, again, strict=True):
                found[index] = tokens
        return found
