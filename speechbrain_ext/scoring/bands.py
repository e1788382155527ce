"""Which columns of numbers are quantities, and how they are cut into bands. Other numbers are codes or dates."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

MAX_UNBANDED = 8
BANDS = 4
QUANTITIES = {
    "age", "ages", "years", "months", "days", "hours", "minutes", "seconds", "ms", "duration", "length",
    "snr", "db", "hz", "pitch", "rate", "speed", "wpm", "score", "count", "votes", "percent",
}  # fmt: skip
LABELS = {"code", "id", "group", "band", "class", "category", "date", "fold", "session", "version"}
NOT_GIVEN = ("", "na", "n/a", "nan", "none", "null", "unknown", "?", "-")
# A year and a month, or a day and a month, which also read as numbers.
DATE = re.compile(r"(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])|(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])")


def as_number(cell: str) -> float | None:
    try:
        return number if math.isfinite(number := float(cell.replace(",", "."))) else None
    except ValueError:
        return None


def as_numbers(cells: Sequence[str]) -> np.ndarray | None:
    """With NaN where none is given. None for a column of text."""
    numbers = [as_number(cell) for cell in cells]
    others = [cell.strip().lower() for cell, number in zip(cells, numbers, strict=True) if number is None]
    is_numeric = len(others) < len(cells) and all(cell in NOT_GIVEN for cell in others)
    return np.array(numbers, dtype=float) if is_numeric else None


def is_quantity(column: str, cells: Sequence[str], numbers: np.ndarray) -> bool:
    """Whether its distinct `cells` are cut unasked. Whole numbers may be codes, so only a name like "age" tells."""
    known = ~np.isnan(numbers)
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", column)}
    if known.sum() <= MAX_UNBANDED or words & LABELS:
        return False
    are_dates = all(DATE.fullmatch(cells[index].strip()) for index in np.flatnonzero(known).tolist())
    is_named = bool(words & QUANTITIES) or {"birth", "year"} <= words
    return is_named or (bool((numbers[known] % 1).any()) and not are_dates)


def band_names(cells: Sequence[str], numbers: np.ndarray, of_clip: np.ndarray, edges: Sequence[float]) -> list[str]:
    """Each cell's band, named by its lowest and highest cells as they are written. With no edges, the quartiles."""
    edges = edges or np.nanquantile(numbers[of_clip], np.arange(1, BANDS) / BANDS, method="higher").tolist()
    names = np.full(len(cells), "", dtype=object)
    for low, high in pairwise([-math.inf, *sorted(set(edges)), math.inf]):
        if len(inside := np.flatnonzero((low <= numbers) & (numbers < high))):
            ends = inside[numbers[inside].argmin()], inside[numbers[inside].argmax()]
            names[inside] = " to ".join(dict.fromkeys(_short(cells[end].strip()) for end in ends))
    return names.tolist()


def _short(cell: str) -> str:
    return f"{float(cell):.4g}" if re.fullmatch(r"-?\d{1,4}\.\d{5,}", cell) else cell
