"""What a training and an evaluation share: settings, data, the folder, untuned models and scores."""

import platform
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from data_prep.clips import Clip
from data_prep.splits import count_speakers
from speechbrain_ext.brain import Columns, RecipeBrain
from speechbrain_ext.hardware import collection_paused
from speechbrain_ext.hparams import resolved
from speechbrain_ext.progress import clock, say
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.wording import BEFORE
from speechbrain_ext.runs import faults
from speechbrain_ext.runs.data import RunData
from speechbrain_ext.runs.folder import RunFolder
from speechbrain_ext.runs.identity import Identity, revisions, written_settings
from speechbrain_ext.runs.tracking import Trackers, check_trackers
from speechbrain_ext.scoring import score
from speechbrain_ext.scoring.paths import public_settings
from speechbrain_ext.scoring.results import Results, Scored, score_standard_english
from speechbrain_ext.scoring.word_list import WordLists
from speechbrain_ext.settings import conventions_of, load_settings, scoring_options
from speechbrain_ext.training import ranks

RECORDED_VERSIONS = ("manyvoices", "speechbrain", "torch", "transformers")
TESTED_AGAIN = (
    "that would be tested. Pass other recordings, or the manifests of a run with --folds 1: "
    "its manifests/fold1 as --corpus."
)
Outputs = dict[str, Any]
"""One model's work, as JSON holds it: the `Columns` of its `test` and of `standard` English."""


class Run:
    """Every process runs all of it. What only the first does is marked `on_main`."""

    trains: ClassVar[bool]

    def __init__(self, brain_class: type[RecipeBrain], yaml: str) -> None:
        """Checks the settings and the data, so that a fault in them shows before any work is done."""
        self.started = time.monotonic()
        self.brain_class, self.yaml = brain_class, yaml
        self.hparams = load_settings(yaml)
        self.check_settings()
        check_trackers(self.hparams)
        self.scoring = scoring_options(self.hparams)
        self.identity = Identity(written_settings(yaml), {})
        self.folder = RunFolder(Path(self.hparams["output_folder"]).expanduser())
        self.folder.check(self.identity)
        with collection_paused():
            self.data = ranks.on_main(RunData)(self.hparams, brain_class.labelled, self.trains)
        # One set for the targets, the choice of checkpoint and every score, so that a run has one WER.
        conventions = conventions_of(self.hparams, self.data.clips)
        self.scoring = replace(self.scoring, language=self.hparams["language"], **conventions.options)
        self.normalizers = conventions.normalizers(self.scoring.normalizers)
        self.normalizer = next(iter(self.normalizers.values()))
        for note in conventions.letter_notes():
            say(note)
        self.trackers = Trackers()
        self.notes: list[str] = list(self.data.caveats)
        self.training: list[dict[str, Any]] = []

    def check_settings(self) -> None:
        raise NotImplementedError

    def begin(self) -> None:
        """Load each model once, so that none fails late, and then `_start`."""
        raise NotImplementedError

    def work(self) -> Scored:
        raise NotImplementedError

    def run(self) -> Results:
        with faults.explained(self.hparams), self.folder, self.trackers:
            self.begin()
            if results := self.folder.finished_results():
                ending = "This run was finished before, and is left as it is"
            else:
                results = self._write_results(self.work())
                self.trackers.log_results(results)
                ending = f"Done in {clock(results['run']['seconds'])}"
            self.folder.finish()
        say(f"\n{formats.as_text(results, tables.main_tables(results))}\n")
        say(f"{ending}. See {'report.html and model/' if self.trains else 'report.html'} in {self.folder.path}")
        return results

    def _brain(self, name: str = "Training", **overrides: Any) -> RecipeBrain:
        return self.brain_class(
            load_settings(self.yaml, letters=self.scoring.letters, **overrides), self.data.clips, name
        )

    def _check_other_models(self) -> None:
        for model in self.hparams["other_models"].values():
            self._brain(base_model=model)

    def _start(self) -> None:
        self.revisions = ranks.on_main(revisions)(self.hparams)
        identity = replace(self.identity, contents=self.data.fingerprints | self.revisions)
        began = self.folder.start(identity, resolved(self.yaml))
        self.folder.write_manifests({"regression": self.data.standard})
        if not self.folder.finished_results():
            ranks.on_main(self.trackers.open)(self._settings, self.folder.path, began)

    def _untuned(self, system: str, **overrides: Any) -> Outputs:
        def decode() -> Outputs:
            brain = self._brain(**overrides)
            test = brain.predict(self.data.tested, "Untuned model")
            standard = self._standard(brain, "Untuned model") * len(self.data.folds)
            return {"test": {system: test}, "standard": {system: standard}}

        return self.folder.once(f"untuned {system}", decode)

    def _other_models(self) -> list[Outputs]:
        def decode(name: str, model: str) -> Outputs:
            return {"test": {name: self._brain(base_model=model).predict(self.data.tested, model)}, "standard": {}}

        others = self.hparams["other_models"].items()
        return [self.folder.once(f"other {name}", partial(decode, name, model)) for name, model in others]

    def _standard(self, brain: RecipeBrain, title: str) -> list[str]:
        return brain.predict(self.data.standard, f"{title}, standard English", "en")

    def _score_all(self, outputs: list[Outputs], word_list: WordLists | None = None) -> Scored:
        scored = self._score(self.data.tested, joined(found["test"] for found in outputs), word_list=word_list)
        if self.data.standard:
            standard = joined(found["standard"] for found in outputs)
            predictions = self.folder.predictions(self.data.standard_by_fold, standard)
            scored.results["regression"] = results = score_standard_english(predictions, self.scoring)
            self.folder.write_predictions(predictions, results["normalizers"][0], "regression_")
        return scored

    def _score_further(self, scored: Scored, name: str, outputs: Columns) -> None:
        further = self._score(self.data.further_tests[name], outputs, f"{name}_")
        scored.results.setdefault("tests", {})[name] = further.results

    def _score(
        self, clips: list[Clip], outputs: Columns, prefix: str = "", word_list: WordLists | None = None
    ) -> Scored:
        predictions = self.folder.predictions(clips, outputs)
        self.folder.write_predictions(predictions, self.normalizer, prefix)
        own = [name for name in predictions.hypotheses if name not in self.hparams["other_models"]]
        headline = None if BEFORE in outputs else (own[0], own[-1])
        return score(predictions, replace(self.scoring, word_list=word_list, headline=headline))

    @property
    def _settings(self) -> dict[str, Any]:
        """For results and trackers, which others get to see. `hyperparams.yaml` has the whole paths."""
        plain = str | int | float | list | dict | None
        settings = self.hparams | {"normalizers": list(self.normalizers)}  # which may be callables
        return public_settings({key: value for key, value in settings.items() if isinstance(value, plain)})

    def _write_results(self, scored: Scored) -> Results:
        scored.results["training"] = self.training
        scored.results["run"] = {
            "settings": self._settings,
            "seed": self.hparams["seed"],
            "speakers": count_speakers(self.data.clips),
            "versions": {name: version(name) for name in RECORDED_VERSIONS} | {"python": platform.python_version()},
            "revisions": self.revisions,
            "data_fingerprints": self.data.fingerprints,
            "processes": ranks.count(),
            "seconds": round(time.monotonic() - self.started),
        }
        self.folder.write_results(scored, self.hparams["embed_audio"])
        return scored.results


def joined(parts: Iterable[Columns]) -> Columns:
    """Side by side, and one fold's rows after another's."""
    columns: Columns = {}
    for part in parts:
        for name, values in part.items():
            columns.setdefault(name, []).extend(values)
    return columns
