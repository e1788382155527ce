"""A CTC model's labels, from the text that it is to write."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from speechbrain_ext.text.characters import letters_only
from speechbrain_ext.text.normalizers import TONE_NORMALIZERS, Normalizer, basic, without_outer_apostrophes

BLANK, SPACE = "", " "
_joined = letters_only(other="", apostrophe="'")


def speller(judge: Normalizer = basic) -> Normalizer:
    """Writes a CTC model's text: lower case, with the letters of the normaliser that will judge it, and no punctuation.

    An apostrophe within a word stays. A hyphen parts words or joins them, as it does under that normaliser.
    """
    rule = (lambda text: without_outer_apostrophes(_joined(text))) if judge.name in TONE_NORMALIZERS else basic.rule
    return replace(basic, rule=rule, letters=judge.letters, markup=judge.markup)


class Alphabet:
    """Marks are labels of their own, so that each tone is learned from every vowel that carries it."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)
        self.index = {label: number for number, label in enumerate(labels)}

    @classmethod
    def of(cls, texts: Iterable[str], tags: Sequence[str] = ()) -> Alphabet:
        characters = {char for text in texts for char in unicodedata.normalize("NFD", text)}
        return cls([BLANK, SPACE, *sorted(characters - {SPACE}), *tags])

    def encode(self, text: str) -> list[int]:
        """A tag is one label, and parts words as a space does. A letter that training never had is dropped."""
        labels: list[str] = []
        for word in text.split():
            is_tag = len(word) > 1 and word in self.index
            parted = is_tag or not labels or len(labels[-1]) > 1
            labels += [word] if is_tag else unicodedata.normalize("NFD", word if parted else SPACE + word)
        return [self.index[label] for label in labels if label in self.index]
