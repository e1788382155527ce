"""Where the report's charts put things, in percent of their width and height."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from speechbrain_ext.reporting.wording import is_interval


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that span a range."""
    rough = max(high - low, 0.1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    first = math.floor(low / step)
    return [round(index * step, 6) for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _place(value: float, ticks: Sequence[float]) -> float:
    return round(100 * min(1, (value - ticks[0]) / (ticks[-1] - ticks[0])), 2)


def interval_chart(rows: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """A bar and a whisker for each system in each row, from entries with `rate` and `ci`."""
    entries = [entry for systems in rows.values() for entry in systems.values()]
    highest = max(entry["rate"] for entry in entries)
    # One very wide interval runs off the edge, and does not squeeze every bar.
    ticks = _ticks(0, min(2 * highest, max(entry["ci"][1] if entry["ci"] else entry["rate"] for entry in entries)))

    def bar(entry: Mapping[str, Any]) -> dict[str, Any]:
        whisker = is_interval(entry["ci"]) and [_place(bound, ticks) for bound in entry["ci"]]
        return {**entry, "width": _place(entry["rate"], ticks), "whisker": whisker}

    return {
        "ticks": [(tick, _place(tick, ticks)) for tick in ticks],
        "rows": {name: {system: bar(entry) for system, entry in systems.items()} for name, systems in rows.items()},
    }


def curve_chart(trainings: Sequence[Mapping[str, Any]], key: str) -> dict[str, Any] | None:
    """A line of `key` over the steps for each training, with its chosen step."""
    points = [{check["step"]: check[key] for check in run["checks"] if check[key] is not None} for run in trainings]
    values = [value for line in points for value in line.values()]
    if not values:
        return None
    across, up = _ticks(0, max(step for line in points for step in line)), _ticks(min(values), max(values))
    lines = []
    for run, line in zip(trainings, points, strict=True):
        placed = {step: (_place(step, across), round(100 - _place(value, up), 2)) for step, value in line.items()}
        lines.append({"name": run["name"], "points": list(placed.values()), "chosen": placed.get(run["chosen_step"])})
    return {
        "across": [(tick, _place(tick, across)) for tick in across],
        "up": [(tick, 100 - _place(tick, up)) for tick in up],
        "lines": lines,
    }
