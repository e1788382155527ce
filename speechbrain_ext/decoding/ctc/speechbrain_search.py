"""SpeechBrain's `CTCBeamSearcher`, with our language model in place of its own, which needs a compiler."""

from collections.abc import Sequence

import numpy as np
from speechbrain.decoders.ctc import CTCBeamSearcher

from speechbrain_ext.decoding.ctc.fusion import Fusion, Tables
from speechbrain_ext.decoding.ctc.labels import Hypothesis, tidy, untagged, written
from speechbrain_ext.decoding.ctc.prefix_search import add_letter, empty_hypothesis, end_word


class Scorer:
    """Has the methods of SpeechBrain's `KenlmScorer`. A tag reaches them within a word, between spaces."""

    def __init__(self, labels: Sequence[str], fusion: Fusion, tables: Tables) -> None:
        self.labels, self.order = labels, fusion.model.order
        self.letters = dict(zip(labels, fusion.letters.tolist(), strict=True))
        self.words, self.spelling, self.lexicon, (self.weights,) = tables

    def get_start_state(self) -> np.ndarray:
        return empty_hypothesis(self.weights)

    def score(self, state: np.ndarray, text: str, is_last_word: bool = False) -> tuple[float, np.ndarray]:
        after = state.copy()
        for word in untagged(text, self.labels):
            self._spell(after, word)
            end_word(after[0], self.words, self.spelling, self.lexicon, self.weights)
        return after[0]["fused"] - state[0]["fused"], after

    def score_partial_token(self, text: str) -> float:
        return sum(self._spell(self.get_start_state(), word) for word in untagged(text, self.labels))

    def _spell(self, state: np.ndarray, word: str) -> float:
        for letter in word:
            add_letter(state[0], self.letters[letter], self.spelling, self.lexicon, self.weights)
        return state[0]["fused"]


def search_with_speechbrain(
    log_probs: np.ndarray, labels: Sequence[str], limits: tuple[int, float, float, int], scorer: Scorer | None
) -> list[Hypothesis]:
    beam_size, beam_prune_logp, token_prune_min_logp, n_best = limits
    searcher = CTCBeamSearcher(
        blank_index=0,
        vocab_list=written(labels),
        beam_size=beam_size,
        beam_prune_logp=beam_prune_logp,
        token_prune_min_logp=token_prune_min_logp,
        prune_history=n_best == 1,
        topk=n_best,
    )
    searcher.lm = scorer
    found = searcher.decode_log_probs(log_probs, len(log_probs))
    return [Hypothesis(tidy(hypothesis.text), float(hypothesis.lm_score)) for hypothesis in found]
