"""How often a system keeps a dialect's features, and how often it writes one that was not said."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.tables import read_table
from speechbrain_ext.scoring.bootstrap import MIN_UNITS, Bootstrap
from speechbrain_ext.scoring.counts import align
from speechbrain_ext.text.normalizers import strict

BUILT_IN = Path(__file__).parent / "dialects"


@dataclass(frozen=True)
class Feature:
    name: str
    forms: Sequence[str]
    not_after: Sequence[str] = ()

    def pattern(self) -> re.Pattern[str]:
        """For strictly normalised text with a space at each end. `*` in a form is any run of letters."""
        forms = (re.escape(strict(form.replace("*", "xanyx"))).replace("xanyx", r"\S*") for form in self.forms)
        exclusions = "".join(f"(?<! {re.escape(strict(word))} )" for word in self.not_after)
        alternatives = f"(?:{'|'.join(forms)})(?= )"
        return re.compile(f" (?={alternatives}){exclusions}{alternatives}")


def read_features(source: Path | str) -> list[Feature]:
    """`aae`, or a table with the columns feature, forms and not_after; a `/` parts alternatives."""
    built_in = {file.stem: file for file in BUILT_IN.iterdir()}
    table = read_table(built_in.get(str(source).lower(), Path(source)), ["feature", "forms"])
    names, forms = (table.columns[table.require([name], f"the {name}")] for name in ("feature", "forms"))
    exclusions = table.columns[column] if (column := table.find(["not_after"])) else [""] * len(names)
    features = [Feature(n.strip(), _choices(f), _choices(e)) for n, f, e in zip(names, forms, exclusions, strict=True)]
    for row, feature in enumerate(features):
        if not feature.name or not feature.forms or feature.name in (other.name for other in features[:row]):
            raise InputError(f"{table.where(row)}: give the feature a name of its own and at least one form.")
    return features


def _choices(cell: str) -> list[str]:
    return [choice.strip() for choice in cell.split("/") if strict(choice)]


def score_feature(
    feature: Feature, references: Sequence[str], hypotheses: Mapping[str, Sequence[str]], bootstrap: Bootstrap
) -> dict[str, Any]:
    """A use is kept when its last word lines up with the last word of a use in the hypothesis."""
    pattern = feature.pattern()
    said = _uses(pattern, references)
    totals = np.zeros(len(references))
    totals[list(said)] = [len(positions) for positions in said.values()]
    systems = {}
    for system, texts in hypotheses.items():
        written, kept = _uses(pattern, texts), np.zeros(len(references))
        for row in said.keys() & written.keys():
            pairs = align(references[row].split(), texts[row].split())
            kept[row] = sum(i in said[row] and j in written[row] for i, j in pairs)
        (recall,) = bootstrap.rates([kept], totals)
        systems[system] = {
            "kept": int(kept.sum()),
            "recall": recall.value if said else None,
            # Draws of a few speakers, or of all or nothing, show less doubt than there is.
            "ci": recall.interval(0, 100) if recall.units >= MIN_UNITS and 0 < recall.value < 100 else None,
            "false_alarms": sum(map(len, written.values())) - int(kept.sum()),
        }
    return {"said": int(totals.sum()), "systems": systems}


def _uses(pattern: re.Pattern[str], texts: Sequence[str]) -> dict[int, set[int]]:
    """For each clip with the feature, the positions of the words that end it."""
    return {
        row: {text.count(" ", 0, match.end() - 1) for match in pattern.finditer(f" {text} ")}
        for row, text in enumerate(texts)
        if pattern.search(f" {text} ")
    }
