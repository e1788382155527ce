"""Words with languages, as text: `<yo> mo fẹ́ </yo> <en> coffee </en>`.

`<laugh>` has the shape of a tag. A label that the text closes is always a language. One that it only opens is a
language if it is among `languages` or, where those are not given, if it is not one of the usual `MARKERS`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from data_prep.markup import USUAL

LABEL = re.compile(r"[^\s<>/|\0]+")
TAG = re.compile(f"<(/?)({LABEL.pattern})>")
CLOSING_TAG = re.compile(f"</({LABEL.pattern})>")
MARKERS = frozenset((
    "breath", "cough", "crosstalk", "foreign", "inaudible", "laugh", "laughter", "music", "no-speech", "noise",
    "overlap", "pause", "sigh", "sil", "silence", "spoken_noise", "unintelligible", "unk",
))  # fmt: skip
SAMPLED_TEXTS = 1000


@dataclass(frozen=True, slots=True)
class Parsed:
    words: list[str]
    languages: list[str | None]
    """None for a word outside every span."""
    malformed: int
    """Spans that are left open, nested or empty, closing tags that close nothing, and runs of words outside."""


def open_tag(language: str) -> str:
    return f"<{language}>"


def close_tag(language: str) -> str:
    return f"</{language}>"


def tags_of(languages: Iterable[str]) -> list[str]:
    """Each language's opening tag, then its closing one."""
    return [tag(language) for language in languages for tag in (open_tag, close_tag)]


def languages_among(tokens: Iterable[str]) -> list[str]:
    """Those whose closing tag is one of a model's tokens or labels, in that order."""
    return [tag[1] for token in tokens if (tag := CLOSING_TAG.fullmatch(token.strip()))]


def tagged(words: Sequence[str], languages: Sequence[str]) -> str:
    runs = groupby(zip(words, languages, strict=True), itemgetter(1))
    return " ".join(
        " ".join([open_tag(language), *map(itemgetter(0), run), close_tag(language)]) for language, run in runs
    )


def parse(text: str, languages: Collection[str] | None = None) -> Parsed:
    """Any text can be parsed. A word takes the language of the innermost span that is open.

    Where none is, it takes that of a closing tag that follows.
    """
    words: list[str] = []
    labels: list[str | None] = []
    spans: list[str] = []
    malformed = position = 0
    just_opened = False
    for tag in [*_language_tags(text, languages), None]:
        run = text[position : tag.start() if tag else None].split()
        words += run
        if spans:
            labels += [spans[-1]] * len(run)
        elif is_spoken(" ".join(run)):
            labels += [tag[2] if tag and tag[1] else None] * len(run)
            malformed += 1
        else:  # the full stop of `</en>.` belongs to its word
            labels += [labels[-1] if labels else None] * len(run)
        if tag:
            malformed += _move(spans, tag[2], closing=bool(tag[1]), empty=just_opened and not run)
            position, just_opened = tag.end(), not tag[1]
    return Parsed(words, labels, malformed + bool(spans))


def _move(spans: list[str], language: str, closing: bool, empty: bool) -> bool:
    """Open or close a span, and say whether that was malformed."""
    if not closing:
        spans.append(language)
        return len(spans) > 1
    return not spans or spans.pop() != language or empty


def _language_tags(text: str, languages: Collection[str] | None) -> list[re.Match[str]]:
    tags = list(TAG.finditer(text))
    closed = {tag[2] for tag in tags if tag[1]}
    if languages is None:
        return [tag for tag in tags if tag[2] in closed or tag[2].lower() not in MARKERS]
    return [tag for tag in tags if tag[2] in closed or tag[2] in languages]


def is_spoken(text: str) -> bool:
    """Punctuation and markup are in no language."""
    return text.isalnum() or any(map(str.isalnum, TAG.sub("", USUAL.removed(text))))


def untagged(text: str, languages: Collection[str] | None = None) -> str:
    return " ".join(parse(text, languages).words)


def well_formed(text: str, default_language: str, languages: Collection[str] | None = None) -> str:
    """The same words, with no span open, nested or empty. Words outside a span get `default_language`."""
    parsed = parse(text, None if languages is None else {*languages, default_language})
    return tagged(parsed.words, [language or default_language for language in parsed.languages])


def languages_in(texts: Iterable[str]) -> list[str]:
    """The labels that some text closes, the one with the most words first."""
    texts = list(texts)
    closed = {label for text in texts for label in CLOSING_TAG.findall(text)}
    counts = Counter(label for text in texts for label in parse(text, closed).languages) if closed else Counter()
    return sorted((label for label in closed if counts[label]), key=lambda label: (-counts[label], label))


def are_tagged(texts: Sequence[str]) -> bool:
    """Whether most have a span. A stray `<i>word</i>` does not make a corpus code-switched."""
    sample = [text for text in texts[:: len(texts) // SAMPLED_TEXTS + 1] if text.strip()]
    return 2 * sum(bool(CLOSING_TAG.search(text)) for text in sample) > len(sample)
