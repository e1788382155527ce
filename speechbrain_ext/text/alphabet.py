"""A CTC model's labels, from the text that it is to write."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from speechbrain_ext.text.characters import letters_only, lower_case
from speechbrain_ext.text.normalizers import TONE_NORMALIZERS

BLANK, SPACE = "", " "
_parting, _joining = (letters_only(other, apostrophe="'") for other in (" ", ""))
# An apostrophe that opens a word and one that closes it or a later one are quotation marks.
QUOTATION = re.compile(r"(?<!\S)'+(\S(?:(?! ')[^\n])*?)'+(?!\S)")


def spelled(text: str, normalizer: str = "basic") -> str:
    """Lower case with no punctuation. Marks stay, and so do apostrophes that are letters: ng'ombe, 'yan, 'n.

    A hyphen parts words or joins them, as it does under the normaliser that will judge the model.
    """
    letters = _joining if normalizer in TONE_NORMALIZERS else _parting
    words = QUOTATION.sub(r"\1", letters(lower_case(text))).split()
    return " ".join(word for word in words if word.strip("'"))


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
        """A tag is one label, and parts words as a space does."""
        labels: list[str] = []
        for word in text.split():
            is_tag = len(word) > 1 and word in self.index
            parted = is_tag or not labels or len(labels[-1]) > 1
            labels += [word] if is_tag else unicodedata.normalize("NFD", word if parted else SPACE + word)
        return [self.index[label] for label in labels]
