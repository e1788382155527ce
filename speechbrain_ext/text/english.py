"""English as it may be spelled: contractions, informal spellings, numbers, British and American forms."""

import re
from collections.abc import Callable
from functools import cache

from rapidfuzz.distance import Levenshtein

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
SYMBOLS = re.compile(r"[^\w\s'.,%$¢€£\u02b0-\U0010ffff]|_")
AMBIGUOUS = re.compile(rf"\b(?:{'|'.join(sorted(word for word in CONTRACTIONS if word not in RESTORED.values()))})\b")
ENGLISH_APOSTROPHE = re.compile(
    r"\w+'(?:s|m|re|ve|ll|d|em|all)(?:'\w+)?|\w+n't(?:'ve)?|\w+(?:s|in)'|o'\w*|y'\w+|ma'am|n?e'er|c'mon|i'm?ma"
    r"|\w+'n'\w+|'n'|'(?:em|cause|cuz|til|till|tis|twas|bout|round|\d+s?)|(?:lil|ol|an)'|li'l|d'you"
)


def standard_english(text: str, keep_word: Callable[[str], str]) -> str:
    """Lower-case text in one spelling. A word outside the English alphabet is only passed through `keep_word`."""
    # Brackets go first: Whisper's normaliser would delete the words within them.
    words = SYMBOLS.sub(" ", text).split()
    parts, english = [], []
    for word in words:
        # Where the corpus's other language has the apostrophe as a letter, it comes as one.
        if "\u02bc" in word and (plain := word.replace("\u02bc", "'")).strip(".,") in CONTRACTIONS:
            word = plain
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


def with_apostrophes_of(reference: str, hypothesis: str) -> str:
    """A lower-case hypothesis with `were` for each `we're` that lines up with the `were` of its reference.

    That is only for a reference with no apostrophe, which may come from a corpus that never writes one.
    """
    if "'" in reference or "'" not in hypothesis or not AMBIGUOUS.search(hypothesis):
        return hypothesis
    words = list(WORD.finditer(hypothesis))
    bare = [word[0].replace("'", "") for word in words]
    runs = (run for run in Levenshtein.opcodes(WORD.findall(reference), bare) if run.tag == "equal")
    same = {words[index].start() for run in runs for index in range(run.dest_start, run.dest_end)}
    return WORD.sub(lambda word: word[0].replace("'", "") if word.start() in same else word[0], hypothesis)


def whisper_english(text: str) -> str:
    return _whisper_normalizer()(text).strip()


@cache
def _whisper_normalizer() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer  # slow to import, and strict never needs it

    normalizer = EnglishTextNormalizer()
    for word in ("cause", "dunno", "kinda", "sorta"):  # the package's additions to Whisper's own rules
        normalizer.replacers.pop(rf"\b{word}\b", None)
    return normalizer
