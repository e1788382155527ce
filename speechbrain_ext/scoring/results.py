"""Score predictions: the dictionary that `results.json` holds."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.names import unify_names
from data_prep.tags import Parsed
from speechbrain_ext.scoring.accents import score_accents
from speechbrain_ext.scoring.blank import blank_rows, score_blank
from speechbrain_ext.scoring.bootstrap import (
    MAX_DRAWS,
    METHODS,
    MIN_DRAWS_TO_COMPARE,
    Bootstrap,
    Estimate,
    encode,
    sample_caveats,
)
from speechbrain_ext.scoring.comparisons import compare, judge
from speechbrain_ext.scoring.counts import TOKENIZERS, Counts, count_errors, has_unspaced_script
from speechbrain_ext.scoring.features import Feature, score_feature
from speechbrain_ext.scoring.groups import score_columns
from speechbrain_ext.scoring.loops import looping_rows
from speechbrain_ext.scoring.prediction_tables import read_predictions
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.scoring.seen_sentences import seen_rows
from speechbrain_ext.scoring.switching import Labelled, score_switching
from speechbrain_ext.scoring.tagging import Tagging, relabelled, strip_tags
from speechbrain_ext.scoring.word_list import WordLists, label_words
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.equivalents import Equivalents
from speechbrain_ext.text.normalizers import Normalizer, NormalizerLike, normalizers_for, strict

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
CONFUSIONS = 20
LISTED_LOOPS = 100
Results = dict[str, Any]
Part = tuple[Results, Any]
"""Where scores go, and the rows that they are of."""
Normalized = tuple[list[str], dict[str, list[str]]]
"""The references, and each system's hypotheses."""


@dataclass(frozen=True)
class ScoringOptions:
    normalizers: Sequence[NormalizerLike] = ("strict",)
    """Names, or callables such as jiwer's transforms. Groups, confusions, loops and languages use the first."""
    equivalents: Equivalents = ()
    groups: Sequence[str] | None = None
    """By default, every group column."""
    crossed: Sequence[Sequence[str]] = ()
    """Further groupings, such as `("gender", "age")`."""
    bands: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Where to cut numeric columns. No edges are the quartiles."""
    features: Sequence[Feature] = ()
    draws: int = 10_000
    seed: int = 0
    interval: str = "widened"
    word_list: WordLists | None = None
    """For the baseline that labels languages from a list: one list, or one for each value of the column `fold`."""
    headline: tuple[str, str] | None = None
    """The baseline and the system that the first sentence and the findings are about."""
    count_blank: bool = False
    """Whether blank references are silence, on which any word is an error. Otherwise those clips are set apart."""
    letters: str | None = None
    """The marks that count as letters, or words that show them. By default they are found from the references."""
    language: str | None = None
    spoken_brackets: str | Sequence[str] = ()
    """The kinds of bracket that hold spoken words, and not remarks."""

    def __post_init__(self) -> None:
        if not self.normalizers or isinstance(self.normalizers, str) or callable(self.normalizers):
            raise InputError("Give a list of one or more normalisers.")
        self.conventions(()).normalizers(self.normalizers)
        if self.interval not in METHODS:
            raise InputError(f"'{self.interval}' is not a kind of interval. Choose {' or '.join(METHODS)}.")
        if not 1 <= self.draws <= MAX_DRAWS or self.seed < 0:
            raise InputError(f"The bootstrap takes 1 to {MAX_DRAWS:,} draws, and a seed of 0 or more.")

    def conventions(self, references: Sequence[str]) -> Conventions:
        return Conventions.of(references, self.letters, self.language, self.spoken_brackets, self.equivalents)


DEFAULTS = ScoringOptions()


@dataclass(frozen=True)
class Scored:
    """The results, and each clip's text and errors under the first normaliser. Clips set apart are not here."""

    results: Results
    predictions: Predictions
    references: list[str]
    hypotheses: dict[str, list[str]]
    counts: dict[str, Counts]
    tagging: Tagging | None = None
    """Where the references are tagged: the words as they were written, with their languages."""
    labelled: Labelled | None = None

    def __repr__(self) -> str:
        """A notebook prints this, and would otherwise print every transcript."""
        measure, normalizer = self.results["measure"], self.results["normalizers"][0]
        rates = ", ".join(f"{name} {found[normalizer][measure]:.2f}" for name, found in self.results["scores"].items())
        return f"<Scored: {counted(self.results['clips'], 'clip')}; {measure} of {rates}>"

    @cached_property
    def tables(self) -> dict[str, DataFrame]:
        """The figures as pandas DataFrames, by name."""
        from speechbrain_ext.scoring.frames import result_frames  # pandas is slow to import

        return result_frames(self.results, self.predictions, self.counts)


def normalized(predictions: Predictions, normalizer: Normalizer) -> Normalized:
    """The references and each system's hypotheses, as they are compared."""
    said, systems = predictions.references, predictions.hypotheses
    return normalizer.column(said), {system: normalizer.column(texts, said) for system, texts in systems.items()}


def score(predictions: Predictions | DataFrame, options: ScoringOptions = DEFAULTS) -> Scored:
    """A DataFrame has the columns of a predictions table. `read_predictions` takes one with other names."""
    predictions = predictions if isinstance(predictions, Predictions) else read_predictions(predictions)
    return _score(predictions, options, np.arange(len(predictions.references)))


def _score(predictions: Predictions, options: ScoringOptions, clip_of: np.ndarray) -> Scored:
    predictions, headline = _with_headline(predictions, options.headline)
    predictions, tagging = strip_tags(predictions)
    if options.word_list and not tagging:
        raise InputError("A word list needs references with language tags: inline, or in a column 'language_tags'.")
    conventions = options.conventions(predictions.references)
    first, *others = normalizers = list(conventions.normalizers(options.normalizers).values())
    results: Results = {
        "format_version": FORMAT_VERSION,
        "scores": {system: {} for system in predictions.hypotheses},
        "comparisons": [],
        "headline": headline,
        "normalizers": [normalizer.name for normalizer in normalizers],
        **conventions.options,
        "measure": "mer" if has_unspaced_script(predictions.references) else "wer",
        "columns": list(predictions.sources),
        "notes": [*predictions.notes, *conventions.notes(normalizers, predictions.hypotheses.values())],
    }
    texts = normalized(predictions, first)
    if (blank := blank_rows(predictions.references, texts[0])).any():
        found = score_blank(blank, texts[1], results["measure"])
        results["blank_references"] = {**found, "counted": options.count_blank}
        if not options.count_blank:
            rows = np.flatnonzero(~blank).tolist()
            predictions, tagging = predictions.only(rows), tagging and tagging.only(rows)
            texts = [texts[0][row] for row in rows], {s: [own[row] for row in rows] for s, own in texts[1].items()}
            clip_of = np.unique(clip_of[rows], return_inverse=True)[1]
    bootstrap = _bootstrap(results, predictions, options, clip_of)
    parts: list[Part] = [(results, slice(None)), *_unseen_part(results, predictions, bootstrap)]
    scored = _score_normalizer(parts, predictions, texts, first.name, options, bootstrap)
    for other in others:
        _score_normalizer(parts, predictions, normalized(predictions, other), other.name, options, bootstrap)
    if options.features:
        references, hypotheses = normalized(predictions, replace(strict, markup=conventions.markup))
        results["features"] = {f.name: score_feature(f, references, hypotheses, bootstrap) for f in options.features}
    if accents := score_accents(predictions, bootstrap):
        results["accents"] = accents
    return _with_languages(scored, tagging, first, options, bootstrap) if tagging else scored


def _bootstrap(results: Results, predictions: Predictions, options: ScoringOptions, clip_of: np.ndarray) -> Bootstrap:
    """Also notes in `results` what it resamples."""
    speakers, notes = unify_names(predictions.public_speakers, "speaker")
    draws = max(options.draws, MIN_DRAWS_TO_COMPARE) if len(predictions.hypotheses) > 1 else options.draws
    bootstrap = Bootstrap(speakers, clip_of, draws, options.seed, options.interval)
    results["clips"], results["speakers"] = int(clip_of.max()) + 1, bootstrap.speakers
    results["bootstrap"] = {
        "resampled": bootstrap.unit,
        "draws": draws,
        "seed": options.seed,
        "method": options.interval,
    }
    results["notes"] += [*notes, *sample_caveats(bootstrap.speakers)]
    return bootstrap


def _with_headline(predictions: Predictions, headline: Sequence[str] | None) -> tuple[Predictions, list[str] | None]:
    """Its baseline goes first. It is dropped where one of its systems was not run."""
    systems = predictions.hypotheses
    if not headline or len(systems.keys() & set(headline)) < 2:
        return predictions, None
    return replace(predictions, hypotheses={headline[0]: systems[headline[0]], **systems}), list(headline)


def _unseen_part(results: Results, predictions: Predictions, bootstrap: Bootstrap) -> list[Part]:
    """Counts the clips whose sentence was trained on, and makes room for the scores of the others."""
    if (seen := seen_rows(predictions)) is None:
        return []
    results["sentences_in_training"] = {"clips": int(seen.sum()), "share": 100 * float(seen.mean()), "without": None}
    if seen.all() or not seen.any():
        return []
    results["sentences_in_training"]["without"] = without = {
        "scores": {system: {} for system in predictions.hypotheses},
        "comparisons": [],
        "clips": int((~seen).sum()),
        "speakers": bootstrap.speakers_in(~seen),
        **{key: results[key] for key in ("normalizers", "measure")},
    }
    return [(without, ~seen)]


def _with_languages(
    scored: Scored, tagging: Tagging, normalizer: Normalizer, options: ScoringOptions, bootstrap: Bootstrap
) -> Scored:
    results = scored.results

    def as_scored(rows: list[Parsed], texts: list[str]) -> list[Parsed]:
        return relabelled(rows, texts, normalizer, results["measure"])

    listed = None
    if options.word_list:
        source = _word_list_source(scored, tagging)
        labels = label_words(scored.predictions, source, options.word_list)
        listed = source, as_scored(labels, scored.hypotheses[source])
    systems = {system: as_scored(rows, scored.hypotheses[system]) for system, rows in tagging.systems.items()}
    labelled = Labelled(as_scored(tagging.references, scored.references), systems, listed)
    words = {system: list(map(TOKENIZERS[results["measure"]], texts)) for system, texts in scored.hypotheses.items()}
    results["code_switching"] = score_switching(labelled, words, bootstrap)
    for name, rows in [*systems.items(), *([("The word list", listed[1])] if listed else [])]:
        used = {label for row in rows for label in row.languages if label}
        if foreign := sorted(used - {*results["code_switching"]["languages"]}):
            results["notes"].append(f"{name} gives labels that no reference has: {', '.join(foreign[:5])}.")
    return replace(scored, tagging=tagging, labelled=labelled)


def _word_list_source(scored: Scored, tagging: Tagging) -> str:
    """A plain system if there is one: the headline's, or else the best, so that the baseline is a strong one."""
    headline = scored.results["headline"] or ()
    return min(
        scored.hypotheses, key=lambda s: (s in tagging.systems, s not in headline, scored.counts[s].errors.sum())
    )


def score_standard_english(predictions: Predictions, options: ScoringOptions) -> Results:
    """For `results["regression"]`: by English rules, whatever the language of the main corpus."""
    names = [name for name in options.normalizers if isinstance(name, str) and name.endswith(("strict", "lenient"))]
    folds = [column for column in predictions.columns if column == "fold"]
    # Each fold's model decodes the same clips, as ID/fold1 and so on. Those rows are one clip, resampled together.
    _, clip_of = encode([re.sub(r"/fold\d+$", "", id) for id in predictions.ids or predictions.public_ids])
    shared = {name: getattr(options, name) for name in ("draws", "seed", "interval", "headline", "count_blank")}
    english = ScoringOptions(names or normalizers_for("en"), groups=folds, letters="none", language="en", **shared)
    results = _score(predictions, english, clip_of).results
    if clip_of.max() + 1 < len(clip_of):
        results["notes"].append("Each fold's model decodes the same clips, and their errors are pooled.")
    return results


def as_json(results: Results) -> str:
    return json.dumps(results, indent=1, ensure_ascii=False, allow_nan=False)


def _score_normalizer(
    parts: list[Part],
    predictions: Predictions,
    prepared: Normalized,
    normalizer: str,
    options: ScoringOptions,
    bootstrap: Bootstrap,
) -> Scored:
    """The first part is the whole."""
    results = parts[0][0]
    references, hypotheses = prepared
    if not any(references):
        raise InputError(f"The normaliser '{normalizer}' leaves no word of the references. Choose another.")
    leading, measure = normalizer == results["normalizers"][0], results["measure"]
    confusions: dict[str, Counter[str]] = {system: Counter() for system in hypotheses if leading}
    mixed = measure == "mer" or any(map(has_unspaced_script, hypotheses.values()))
    counts = {
        name: {
            system: count_errors(references, texts, name, confusions.get(system) if name == measure else None)
            for system, texts in hypotheses.items()
        }
        for name in ("wer", "cer", "mer")[: 3 if mixed else 2]
    }
    counts.setdefault("mer", counts["wer"])
    for part in parts:
        _add_scores(part, normalizer, counts, bootstrap)
    if leading:
        chosen = options.groups, options.crossed, options.bands
        results["groups"], notes = score_columns(predictions, *chosen, counts[measure], bootstrap)
        results["notes"] += notes
        results["confusions"] = {system: _most_frequent(found) for system, found in confusions.items()}
        results["loops"] = {}
        for system, texts in hypotheses.items():
            rows = looping_rows(references, texts, counts["cer"][system])
            results["loops"][system] = {"clips": len(rows), "ids": list(map(predictions.id, rows[:LISTED_LOOPS]))}
    return Scored(results, predictions, references, hypotheses, counts[measure])


def _add_scores(part: Part, normalizer: str, counts: Mapping[str, Mapping[str, Counts]], bootstrap: Bootstrap) -> None:
    results, rows = part
    measure = results["measure"]
    rates = {name: _rates(by_system, bootstrap, rows) for name, by_system in counts.items()}
    for system in results["scores"]:
        words, characters, units = (_totals(counts[name][system], rates[name][system], rows) for name in counts)
        results["scores"][system][normalizer] = {
            **{name: rates[name][system].value for name in counts},
            "words": words.pop("length"),
            **words,
            "characters": characters,
            "mixed": units,
        }
    comparisons = [
        {"baseline": baseline, "system": system, "normalizer": normalizer}
        | compare(rates[measure][baseline], rates[measure][system])
        for baseline, system in combinations(results["scores"], 2)
    ]
    judge(comparisons)
    results["comparisons"] += comparisons


def _rates(counts: Mapping[str, Counts], bootstrap: Bootstrap, rows: Any) -> dict[str, Estimate]:
    lengths = next(iter(counts.values())).length
    return dict(zip(counts, bootstrap.rates([count.errors for count in counts.values()], lengths, rows), strict=True))


def _totals(counts: Counts, rate: Estimate, rows: Any) -> dict[str, Any]:
    names = "length", "errors", "substitutions", "deletions", "insertions"
    return {**{name: int(getattr(counts, name)[rows].sum()) for name in names}, "ci": rate.interval(least=0)}


def _most_frequent(confusions: Counter[str]) -> list[dict[str, Any]]:
    return [
        dict(zip(("reference", "hypothesis", "count"), (*pair.split(" "), count), strict=True))
        for pair, count in confusions.most_common(CONFUSIONS)
    ]
