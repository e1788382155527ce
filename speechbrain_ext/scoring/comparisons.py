"""Whether one system is better than another."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from speechbrain_ext.scoring.bootstrap import SIGNIFICANCE, Estimate

TOO_SMALL, UNCLEAR = "too small to judge", "no clear change"
FALL, RISE = -1, 1


def compare(baseline: Estimate, system: Estimate, good: int = FALL) -> dict[str, Any]:
    """A gain is a fall, as of errors, unless `good` is a rise. The verdict waits for `judge`."""
    difference = system.combine(baseline, operator.sub)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = difference.combine(baseline, lambda change, base: 100 * change / base) if baseline.value else None
    return {
        "difference": difference.value,
        "ci": difference.interval(),
        "relative": relative and relative.value,
        "relative_ci": relative and relative.interval(least=-100),
        "p_value": difference.chance_of_no(good) if difference.units > 1 else None,
        "p_adjusted": None if difference.too_small else difference.two_sided_p(),
        "verdict": TOO_SMALL,
    }


def judge(family: Sequence[dict[str, Any]], good: int = FALL) -> None:
    """Correct the two-sided p-values of comparisons that are read together, by Holm's method, and give verdicts."""
    tested = sorted(
        (entry for entry in family if entry["p_adjusted"] is not None), key=lambda entry: entry["p_adjusted"]
    )
    adjusted = 0.0
    for rank, entry in enumerate(tested):
        entry["p_adjusted"] = adjusted = min(1.0, max(adjusted, (len(tested) - rank) * entry["p_adjusted"]))
        direction = "better" if good * entry["difference"] > 0 else "worse"
        entry["verdict"] = direction if adjusted < SIGNIFICANCE else UNCLEAR
