"""Languages as users name them, and the marks that their standard spellings use as letters."""

import re

LETTERS = {
    "ı": "tr tur turkish az aze azerbaijani crh gag",
    "'": "gn grn guarani haw hawaiian sm smo samoan to ton tongan",
    "'a": "ha hau hausa ff ful fula af afr afrikaans",
    "a'": "luo mt mlt maltese uz uzb uzbek",
    "a'a": "sw swa swh swahili lg lug luganda ganda kam kamba ny nya chichewa nyanja om orm oromo so som somali "
    "sn sna shona uk ukr ukrainian be bel belarusian",
    "a·a": "ca cat catalan",
}
"""Written as the option `letters` is. The corpus itself shows the rest."""


def language_key(language: str) -> str:
    """`en` for en-US, eng or English, and `sw` for sw_ke. Another language's name stays its name."""
    key = re.split("[-_]", language.lower())[0]
    return "en" if key in ("eng", "english") else key


def is_english(language: str) -> bool:
    return language_key(language) == "en"


def letters_of(languages: str) -> list[str]:
    """Those of one language, or of several with commas between."""
    keys = {language_key(language.strip()) for language in languages.split(",")}
    return [letters for letters, names in LETTERS.items() if keys.intersection(names.split())]
