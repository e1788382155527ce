"""How well a system tells accents apart: its column `info_accent` against the group `accent`."""

from collections import Counter
from typing import Any

import numpy as np

from data_prep.names import name_key, unify_names
from speechbrain_ext.scoring.bootstrap import Bootstrap
from speechbrain_ext.scoring.predictions import Predictions

ACCENT, PREDICTED = "accent", "info_accent"


def score_accents(predictions: Predictions, bootstrap: Bootstrap) -> dict[str, dict[str, Any]]:
    """By column, since several models may each have one. Clips with no accent are passed over."""
    true = predictions.columns.get(ACCENT, ())
    columns = [name for name in predictions.columns if name.startswith(PREDICTED)] if any(true) else []
    return {
        name: _score(np.array(unify_names(true, ACCENT)[0]), np.array(predictions.columns[name]), bootstrap)
        for name in columns
    }


def _score(true: np.ndarray, predicted: np.ndarray, bootstrap: Bootstrap) -> dict[str, Any]:
    known = true != ""
    spelling = {name_key(name): name for name in set(true.tolist())}
    respelled = {name: spelling.get(name_key(name), name) for name in set(predicted.tolist())}
    predicted = np.array([respelled[name] for name in predicted.tolist()])
    (accuracy,) = bootstrap.rates([known & (true == predicted)], known)
    counts = Counter(true[known].tolist())
    confusions = {name: Counter(predicted[true == name].tolist()) for name in sorted(counts)}
    return {
        "accuracy": accuracy.value,
        "ci": accuracy.interval(0, 100),
        "balanced": float(np.mean([100 * row[name] / counts[name] for name, row in confusions.items()])),
        "majority": 100 * max(counts.values()) / counts.total(),
        "chance": 100 / len(counts),
        "confusions": {name: dict(row) for name, row in confusions.items()},
    }
