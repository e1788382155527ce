"""What people run in place of `manyvoices score`: `python -m benchmarks.scoring_peers PEER FILE`."""

import csv
import json
import re
import sys
from functools import partial
from typing import Any

import numpy as np

SYSTEMS, GROUPS, DRAWS = ("a", "b"), ("site", "gender"), 10_000


def strict(text: str) -> str:
    return " ".join(re.sub(r"[^a-z0-9]", " ", text.lower().replace("'", "")).split())


def with_jiwer(references: list[str], hypotheses: list[str]) -> tuple[list[int], float]:
    """Each clip's word errors, and the CER."""
    import jiwer

    # The text is already normalised, so jiwer only has to split it.
    words, characters = jiwer.ReduceToListOfListOfWords(), jiwer.ReduceToListOfListOfChars()
    errors = [
        sum(max(c.ref_end_idx - c.ref_start_idx, c.hyp_end_idx - c.hyp_start_idx) for c in chunks if c.type != "equal")
        for chunks in jiwer.process_words(references, hypotheses, words, words).alignments
    ]
    return errors, 100 * jiwer.process_characters(references, hypotheses, characters, characters).cer


def with_speechbrain(references: list[str], hypotheses: list[str], cer: bool = True) -> tuple[list[int], float | None]:
    from speechbrain.utils.metric_stats import ErrorRateStats

    words, characters = ErrorRateStats(), ErrorRateStats(split_tokens=True)
    for stats in (words, characters) if cer else (words,):
        stats.append(list(range(len(references))), [h.split() for h in hypotheses], [r.split() for r in references])
    return [clip["num_edits"] for clip in words.scores], characters.summarize("error_rate") if cer else None


PEERS: dict[str, Any] = {
    "jiwer": with_jiwer,
    "speechbrain": with_speechbrain,
    "speechbrain-wer-only": partial(with_speechbrain, cer=False),
}


def intervals(by_speaker: np.ndarray) -> dict[str, Any]:
    """`by_speaker` has a row for each speaker: words, then each system's errors."""
    picks = np.random.default_rng(0).integers(len(by_speaker), size=(DRAWS, len(by_speaker)))
    words, first, second = (column[picks].sum(axis=1) for column in by_speaker.T)
    draws = 100 * np.stack([first, second, second - first]) / words
    return {"ci": np.percentile(draws, [2.5, 97.5], axis=1).T.tolist(), "p": (np.sum(draws[2] >= 0) + 1) / (DRAWS + 1)}


def main(peer: str, path: str) -> None:
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    references = [strict(row["reference"]) for row in rows]
    count = PEERS[peer]
    errors, cers = zip(*(count(references, [strict(row[f"hyp_{s}"]) for row in rows]) for s in SYSTEMS), strict=True)
    numbers = np.array([[len(text.split()) for text in references], *errors]).T
    speakers = np.unique([row["spk_id"] for row in rows], return_inverse=True)[1]

    def summary(chosen: np.ndarray) -> dict[str, Any]:
        sums = np.stack([np.bincount(speakers[chosen], column) for column in numbers[chosen].T], axis=1)
        return intervals(sums[sums[:, 0] > 0])

    results = {"errors": numbers[:, 1:].sum(axis=0).tolist(), "cer": cers, "all": summary(np.arange(len(rows)))}
    for column in GROUPS:
        values = np.array([row[column] for row in rows])
        results[column] = {value: summary(values == value) for value in np.unique(values).tolist()}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
