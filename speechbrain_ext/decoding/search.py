"""Batched greedy and beam search. A clip leaves the batch as soon as it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from speechbrain_ext.decoding.spans import SpanGrammar


class Stepper(Protocol):
    """A decoder with a key-value cache, which starts with one row for each clip."""

    def step(self, tokens: list[list[int]]) -> Tensor: ...

    def keep(self, clips: list[int], rows: list[int]) -> None: ...


@dataclass(frozen=True)
class Rules:
    prefix: list[int]
    end: int
    never: list[int]
    never_first: list[int]
    must_stop: Callable[[int, list[int]], bool]
    """Given a clip's index and its tokens so far. It must come true in the end, as a limit on length does."""
    grammar: SpanGrammar | None = None

    def forbid(self, scores: Tensor, rows: list[list[int]]) -> Tensor:
        """`rows` are the tokens so far."""
        if self.grammar:
            self.grammar.restrict(scores, rows)
        scores[:, self.never if rows[0] else self.never + self.never_first] = -torch.inf
        return scores

    def finished(self, clip: int, tokens: list[int]) -> bool:
        return tokens[-1] == self.end or self.must_stop(clip, tokens)


def greedy_search(decoder: Stepper, clips: int, rules: Rules) -> list[list[int]]:
    """Each clip's tokens, with the end token if it came."""
    results: list[list[int]] = [[] for _ in range(clips)]
    active = list(range(clips))
    while active:
        scores = decoder.step([results[clip][-1:] or rules.prefix for clip in active])
        best = rules.forbid(scores, [results[clip] for clip in active]).max(dim=-1).indices.tolist()
        for clip, token in zip(active, best, strict=True):
            results[clip].append(token)
        rows = [row for row, clip in enumerate(active) if not rules.finished(clip, results[clip])]
        if 0 < len(rows) < len(active):
            decoder.keep(rows, rows)
        active = [active[row] for row in rows]
    return results


@dataclass(frozen=True)
class _Hypothesis:
    tokens: list[int]
    log_probability: float
    row: int
    """The decoder's row that it continues."""

    @property
    def score(self) -> float:
        return self.log_probability / len(self.tokens)


class _Beam:
    """One clip's search. It ranks and stops as `transformers` does by default."""

    def __init__(self, clip: int, width: int, rules: Rules) -> None:
        self.clip, self.width, self.rules = clip, width, rules
        self.running = [_Hypothesis([], 0.0, clip)]
        self.finished: list[_Hypothesis] = []

    def advance(self, first_row: int, scores: list[list[float]], tokens: list[list[int]]) -> None:
        candidates = [
            _Hypothesis([*parent.tokens, token], parent.log_probability + score, row)
            for row, parent in enumerate(self.running, first_row)
            for score, token in zip(scores[row], tokens[row], strict=True)
        ]
        self.running = []
        for rank, candidate in enumerate(_best(candidates, 2 * self.width)):
            if not self.rules.finished(self.clip, candidate.tokens):
                self.running.append(candidate)
            elif rank < self.width:
                self.finished.append(candidate)
        self.running, self.finished = self.running[: self.width], _best(self.finished, self.width)

    @property
    def done(self) -> bool:
        if len(self.running) < self.width:
            return True
        return len(self.finished) == self.width and self.running[0].score <= self.finished[-1].score


def _best(hypotheses: list[_Hypothesis], count: int) -> list[_Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:count]


def beam_search(decoder: Stepper, clips: int, rules: Rules, width: int) -> list[list[list[int]]]:
    """Each clip's hypotheses by mean log-probability, the best first, with the end token if it came."""
    beams = active = [_Beam(clip, width, rules) for clip in range(clips)]
    while active:
        rows = [hypothesis.tokens for beam in active for hypothesis in beam.running]
        scores = decoder.step([row[-1:] or rules.prefix for row in rows]).float().log_softmax(-1)
        best = rules.forbid(scores, rows).topk(2 * width)
        values, tokens = best.values.tolist(), best.indices.tolist()
        for index, beam in enumerate(active):
            beam.advance(index * len(beam.running), values, tokens)
        kept = [index for index, beam in enumerate(active) if not beam.done]
        active = [active[index] for index in kept]
        if active:
            decoder.keep(kept, [hypothesis.row for beam in active for hypothesis in beam.running])
    return [[hypothesis.tokens for hypothesis in beam.finished or beam.running] for beam in beams]
