"""Give a CTC transcript its most probable well-formed language tags.

A search decides each tag by itself, and one that it misses mislabels every word up to the next. Here the words are
fixed, and the best path is found among those that spell them in well-formed spans.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from data_prep.tags import close_tag, open_tag, parse, tagged, well_formed
from speechbrain_ext.text.alphabet import BLANK, SPACE, Alphabet


@dataclass
class _Lattice:
    """CTC's states: each label, and after it a blank. State 0 is the blank before them all."""

    labels: list[int]
    sources: list[list[int]] = field(default_factory=lambda: [[0]])

    def add(self, label: int, after: Sequence[int]) -> int:
        """`after` and the result are blanks. A label can skip the blank, unless it repeats the one before."""
        state = len(self.labels)
        direct = [blank - 1 for blank in after if blank and self.labels[blank - 1] != label]
        self.labels += [label, self.labels[0]]
        self.sources += [[state, *after, *direct], [state + 1, state]]
        return state + 1

    def best_path(self, log_probs: np.ndarray, ends: Sequence[int]) -> set[int]:
        """The states that it visits; none if the frames are too few."""
        width, states = max(map(len, self.sources)), np.arange(len(self.labels))
        sources = np.array([row + row[:1] * (width - len(row)) for row in self.sources])
        labels, scores, choices = np.array(self.labels), np.where(states == 0, 0.0, -np.inf), []
        for frame in log_probs:
            choice = scores[sources].argmax(1)
            scores = scores[sources[states, choice]] + frame[labels]
            choices.append(choice.astype(np.min_scalar_type(width)))
        state = max((blank - back for blank in ends for back in (0, 1)), key=scores.__getitem__)
        path = {state} if np.isfinite(scores[state]) else set()
        for choice in reversed(choices) if path else ():
            path.add(state := sources[state, choice[state]])
        return path


def with_best_spans(
    texts: list[str], posteriors: Sequence[np.ndarray], alphabet: Alphabet, languages: Sequence[str]
) -> list[str]:
    if not languages:
        return texts
    pairs = zip(texts, posteriors, strict=True)
    return [best_spans(parse(text, languages).words, log_probs, alphabet, languages) for text, log_probs in pairs]


def best_spans(words: Sequence[str], log_probs: np.ndarray, alphabet: Alphabet, languages: Sequence[str]) -> str:
    lattice, index = _Lattice([alphabet.index[BLANK]]), alphabet.index
    closed = {"": 0}
    open_ends: dict[str, int] = {}
    first_letters: list[dict[int, str]] = []
    for word in words:
        first_letters.append({})
        for language in languages:
            opened = lattice.add(index[open_tag(language)], [end for last, end in closed.items() if last != language])
            after = [opened, lattice.add(index[SPACE], [open_ends[language]])] if language in open_ends else [opened]
            first_letters[-1][len(lattice.labels)] = language
            for letter in alphabet.encode(word):
                after = [lattice.add(letter, after)]
            open_ends[language] = after[0]
        closed = {language: lattice.add(index[close_tag(language)], [open_ends[language]]) for language in languages}
    path = lattice.best_path(log_probs, list(closed.values())) if words else set()
    if not path:
        return well_formed(" ".join(words), languages[0], languages)
    return tagged(words, [starts[(starts.keys() & path).pop()] for starts in first_letters])
