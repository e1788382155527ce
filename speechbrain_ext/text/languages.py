"""Languages as users name them."""

import re


def language_key(language: str) -> str:
    """`en` for en-US, eng or English, and `sw` for sw_ke. Another language's name stays its name."""
    key = re.split("[-_]", language.lower())[0]
    return "en" if key in ("eng", "english") else key


def is_english(language: str) -> bool:
    return language_key(language) == "en"
