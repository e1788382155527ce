"""What transcribers write that nobody said: `[laughs]`, `<unk>`, `(pause)`, `((door))`, `xxx`."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from data_prep.errors import InputError

BRACKETS = {"square": "[]【】", "round": "()（）", "angle": "<>", "curly": "{}", "slash": "//"}
SHORT_WORDS, SHORT_CHARACTERS = 4, 40
ROWS_AT_ONCE = 500
# Innermost first, so that `[<laugh> yes]` is read from the inside out.
BRACKETED = re.compile(
    r"(?P<double>\(\([^()]*\)\))|(?P<round>\([^()]*\)|（[^（）]*）)|(?P<square>\[[^\[\]]*\]|【[^【】]*】)"
    r"|(?P<angle><(?!\s)[^<>]*>|<\s*>|<\s+[^\s<>]+\s+>)|(?P<curly>\{[^{}]*\})"
)
SLASHED = re.compile(r"(?<![^\s\[(])/(?!\s)[^/]+/(?!\w)")
BARE = re.compile(
    r"(?<![\w-])(?:x{3,}|X{3,}|(?i:IGNORE_TIME_SEGMENT_IN_SCORING))(?![\w-])|(?<![^\s/])\?{2,}(?![\w?])"
    r"|(?P<bleeped>\bRD-[A-Z]{2}[\w-]*)"  # CORAAL's, whose slashes are not always closed
)
SIGNS = ("[", "(", "<", "{", "/", "（", "【", "xxx", "XXX", "??", "RD-", "_TIME_", "_time_")
"""Text with none of these has no markup."""
UNHEARD = re.compile(
    r"\b(?:[ui]nintel|inaud|indistinct|indecipher|incompr[eé]|unclear\b|untranscribed|unverst)"
    r"|^(?:unk|unknown|oov|spn|spoken_noise|cross-?talk|(?:speak\w* (?:in )?(?:a )?)?foreign(?: language)?|x+|\?+)$",
    re.IGNORECASE,
)
BLEEPED = re.compile(r"^(?:RD-[A-Z][\w-]*|(?i:bleep|bleeped|redacted))$")
LANGUAGE_CODE = re.compile(r"(?!ah|eh|er|hm|mm|oh|uh|um)[a-z]{2}(?:[-_][A-Za-z]{2,4})?")
PHONETIC = re.compile("[\u0250-\u02ff]")
# Markup is overwritten letter for letter, so that each word keeps its place, and with it its language.
GAP, JOINT = "\x01", "\x02"
OVERWRITTEN = re.compile(f"[{GAP}{JOINT}]")


@dataclass(frozen=True, slots=True)
class Cleaned:
    words: list[str]
    places: list[int]
    """For each word, the number of the written word that it comes from."""
    remarks: list[str] = field(default_factory=list)
    gap: str | None = None
    """`unintelligible` or `bleeped`, if something was said that the words lack."""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def has_words(self) -> bool:
        return any(map(str.isalnum, self.text))


@dataclass(frozen=True)
class Markup:
    """A corpus's convention. By default, a short remark in any kind of bracket is markup."""

    spoken_brackets: Collection[str] = ()
    """The kinds that hold words which were said. The words stay, and the brackets go."""
    only_short: bool = True
    """False where brackets never hold anything but remarks: no aside, ending, IPA or language tag."""
    languages: Collection[str] = ()
    """Labels that make `<label>` a language tag, as a closing tag or a code of two letters does."""

    def __post_init__(self) -> None:
        if unknown := [name for name in self.spoken_brackets if name not in BRACKETS]:
            raise InputError(f"--spoken_brackets takes one or more of {', '.join(BRACKETS)}, not '{unknown[0]}'.")

    def removed(self, text: str) -> str:
        return self.clean(text).text if self.may_be_in(text) else text

    def may_be_in(self, text: str) -> bool:
        return any(map(text.__contains__, self._signs))

    def rows_to_clean(self, texts: Sequence[str]) -> list[int]:
        """Those that may have markup. Most have none, so each sign is first sought in many rows at once."""
        rows = set[int]()
        for start in range(0, len(texts), ROWS_AT_ONCE):
            block = texts[start : start + ROWS_AT_ONCE]
            joined = " ".join(block)
            # A search for one character is many times as fast as one for several.
            for sign in (sign for sign in self._signs if sign[-1] in joined and sign in joined):
                rows.update(row for row, text in enumerate(block, start) if sign in text)
        return sorted(rows)

    def clean(self, text: str) -> Cleaned:
        remarks: list[str] = []
        gaps: list[str] = []

        def overwritten(match: re.Match[str]) -> str:
            written = OVERWRITTEN.sub("", match[0])
            gap = (match.lastgroup or "unintelligible") if match.re is BARE else self._gap(match)
            if not (gap or self._is_remark(match)):
                return match[0][0] + BRACKETED.sub(overwritten, match[0][1:])
            remarks.append(" ".join(written.split()))
            gaps.extend([gap] if gap else [])
            return re.sub(r"\S", GAP, match[0])

        masked, before = text, None
        while masked != before:
            before, masked = masked, BRACKETED.sub(overwritten, masked)
        masked = BARE.sub(overwritten, SLASHED.sub(overwritten, masked))
        masked = masked.translate(self._joints) if self.spoken_brackets else masked
        if masked == text:
            return Cleaned(words := text.split(), list(range(len(words))))
        return Cleaned(*_remaining(masked), remarks, min(gaps, default=None))

    @cached_property
    def _joints(self) -> dict[int, str]:
        return {ord(bracket): JOINT for name in self.spoken_brackets for bracket in BRACKETS[name]}

    @cached_property
    def _signs(self) -> tuple[str, ...]:
        return (*SIGNS, *map(chr, self._joints))

    def _holds_speech(self, match: re.Match[str]) -> bool:
        return match.re is SLASHED or (match.lastgroup or "").replace("double", "round") in self.spoken_brackets

    def _gap(self, match: re.Match[str]) -> str | None:
        content = _content(match)
        if BLEEPED.search(content):
            return "bleeped"
        if not match[0].strip("() "):  # conversation analysts leave brackets empty for what they could not hear
            return "unintelligible" if match[0] != "()" else None
        if self._holds_speech(match) and (match.re is not SLASHED or self.only_short):
            may_be_remark = bool(re.fullmatch(r"[\w?]+", content))
        else:
            may_be_remark = len(content.split()) <= 2 * SHORT_WORDS or not self.only_short
        return "unintelligible" if may_be_remark and UNHEARD.search(content) else None

    def _is_remark(self, match: re.Match[str]) -> bool:
        kind, content, text = match.lastgroup, _content(match), match.string
        if self._holds_speech(match):
            return False
        if not self.only_short or kind == "double":
            return True
        if kind == "angle" and self._is_language_tag(content, text):
            return False
        beside = text[max(0, match.start() - 1) : match.start()] + text[match.end() : match.end() + 1]
        if match[0][0] == "(" and any(char.isalpha() and char < "\u0e00" for char in beside):  # word(s), (be)cause
            return False
        is_short = len(content.split()) <= SHORT_WORDS and len(content) <= SHORT_CHARACTERS
        return is_short and not (kind == "square" and PHONETIC.search(content))

    def _is_language_tag(self, label: str, text: str) -> bool:
        is_closed = label.startswith("/") or f"</{label}>" in text
        return is_closed or label in self.languages or bool(LANGUAGE_CODE.fullmatch(label))


USUAL = Markup()
READ_ALOUD = Markup(spoken_brackets=("round", "square"))
"""For written sentences that people read out, brackets and all."""


def _content(match: re.Match[str]) -> str:
    depth = 2 if match.lastgroup == "double" else 1
    return OVERWRITTEN.sub("", match[0][depth:-depth]).strip()


def _remaining(masked: str) -> tuple[list[str], list[int]]:
    """Punctuation that followed a remark goes to the word before it, unless that has its own."""
    words: list[str] = []
    places: list[int] = []
    for place, written in enumerate(masked.split()):
        for word in _pieces(written):
            if word == written or any(map(str.isalnum, word)):
                words.append(word)
                places.append(place)
            elif words and words[-1][-1] not in ".,;:?!" and word[0] in ".,;:?!":
                words[-1] += word
    return words, places


def _pieces(written: str) -> Iterator[str]:
    return filter(None, written.replace(JOINT, "").split(GAP))
