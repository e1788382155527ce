"""Finished runs side by side: their systems on the clips that all of them tested, and the settings that differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from data_prep.counting import counted
from data_prep.errors import InputError, refuse
from data_prep.files import read_json, text_lines
from speechbrain_ext.scoring.accents import PREDICTED
from speechbrain_ext.scoring.paths import distinct_names, public_settings
from speechbrain_ext.scoring.prediction_tables import PREDICTIONS, read_predictions, table_path
from speechbrain_ext.scoring.predictions import AFTER, Predictions
from speechbrain_ext.scoring.seen_sentences import IN_TRAINING
from speechbrain_ext.text.normalizers import NORMALIZERS

SHOWN_DIGITS = 12
AS_IN_THE_RUN = ("normalizers", "letters", "language", "spoken_brackets", "draws", "seed", "interval")


@dataclass(frozen=True)
class Runs:
    predictions: Predictions
    headline: tuple[str, str] | None = None
    """Of two runs, the system that each one's own report is about."""
    results: Sequence[dict[str, Any]] = ()
    """Each run's `results.json`, or nothing where it is gone."""
    differences: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By setting, and then by run."""

    @property
    def options(self) -> dict[str, Any]:
        """The first run's own `ScoringOptions`, so that its figures are those of its report."""
        results = next(filter(None, self.results), {})
        bootstrap, settings = results.get("bootstrap", {}), results.get("run", {}).get("settings", {})
        found = results | bootstrap | {"interval": bootstrap.get("method"), "language": settings.get("language")}
        found["normalizers"] = [name for name in found.get("normalizers", ()) if name in NORMALIZERS] or None
        return {name: found[name] for name in AS_IN_THE_RUN if found.get(name) is not None}

    def unrepeated(self, equivalents_given: bool) -> list[str]:
        """Notes on what the runs were scored with that their results only name."""
        own = [name for found in self.results for name in found.get("normalizers", ()) if name not in NORMALIZERS]
        notes = [f"The run's own normaliser '{name}' is a function, and is left out." for name in dict.fromkeys(own)]
        had_equivalents = any(found.get("run", {}).get("settings", {}).get("equivalents") for found in self.results)
        if had_equivalents and not equivalents_given:
            notes.append("The run was scored with equivalent spellings. Pass that file as --equivalents.")
        return notes


def is_run(path: Path) -> bool:
    """Whether it is a run's folder, or a table as runs write them."""
    if path.is_dir() or path.suffix != ".csv":
        return path.is_dir()
    with text_lines(path) as file:
        return file.readline().replace(",spk_id,", ",").startswith("ID,reference,hyp_")


def read_runs(paths: Sequence[Path | str], systems: Sequence[str] = ()) -> Runs:
    """Each system is named `run/system`. One that every run has with the same transcripts is there once."""
    files = [table_path(Path(path)) for path in paths]
    tables = [read_predictions(file, hypotheses=systems) for file in files]
    results = [_results(file) for file in files]
    if len(files) == 1:
        headline = results[0].get("headline")
        return Runs(tables[0], tuple(headline) if headline and not systems else None, results, {})
    names = distinct_names([file.absolute().parent if file.name == PREDICTIONS else file for file in files])
    runs, notes = _on_shared_clips(dict(zip(names, tables, strict=True)))
    first, *others = runs.values()
    leading = {name: _leading_system(runs[name], found) for name, found in zip(names, results, strict=True)}
    hypotheses = {
        system: texts
        for system, texts in first.hypotheses.items()
        if system not in leading.values() and all(other.hypotheses.get(system) == texts for other in others)
    }
    own = [(name, system) for name, run in runs.items() for system in run.hypotheses if system not in hypotheses]
    hypotheses |= {f"{name}/{system}": runs[name].hypotheses[system] for name, system in own}
    sources = [source for source in first.sources if source["role"] != "system"]
    sources[1:1] = [
        {**source, "system": system if system in hypotheses else f"{name}/{system}"}
        for name, run in runs.items()
        for source in run.sources
        if (system := source["system"]) and (run is first or system not in hypotheses)
    ]
    predictions = replace(first, hypotheses=hypotheses, columns=_columns(runs), notes=notes, sources=sources)
    one, other, *more = (f"{name}/{system}" for name, system in leading.items())
    differences = _differences(dict(zip(names, results, strict=True)), notes)
    return Runs(replace(predictions, notes=notes), None if more else (one, other), results, differences)


def _results(predictions: Path) -> dict[str, Any]:
    file = predictions.with_name("results.json")
    return read_json(file) if predictions.name == PREDICTIONS and file.is_file() else {}


def _leading_system(run: Predictions, results: dict[str, Any]) -> str:
    named = [*reversed(results.get("headline") or ()), AFTER]
    return next((system for system in named if system in run.hypotheses), list(run.hypotheses)[-1])


def _on_shared_clips(runs: Mapping[str, Predictions]) -> tuple[dict[str, Predictions], list[str]]:
    rows = {name: {id: row for row, id in enumerate(run.ids)} for name, run in runs.items()}
    first, *others = runs
    shared = [id for id in rows[first] if all(id in rows[name] for name in others)]
    if not shared:
        raise InputError(
            f"The runs {', '.join(runs)} tested no clip with the same id. "
            "Test their models on one corpus with a recipe's --evaluate."
        )
    notes = [
        f"The runs are compared on the {counted(len(shared), 'clip')} that all of them tested; "
        + ", ".join(f"{name} has {len(own):,}" for name, own in rows.items())
        + "."
    ] * any(len(own) > len(shared) for own in rows.values())
    runs = {name: run.only([rows[name][id] for id in shared]) for name, run in runs.items()}
    for name in others:
        pairs = zip(shared, runs[first].references, runs[name].references, strict=True)
        differing = [f"{id}: {one!r} and {other!r}" for id, one, other in pairs if one != other]
        refuse(f"{first} and {name} have different references. Make them agree, or --evaluate both models:", differing)
    return runs, notes


def _columns(runs: Mapping[str, Predictions]) -> dict[str, Sequence[str]]:
    """What describes the clips is the first run's. What a run decided or predicted is its own."""
    first, *others = runs.values()
    columns = {name: cells for name, cells in first.columns.items() if not name.startswith("info_")}
    if any(other.columns.get("fold") != columns.get("fold") for other in others):
        columns.pop("fold", None)
    if all(IN_TRAINING in run.columns for run in runs.values()):
        marks = zip(*(run.columns[IN_TRAINING] for run in runs.values()), strict=True)
        columns[IN_TRAINING] = ["yes" if "yes" in each else "no" for each in marks]
    for name, run in runs.items():
        columns |= {f"{column}_{name}": cells for column, cells in run.columns.items() if column.startswith(PREDICTED)}
    return columns


def _differences(results: Mapping[str, dict[str, Any]], notes: list[str]) -> dict[str, dict[str, Any]]:
    facts = {name: _facts(found["run"]) for name, found in results.items() if "run" in found}
    if unknown := [name for name in results if name not in facts]:
        notes.append(
            f"The settings of {', '.join(unknown)} are not known: no results.json lies beside the predictions."
        )
    keys = dict.fromkeys(key for own in facts.values() for key in own if key != "output_folder")
    values = {key: {name: own.get(key) for name, own in facts.items()} for key in keys}
    differences = {key: public_settings(each) for key, each in values.items() if len(set(map(repr, each.values()))) > 1}
    if not unknown and not differences:
        notes.append("The runs have the same settings, data and versions.")
    return differences


def _facts(run: dict[str, Any]) -> dict[str, Any]:
    """Hashes tell files apart that have one name."""
    hashes = run.get("revisions", {}) | run.get("data_fingerprints", {})
    return {
        **run["settings"],
        **{f"contents of {key}": digest.removeprefix("sha256:")[:SHOWN_DIGITS] for key, digest in hashes.items()},
        **{f"version of {name}": version for name, version in run["versions"].items()},
    }
