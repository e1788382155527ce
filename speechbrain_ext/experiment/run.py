"""What a training and an evaluation share: settings, data, the folder, tests and scores."""

import platform
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.splits import count_speakers
from data_prep.tags import untagged
from speechbrain_ext.experiment import faults
from speechbrain_ext.experiment.command_line import AUTO, Settings
from speechbrain_ext.experiment.data import PARTS, RunData
from speechbrain_ext.experiment.folder import RunFolder
from speechbrain_ext.experiment.identity import Identity, revisions
from speechbrain_ext.experiment.recipe import Recipe
from speechbrain_ext.experiment.settings import plain_settings, scoring_options
from speechbrain_ext.experiment.testing import Columns, Tester, into_recordings, transcripts
from speechbrain_ext.experiment.tracking import Trackers, check_trackers
from speechbrain_ext.hardware import collection_paused
from speechbrain_ext.progress import clock, say
from speechbrain_ext.recipes import recipe_code
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.wording import BEFORE
from speechbrain_ext.scoring import Predictions, ScoringOptions, score
from speechbrain_ext.scoring.paths import public_settings
from speechbrain_ext.scoring.results import Results, Scored, score_standard_english
from speechbrain_ext.scoring.word_list import WordLists
from speechbrain_ext.storage.folder import find_model
from speechbrain_ext.training import distributed

RECORDED_VERSIONS = ("manyvoices", "speechbrain", "torch", "transformers")
Outputs = dict[str, Any]
"""One model's work, as JSON holds it: the `Columns` of its `test`, of `standard` English and of `joined` clips."""


class Run:
    """Every process runs all of it. What only the first does is marked `on_main`."""

    trains: ClassVar[bool]

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        """Checks the settings and the data, so that a fault in them shows before any work is done."""
        self.started, self.recipe, self.settings = time.monotonic(), recipe, settings
        self.hparams = hparams = plain_settings(settings, "transcriber")
        if manifests := [hparams[f"{part}_csv"] for part in PARTS if hparams[f"{part}_csv"]]:
            if settings.layer_of("corpus") >= (layer := max(settings.layer_of(f"{part}_csv") for part in PARTS)):
                raise InputError("Pass either a corpus, or train_csv, valid_csv and test_csv.")
            hparams["corpus"] = manifests[0]
            hparams["folds"] = None if settings.layer_of("folds") < layer else hparams["folds"]
        self.check_settings()
        check_trackers(hparams)
        scoring_options(hparams)
        self.identity, self.folder = Identity.of(settings), RunFolder(Path(hparams["output_folder"]))
        self.folder.check(self.identity)
        for model in hparams["other_models"].values():
            distributed.on_main(find_model)(model)
        with collection_paused():
            self.data = distributed.on_main(RunData)(hparams, recipe.label_clips, self.trains)
        # Only Whisper is told a language. For the others it is a label, which may be false of another corpus.
        is_other_corpus = max(map(settings.layer_of, ("corpus", "train_csv"))) > settings.layer_of("language")
        is_unknown = is_other_corpus and not settings.is_given("language") and hparams["corpus"] != "fleurs"
        if is_unknown and recipe.family in ("ctc", "llm"):
            hparams["language"] = AUTO
        self.trackers, self.notes, self.training = Trackers(), list(self.data.caveats), list[Outputs]()
        self.as_tested: dict[str, str] = {}

    def check_settings(self) -> None:
        raise NotImplementedError

    def work(self) -> Scored:
        raise NotImplementedError

    def run(self) -> Results:
        hparams = self.hparams
        with faults.explained(hparams), self.folder, self.trackers:
            self.revisions = distributed.on_main(revisions)(hparams)
            # Earlier releases tested clips that a model had learned, so their folds cannot be mixed with today's.
            known = {"the test folds": str(len(self.data.known))} if self.data.known and self.trains else {}
            identity = replace(self.identity, contents=self.data.fingerprints | self.revisions | known)
            began = self.folder.start(
                identity, self.settings.yaml, recipe_code(self.settings.recipe_folder, self.settings.yaml)
            )
            if results := self.folder.finished_results():
                ending = "This run was finished before, and is left as it is"
            else:
                place = {"output_folder": hparams["output_folder"]}
                self.train_logger = plain_settings(self.settings, "train_logger", **place)["train_logger"]
                self.trackers.open(self.train_logger, self._public_settings, self.folder.path, began)
                self.folder.write_manifest("regression", self.data.standard)
                results = self.write_results(self.work())
                self.trackers.log_results(results)
                ending = f"Done in {clock(results['run']['seconds'])}"
            self.folder.finish()
        say(f"\n{formats.as_text(results, tables.main_tables(results))}\n")
        say(f"{ending}. See {'report.html and model/' if self.trains else 'report.html'} in {self.folder.path}")
        return results

    @cached_property
    def scoring(self) -> ScoringOptions:
        """With the letters of the whole corpus, so that every test of the run is scored alike."""
        options = scoring_options(self.hparams)
        return replace(options, **options.conventions([clip.text for clip in self.data.clips]).options)

    @cached_property
    def normalizer(self) -> Any:
        return self.scoring.conventions(()).normalizer(self.scoring.normalizers[0])

    def test(self, tester: Tester, clips: list[Clip], system: str, joined_minutes: float) -> Outputs:
        """A tuned model's."""
        started, columns = time.monotonic(), self.recipe.test(tester, clips, system)
        outputs: Outputs = {
            "test": columns,
            "precision": tester.recognizer.precision,
            "test_seconds": time.monotonic() - started,
        }
        outputs["standard"] = {system: self._standard(tester)}
        if systems := [name for name in columns if not name.startswith("info_")]:
            outputs["system"] = system if system in columns else systems[-1]
            apart = dict(zip((clip.id for clip in clips), columns[outputs["system"]], strict=True))
            recordings = into_recordings(clips, joined_minutes)
            tester.title += ", joined"
            outputs["joined"] = {
                "ID": [f"{own[0].id} to {own[-1].id}" for own in recordings],
                "reference": [" ".join(clip.text for clip in own) for own in recordings],
                "apart": [" ".join(untagged(apart[clip.id]) for clip in own) for own in recordings],
                "joined": [transcript.text for transcript in tester.joined(recordings)],
            }
        return outputs

    def test_untuned(self, system: str, model: str, language: str, options: dict[str, Any], name: str) -> Outputs:
        """A Whisper is told the language, and decodes as the tuned model does."""

        def decode() -> Outputs:
            is_whisper = find_model(model).family in ("whisper", "adaln")
            tester = Tester(model, self.hparams, model, language, **options if is_whisper else {})
            test = transcripts(tester, self.data.tested, system)
            standard = {system: self._standard(tester) * len(self.data.folds)} if name == "untuned" else {}
            return {"test": test, "standard": standard}

        return self.folder.once(f"{name} {system}", decode)

    def test_other_models(self, language: str, options: dict[str, Any]) -> list[Outputs]:
        test = partial(self.test_untuned, language=language, options=options, name="other")
        return [test(system, model) for system, model in self.hparams["other_models"].items()]

    def _standard(self, tester: Tester) -> list[str]:
        return [transcript.text for transcript in tester(self.data.standard, language="en")]

    def score_all(self, outputs: list[Outputs], word_list: WordLists | None = None) -> Scored:
        scored = self._score(self.data.tested, stacked(found["test"] for found in outputs), word_list=word_list)
        if self.trains and self.hparams["other_models"]:
            scored.results["rivals"] = list(self.hparams["other_models"])
        if self.data.standard:
            predictions = self.folder.predictions(self.data.standard_by_fold, stacked(o["standard"] for o in outputs))
            scored.results["regression"] = results = score_standard_english(predictions, self.scoring)
            self._write_predictions(predictions, results["normalizers"][0], "regression_")
        if precisions := sorted({found["precision"] for found in outputs if "precision" in found}):
            self.as_tested["eval_precision"] = ",".join(precisions)
        return scored

    def score_joined(self, scored: Scored, system: str, outputs: Iterable[Outputs], prefix: str = "joined_") -> None:
        """The same clips apart and joined, with intervals over the recordings."""
        columns = stacked(found.get("joined", {}) for found in outputs)
        if ids := columns.pop("ID", None):
            predictions = Predictions(columns.pop("reference"), columns, ids=ids)
            self._write_predictions(predictions, self.normalizer, prefix)
            options = replace(self.scoring, normalizers=self.scoring.normalizers[:1], features=())
            scored.results.setdefault("long_recordings", {})[system] = score(predictions, options).results

    def score_further(self, scored: Scored, name: str, outputs: Columns) -> None:
        further = self._score(self.data.further_tests[name], outputs, f"{name}_")
        scored.results.setdefault("tests", {})[name] = further.results

    def _score(
        self, clips: list[Clip], outputs: Columns, prefix: str = "", word_list: WordLists | None = None
    ) -> Scored:
        predictions = self.folder.predictions(clips, outputs)
        self._write_predictions(predictions, self.normalizer, prefix)
        own = [name for name in predictions.hypotheses if name not in self.hparams["other_models"]]
        headline = None if BEFORE in outputs else (own[0], own[-1])
        return score(predictions, replace(self.scoring, word_list=word_list, headline=headline))

    def _write_predictions(self, predictions: Predictions, normalizer: Any, prefix: str) -> None:
        for system, wer in self.folder.write_predictions(predictions, normalizer, prefix).items():
            self.trackers.log_stats(prefix + system, {}, test_stats={"WER": wer})

    @property
    def _public_settings(self) -> dict[str, Any]:
        """For results and trackers, which others get to see. `hyperparams.yaml` has the whole paths."""
        names = list(scoring_options(self.hparams).conventions(()).normalizers(self.hparams["normalizers"]))
        settings = (self.hparams | self.as_tested | {"normalizers": names}).items()  # which may be callables
        return public_settings({key: v for key, v in settings if isinstance(v, str | int | float | list | dict | None)})

    def write_results(self, scored: Scored) -> Results:
        scored.results["training"] = self.training
        scored.results["run"] = {
            "settings": self._public_settings,
            "seed": self.hparams["seed"],
            "speakers": count_speakers(self.data.clips),
            "versions": {name: version(name) for name in RECORDED_VERSIONS} | {"python": platform.python_version()},
            "code": self.identity.code,
            "revisions": self.revisions,
            "data_fingerprints": self.data.fingerprints,
            "processes": distributed.world_size(),
            "seconds": round(time.monotonic() - self.started),
        }
        self.folder.write_results(scored, self.hparams["embed_audio"])
        return scored.results


def stacked(parts: Iterable[Columns]) -> Columns:
    """Side by side, and one fold's rows after another's."""
    columns: Columns = {}
    for part in parts:
        for name, values in part.items():
            columns.setdefault(name, []).extend(values)
    return columns
