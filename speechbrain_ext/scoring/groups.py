"""Results for each group of clips, and the gap between the best and the worst."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.names import unify_names
from data_prep.tables import column_key
from speechbrain_ext.scoring.bands import MAX_UNBANDED, as_number, as_numbers, band_names, is_quantity
from speechbrain_ext.scoring.bootstrap import SIGNIFICANCE, Bootstrap, Estimate, encode
from speechbrain_ext.scoring.comparisons import compare, judge
from speechbrain_ext.scoring.counts import Counts
from speechbrain_ext.scoring.paths import without_paths
from speechbrain_ext.scoring.predictions import Predictions

MAX_GROUPS = 100
# More groups than this, each of one speaker or clip, are a list of names.
MAX_SINGLES = 12
UNKNOWN = "(not given)"
FOLD = "fold"
Bands = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    of_clip: np.ndarray
    notes: Sequence[str] = ()


def score_columns(
    predictions: Predictions,
    chosen: Sequence[str] | None,
    crossed: Iterable[Sequence[str]],
    bands: Bands,
    counts: Mapping[str, Counts],
    bootstrap: Bootstrap,
) -> tuple[dict[str, Any], list[str]]:
    """The results for each of the `chosen` columns, or for all, and notes on what was cut, merged or left out."""
    bands = {find_column(predictions, name): edges for name, edges in bands.items()}
    columns = predictions.group_columns if chosen is None else [find_column(predictions, name) for name in chosen]
    scored, notes = {}, []
    for parts in dict.fromkeys([*((column,) for column in [*columns, *bands]), *map(tuple, crossed)]):
        name, groups = " x ".join(parts), grouping(predictions, parts, bands)
        size, unasked = len(groups.names), chosen is None and name in columns and name not in (*bands, FOLD)
        if size > MAX_GROUPS:
            fix = f" --bands {name} cuts it into four." if as_number(groups.names[0]) is not None else ""
            notes.append(f"'{name}' has {size:,} values, more than the {MAX_GROUPS} that make groups.{fix}")
        elif unasked and size > MAX_SINGLES and _are_singles(groups, bootstrap):
            one = bootstrap.unit.removesuffix("s")
            notes.append(f"'{name}' is not shown: each of its {size} values has one {one}. --group {name} shows it.")
        elif size > 1:
            scored[name] = score_groups(groups, counts, bootstrap)
            notes += groups.notes
            if wordless := size - len(scored[name]["levels"]):
                notes.append(f"'{name}' has {counted(wordless, 'group')} with no reference word, and so with no rate.")
    # Folds are a check on the method and not a claim about people, so they are a family apart.
    for family in ({FOLD}, scored.keys() - {FOLD}):
        levels = [level for column in scored if column in family for level in scored[column]["levels"]]
        judge([entry for level in levels for entry in level["comparisons"].values()])
    return scored, list(dict.fromkeys(notes))


def _are_singles(groups: Grouping, bootstrap: Bootstrap) -> bool:
    pairs = groups.of_clip.astype(np.int64) * bootstrap.units + bootstrap.unit_of
    return len(np.unique(pairs)) == len(groups.names)


def grouping(predictions: Predictions, columns: Sequence[str], bands: Bands) -> Grouping:
    """The groups of one column, or of several crossed."""
    first, *others = (_one_column(predictions, name, bands) for name in columns)
    for other in others:
        present, of_clip = np.unique(
            first.of_clip.astype(np.int64) * len(other.names) + other.of_clip, return_inverse=True
        )
        pairs = (divmod(code, len(other.names)) for code in present.tolist())
        names = [f"{first.names[left]}, {other.names[right]}" for left, right in pairs]
        first = Grouping(names, of_clip, [*first.notes, *other.notes])
    return first


def find_column(predictions: Predictions, name: str) -> str:
    for column in predictions.columns:
        if column_key(column) == column_key(name):
            return column
    raise InputError(f"There is no column '{name}' to group by. There are: {', '.join(predictions.columns) or 'none'}.")


def _one_column(predictions: Predictions, name: str, bands: Bands) -> Grouping:
    column = find_column(predictions, name)
    cells, of_clip = encode(predictions.columns[column])
    numbers, notes = as_numbers(cells), list[str]()
    if numbers is None:
        if column in bands:
            raise InputError(f"'{column}' cannot be cut into bands: it holds text that is not a number.")
        labels = [cell.strip() for cell in without_paths(cells)]
        if len(cells) <= 10 * MAX_GROUPS:  # free text never makes groups, and would be slow to compare
            unified, notes = unify_names([labels[index] for index in of_clip.tolist()], column)
            labels, of_clip = encode(unified)
    elif column in bands or is_quantity(column, cells, numbers):
        labels = band_names(cells, numbers, of_clip, bands.get(column, ()))
        if column not in bands:
            notes = [
                f"'{column}' is taken for a quantity, and cut at its quartiles. --bands {column}=... moves the cuts."
            ]
    else:
        labels = [cell.strip() for cell in cells]
        if len(cells) > MAX_UNBANDED and column != FOLD:
            notes = [f"Each value of '{column}' is a group. If it is a quantity, --bands {column} cuts it into four."]
    names = sorted(set(labels), key=lambda label: (not label, as_number(label.split(" to ")[0]) or 0, label.casefold()))
    index = {label: position for position, label in enumerate(names)}
    return Grouping([name or UNKNOWN for name in names], np.array([index[label] for label in labels])[of_clip], notes)


def score_groups(groups: Grouping, counts: Mapping[str, Counts], bootstrap: Bootstrap) -> dict[str, Any]:
    baseline, *others = counts
    errors, lengths = [count.errors for count in counts.values()], counts[baseline].length
    levels, judged = [], {}
    for index, name in enumerate(groups.names):
        rows = np.flatnonzero(groups.of_clip == index)
        if not lengths[rows].any():
            continue
        rates = dict(zip(counts, bootstrap.rates(errors, lengths, rows), strict=True))
        too_small = rates[baseline].too_small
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
