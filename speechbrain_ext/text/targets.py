"""Transcripts as a model is taught to write them. Each function looks at a corpus and returns the rule for it."""

import re
from collections.abc import Callable, Sequence

from speechbrain_ext.text.normalizers import coraal_strict


def as_whisper_writes(transcripts: Sequence[str]) -> Callable[[str], str]:
    """With Whisper's leading space, and in sentence case if the corpus is in capitals. Other text is unchanged."""
    capitals = sum(text.isupper() for text in transcripts) > len(transcripts) / 2

    def target(text: str) -> str:
        text = text.strip()
        return " " + (re.sub(r"\bi\b", "I", text.capitalize()) if capitals and text.isupper() else text)

    return target


def as_published(transcripts: Sequence[str]) -> Callable[[str], str]:
    """As in the published CORAAL protocol: lower-case a-z and 0-9 alone."""
    return coraal_strict
