"""pandas DataFrames in and out, for notebooks. The command never imports this."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from data_prep.errors import InputError
from data_prep.tables import column_key
from speechbrain_ext.scoring.counts import Counts
from speechbrain_ext.scoring.predictions import Predictions, text_cells

Row = dict[str, Any]
KINDS = ("errors", "substitutions", "deletions", "insertions")


def frame_columns(frame: pd.DataFrame) -> dict[str, list[str]]:
    """As they would stand in a CSV file. An index with a name is a column too."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Give Predictions, a path or a pandas DataFrame, not {type(frame).__name__}.")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = [str(name).strip() for name in frame.columns]
    if len(set(map(column_key, names))) < len(names):
        raise InputError(f"Two of the DataFrame's columns have the same name: {', '.join(names)}. Rename one.")
    columns = {}
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        shown = cells.astype(str) if pd.api.types.is_datetime64_any_dtype(cells) else cells
        columns[name] = text_cells(name, shown.astype(object).where(cells.notna(), "").tolist(), len(frame))
    return columns


def result_frames(
    results: dict[str, Any], predictions: Predictions, counts: Mapping[str, Counts]
) -> dict[str, pd.DataFrame]:
    """One row for each observation, with figures as numbers. A table that would have no row is left out."""
    switching = results.get("code_switching", {})
    rows = {
        "rates": _rates(results),
        "comparisons": map(_flat, results["comparisons"]),
        "groups": (
            {"column": column, **row} for column, found in results["groups"].items() for row in _levels(found["levels"])
        ),
        "gaps": (
            {"column": column, **row}
            for column, found in results["groups"].items()
            for row in _by_system(found["gaps"])
        ),
        "languages": _levels(switching.get("error_rates", [])),
        "language_labels": _labels(switching),
        "features": (
            {"feature": name, "said": found["said"], **row}
            for name, found in results.get("features", {}).items()
            for row in _by_system(found["systems"])
        ),
        "blank_references": _by_system(results.get("blank_references", {}).get("systems", {})),
        "confusions": ({"system": system, **row} for system, found in results["confusions"].items() for row in found),
    }
    frames = {name: pd.DataFrame(found) for name, listed in rows.items() if (found := list(listed))}
    return {**frames, "clips": _clips(predictions, counts)}


def _flat(entry: Mapping[str, Any], prefix: str = "") -> Row:
    """An interval becomes two columns, and a missing figure NaN."""
    row: Row = {}
    for key, value in entry.items():
        if key in ("ci", "relative_ci"):
            row[f"{prefix}{key}_low"], row[f"{prefix}{key}_high"] = value or (float("nan"),) * 2
        elif not isinstance(value, dict):
            row[prefix + key] = float("nan") if value is None else value
    return row


def _by_system(entries: Mapping[str, Mapping[str, Any]]) -> Iterator[Row]:
    return ({"system": system, **_flat(entry)} for system, entry in entries.items())


def _rates(results: dict[str, Any]) -> Iterator[Row]:
    for system, entries in results["scores"].items():
        for normalizer, entry in entries.items():
            row: Row = {"system": system, "normalizer": normalizer}
            for measure, totals in (("wer", entry), ("cer", entry["characters"]), ("mer", entry["mixed"])):
                row |= {measure: entry[measure], **_flat({"ci": totals["ci"]}, f"{measure}_")}
            yield row | {name: entry[name] for name in ("words", *KINDS)}


def _levels(levels: list[dict[str, Any]]) -> Iterator[Row]:
    for level in levels:
        sizes = {key: value for key, value in _flat(level).items() if key != "name"}
        for row in _by_system(level["scores"]):
            if change := level["comparisons"].get(row["system"]):
                row |= {"difference": change["difference"], **_flat({"ci": change["ci"]}, "difference_")}
                row |= _flat({key: change[key] for key in ("p_adjusted", "verdict")})
            yield {"group": level["name"], **sizes, **row}


def _labels(switching: dict[str, Any]) -> Iterator[Row]:
    for system, entry in switching.get("labels", {}).items():
        figures = {name: found for name, found in entry.items() if name != "f1"}
        for name, found in (figures | {f"f1_{language}": f1 for language, f1 in entry["f1"].items()}).items():
            yield {"system": system, "measure": name, **_flat({key: found[key] for key in ("rate", "ci")})}


def _clips(predictions: Predictions, counts: Mapping[str, Counts]) -> pd.DataFrame:
    known = {"id": predictions.ids or predictions.public_ids, "speaker": predictions.speakers or None}
    groups = {name: predictions.columns[name] for name in predictions.group_columns}
    frames = []
    for system, found in counts.items():
        texts = {"system": system, "reference": predictions.references, "hypothesis": predictions.hypotheses[system]}
        figures = {"words": found.length, **{kind: getattr(found, kind) for kind in KINDS}}
        own = known | texts | figures
        frames.append(
            pd.DataFrame(own | {f"{name}_" if name in own else name: cells for name, cells in groups.items()})
        )
    return pd.concat(frames, ignore_index=True)
