"""Other CTC beam searches, each as a function from clips to texts."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from speechbrain_ext.decoding.ctc.labels import tidy
from speechbrain_ext.decoding.ctc.tuning import Weights
from speechbrain_ext.decoding.language_models.arpa import read_arpa
from speechbrain_ext.decoding.language_models.ngram import SPECIAL_WORDS

Search = Callable[[Sequence[np.ndarray]], list[str]]
BEAM_PRUNE_LOGP = -12.0


@dataclass(frozen=True)
class Peers:
    """With no weights, a search has no language model."""

    labels: list[str]
    arpa: Path

    @cached_property
    def words(self) -> list[str]:
        return read_arpa(self.arpa).words[len(SPECIAL_WORDS) :]

    def speechbrain(self, width: int, weights: Weights, token_floor: float, blank_skip: float = 1.0) -> Search:
        from speechbrain.decoders.ctc import CTCBeamSearcher

        searcher = CTCBeamSearcher(
            blank_index=0,
            vocab_list=self.labels,
            beam_size=width,
            beam_prune_logp=BEAM_PRUNE_LOGP,
            token_prune_min_logp=token_floor,
            blank_skip_threshold=blank_skip,
            **self._kenlm_settings(weights),
        )
        return lambda clips: [tidy(searcher.decode_log_probs(clip, len(clip))[0].text) for clip in clips]

    def pyctcdecode(self, width: int, weights: Weights, token_floor: float) -> Search:
        from pyctcdecode import build_ctcdecoder

        decoder = build_ctcdecoder(self.labels, **self._kenlm_settings(weights))
        return lambda clips: [tidy(decoder.decode(clip, width, BEAM_PRUNE_LOGP, token_floor)) for clip in clips]

    def _kenlm_settings(self, weights: Weights) -> dict[str, Any]:
        if not weights:
            return {}
        names = {"alpha": "lm_weight", "beta": "word_bonus", "unk_score_offset": "unknown_bonus"}
        return {"kenlm_model_path": str(self.arpa), "unigrams": self.words} | {k: weights[v] for k, v in names.items()}

    def flashlight(self, width: int, weights: Weights, tokens: int) -> Search:
        """It tries a fixed number of labels in each frame."""
        from flashlight.lib.text import decoder as fl

        shared = {"beam_size": width, "beam_size_token": tokens, "beam_threshold": -BEAM_PRUNE_LOGP, "sil_score": 0}
        shared |= {"log_add": False, "criterion_type": fl.CriterionType.CTC}
        space = self.labels.index(" ")
        if weights:
            model, trie = self._flashlight_lexicon()
            scores = {"word_score": weights["word_bonus"], "unk_score": weights["unknown_bonus"]}
            options = fl.LexiconDecoderOptions(lm_weight=weights["lm_weight"] * np.log(10), **scores, **shared)
            decoder = fl.LexiconDecoder(options, trie, model, space, 0, len(self.words), [], False)
        else:
            model = fl.ZeroLM()
            decoder = fl.LexiconFreeDecoder(fl.LexiconFreeDecoderOptions(lm_weight=0, **shared), model, space, 0, [])

        def search(clip: np.ndarray) -> str:
            decoder.decode_begin()
            decoder.decode_step(clip.ctypes.data, *clip.shape)
            decoder.decode_end()
            path = np.array(decoder.get_best_hypothesis().tokens, int)
            return tidy(self.labels[label] for label in path[np.diff(path, prepend=-1) != 0].tolist())

        return lambda clips: [search(np.ascontiguousarray(clip)) for clip in clips]

    def _flashlight_lexicon(self) -> tuple[Any, Any]:
        from flashlight.lib.text.decoder import SmearingMode, Trie
        from flashlight.lib.text.decoder.kenlm import KenLM
        from flashlight.lib.text.dictionary import Dictionary

        model = KenLM(str(self.arpa), Dictionary([*self.words, "<unk>"]))
        trie, start = Trie(len(self.labels), self.labels.index(" ")), model.start(False)
        for number, word in enumerate(self.words):
            spelling = unicodedata.normalize("NFD", word) + " "
            if set(spelling) <= set(self.labels):
                trie.insert(list(map(self.labels.index, spelling)), number, model.score(start, number)[1])
        trie.smear(SmearingMode.MAX)
        return model, trie
