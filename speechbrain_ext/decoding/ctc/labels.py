"""From CTC labels to text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Hypothesis(NamedTuple):
    text: str
    score: float
    """A log-probability with the n-gram model's share. Only differences within a clip have a meaning."""


def is_tag(label: str) -> bool:
    return len(label) > 1


def written(labels: Sequence[str]) -> list[str]:
    """What each label adds to the text."""
    return [f" {label} " if is_tag(label) else label for label in labels]


def tidy(pieces: Iterable[str]) -> str:
    return unicodedata.normalize("NFC", " ".join("".join(pieces).split()))


def untagged(text: str, labels: Sequence[str]) -> list[str]:
    return [word for word in text.split() if not (is_tag(word) and word in labels)]


def greedy(log_probs: np.ndarray, labels: Sequence[str]) -> str:
    best = log_probs.argmax(-1)
    return tidy(map(written(labels).__getitem__, best[np.diff(best, prepend=-1) != 0].tolist()))
