"""What counts as the same text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from data_prep.errors import InputError
from data_prep.markup import USUAL, Markup
from data_prep.tags import TAG
from speechbrain_ext.text.characters import ROW_BREAK, CharacterRule, letters_only
from speechbrain_ext.text.english import INFORMAL, standard_english, whisper_english, with_apostrophes_of
from speechbrain_ext.text.equivalents import Equivalents, unifier
from speechbrain_ext.text.languages import is_english
from speechbrain_ext.text.letters import NO_LETTERS, Letters

ROWS_AT_ONCE = 2000
OUTER_APOSTROPHE = re.compile(r"(?<![^ \0])'+|'+(?![^ \0])")
# The grave, acute and macron, and the tone letters.
TONE_MARK = re.compile("[\u0300\u0301\u0304\u02e5-\u02eb\ua700-\ua71c]")
NormalizerLike = str | Callable[[str], Any]
"""A name, a `Normalizer`, or any callable from a transcript to its text or its words."""


@dataclass(frozen=True)
class Normalizer:
    name: str
    rule: Callable[[str], str]
    is_literal: bool = False
    """Whether `rule` gets the text as it was written. If not, markup is gone and the letters are settled."""
    row_by_row: bool = False
    """If not, `rule` can take many rows joined by `ROW_BREAK`."""
    against: Callable[[str, str], str] | None = None
    """Respells a hypothesis in the light of its own reference, before `rule`."""
    letters: Letters = NO_LETTERS
    markup: Markup = USUAL
    equivalents: Equivalents = ()

    def __call__(self, text: str) -> str:
        return self.column([text])[0]

    def column(self, texts: Sequence[str], references: Sequence[str] | None = None) -> list[str]:
        """Hypotheses come with their `references`, as written. No row depends on another."""
        normalized = self._column(texts, references)
        return list(map(self._unified, normalized)) if self.equivalents else normalized

    @cached_property
    def _unified(self) -> Callable[[str], str]:
        return unifier(map(self._column, self.equivalents))

    def _column(self, texts: Sequence[str], references: Sequence[str] | None = None) -> list[str]:
        if self.is_literal and self.row_by_row:
            return list(map(self.rule, texts))
        normalized: list[str] = []
        for start in range(0, len(texts), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            text = self._joined(texts[rows])
            if self.against and references is not None:
                said = self._joined(references[rows]).split(ROW_BREAK)
                text = ROW_BREAK.join(map(self.against, said, text.split(ROW_BREAK), strict=True))
            text = ROW_BREAK.join(map(self.rule, text.split(ROW_BREAK))) if self.row_by_row else self.rule(text)
            normalized += map(str.strip, (text if self.is_literal else self.letters.restored(text)).split(ROW_BREAK))
        return normalized

    def _joined(self, texts: Sequence[str]) -> str:
        rows = list(texts)
        for row in () if self.is_literal else self.markup.rows_to_clean(rows):
            rows[row] = TAG.sub(" ", self.markup.clean(rows[row]).text)
        text = ROW_BREAK.join(rows)
        if text.count(ROW_BREAK) >= len(rows):  # a row has one of its own
            text = ROW_BREAK.join([row.replace(ROW_BREAK, " ") for row in rows])
        return text if self.is_literal else self.letters.protected(text)


_strict = letters_only(other=" ", apostrophe="")
_parted = letters_only(other=" ", apostrophe="'")
_unpunctuated = letters_only(other="", apostrophe="")
_spaced = CharacterRule(lambda char: char)
_ascii_only = CharacterRule(
    lambda char: char if char.isascii() and char.isalnum() else "" if char in "'\u2019" else " "
)


def without_outer_apostrophes(text: str) -> str:
    return _spaced(OUTER_APOSTROPHE.sub("", text)) if "'" in text else text


def _toneless(text: str) -> str:
    return _spaced(unicodedata.normalize("NFC", TONE_MARK.sub("", unicodedata.normalize("NFD", _unpunctuated(text)))))


def _coraal_lenient(text: str) -> str:
    spellings = {**INFORMAL, "cause": "because"}
    return whisper_english(" ".join(spellings.get(word, word) for word in coraal_strict.rule(text).split()))


strict = Normalizer("strict", _strict)
lenient = Normalizer(
    "lenient", lambda text: standard_english(text, _strict), row_by_row=True, against=with_apostrophes_of
)
basic = Normalizer("basic", lambda text: without_outer_apostrophes(_parted(text)))
tone_aware = Normalizer("tone_aware", _unpunctuated)
tone_insensitive = Normalizer("tone_insensitive", _toneless)
none = Normalizer("none", lambda text: _spaced(unicodedata.normalize("NFC", text)), is_literal=True)
coraal_strict = Normalizer("coraal_strict", lambda text: _ascii_only(text.lower()), is_literal=True)
coraal_lenient = Normalizer("coraal_lenient", _coraal_lenient, is_literal=True, row_by_row=True)

NORMALIZERS = {
    normalizer.name: normalizer
    for normalizer in (strict, lenient, basic, tone_aware, tone_insensitive, none, coraal_strict, coraal_lenient)
}
TONE_NORMALIZERS = ("tone_aware", "tone_insensitive")


def as_normalizer(choice: NormalizerLike) -> Normalizer:
    if isinstance(choice, Normalizer):
        return choice
    if callable(choice):
        return _custom(choice)
    if not isinstance(choice, str) or choice not in NORMALIZERS:
        raise InputError(f"'{choice}' is not a normaliser. Choose from: {', '.join(NORMALIZERS)}.")
    return NORMALIZERS[choice]


def _custom(function: Callable[[str], Any]) -> Normalizer:
    """It is named for the function, or for its class, but never as one of ours."""
    named = getattr(function, "func", function)  # a partial, as YAML's !name: gives
    name = getattr(named, "__name__", type(named).__name__).strip("<>")

    def words(result: Any) -> Iterable[str]:
        """jiwer's transforms give text, or lists of lists of words."""
        if isinstance(result, str):
            return result.split()
        if not isinstance(result, list | tuple):
            raise InputError(f"The normaliser {name} must return text or a list of words, not {result!r}.")
        return [word for part in result for word in words(part)]

    title = f"custom_{name}" if name in NORMALIZERS else name
    return Normalizer(title, lambda text: " ".join(words(function(text))), is_literal=True, row_by_row=True)


def normalizers_for(language: str) -> list[str]:
    """English rules touch only English."""
    return ["strict", "lenient"] if is_english(language) else ["basic"]


def normalize_all(normalizer: NormalizerLike, texts: Sequence[str]) -> list[str]:
    return as_normalizer(normalizer).column(texts)
