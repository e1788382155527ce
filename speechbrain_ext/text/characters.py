"""Replace characters by a rule, at the speed of a byte table."""

import re
import unicodedata
from collections.abc import Callable

ROW_BREAK = "\0"
"""Joins a column's cells, so that they are all normalised in one call."""
ASCII = bytes(range(128))


class CharacterRule:
    """`rule` maps a character to itself, to a space or to nothing. White space becomes single spaces."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = lambda char: char if char == ROW_BREAK else " " if char.isspace() else rule(char)
        self.deleted = bytes(byte for byte in ASCII if not self.rule(chr(byte)))
        self.table = bytes(ord(self.rule(chr(byte)) or " ") if byte < 128 else byte for byte in range(256))

    def __call__(self, text: str) -> str:
        encoded = text.encode(errors="replace").translate(self.table, self.deleted)
        text = encoded.decode()
        others = set(encoded.translate(None, ASCII).decode())
        for replacement in ("", " "):
            if found := "".join(sorted(char for char in others if self.rule(char) == replacement)):
                text = re.sub(f"[{found}]", replacement, text)
        while "  " in text:
            text = text.replace("  ", " ")
        return text.strip()


def letters_only(other: str, apostrophe: str) -> CharacterRule:
    """Keep letters, their marks and digits in any script. Invisible formatting characters go."""

    def rule(char: str) -> str:
        category = unicodedata.category(char)
        if char == "'":
            return apostrophe
        if char == "\u200b":  # the zero-width space parts words
            return " "
        return char if category[0] in "LMN" else "" if category == "Cf" else other

    return CharacterRule(rule)


def lower_case(text: str) -> str:
    """In NFC, with one kind of apostrophe."""
    text = unicodedata.normalize("NFC", text.replace("\u0130", "i").lower())
    return text.replace("\u2019", "'").replace("\u2018", "'")
