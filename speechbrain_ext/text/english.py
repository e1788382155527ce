"""English as it may be spelled: contractions, informal spellings, numbers, British and American forms."""

import re
from collections.abc import Callable, Sequence
from functools import cache

INFORMAL = {
    "cuz": "because", "tryna": "trying to", "yall": "you all", "kinda": "kind of", "sorta": "sort of",
    "outta": "out of", "lemme": "let me", "gimme": "give me", "everyday": "every day", "ninth": "9th",
}  # fmt: skip
HOSTS = {
    "n't": "do does did is are was were has have had could would should must need might ca wo ai",
    "'m": "i",
    "'re": "you we they who what",
    "'ve": "i you we they who could would should must might",
    "'ll": "i you he she it we they that there who",
    "'d": "i you he she it we they that there who",
    "'s": "he she it that there here what who where how let",
}
# Without their apostrophe these are other words.
HOMOGRAPHS = {"were", "whore", "ill", "hell", "shell", "well", "id", "shed", "wed", "its", "lets"}
CONTRACTIONS = {host + ending for ending, hosts in HOSTS.items() for host in hosts.split()} | {"ma'am"}
RESTORED = {bare: word for word in CONTRACTIONS if (bare := word.replace("'", "")) not in HOMOGRAPHS}
# After these, "cause" is the noun or the verb.
BEFORE_TRUE_CAUSE = re.compile(
    "the|an?|this|its|his|their|our|my|your|any|good|main|root|lost|common|probable|worthy|leading"
    "|to|can|could|will|would|may|might"
)
WORD = re.compile(r"[a-z']+")
SYMBOLS = re.compile(r"[^\w\s'.,%$¢€£\u0300-\U0010ffff]|_")


def standard_english(text: str, keep_word: Callable[[str], str]) -> str:
    """Lower-case text in one spelling. A word outside the English alphabet is only passed through `keep_word`."""
    # Brackets go first: Whisper's normaliser would delete the words within them.
    words = SYMBOLS.sub(" ", text).split()
    parts, english = [], []
    for word in words:
        kept = keep_word(word)
        if kept.isascii():
            english.append(word)
        else:
            parts += [_spell(" ".join(english)), kept]
            english = []
    return " ".join(" ".join([*parts, _spell(" ".join(english))]).split())


def _spell(text: str) -> str:
    previous = ""

    def respell(match: re.Match[str]) -> str:
        nonlocal previous
        word, bare = match[0].strip("'"), match[0].replace("'", "")
        before, previous = previous, bare
        if bare == "cause" and (match[0] != bare or not BEFORE_TRUE_CAUSE.fullmatch(before)):
            return "because"
        return word if word in CONTRACTIONS else INFORMAL.get(bare) or RESTORED.get(bare, bare)

    return whisper_english(WORD.sub(respell, text)) if text else ""


def omits_apostrophes(texts: Sequence[str]) -> bool:
    """Whether the texts write `dont` and never `don't`, so that their `were` may be `we're`."""
    text = " ".join(texts).lower()
    return "'" not in text and "\u2019" not in text and any(match[0] in RESTORED for match in WORD.finditer(text))


def whisper_english(text: str) -> str:
    return _whisper_normalizer()(text).strip()


@cache
def _whisper_normalizer() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer  # slow to import, and strict never needs it

    normalizer = EnglishTextNormalizer()
    for word in ("cause", "dunno", "kinda", "sorta"):  # the package's additions to Whisper's own rules
        normalizer.replacers.pop(rf"\b{word}\b", None)
    return normalizer
