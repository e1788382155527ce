"""Clips whose reference has no word: silence, or speech that nobody has transcribed yet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from data_prep.counting import counted
from data_prep.errors import InputError
from speechbrain_ext.scoring.counts import TOKENIZERS
from speechbrain_ext.text.normalizers import normalize_all


def blank_rows(references: Sequence[str], normalized: Sequence[str]) -> np.ndarray:
    """True where nothing was transcribed. A clip of "um" is not blank, though a normaliser may drop the word."""
    empty = [row for row, text in enumerate(normalized) if not text]
    blank = np.zeros(len(references), dtype=bool)
    blank[empty] = [not text for text in normalize_all("basic", [references[row] for row in empty])]
    return blank


def score_blank(blank: np.ndarray, hypotheses: Mapping[str, Sequence[str]], measure: str) -> dict[str, Any]:
    """What each system wrote on those clips."""
    rows, systems = np.flatnonzero(blank).tolist(), {}
    for system, texts in hypotheses.items():
        lengths = [len(TOKENIZERS[measure](texts[row])) for row in rows]
        systems[system] = {"insertions": sum(lengths), "clips": sum(map(bool, lengths))}
    if blank.all():
        written = ", ".join(f"{system} {counted(found['insertions'], 'word')}" for system, found in systems.items())
        raise InputError(
            f"Every reference is blank, so there is no error rate. The systems wrote: {written}. "
            "Transcribe the clips, or name the column that holds the references with --reference."
        )
    return {"clips": len(rows), "systems": systems}
