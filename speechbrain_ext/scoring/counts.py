"""Errors in each clip, counted in words, characters or a mix of both."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
MIXED_UNIT = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
Tokenizer = Callable[[str], Sequence[str]]
TOKENIZERS: dict[str, Tokenizer] = {"wer": str.split, "cer": str, "mer": MIXED_UNIT.findall}


@dataclass(frozen=True)
class Counts:
    """One entry for each clip."""

    length: np.ndarray
    substitutions: np.ndarray
    deletions: np.ndarray
    insertions: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.substitutions + self.deletions + self.insertions


def has_unspaced_script(texts: Sequence[str]) -> bool:
    return any(map(UNSPACED_CHARACTER.search, filterfalse(str.isascii, texts)))


def count_errors(
    references: Sequence[str],
    hypotheses: Sequence[str],
    measure: str,
    confusions: Counter[str] | None = None,
) -> Counts:
    """Count on normalised text. Each error is added to `confusions` as "said written", where either may be empty.

    Strings are counted much faster than pairs of them.
    """
    tokenize = TOKENIZERS[measure]
    numbers: list[int] = []
    confused = []
    for said, written in zip(map(tokenize, references), map(tokenize, hypotheses), strict=True):
        edits: list[Any] = [] if said == written else Levenshtein.editops(said, written).as_list()
        replaced = 0
        for edit, _, _ in edits:
            if edit == "replace":
                replaced += 1
        numbers += len(said), len(written), len(edits), replaced
        if confusions is not None:
            for edit, i, j in edits:
                confused.append(f"{'' if edit == 'insert' else said[i]} {'' if edit == 'delete' else written[j]}")
            if len(confused) > 20_000:
                confusions.update(confused)
                confused.clear()
    if confusions is not None:
        confusions.update(confused)
    length, written_length, errors, substitutions = np.array(numbers, dtype=np.int32).reshape(-1, 4).T
    deletions = (errors - substitutions + length - written_length) // 2
    return Counts(length, substitutions, deletions, errors - substitutions - deletions)


def align(said: Sequence[str], written: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """The pairs of positions that `count_errors` counts on, with None across from an insertion or a deletion."""
    for kind, start, stop, written_start, written_stop in Levenshtein.opcodes(said, written).as_list():
        for offset in range(max(stop - start, written_stop - written_start)):
            yield None if kind == "insert" else start + offset, None if kind == "delete" else written_start + offset
