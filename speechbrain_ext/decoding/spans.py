"""Keep a decoder's language tags well formed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from data_prep.tags import close_tag, languages_among, open_tag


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
