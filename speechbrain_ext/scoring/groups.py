"""Results for each group of clips, and the gap between the best and the worst."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.tables import column_key
from speechbrain_ext.scoring.bootstrap import MIN_UNITS, SIGNIFICANCE, Bootstrap, Estimate, encode
from speechbrain_ext.scoring.comparisons import compare
from speechbrain_ext.scoring.counts import Counts
from speechbrain_ext.scoring.predictions import Predictions

MAX_GROUPS = 100
MAX_UNBANDED = 8
BANDS = 4
UNKNOWN = "(not given)"


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    of_clip: np.ndarray


def grouping(predictions: Predictions, columns: Sequence[str], bands: Mapping[str, Sequence[float]]) -> Grouping:
    """The groups of one column, or of several crossed."""
    first, *others = (_one_column(predictions, name, bands) for name in columns)
    for other in others:
        present, of_clip = np.unique(
            first.of_clip.astype(np.int64) * len(other.names) + other.of_clip, return_inverse=True
        )
        pairs = (divmod(code, len(other.names)) for code in present.tolist())
        first = Grouping([f"{first.names[left]}, {other.names[right]}" for left, right in pairs], of_clip)
    return first


def find_column(predictions: Predictions, name: str) -> str:
    for column in predictions.columns:
        if column_key(column) == column_key(name):
            return column
    raise InputError(f"There is no column '{name}' to group by. There are: {', '.join(predictions.columns) or 'none'}.")


def _one_column(predictions: Predictions, name: str, bands: Mapping[str, Sequence[float]]) -> Grouping:
    column = find_column(predictions, name)
    cells, of_clip = encode(predictions.columns[column])
    numbers = [as_number(cell) for cell in cells]
    known = [number for number in numbers if number is not None]
    numeric = all(number is not None or _is_blank(cell) for cell, number in zip(cells, numbers, strict=True))
    if column in bands and not numeric:
        raise InputError(f"'{column}' cannot be cut into bands: it holds text that is not a number.")
    if numeric and known and (column in bands or (len(known) > MAX_UNBANDED and column != "fold")):
        return _banded(np.array(numbers, dtype=float)[of_clip], bands.get(column))
    # "F", "f" and "f " are one group, under its first spelling.
    spelling = {cell.strip().casefold(): cell.strip() or UNKNOWN for cell in reversed(cells)}
    labels = [spelling[cell.strip().casefold()] for cell in cells]
    names = sorted(set(labels), key=lambda label: (label == UNKNOWN, as_number(label) or 0, label.casefold()))
    index = {label: position for position, label in enumerate(names)}
    return Grouping(names, np.array([index[label] for label in labels])[of_clip])


def _banded(values: np.ndarray, edges: Sequence[float] | None) -> Grouping:
    """Bands from each edge up to the next: by default four of about as many clips. Each is named by its range."""
    if edges is None:
        edges = np.nanquantile(values, np.arange(1, BANDS) / BANDS, method="higher").tolist()
    names: list[str] = []
    of_clip = np.full(len(values), -1)
    for low, high in pairwise([-math.inf, *sorted(set(edges)), math.inf]):
        if (inside := (low <= values) & (values < high)).any():
            of_clip[inside] = len(names)
            names.append(" to ".join(dict.fromkeys(f"{end:g}" for end in (values[inside].min(), values[inside].max()))))
    return Grouping([*names, UNKNOWN] if (of_clip < 0).any() else names, np.where(of_clip < 0, len(names), of_clip))


def as_number(cell: str) -> float | None:
    try:
        return number if math.isfinite(number := float(cell.replace(",", "."))) else None
    except ValueError:
        return None


def _is_blank(cell: str) -> bool:
    return cell.strip().lower() in ("", "na", "n/a", "nan", "none", "null", "unknown", "?", "-")


def score_groups(groups: Grouping, counts: Mapping[str, Counts], bootstrap: Bootstrap) -> dict[str, Any]:
    baseline, *others = counts
    errors, lengths = [count.errors for count in counts.values()], counts[baseline].length
    levels, judged = [], {}
    for index, name in enumerate(groups.names):
        rows = np.flatnonzero(groups.of_clip == index)
        rates = dict(zip(counts, bootstrap.rates(errors, lengths, rows), strict=True))
        too_small = rates[baseline].units < MIN_UNITS
        levels.append({
            "name": name,
            "clips": len(rows),
            "speakers": bootstrap.speakers_in(rows),
            "words": int(lengths[rows].sum()),
            "too_small": too_small,
            "scores": {system: {"rate": rate.value, "ci": rate.interval(least=0)} for system, rate in rates.items()},
            "comparisons": {system: compare(rates[baseline], rates[system]) for system in others},
        })  # fmt: skip
        if not too_small and name != UNKNOWN:
            judged[name] = rates
    gaps = {
        system: _gap({name: rates[system] for name, rates in judged.items()}) for system in counts if len(judged) > 1
    }
    return {"levels": levels, "gaps": gaps, "spread": {system: _spread(levels, system) for system in counts}}


def _spread(levels: list[dict[str, Any]], system: str) -> dict[str, float]:
    rates = [level["scores"][system]["rate"] for level in levels]
    return {"mean": statistics.mean(rates), "deviation": statistics.stdev(rates) if len(rates) > 1 else 0.0}


def _gap(rates: Mapping[str, Estimate]) -> dict[str, Any]:
    """The interval holds for all pairs of groups at once, since the extremes were picked after the fact."""
    best, *_, worst = sorted(rates, key=lambda name: rates[name].value)
    deviations = {name: rate.deviations for name, rate in rates.items()}
    spreads = {name: float(np.std(values)) for name, values in deviations.items()}
    largest = np.zeros(len(deviations[best]))
    for one, other in combinations(rates, 2):
        if spread := math.hypot(spreads[one], spreads[other]):
            np.maximum(largest, np.abs(deviations[one] - deviations[other]) / spread, out=largest)
    gap = rates[worst].value - rates[best].value
    margin = float(np.quantile(largest, 1 - SIGNIFICANCE)) * math.hypot(spreads[worst], spreads[best])
    return {"best": best, "worst": worst, "gap": gap, "ci": [gap - margin, gap + margin]}
