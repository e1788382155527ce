"""Estimate an n-gram model with interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from speechbrain_ext.decoding.ctc.prefix_search import END, START, UNKNOWN
from speechbrain_ext.decoding.language_models.ngram import NEVER, SPECIAL_WORDS, Level, NGramModel

USUAL_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class _Counted(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    suffixes: np.ndarray
    """The place, in the level before, of each n-gram less its first word."""


def estimate(sentences: Iterable[Sequence[str]], order: int, alphabet: Sequence[str] = ()) -> NGramModel:
    """What the unigrams' discounts free goes to `<unk>`, or in equal parts to `alphabet` and the end if it is given."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    for word in chain(SPECIAL_WORDS, alphabet):
        numbers[word]
    marked = (("<s>", *(word for word in words if word not in ("<s>", "</s>")), "</s>") for words in sentences)
    tokens = np.fromiter(map(numbers.__getitem__, chain.from_iterable(marked)), np.int32)
    unseen = np.zeros(len(numbers))
    unseen[slice(END, END + 1 + len(alphabet)) if alphabet else UNKNOWN] = 1
    counted = list(_count(tokens, len(numbers), order))
    return NGramModel.from_levels(list(numbers), _smooth(counted, unseen / unseen.sum()))


def _count(tokens: np.ndarray, words: int, order: int) -> Iterator[_Counted]:
    counts = np.bincount(tokens, minlength=words)
    counts[START] = 0
    yield _Counted(np.arange(words), counts, np.arange(words))
    places = tokens  # of the n-gram that ends at each token, or -1 where the sentence so far is too short
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((places[:-1] >= 0) & (tokens[1:] != START))
        if not len(ends):
            return
        keys, found, counts = np.unique(
            places[ends - 1].astype(np.int64) * words + tokens[ends], return_inverse=True, return_counts=True
        )
        suffixes = np.empty(len(keys), np.int32)
        suffixes[found] = places[ends]
        yield _Counted(keys, counts, suffixes)
        places = np.full(len(tokens), -1, np.int32)
        places[ends] = found


def _smooth(counted: list[_Counted], unseen: np.ndarray) -> list[Level]:
    levels: list[Level] = []
    probabilities = unseen
    for depth, (keys, counts, suffixes) in enumerate(counted):
        if depth + 1 < len(counted):  # count the words that an n-gram follows, unless it starts a sentence
            preceded = np.bincount(counted[depth + 1].suffixes, minlength=len(keys))
            counts = np.where(preceded > 0, preceded, counts)
        contexts, context_count = keys // len(unseen), len(levels[-1].keys) if levels else 1
        discounts = _discounts(counts)[np.minimum(counts, 3)]
        totals = np.bincount(contexts, counts, context_count)
        freed = np.where(totals > 0, np.bincount(contexts, discounts, context_count) / np.maximum(totals, 1), 1.0)
        probabilities = (counts - discounts) / totals[contexts] + freed[contexts] * probabilities[suffixes]
        if levels:
            levels[-1].backoff[:] = np.log(freed)
        logp = np.log(np.maximum(probabilities, np.exp(NEVER))).astype(np.float32)
        levels.append(Level(keys, logp, np.zeros_like(logp)))
    return levels


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For the counts 0, 1, 2 and more. A small text may give no estimate, or an impossible one."""
    seen, times = np.bincount(np.minimum(counts, 5), minlength=6)[1:5], np.arange(1, 4)
    if not seen[:3].all():
        return USUAL_DISCOUNTS
    discounts = times - (times + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:3]
    return np.append(0.0, np.where((discounts > 0) & (discounts < times), discounts, USUAL_DISCOUNTS[1:]))
