"""Transcribe with a model that writes one token after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.audio.pauses import cut_at_pauses, cut_in_two
from speechbrain_ext.audio.vad import has_speech
from speechbrain_ext.audio.windows import Window, map_windows
from speechbrain_ext.decoding.loops import is_looping, is_repetitive, without_loop
from speechbrain_ext.decoding.token_search import Rules, Stepper, beam_search, greedy_search

# A shorter window that fails to end is not cut again: its halves would hold too little to go by.
SHORTEST_TO_CUT = 8 * SAMPLE_RATE

Start = Callable[[list[Window]], Stepper]
Written = list[tuple[Window, list[int]]]
"""The pieces in which a window was decoded, each with its tokens."""


class TokenModel(Protocol):
    vocabulary: Any
    max_samples: int
    max_tokens: int

    def start_decoding(self, waves: list[Tensor]) -> Stepper: ...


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
        """One transcript for each 16 kHz mono wave. `start` is for a decoder that depends on a window's recording."""
        decode = partial(self._decode_speech, model, language=language, start=start)
        recordings = map_windows(decode, (cut_at_pauses(wave, model.max_samples) for wave in waves), self.batch_size)
        texts = ((model.vocabulary.decode(tokens) for pieces in own for _, tokens in pieces) for own in recordings)
        return [" ".join(filter(None, pieces)) for pieces in texts]

    @torch.no_grad()
    def decode(
        self, model: TokenModel, windows: list[Window], language: str, start: Start | None = None
    ) -> list[Written]:
        """A window that loops or runs out of tokens is decoded again in halves, so its later speech is not lost."""
        start = start or (lambda windows: model.start_decoding([window.wave for window in windows]))
        written, halves = {}, {}
        for window, tokens in zip(windows, self._search(model, windows, language, start), strict=True):
            ended = tokens[-1] == model.vocabulary.end
            capped = len(tokens) == self.max_new_tokens and not (self.loop_guard and without_loop(tokens) != tokens)
            if not ended and not capped and len(window.wave) >= SHORTEST_TO_CUT:
                halves[window] = window.divided(cut_in_two(window.wave))
            else:
                written[window] = [(window, without_loop(tokens) if self.loop_guard else tokens)]
        again = iter(self._decode_speech(model, [half for pair in halves.values() for half in pair], language, start))
        return [next(again) + next(again) if window in halves else written[window] for window in windows]

    def _decode_speech(
        self, model: TokenModel, windows: list[Window], language: str, start: Start | None
    ) -> list[Written]:
        spoken = [window for window in windows if not self.skip_silence or has_speech(window.wave)]
        written = dict(zip(spoken, self.decode(model, spoken, language, start) if spoken else (), strict=True))
        return [written.get(window, []) for window in windows]

    def _search(self, model: TokenModel, windows: list[Window], language: str, start: Start) -> list[list[int]]:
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
            again = replace(self, beam_size=1)._search(model, [windows[index] for index in doubted], language, start)
            for index, tokens in zip(doubted, again, strict=True):
                found[index] = tokens
        return found
