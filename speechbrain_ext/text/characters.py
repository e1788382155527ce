"""Characters as Unicode sees them: which are letters, and which are one letter typed in two ways."""

import re
import unicodedata
from collections.abc import Callable

ROW_BREAK = "\0"
"""Joins a column's cells, so that they are all normalised in one call."""
ASCII = bytes(range(128))
# Ligatures, Arabic presentation forms, and full-width, half-width and mathematical letters. NFKC is kept from all
# else, since it would also turn the IPA's tʰ into th.
LIGATURES = "\u0132\u0133\u0149\u017f\u01c4\u01c5\u01c6\u01c7\u01c8\u01c9\u01ca\u01cb\u01cc\u01f1\u01f2\u01f3\u0587"
PRESENTATION_FORMS = re.compile(f"[{LIGATURES}\ufb00-\ufdff\ufe70-\ufefc\uff01-\uffee\U0001d400-\U0001d7ff]+")
USUAL_FORMS = {
    **dict.fromkeys("\u0640\u034f\ufe0e\ufe0f", ""),  # the tatweel, the grapheme joiner, and emoji's selectors
    **dict.fromkeys("`\u00b4\u2032\u201b", "'"),
    "I\u0307": "\u0130",
    "i\u0307": "i",  # which is how programs write that letter in lower case
}
LINE_FOR_UNDER_DOT = re.compile("(?<=[eiousEIOUS])\u0329")  # under other letters it is the IPA's syllabic mark


class CharacterRule:
    """Applies `rule`, which maps a character to itself, to a space or to nothing, at the speed of a byte table.

    White space becomes single spaces.
    """

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = lambda char: char if char == ROW_BREAK else " " if char.isspace() else rule(char)
        self.deleted = bytes(byte for byte in ASCII if not self.rule(chr(byte)))
        self.table = bytes(ord(self.rule(chr(byte)) or " ") if byte < 128 else byte for byte in range(256))

    def __call__(self, text: str) -> str:
        encoded = text.encode(errors="replace").translate(self.table, self.deleted)
        text = encoded.decode()
        for char in set(encoded.translate(None, ASCII).decode()):
            if (replacement := self.rule(char)) != char:
                text = text.replace(char, replacement)
        while "  " in text:
            text = text.replace("  ", " ")
        return text.strip()


def is_letter(char: str) -> bool:
    """Letters, their marks, and private-use characters. Unicode files some, such as tone letters (˥), as symbols."""
    category = unicodedata.category(char)
    if category == "Sk":
        return unicodedata.name(char).startswith("MODIFIER LETTER")
    return category[0] in "LM" or category == "Co"


def letters_only(other: str, apostrophe: str) -> CharacterRule:
    """Keep letters, their marks and digits in any script. Invisible formatting characters go."""

    def rule(char: str) -> str:
        category = unicodedata.category(char)
        if char == "'":
            return apostrophe
        if char == "\u200b":  # the zero-width space parts words
            return " "
        return char if is_letter(char) or category[0] == "N" else "" if category == "Cf" else other

    return CharacterRule(rule)


def lower_case(text: str) -> str:
    """In NFC, with straight apostrophes."""
    text = unicodedata.normalize("NFC", _replaced(text, {"\u0130": "i"}).lower())
    return _replaced(text, {"\u2019": "'", "\u2018": "'"})


def plain_forms(text: str) -> str:
    """Each letter in its usual code points, whatever keyboard or typesetter it came from."""
    if not text.isascii() and _may_have_presentation_forms(text):
        text = PRESENTATION_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
    if "\u0329" in text:
        text = LINE_FOR_UNDER_DOT.sub("\u0323", unicodedata.normalize("NFD", text))
    return _replaced(text, USUAL_FORMS)


def _may_have_presentation_forms(text: str) -> bool:
    """Far faster than the pattern. In UTF-8, all but the `LIGATURES` start with one of two bytes."""
    encoded = text.encode(errors="replace")
    return b"\xef" in encoded or b"\xf0" in encoded or any(map(text.__contains__, LIGATURES))


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        if old[-1] in text:  # far faster than a replacement that finds nothing
            text = text.replace(old, new)
    return text
