"""Transcripts as a model is taught to write them. Each function looks at a corpus and returns the rule for it."""

import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Levenshtein

from data_prep.tags import tagged
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.languages import is_english
from speechbrain_ext.text.normalizers import coraal_strict

MARKS = ".,;:?!"
PUNCTUATION = re.compile(f"[{MARKS}](\\s|$)")


def _with_capital_i(text: str, language: str) -> str:
    return re.sub(r"\bi\b", "I", text) if is_english(language) else text


def as_whisper_writes(
    transcripts: Sequence[str], language: str = "en", letters: str | None = None
) -> Callable[[str], str]:
    """With Whisper's leading space, and in sentence case if the corpus is in capitals. Other text is unchanged."""
    capitals = sum(text.isupper() for text in transcripts) > len(transcripts) / 2
    spelling = Conventions.of(transcripts if capitals else (), letters, language).letters

    def target(text: str) -> str:
        text = text.strip()
        if capitals and text.isupper():
            text = _with_capital_i(text[0] + spelling.lower(text[1:]), language)
        return f" {text}"

    return target


def with_tags(text: str, tags: str, rule: Callable[[str], str]) -> str:
    """The text as `rule` writes it, in spans. `tags` has each word's language, which follows it if it is split."""
    pieces = [rule(word).split() for word in text.split()]
    labels = [label for label, parts in zip(tags.split(), pieces, strict=True) for _ in parts]
    words = rule(text).split()
    return tagged(words if len(words) == len(labels) else [part for parts in pieces for part in parts], labels)


def as_published(transcripts: Sequence[str]) -> Callable[[str], str]:
    """As in the published CORAAL protocol: lower-case a-z and 0-9 alone."""
    return coraal_strict


def borrowed_style(
    transcripts: Sequence[str], language: str = "en", letters: str | None = None
) -> Callable[[str, str], str] | None:
    """For a corpus in one case with no punctuation: from a transcript and a model's hypothesis, a whole sentence.

    It has the transcript's words, with the model's case and punctuation where the two agree.
    """
    sample = transcripts[:: len(transcripts) // 1000 + 1]
    if sum((text.isupper() or text.islower()) and not PUNCTUATION.search(text) for text in sample) <= 0.9 * len(sample):
        return None
    apostrophe = "'" if any("'" in text for text in sample) else ""
    spelling = Conventions.of(transcripts, letters, language).letters

    def bare(word: str) -> str:
        """A mark that is a letter makes it another word."""
        return spelling.restored(spelling.protected(word).strip(MARKS)).replace("'", apostrophe)

    def target(transcript: str, hypothesis: str) -> str:
        words, styled = spelling.lower(transcript).split(), hypothesis.split()
        written = [_with_capital_i(word, language) for word in words]
        for run in Levenshtein.opcodes(words, list(map(bare, styled))):
            if run.tag == "equal":
                written[run.src_start : run.src_end] = styled[run.dest_start : run.dest_end]
        text = " ".join(written)
        text = text if transcript.rstrip().endswith(tuple(MARKS)) else text.rstrip(MARKS)  # only what was borrowed
        return f" {spelling.upper(text[:1])}{text[1:]}{hypothesis[-1] if hypothesis.endswith(('?', '!')) else '.'}"

    return target
