"""Fit a word model to an alphabet: which labels spell its words, and how likely other spellings are."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.files import MAX_TEXT_BYTES
from speechbrain_ext.decoding.ctc import prefix_search
from speechbrain_ext.decoding.ctc.labels import is_tag
from speechbrain_ext.decoding.ctc.prefix_search import FUSION, LEXEME, NGRAM, SPACE, START, TAG, UNKNOWN
from speechbrain_ext.decoding.language_models.arpa import read_arpa
from speechbrain_ext.decoding.language_models.kenlm_binary import KenLMBinary, NumberedContexts, is_kenlm_binary
from speechbrain_ext.decoding.language_models.kneser_ney import estimate
from speechbrain_ext.decoding.language_models.ngram import SPECIAL_WORDS, NGramModel, make_trie
from speechbrain_ext.text.characters import lower_case
from speechbrain_ext.text.letters import Letters

WordModel = NGramModel | KenLMBinary
Tables = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

USUAL_WEIGHTS = {"lm_weight": 0.5, "word_bonus": 0.0, "letter_bonus": 0.0, "unknown_bonus": 0.0}
NO_TABLES: Tables = np.empty(0, NGRAM), np.empty(0, NGRAM), np.empty(0, LEXEME), np.zeros(1, FUSION)
SPELLING_ORDER = 6
SPELLING_WORDS = 200_000
LEAST_UNKNOWN_LOGP = np.log(0.01)  # other toolkits give <unk> the chance of one rare word, or none
LEAST_SPELLABLE_SHARE = 0.2


def read_word_model(path: Path) -> WordModel:
    if not path.is_file():
        raise InputError(f"The language model {path} is not a file. Give an ARPA or KenLM file, 'auto' or null.")
    if is_kenlm_binary(path):
        return KenLMBinary(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is too large to read as text. Prune it, or convert it with KenLM's build_binary.")
    return read_arpa(path)


def letter_numbers(labels: Sequence[str], number: Callable[[str], int]) -> np.ndarray:
    """How the search sees each label. The blank counts as a space, since an empty text is outside any word."""
    return np.array([TAG if is_tag(label) else number(label) if label.strip() else SPACE for label in labels], np.int32)


class Fusion:
    def __init__(self, model: WordModel, labels: Sequence[str], name: str, letters: Letters | None = None) -> None:
        """With `letters`, the model's words may have been typed in other forms of the alphabet's letters."""
        self.model, self.corpus_letters = model, letters
        characters = [label for label in labels if label.strip() and not is_tag(label)]
        keeps_case = _has_both_cases(characters) and _has_both_cases(model.words[len(SPECIAL_WORDS) :])
        fold: Callable[[str], str] = str if keeps_case else lower_case
        alphabet = sorted(set(map(fold, characters)))
        spellings = _spellings(model, set(alphabet), fold if keeps_case or letters is None else letters.standard, name)
        # Each word counts once, since unknown words resemble rare words more than running text.
        self.spelling = estimate(list(spellings)[:SPELLING_WORDS], SPELLING_ORDER, alphabet)
        numbers = {letter: number for number, letter in enumerate(self.spelling.words)}
        self.letters = letter_numbers(labels, lambda label: numbers[fold(label)])
        unigram_logp = model.unigram_logp
        self.lexicon = _lexicon(spellings, numbers, np.exp(unigram_logp))
        self.unknown_logp = unigram_logp[UNKNOWN]

    @contextmanager
    def tables(self, weights: Mapping[str, float]) -> Iterator[Tables]:
        """What the compiled search needs for one clip."""
        fusion = np.zeros(1, FUSION)
        for name in USUAL_WEIGHTS:
            fusion[name] = weights[name]
        fusion["unknown_logp"] = self.unknown_logp
        fusion["unknown_bonus"] += max(0.0, LEAST_UNKNOWN_LOGP - self.unknown_logp)
        if isinstance(self.model, NGramModel):
            fusion["start"] = 1 + START
            yield self.model.nodes, self.spelling.nodes, self.lexicon, fusion
        else:
            contexts = NumberedContexts(self.model)
            prefix_search.OUTSIDE_MODELS[id(contexts)] = contexts
            fusion["outside"] = id(contexts)
            yield NO_TABLES[0], self.spelling.nodes, self.lexicon, fusion


def _has_both_cases(texts: Iterable[str]) -> bool:
    """Markers, such as [NOISE] among small letters, do not count."""
    letters = "".join(filter(str.isalpha, texts))
    return letters.lower() != letters != letters.upper()


def _spellings(model: WordModel, alphabet: set[str], fold: Callable[[str], str], name: str) -> dict[str, int]:
    """The words that the alphabet can spell, likeliest first. Of words that it spells alike, the likeliest counts."""
    logp = model.unigram_logp
    ranked = (len(SPECIAL_WORDS) + np.argsort(-logp[len(SPECIAL_WORDS) :], kind="stable")).tolist()
    spellings: dict[str, int] = {}
    foreign = []
    for number in ranked:
        spelling = unicodedata.normalize("NFD", fold(model.words[number]))
        if alphabet.issuperset(spelling):
            spellings.setdefault(spelling, number)
        else:
            foreign.append(number)
    if not spellings or np.exp(logp[foreign]).sum() > (1 - LEAST_SPELLABLE_SHARE) * np.exp(logp[ranked]).sum():
        raise InputError(
            f"The alphabet ({' '.join(sorted(alphabet))}) can spell few or none of the words in {name}, such as "
            f"{[model.words[number] for number in foreign[:5]]}. Use a model of whole words in the transcripts' "
            "script and spelling, or set language_model to null."
        )
    return spellings


def _lexicon(spellings: dict[str, int], numbers: dict[str, int], chances: np.ndarray) -> np.ndarray:
    """A trie of the spellings. Each node has the word that ends there, and the chance of all that start so."""
    letters = np.fromiter(map(numbers.__getitem__, "".join(spellings)), np.int32)
    words, lengths = np.array(list(spellings.values())), np.array(list(map(len, spellings)))
    starts, places = np.cumsum(lengths) - lengths, np.zeros(len(words), np.int64)
    levels, masses, endings = [], [], []
    for depth in range(lengths.max()):
        keys, places = np.unique(places * len(numbers) + letters[starts + depth], return_inverse=True)
        goes_on = lengths > depth + 1
        levels.append(keys)
        masses.append(np.bincount(places, chances[words]))
        endings.append(np.bincount(places, np.where(goes_on, UNKNOWN, words)))
        words, lengths, starts, places = words[goes_on], lengths[goes_on], starts[goes_on], places[goes_on]
    lexicon = make_trie(levels, len(numbers), LEXEME)
    lexicon["mass"][1:-1] = np.maximum(np.concatenate(masses), 1e-30)
    lexicon["word"][1:-1] = np.concatenate(endings)
    return lexicon
