"""Scores for code-switched speech: errors by language and at switches, and how well languages are labelled."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.tags import Parsed
from speechbrain_ext.scoring.bootstrap import Bootstrap, Estimate
from speechbrain_ext.scoring.comparisons import RISE, compare, judge
from speechbrain_ext.scoring.counts import align
from speechbrain_ext.scoring.tagging import hosted

# No label has a space, so these are never a language's name.
AT_SWITCHES, ELSEWHERE = "switch points", "away from switches"


@dataclass(frozen=True)
class Labelled:
    """Normalised words with their languages."""

    references: list[Parsed]
    systems: dict[str, list[Parsed]]
    word_list: tuple[str, list[Parsed]] | None
    """The system whose transcript the word list labelled, and those labels."""


class _Tally:
    """Counts for each clip, under any key."""

    def __init__(self, clips: int) -> None:
        self.clips = clips
        self.rows: dict[object, list[int]] = defaultdict(list)

    def add(self, key: object, row: int) -> None:
        self.rows[key].append(row)

    def __getitem__(self, key: object) -> np.ndarray:
        return np.bincount(np.array(self.rows[key], dtype=int), minlength=self.clips)


def score_switching(
    labelled: Labelled, words: Mapping[str, list[Sequence[str]]], bootstrap: Bootstrap
) -> dict[str, Any]:
    """`words` holds every system's normalised words, whether it tags them or not."""
    counts = Counter(label for reference in labelled.references for label in reference.languages if label)
    languages = sorted(counts, key=lambda label: (-counts[label], label))
    results: dict[str, Any] = {
        "languages": languages,
        "error_rates": _error_rates(labelled.references, words, languages, bootstrap),
        "labels": {},
        "word_list": None,
        "comparisons": [],
    }
    scores = {}
    for system, rows in labelled.systems.items():
        results["labels"][system], scores[system] = _label_scores(labelled.references, rows, languages, bootstrap)
    if labelled.word_list:
        source, rows = labelled.word_list
        entry, baseline = _label_scores(labelled.references, rows, languages, bootstrap)
        results["word_list"] = {"transcript": source, **entry}
        results["comparisons"] = [
            {"system": system, "f1": name, **compare(baseline[name], f1, RISE)}
            for system, by_name in scores.items()
            for name, f1 in by_name.items()
            if name in baseline
        ]
        judge(results["comparisons"], RISE)
    return results


def _switches(row: Parsed) -> dict[int, tuple[str, str]]:
    """Each word that starts a new language, with the old language and the new."""
    pairs = enumerate(zip(row.languages, row.languages[1:], strict=False), 1)
    return {index: (old, new) for index, (old, new) in pairs if old and new and old != new}


def _kinds(reference: Parsed) -> list[tuple[str | None, str]]:
    """For each word, its language, and whether it stands just before or after a switch."""
    switches = _switches(reference)
    return [
        (language, AT_SWITCHES if index in switches or index + 1 in switches else ELSEWHERE)
        for index, language in enumerate(reference.languages)
    ]


def _error_rates(
    references: list[Parsed], words: Mapping[str, list[Sequence[str]]], languages: list[str], bootstrap: Bootstrap
) -> list[dict[str, Any]]:
    said, errors = _Tally(len(references)), {system: _Tally(len(references)) for system in words}
    for row, reference in enumerate(references):
        kinds = _kinds(reference)
        for kind in (kind for pair in kinds for kind in pair):
            said.add(kind, row)
        for system in words if kinds else ():
            for position in _wrong(reference.words, words[system][row]):
                for kind in kinds[position]:
                    errors[system].add(kind, row)
    baseline, *others = words
    levels: list[dict[str, Any]] = []
    for name in (*languages, AT_SWITCHES, ELSEWHERE):
        if said[name].any():
            rates = dict(zip(words, bootstrap.rates([e[name] for e in errors.values()], said[name]), strict=True))
            levels.append({
                "name": name,
                "words": int(said[name].sum()),
                "too_small": rates[baseline].too_small,
                "scores": {s: {"rate": rate.value, "ci": rate.interval(least=0)} for s, rate in rates.items()},
                "comparisons": {system: compare(rates[baseline], rates[system]) for system in others},
            })  # fmt: skip
    judge([entry for level in levels for entry in level["comparisons"].values()])
    return levels


def _wrong(said: Sequence[str], written: Sequence[str]) -> list[int]:
    """The reference word to which each error is charged."""
    return [host for host, i, j in hosted(said, written) if i is None or j is None or said[i] != written[j]]


def _label_scores(
    references: list[Parsed], rows: list[Parsed], languages: list[str], bootstrap: Bootstrap
) -> tuple[dict[str, Any], dict[str, Estimate]]:
    """A system's entry in the results, and each F1 with its draws."""
    tally = _Tally(len(rows))
    for row, (reference, hypothesis) in enumerate(zip(references, rows, strict=True)):
        _count_labels(tally, row, reference, hypothesis)

    def share(counts: np.ndarray, totals: np.ndarray) -> dict[str, Any]:
        return _percentage(bootstrap.rates([counts], totals)[0] if totals.any() else None)

    # F1 is twice the agreements over the sum of both sides' counts.
    f1 = {
        name: bootstrap.rates([2 * tally["agreed", name]], tally["either", name])[0]
        for name in (*languages, AT_SWITCHES)
        if tally["either", name].any()
    }
    malformed = np.array([row.malformed for row in rows])
    entry = {
        "accuracy": share(tally["right"], tally["recognised"]),
        "coverage": share(tally["recognised"], np.array([len(reference.words) for reference in references])),
        "majority_accuracy": share(tally["recognised", next(iter(languages), None)], tally["recognised"]),
        "f1": {language: _percentage(f1.get(language)) for language in languages},
        "switch_f1": _percentage(f1.get(AT_SWITCHES)),
        "malformed": {**share(malformed > 0, np.ones(len(rows))), "count": int(malformed.sum())},
    }
    return entry, f1


def _count_labels(tally: _Tally, row: int, reference: Parsed, hypothesis: Parsed) -> None:
    said, written = _switches(reference), _switches(hypothesis)
    for name in (*reference.languages, *hypothesis.languages, *[AT_SWITCHES] * (len(said) + len(written))):
        tally.add(("either", name), row)
    for i, j in align(reference.words, hypothesis.words):
        if i is None or j is None:
            continue
        language = reference.languages[i]
        if agreed := language == hypothesis.languages[j]:
            tally.add(("agreed", language), row)
        if i in said and said[i] == written.get(j):
            tally.add(("agreed", AT_SWITCHES), row)
        if reference.words[i] == hypothesis.words[j]:
            for key in ("recognised", ("recognised", language), *["right"] * agreed):
                tally.add(key, row)


def _percentage(estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {"rate": None, "ci": None}
    # Draws of all or nothing show less doubt than there is.
    return {"rate": estimate.value, "ci": estimate.interval(0, 100) if 0 < estimate.value < 100 else None}
