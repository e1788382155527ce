"""What counts as the same text."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from data_prep.errors import InputError
from data_prep.tags import without_tag_shapes
from speechbrain_ext.text.characters import ROW_BREAK, CharacterRule, letters_only, lower_case
from speechbrain_ext.text.english import INFORMAL, standard_english, whisper_english
from speechbrain_ext.text.languages import is_english

ROWS_AT_ONCE = 20_000
OUTER_APOSTROPHE = re.compile(r"(?<![^ \0])'+|'+(?![^ \0])")
TONE_MARK = re.compile("[\u0300\u0301\u0304]")

_strict = letters_only(other=" ", apostrophe="")
_basic = letters_only(other=" ", apostrophe="'")
_unpunctuated = letters_only(other="", apostrophe="")
_spaced = CharacterRule(lambda char: char)
_ascii_only = CharacterRule(
    lambda char: char if char.isascii() and char.isalnum() else "" if char in "'\u2019" else " "
)


def strict(text: str) -> str:
    return _strict(lower_case(text))


def lenient(text: str) -> str:
    return standard_english(lower_case(text), _strict)


def basic(text: str) -> str:
    return _spaced(OUTER_APOSTROPHE.sub("", _basic(lower_case(text))))


def tone_aware(text: str) -> str:
    return _unpunctuated(without_tag_shapes(lower_case(text)))


def tone_insensitive(text: str) -> str:
    return _spaced(unicodedata.normalize("NFC", TONE_MARK.sub("", unicodedata.normalize("NFD", tone_aware(text)))))


def none(text: str) -> str:
    return _spaced(unicodedata.normalize("NFC", text))


def coraal_strict(text: str) -> str:
    return _ascii_only(text.lower())


def coraal_lenient(text: str) -> str:
    spellings = {**INFORMAL, "cause": "because"}
    return whisper_english(" ".join(spellings.get(word, word) for word in coraal_strict(text).split()))


NORMALIZERS: dict[str, Callable[[str], str]] = {
    function.__name__: function
    for function in (strict, lenient, basic, tone_aware, tone_insensitive, none, coraal_strict, coraal_lenient)
}
TONE_NORMALIZERS = ("tone_aware", "tone_insensitive")
ROW_BY_ROW = (lenient, coraal_lenient)


def normalizer_named(name: str) -> Callable[[str], str]:
    if name not in NORMALIZERS:
        raise InputError(f"'{name}' is not a normaliser. Choose from: {', '.join(NORMALIZERS)}.")
    return NORMALIZERS[name]


def normalizers_for(language: str) -> list[str]:
    """English rules touch only English."""
    return ["strict", "lenient"] if is_english(language) else ["basic"]


def normalize_all(name: str, texts: Sequence[str]) -> list[str]:
    normalize = normalizer_named(name)
    if normalize in ROW_BY_ROW:
        return list(map(normalize, texts))
    normalized: list[str] = []
    for start in range(0, len(texts), ROWS_AT_ONCE):
        rows = [text.replace(ROW_BREAK, " ") for text in texts[start : start + ROWS_AT_ONCE]]
        normalized += map(str.strip, normalize(ROW_BREAK.join(rows)).split(ROW_BREAK))
    return normalized
