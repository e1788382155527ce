"""A whole run: folds, the untuned model, training, scores and the final model."""

import os
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from data_prep.clips import Clip, Omission
from data_prep.counting import counted
from data_prep.errors import InputError, exit_on_user_errors
from data_prep.splits import speaker_caveats
from data_prep.summary import describe_omissions, size
from speechbrain_ext.brain import Columns, RecipeBrain
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.history import Check
from speechbrain_ext.hparams import parse_command_line, resolved
from speechbrain_ext.progress import clock, quiet_libraries, say
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.run_data import RunData
from speechbrain_ext.run_folder import LEFT_OUT, RunFolder
from speechbrain_ext.scoring import score
from speechbrain_ext.scoring.results import Results, Scored, score_standard_english
from speechbrain_ext.scoring.word_list import WordLists
from speechbrain_ext.settings import load_settings, scoring_options, system_names

# The final model's time, as a share of a fold's: it is neither validated nor tested.
FINAL_MODEL_SHARE = 0.7
RECORDED_VERSIONS = ("manyvoices", "speechbrain", "torch", "transformers")


def run_recipe(brain_class: type[RecipeBrain], recipe_folder: Path) -> None:
    """A `train.py`'s main function."""
    with exit_on_user_errors():
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise InputError("Recipes run in one process. Start this one with python, not torchrun.")
        tune_cpu_memory()
        quiet_libraries()
        Experiment(brain_class, parse_command_line(sys.argv[1:], recipe_folder)).run()


class Experiment:
    def __init__(self, brain_class: type[RecipeBrain], yaml: str) -> None:
        """Checks the settings and the data, so that a fault in them shows before any work is done."""
        self.started = time.monotonic()
        self.brain_class, self.yaml = brain_class, yaml
        self.hparams = load_settings(yaml)
        self.variants = brain_class.variants(self.hparams)
        self.saved_variant = list(self.variants)[-1]
        self.scoring = scoring_options(self.hparams)
        self.folder = RunFolder(Path(self.hparams["output_folder"]).expanduser())
        self.data = RunData(self.hparams, brain_class.labelled)
        self.untrainable: set[str] = set()
        self.notes: list[str] = []
        self.training: list[dict[str, Any]] = []
        self.outputs: Columns = {}
        self.standard_outputs: Columns = {}

    def run(self) -> Results:
        results = self._write_results(self._evaluate() if self.hparams.get("evaluate") else self._train_and_test())
        say(f"\n{formats.as_text(results, tables.main_tables(results))}\n")
        made = "report.html and model/" if self.training else "report.html"
        say(f"Done in {clock(results['run']['seconds'])}. See {made} in {self.folder.path}")
        return results

    def _evaluate(self) -> Scored:
        """Finished models, each opened as the recipe's `start_from`, beside their untuned base."""
        models, tested = system_names(self.hparams["evaluate"]), self.data.tested
        bases = dict.fromkeys(
            self._with_unheard_test(start_from=folder).hparams.base_model for folder in models.values()
        )
        self.folder.start(resolved(self.yaml), {"test": tested}, self.data.left_out)
        for name, base in system_names(list(bases)).items():
            untuned = self._brain(start_from=None, base_model=base).predict(tested, "Untuned model")
            self.outputs[f"{BEFORE}_{name}" if self.outputs else BEFORE] = untuned
        for name, folder in models.items():
            self.outputs |= self._brain(start_from=folder).test(tested, name, name if len(models) > 1 else AFTER)
        return self._score(tested, self.outputs)

    def _train_and_test(self) -> Scored:
        other_models = self._begin()
        brain = self._train_folds()
        scored = self._score(self.data.tested, self.outputs | other_models, word_list=self.data.word_lists)
        scored.results["notes"] += [*self.brain_class.conclusions(scored.results), *self.notes]
        self._score_standard(scored)
        self._write_results(scored)  # so that they outlive a failure of the last training
        brain = brain or self._train_final_model()
        self.folder.write_model(brain, scored.results)
        self._test_further(brain, scored.results)
        return scored

    def _brain(self, name: str = "Training", **overrides: Any) -> RecipeBrain:
        return self.brain_class(load_settings(self.yaml, **overrides), self.data.clips, name)

    def _with_unheard_test(self, **overrides: Any) -> RecipeBrain:
        brain = self._brain(**overrides)
        if heard := sum(map(brain.has_learned_from, self.data.tested + self.data.further_clips)):
            raise InputError(
                f"{brain.hparams.start_from} was trained on {counted(heard, 'clip')} that would be tested. Pass other "
                "recordings, or the manifests of a run with --folds 1: its manifests/fold1 as --corpus."
            )
        return brain

    def _begin(self) -> Columns:
        """Start the folder and decode with the base model. Returns the other untuned models' transcripts."""
        brain, data = self._with_unheard_test(**self.variants[self.saved_variant]), self.data
        self._start_folder(brain)
        if brain.has_untuned_baseline:
            if self.hparams.get("start_from"):
                brain = self._brain(start_from=None, base_model=brain.hparams.base_model)
            self.outputs[BEFORE] = brain.predict(data.tested, "Untuned model")
            standard = brain.predict(data.standard, "Untuned model, standard English", "en")
            self.standard_outputs[BEFORE] = standard * len(data.folds)
        del brain  # before the next model loads
        others = self.hparams["other_models"].items()
        return {name: self._brain(base_model=model).predict(data.tested, model) for name, model in others}

    def _start_folder(self, brain: RecipeBrain) -> None:
        hparams, data = self.hparams, self.data
        unfit = [(clip, reason) for clip in data.clips if (reason := brain.why_untrainable(clip))]
        self.untrainable = {clip.id for clip, _ in unfit}
        folds = [replace(fold, train=self._trainable(fold.train)) for fold in data.folds]
        if not all(fold.train for fold in folds):
            reasons = " or ".join(sorted({reason for _, reason in unfit}))
            raise InputError(f"Every training clip is {reasons}. Check the transcripts, or cut the clips shorter.")
        left_out = data.left_out + [
            Omission(clip.origin, clip.id, f"{reason}, so tested whole but not trained on") for clip, reason in unfit
        ]
        self.notes = [*brain.caveats(), *speaker_caveats(data.clips), *describe_omissions(left_out, LEFT_OUT)]
        manifests = {f"fold{n}/{part}": clips for n, fold in enumerate(folds, 1) for part, clips in vars(fold).items()}
        self.folder.start(resolved(self.yaml), {**manifests, "regression": data.standard}, left_out)
        plan = f"{size(data.clips)}, {f'{len(folds)} folds' if len(folds) > 1 else 'one split'}"
        hardware = f"{hparams['base_model']} on {hparams['device']}, training in {hparams['precision']}"
        say("\n".join([*data.notes, plan, hardware, *self.notes]))

    def _trainable(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip.id not in self.untrainable]

    def _train_folds(self) -> RecipeBrain | None:
        """With a single split, its model is the one to save."""
        folds, started = self.data.folds, time.monotonic()
        for number, fold in enumerate(folds, 1):
            for variant in self.variants:
                brain = None  # before the next model loads
                name = f"Fold {number}" if len(folds) > 1 else "Training"
                name += f", {variant}" if len(self.variants) > 1 else ""
                brain = self._train(name, variant, fold.train, fold.valid)
                brain.finish(fold.train, [*fold.valid, *fold.test, *self.data.further_clips])
                self._test(brain, variant, fold.test)
            if len(folds) > 1:
                left = (time.monotonic() - started) / number * (len(folds) - number + FINAL_MODEL_SHARE)
                say(f"Fold {number} of {len(folds)} is done; about {clock(left)} left in all.")
        return brain if len(folds) == 1 else None

    def _test(self, brain: RecipeBrain, variant: str, clips: list[Clip]) -> None:
        started = time.monotonic()
        for column, values in brain.test(clips, f"{brain.name}, held-out clips", variant).items():
            self.outputs.setdefault(column, []).extend(values)
        self._record(brain, variant, test_seconds=round(time.monotonic() - started, 1))
        standard = brain.predict(self.data.standard, f"{brain.name}, standard English", "en")
        self.standard_outputs.setdefault(variant, []).extend(standard)

    def _train_final_model(self) -> RecipeBrain:
        """On all speakers, with what was typically best in the folds."""
        folds = [run for run in self.training if run["system"] == self.saved_variant]
        steps = round(statistics.median(run["chosen_step"] for run in folds))
        brain = self._train("Final model", self.saved_variant, self.data.clips, steps=steps)
        brain.tuned = {key: statistics.median(run["tuned"][key] for run in folds) for key in folds[0]["tuned"]}
        brain.finish(self.data.clips, self.data.further_clips)
        self._record(brain, self.saved_variant)
        return brain

    def _train(
        self, name: str, variant: str, train: list[Clip], valid: Sequence[Clip] = (), steps: int | None = None
    ) -> RecipeBrain:
        def report(check: Check) -> None:
            self.folder.log_check(brain.name, check)
            validation = "" if check.valid_wer is None else f", validation WER {check.valid_wer:.2f}"
            say(f"{brain.name}, step {check.step}: loss {check.train_loss:.3f}{validation}")

        brain = self._brain(name, **self.variants[variant])
        brain.on_check = report
        brain.train(self._trainable(train), valid, steps)
        return brain

    def _record(self, brain: RecipeBrain, variant: str, **facts: float) -> None:
        chosen = {"chosen_step": brain.history.best.step, "tuned": brain.tuned, **facts}
        self.training.append({"name": brain.name, "system": variant, **chosen, **asdict(brain.history)})

    def _score(
        self, clips: list[Clip], outputs: Columns, prefix: str = "", word_list: WordLists | None = None
    ) -> Scored:
        predictions = self.folder.predictions(clips, outputs)
        self.folder.write_predictions(predictions, self.scoring.normalizers[0], prefix)
        own = [name for name in predictions.hypotheses if name not in self.hparams["other_models"]]
        headline = None if BEFORE in outputs else (own[0], own[-1])
        return score(predictions, replace(self.scoring, word_list=word_list, headline=headline))

    def _score_standard(self, scored: Scored) -> None:
        if self.data.standard:
            predictions = self.folder.predictions(self.data.standard_by_fold, self.standard_outputs)
            scored.results["regression"] = results = score_standard_english(predictions, self.scoring)
            self.folder.write_predictions(predictions, results["normalizers"][0], "regression_")

    def _test_further(self, brain: RecipeBrain, results: Results) -> None:
        for name, clips in self.data.further_tests.items():
            outputs = brain.test(clips, name, self.saved_variant)
            results.setdefault("tests", {})[name] = self._score(clips, outputs, f"{name}_").results
        if clips := self.data.untranscribed:
            texts = brain.predict(clips, "Clips with no transcript")
            say(f"Transcripts for the test part are in {self.folder.write_transcripts(clips, texts)}")

    def _write_results(self, scored: Scored) -> Results:
        scored.results["training"] = self.training
        scored.results["run"] = {
            "settings": {
                k: v for k, v in self.hparams.items() if isinstance(v, str | int | float | list | dict | None)
            },
            "versions": {name: version(name) for name in RECORDED_VERSIONS},
            "seconds": round(time.monotonic() - self.started),
        }
        self.folder.write_results(scored, self.hparams["embed_audio"])
        return scored.results
