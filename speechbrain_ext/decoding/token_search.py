"""Batched greedy and beam search over tokens. A clip leaves the batch as soon as it ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from data_prep.tags import close_tag, languages_among, open_tag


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
        unfinished = [index for index, beam in enumerate(active) if not beam.done]
        active = [active[index] for index in unfinished]
        if active:
            decoder.keep(unfinished, [hypothesis.row for beam in active for hypothesis in beam.running])
    return [[hypothesis.tokens for hypothesis in beam.finished or beam.running] for beam in beams]


@dataclass(frozen=True)
class SpanGrammar:
    """A transcript is any number of spans, and a span is an opening tag, text, and its own closing tag."""

    closing: Mapping[int, int]
    """For each opening tag's token."""
    end: int

    @classmethod
    def of(cls, ids: Mapping[str, int], end: int) -> SpanGrammar | None:
        """From the tokens of a vocabulary, if there are tags among them."""
        closing = {ids[open_tag(language)]: ids[close_tag(language)] for language in sorted(languages_among(ids))}
        return cls(closing, end) if closing else None

    def restrict(self, scores: Tensor, rows: Sequence[list[int]]) -> None:
        """In place, for the next token of each row."""
        marks = [*self.closing, *self.closing.values(), self.end]
        wanted = scores[:, marks].clone()
        scores[:, marks] = -torch.inf
        for row, tokens in enumerate(rows):
            last_tag = next((token for token in reversed(tokens) if token in marks), self.end)
            if last_tag not in self.closing:
                scores[row] = -torch.inf
                scores[row, list(self.closing)] = wanted[row, : len(self.closing)]
                scores[row, self.end] = wanted[row, -1]
            elif tokens[-1] != last_tag:
                # A wish to end, or to switch, is a wish to close. Otherwise the decoder would have to invent a word.
                scores[row, self.closing[last_tag]] = wanted[row].max()
