"""Decode CTC posteriors: greedily, by beam search, with an n-gram model, and with a neural model's second opinion.

Label 0 is the blank and one label is " ". Labels of several characters are tags, which language models do not see.
"""

import json
import math
import shutil
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from data_prep.errors import InputError, refuse
from data_prep.files import atomically, read_json, write_text
from speechbrain_ext.decoding.ctc import prefix_search
from speechbrain_ext.decoding.ctc.fusion import NO_TABLES, USUAL_WEIGHTS, Fusion, letter_numbers, read_word_model
from speechbrain_ext.decoding.ctc.labels import Hypothesis, greedy, tidy, untagged, written
from speechbrain_ext.decoding.ctc.tuning import Weights, descend, mistakes
from speechbrain_ext.decoding.language_models.arpa import write_arpa
from speechbrain_ext.decoding.language_models.kneser_ney import estimate
from speechbrain_ext.decoding.language_models.ngram import NGramModel
from speechbrain_ext.text.letters import Letters

if TYPE_CHECKING:
    from speechbrain_ext.decoding.language_models.rescoring import Rescorer

__all__ = ["CTCDecoder", "SearchOptions", "check_options", "greedy"]

SETTINGS_FILE, ARPA_FILE, BINARY_FILE, RESCORER_FOLDER = "decoder.json", "ngram.arpa", "ngram.bin", "rescorer"
FORMAT = 1
FUSION_STEPS = {"lm_weight": 0.2, "letter_bonus": 0.5, "word_bonus": 1.0, "unknown_bonus": 2.0}
RESCORER_STEPS = {"rescorer_weight": 0.2, "rescorer_word_bonus": 1.0}
USUAL_RESCORER_WEIGHTS = {"rescorer_weight": 0.2, "rescorer_word_bonus": 1.0}
TUNING_BEAM = 24
TUNING_FRAMES = 150_000


@dataclass(frozen=True)
class SearchOptions:
    beam_size: int = 143
    beam_prune_logp: float = -12.0
    """Hypotheses this far below the best are dropped."""
    token_prune_min_logp: float = -5.0
    """Labels less likely than this are not tried, but for a frame's best."""
    searcher: str = "ours"
    """Or "speechbrain"."""
    language_model: str | None = "auto"
    """An ARPA or KenLM file, "auto" to build one, or None."""
    lm_order: int = 3
    rescorer: str | None = None
    n_best: int = 10
    """How many hypotheses the rescorer chooses from."""


def check_options(options: SearchOptions, labels: Sequence[str]) -> None:
    """Fail now on what would fail after training."""
    _check_values(options)
    if options.language_model not in (None, "auto"):
        CTCDecoder.build(labels, options, [])
    if options.rescorer:
        _load_rescorer(options.rescorer)


def _check_values(options: SearchOptions) -> None:
    values = asdict(options)
    rules = [
        (("beam_size", "lm_order", "n_best"), "a whole number from 1", lambda v: type(v) is int and v >= 1),
        (("beam_prune_logp", "token_prune_min_logp"), "a number below 0", lambda v: type(v) in (int, float) and v < 0),
        (("searcher",), "ours or speechbrain", lambda v: v in ("ours", "speechbrain")),
        (("language_model", "rescorer"), "a name, a path or null", lambda v: v is None or (type(v) is str and v)),
    ]
    faults = [f"{n} must be {rule}, not {values[n]!r}" for names, rule, ok in rules for n in names if not ok(values[n])]
    refuse("The search cannot run with these settings:", faults)


def _load_rescorer(source: str) -> Rescorer:
    from speechbrain_ext.decoding.language_models.rescoring import Rescorer  # imports torch

    return Rescorer(source)


class CTCDecoder:
    """Posteriors are log-probabilities, one array of [frames, labels] for each clip."""

    def __init__(self, labels: Sequence[str], options: SearchOptions, fusion: Fusion | None) -> None:
        self.labels, self.options, self.fusion = list(labels), options, fusion
        self.weights: Weights = (USUAL_WEIGHTS if fusion else {}) | (USUAL_RESCORER_WEIGHTS if options.rescorer else {})
        self._written, self._space = written(labels), self.labels.index(" ")
        self._letters = fusion.letters if fusion else letter_numbers(labels, lambda _: 0)

    @classmethod
    def build(
        cls, labels: Sequence[str], options: SearchOptions, sentences: Iterable[str], letters: Letters | None = None
    ) -> CTCDecoder:
        """A repeated sentence counts once: in speech corpora it is one text, read by several people."""
        _check_values(options)
        if options.language_model is None:
            return cls(labels, options, None)
        if options.language_model != "auto":
            path = Path(options.language_model).expanduser()
            return cls(labels, options, Fusion(read_word_model(path), labels, str(path), letters))
        distinct = dict.fromkeys(filter(None, map(tidy, zip(sentences))))
        if not distinct:
            raise InputError("There is no text to build a language model from. Set language_model to null.")
        model = estimate(map(str.split, distinct), options.lm_order)
        return cls(labels, options, Fusion(model, labels, "the language model's text", letters))

    @property
    def searches(self) -> list[str]:
        """Each adds to the one before, and the last is `best`."""
        return ["greedy", "beam", *["beam_lm"] * bool(self.fusion), *["rescored"] * bool(self.options.rescorer)]

    def simpler(self, log_probs: np.ndarray) -> dict[str, str]:
        """One clip's text by each search but the last."""
        beams = zip(self.searches[1:-1], ({}, self.weights), strict=False)
        texts = {name: self._first_pass([log_probs], weights, self.options)[0] for name, weights in beams}
        return {"greedy": greedy(log_probs, self.labels), **texts}

    def best(self, posteriors: Sequence[np.ndarray]) -> list[str]:
        if self.options.rescorer and any(self.weights[name] for name in RESCORER_STEPS):
            return _rerank(self._second_opinions(posteriors), self.weights)
        return self._first_pass(posteriors, self.weights, self.options)

    def tune(self, posteriors: Sequence[np.ndarray], references: Sequence[str]) -> None:
        """Weights of zero, which switch a model off, win unless others make fewer errors."""
        if not any(reference.strip() for reference in references):
            return
        stride = max(1, math.ceil(sum(map(len, posteriors)) / TUNING_FRAMES))
        posteriors, references = (
            posteriors[::stride],
            [" ".join(untagged(tidy([text]), self.labels)) for text in references[::stride]],
        )
        if self.fusion:
            self.weights = self.weights | self._tuned_fusion(posteriors, references)
        if self.options.rescorer:
            lists = self._second_opinions(posteriors)

            def cost(weights: Weights) -> int:
                return self._mistakes(references, _rerank(lists, weights))

            tuned = descend(USUAL_RESCORER_WEIGHTS, RESCORER_STEPS, cost)
            self.weights = self.weights | min(dict.fromkeys(tuned, 0.0), tuned, key=cost)

    def save(self, folder: Path | str) -> None:
        folder, options = Path(folder), self.options
        folder.mkdir(parents=True, exist_ok=True)
        if self.fusion and isinstance(self.fusion.model, NGramModel):
            write_arpa(self.fusion.model, folder / ARPA_FILE)
            options = replace(options, language_model=ARPA_FILE)
        elif self.fusion:
            with atomically(folder / BINARY_FILE) as partial:
                shutil.copyfile(Path(str(options.language_model)).expanduser(), partial)
            options = replace(options, language_model=BINARY_FILE)
        if options.rescorer and Path(options.rescorer).is_dir():  # it has no name to be found by elsewhere
            self._rescorer.save(folder / RESCORER_FOLDER)
            options = replace(options, rescorer=RESCORER_FOLDER)
        settings = {"format": FORMAT, "labels": self.labels, "options": asdict(options), "weights": self.weights}
        if self.fusion and self.fusion.corpus_letters is not None:
            settings["letters"] = str(self.fusion.corpus_letters)
        write_text(folder / SETTINGS_FILE, json.dumps(settings, ensure_ascii=False, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path | str) -> CTCDecoder:
        path = Path(folder) / SETTINGS_FILE
        settings = read_json(path)
        try:
            options = SearchOptions(**settings["options"])
            if settings["format"] != FORMAT or options.language_model not in (None, ARPA_FILE, BINARY_FILE):
                raise ValueError("another format")
            if options.language_model:
                options = replace(options, language_model=str(path.with_name(options.language_model)))
            if options.rescorer == RESCORER_FOLDER:
                options = replace(options, rescorer=str(path.with_name(RESCORER_FOLDER)))
            letters = Letters.read(settings["letters"]) if "letters" in settings else None
            decoder = cls.build(settings["labels"], options, [], letters)
            decoder.weights = {name: float(settings["weights"][name]) for name in decoder.weights}
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged or from a newer ManyVoices ({error}). Copy it again.") from error
        return decoder

    def _search(self, log_probs: np.ndarray, weights: Weights, options: SearchOptions, count: int) -> list[Hypothesis]:
        if log_probs.ndim != 2 or log_probs.shape[1] != len(self.labels):
            raise ValueError(f"Expected posteriors of [frames, {len(self.labels)}], not {list(log_probs.shape)}.")
        log_probs = np.ascontiguousarray(log_probs, np.float32)
        limits = options.beam_size, float(options.beam_prune_logp), float(options.token_prune_min_logp), count
        fusion = self.fusion if any(map(weights.get, USUAL_WEIGHTS)) else None
        with fusion.tables(weights) if fusion else nullcontext(NO_TABLES) as tables:
            if options.searcher == "speechbrain":
                from speechbrain_ext.decoding.ctc.speechbrain_search import (  # imports torch
                    Scorer,
                    search_with_speechbrain,
                )

                scorer = Scorer(self.labels, fusion, tables) if fusion else None
                return search_with_speechbrain(log_probs, self.labels, limits, scorer)
            paths, scores = prefix_search.search(log_probs, self._letters, self._space, *limits, tables)
        texts = (tidy(map(self._written.__getitem__, path)) for path in paths)
        return list(map(Hypothesis, texts, scores, strict=True))

    def _mistakes(self, references: Sequence[str], texts: Sequence[str]) -> int:
        return mistakes(references, [" ".join(untagged(text, self.labels)) for text in texts])

    def _first_pass(self, posteriors: Sequence[np.ndarray], weights: Weights, options: SearchOptions) -> list[str]:
        return [self._search(log_probs, weights, options, 1)[0].text for log_probs in posteriors]

    def _tuned_fusion(self, posteriors: Sequence[np.ndarray], references: Sequence[str]) -> Weights:
        """Explore with our searcher and a narrow beam, and decide with the real settings."""
        quick = replace(self.options, searcher="ours", beam_size=min(self.options.beam_size, TUNING_BEAM))

        def cost(weights: Weights, options: SearchOptions = self.options) -> int:
            return self._mistakes(references, self._first_pass(posteriors, weights, options))

        tuned = descend(USUAL_WEIGHTS, FUSION_STEPS, lambda weights: cost(weights, quick))
        return min(dict.fromkeys(tuned, 0.0), tuned, key=cost)

    @cached_property
    def _rescorer(self) -> Rescorer:
        return _load_rescorer(str(self.options.rescorer))

    def _second_opinions(self, posteriors: Sequence[np.ndarray]) -> list[tuple[list[str], np.ndarray]]:
        """Each clip's best texts, with a row for each: the search's score, the rescorer's, and the word count."""
        lists = []
        for log_probs in posteriors:
            texts, scores = zip(*self._search(log_probs, self.weights, self.options, self.options.n_best), strict=True)
            words = [untagged(text, self.labels) for text in texts]
            neural = self._rescorer.log_probabilities(list(map(" ".join, words))) if len(texts) > 1 else [0.0]
            lists.append((list(texts), np.column_stack([scores, neural, list(map(len, words))])))
        return lists


def _rerank(lists: list[tuple[list[str], np.ndarray]], weights: Weights) -> list[str]:
    factors = [1.0, weights["rescorer_weight"], weights["rescorer_word_bonus"]]
    return [texts[(rows @ factors).argmax()] for texts, rows in lists]
