"""Transcribe clips of any length with Whisper."""

from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.decoding.loops import is_looping, without_loop
from speechbrain_ext.decoding.pauses import cut_at_pauses, cut_in_two
from speechbrain_ext.decoding.search import Rules, beam_search, greedy_search
from speechbrain_ext.models.whisper.network import Whisper

# A shorter window that fails to end is not cut again: its halves would hold too little to go by.
SHORTEST_TO_CUT = 8 * SAMPLE_RATE


@dataclass(frozen=True)
class WhisperTranscriber:
    """`max_new_tokens` is a hard limit for each window. Without it, no transcript is cut short."""

    beam_size: int = 1
    loop_guard: bool = True
    max_new_tokens: int | None = None
    batch_size: int = 32

    @torch.no_grad()
    def __call__(self, whisper: Whisper, waves: list[Tensor], language: str = "en") -> list[str]:
        """One transcript for each 16 kHz mono wave."""
        return self._in_pieces(whisper, [cut_at_pauses(wave, whisper.max_samples) for wave in waves], language)

    def _in_pieces(self, whisper: Whisper, clips: list[list[Tensor]], language: str) -> list[str]:
        windows = [window for pieces in clips for window in pieces]
        batches = (windows[start : start + self.batch_size] for start in range(0, len(windows), self.batch_size))
        texts = (text for batch in batches for text in self._windows(whisper, batch, language))
        return [" ".join(filter(None, islice(texts, len(pieces)))) for pieces in clips]

    def _windows(self, whisper: Whisper, windows: list[Tensor], language: str) -> list[str]:
        """A window that loops or runs out of tokens is decoded again in halves, so its later speech is not lost."""
        texts, halved = {}, {}
        for index, tokens in enumerate(self.search(whisper, windows, language)):
            ended = tokens[-1] == whisper.vocabulary.end
            capped = len(tokens) == self.max_new_tokens and not (self.loop_guard and without_loop(tokens) != tokens)
            if not ended and not capped and len(windows[index]) >= SHORTEST_TO_CUT:
                halved[index] = cut_in_two(windows[index])
            else:
                texts[index] = whisper.vocabulary.decode(without_loop(tokens) if self.loop_guard else tokens)
        texts.update(zip(halved, self._in_pieces(whisper, list(halved.values()), language), strict=True))
        return [texts[index] for index in range(len(windows))]

    def search(self, whisper: Whisper, windows: list[Tensor], language: str) -> list[list[int]]:
        """The tokens of windows of 30 s at most."""
        prefix = whisper.vocabulary.prefix(language)
        limit = min(whisper.max_tokens - len(prefix), self.max_new_tokens or whisper.max_tokens)

        def must_stop(clip: int, tokens: list[int]) -> bool:
            return len(tokens) >= limit or (self.loop_guard and is_looping(tokens, len(windows[clip]) / SAMPLE_RATE))

        generation = whisper.model.generation_config
        never, never_first = list(generation.suppress_tokens or []), list(generation.begin_suppress_tokens or [])
        rules = Rules(prefix, whisper.vocabulary.end, never, never_first, must_stop)
        decoder = whisper.start_decoding(windows)
        if self.beam_size == 1:
            return greedy_search(decoder, len(windows), rules)
        ranked = beam_search(decoder, len(windows), rules, self.beam_size)
        # A loop is very probable, token for token, and would outrank a real transcript.
        return [min(found, key=lambda tokens: self.loop_guard and without_loop(tokens) != tokens) for found in ranked]
