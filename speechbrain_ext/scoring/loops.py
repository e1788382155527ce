"""Clips in which a system repeats itself and the speaker did not."""

import re
from collections.abc import Sequence

import numpy as np

from speechbrain_ext.scoring.counts import Counts

MIN_CHARACTERS = 20
REPEAT = re.compile(r"(.{1,120}?)\1{3,}")


def looping_rows(references: Sequence[str], hypotheses: Sequence[str], characters: Counts) -> list[int]:
    """Rows with four or more copies of a phrase, running 20 characters longer than any repeat in the reference."""
    return [
        row
        for row in np.flatnonzero(characters.insertions >= MIN_CHARACTERS).tolist()
        if _may_loop(hypotheses[row])
        and (span := _longest_repeat(hypotheses[row])) >= MIN_CHARACTERS
        and span - _longest_repeat(references[row]) >= MIN_CHARACTERS
    ]


def _may_loop(text: str) -> bool:
    """In four copies of a phrase, the first three also occur one copy later. That is far quicker to rule out."""
    text, width = f"{text} ", MIN_CHARACTERS * 3 // 4
    starts = range(len(text) - width + 1)
    return len({text[start : start + width] for start in starts}) < len(starts)


def _longest_repeat(text: str) -> int:
    return max((len(match[0]) for match in REPEAT.finditer(f"{text} ")), default=0)
