"""A back-off n-gram model, held as a trie in one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechbrain_ext.decoding.ctc.prefix_search import END, NGRAM, START, UNKNOWN, link_suffixes, next_word

SPECIAL_WORDS = ["<unk>", "<s>", "</s>"]
NEVER = -99 * np.log(10)  # how ARPA files write a probability of zero


class Level(NamedTuple):
    """The n-grams of one length, sorted by key. Logarithms are natural."""

    keys: np.ndarray
    """The place of the n-gram's start in the level before, times the number of words, plus its last word."""
    logp: np.ndarray
    backoff: np.ndarray


def make_trie(levels: Sequence[np.ndarray], symbols: int, dtype: np.dtype) -> np.ndarray:
    """A root, a node for each of the levels' keys, and a spare node."""
    starts = np.cumsum([0, 1, *map(len, levels)])
    trie = np.zeros(starts[-1] + 1, dtype)
    trie["children"] = starts[-1]
    for depth, keys in enumerate(levels):
        above, here, below = starts[depth : depth + 3]
        trie["symbol"][here:below] = keys % symbols
        trie["children"][above:here] = here + np.searchsorted(keys, np.arange(here - above) * symbols)
    return trie


@dataclass(frozen=True)
class NGramModel:
    words: list[str]
    nodes: np.ndarray
    sizes: list[int]
    """How many n-grams there are of each length."""

    @classmethod
    def from_levels(cls, words: list[str], levels: Sequence[Level]) -> NGramModel:
        """`words` starts with the special words, and the first level has every word."""
        nodes = make_trie([level.keys for level in levels], len(words), NGRAM)
        nodes["logp"][1:-1] = np.concatenate([level.logp for level in levels])
        nodes["backoff"][1:-1] = np.concatenate([level.backoff for level in levels])
        link_suffixes(nodes)
        return cls(words, nodes, [len(level.keys) for level in levels])

    @property
    def order(self) -> int:
        return len(self.sizes)

    @property
    def unigram_logp(self) -> np.ndarray:
        return self.nodes["logp"][1 : 1 + len(self.words)].astype(float)

    def log_probabilities(self, sentence: str) -> list[float]:
        """Of each word, and of the sentence's end."""
        numbers = {word: number for number, word in enumerate(self.words)}
        context, scores = 1 + START, []
        for word in [*(numbers.get(word, UNKNOWN) for word in sentence.split()), END]:
            logp, context = next_word(self.nodes, context, word)
            scores.append(logp)
        return scores
