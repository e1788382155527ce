"""Test sentences that also occur in training, where a model may recall what it should hear."""

from collections.abc import Sequence

import numpy as np

from data_prep.errors import refuse
from data_prep.tables import column_key
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.text.normalizers import NormalizerLike, normalize_all

IN_TRAINING = "info_sentence_in_training"


def sentences_in_training(
    training: Sequence[str], tested: Sequence[str], normalizer: NormalizerLike = "strict"
) -> list[str]:
    """The column `IN_TRAINING` for one fold's test transcripts."""
    known = set(normalize_all(normalizer, training)) - {""}
    return ["yes" if text in known else "no" for text in normalize_all(normalizer, tested)]


def seen_rows(predictions: Predictions) -> np.ndarray | None:
    """True where the column says yes. None without the column."""
    name = next((name for name in predictions.columns if column_key(name) == column_key(IN_TRAINING)), None)
    if name is None:
        return None
    marks = [cell.strip().lower() for cell in predictions.columns[name]]
    wrong = [f"clip {predictions.id(row)} has '{mark}'" for row, mark in enumerate(marks) if mark not in ("yes", "no")]
    refuse(f"Write yes or no in each row of the column '{name}':", wrong)
    return np.array([mark == "yes" for mark in marks])
