"""A whole run: corpus, folds, the untuned model, training, scores and the final model."""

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
from data_prep.corpus import read_corpus
from data_prep.errors import InputError, exit_on_user_errors
from data_prep.reading import ReadOptions
from data_prep.splits import make_folds, sample_across_speakers, speaker_caveats
from data_prep.summary import describe_omissions, size
from speechbrain_ext.brain import Check, RecipeBrain
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.hparams import parse_command_line, resolved
from speechbrain_ext.progress import clock, quiet_libraries, say
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.run_folder import LEFT_OUT, RunFolder
from speechbrain_ext.scoring import score
from speechbrain_ext.scoring.results import Results, Scored, score_standard_english
from speechbrain_ext.settings import load_settings, scoring_options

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
        self.hparams = hparams = load_settings(yaml)
        self.scoring = scoring_options(hparams)
        self.folder = RunFolder(Path(hparams["output_folder"]).expanduser())
        say(f"Reading {hparams['corpus']}")
        self.corpus = read_corpus(hparams["corpus"], ReadOptions.of(hparams))
        self.clips, self.left_out = self.corpus.clips, list(self.corpus.left_out)
        self.standard = self._read_standard_english()
        self.folds = make_folds(self.clips, *(hparams[key] for key in ("folds", "seed", "stratify_by", "split_by")))
        self.untrainable: set[str] = set()
        self.notes: list[str] = []
        self.training: list[dict[str, Any]] = []

    def run(self) -> Results:
        tested = [clip for number, fold in enumerate(self.folds, 1) for clip in self._in_fold(fold.test, number)]
        others, standard_before = self._decode_untuned(tested)
        after, standard_after, standard_rows = [], [], []
        several, folds_started = len(self.folds) > 1, time.monotonic()
        for number, fold in enumerate(self.folds, 1):
            name = f"Fold {number}" if several else "Training"
            brain = self._train(name, fold.train, fold.valid)
            after += brain.predict(fold.test, f"{name}, held-out clips")
            standard_after += brain.predict(self.standard, f"{name}, standard English", "en")
            standard_rows += self._in_fold(self.standard, number, rename=True)
            if several:
                del brain  # before the next model loads
                left = (time.monotonic() - folds_started) / number * (len(self.folds) - number + FINAL_MODEL_SHARE)
                say(f"Fold {number} of {len(self.folds)} is done; about {clock(left)} left in all.")
        scored = self._score(tested, {BEFORE: others.pop(BEFORE), AFTER: after, **others})
        if self.standard:
            self._score_standard(
                scored, standard_rows, {BEFORE: standard_before * len(self.folds), AFTER: standard_after}
            )
        self._write_results(scored)  # so that they outlive a failure of the last training
        if several:
            steps = round(statistics.median(run["chosen_step"] for run in self.training))
            brain = self._train("Final model", self.clips, steps=steps)
        self.folder.write_model(brain.save_model, scored.results, self.hparams)
        results = self._write_results(scored)
        say(f"\n{formats.as_text(results, tables.main_tables(results))}\n")
        say(f"Done in {clock(results['run']['seconds'])}. See report.html and model/ in {self.folder.path}")
        return results

    def _read_standard_english(self) -> list[Clip]:
        source, skip = self.hparams["regression_corpus"], "--regression_corpus null skips the standard-English check."
        if source is None:
            return []
        say(f"Reading {source}")
        try:
            options = ReadOptions(own_split=False, skip_problems=self.hparams["skip_problems"])
            corpus = read_corpus(source, options, "--regression_corpus")
        except InputError as error:
            raise InputError(f"{error}\n{skip}") from error
        if {(clip.wav, clip.segment) for clip in corpus.clips} & {(clip.wav, clip.segment) for clip in self.clips}:
            raise InputError(f"{source} shares audio with the corpus that is trained on, so it checks nothing. {skip}")
        self.left_out += corpus.left_out
        return sample_across_speakers(corpus.clips, self.hparams["regression_clips"], self.hparams["seed"])

    def _in_fold(self, clips: list[Clip], number: int, rename: bool = False) -> list[Clip]:
        if len(self.folds) == 1:
            return clips
        suffix = f"/fold{number}" if rename else ""
        return [replace(clip, id=clip.id + suffix, groups={"fold": str(number), **clip.groups}) for clip in clips]

    def _decode_untuned(self, tested: list[Clip]) -> tuple[dict[str, list[str]], list[str]]:
        """Each untuned model's transcripts of the test clips, and the base model's of standard English."""
        brain = self.brain_class(self.hparams, self.clips)
        self._start(brain)
        hypotheses = {BEFORE: brain.predict(tested, "Untuned model")}
        standard = brain.predict(self.standard, "Untuned model, standard English", "en")
        for name, model in self.hparams["other_models"].items():
            del brain
            brain = self.brain_class(load_settings(self.yaml, base_model=model), self.clips)
            hypotheses[name] = brain.predict(tested, model)
        return hypotheses, standard

    def _start(self, brain: RecipeBrain) -> None:
        hparams = self.hparams
        unfit = [(clip, reason) for clip in self.clips if (reason := brain.why_untrainable(clip))]
        self.untrainable = {clip.id for clip, _ in unfit}
        folds = [replace(fold, train=self._trainable(fold.train)) for fold in self.folds]
        if not all(fold.train for fold in folds):
            reasons = " or ".join(sorted({reason for _, reason in unfit}))
            raise InputError(f"Every training clip is {reasons}. Cut the recordings into shorter clips.")
        self.left_out += [
            Omission(c.origin, c.id, f"{reason}, so tested whole but not trained on") for c, reason in unfit
        ]
        self.notes = [*brain.caveats(), *speaker_caveats(self.clips), *describe_omissions(self.left_out, LEFT_OUT)]
        manifests = {f"fold{n}/{part}": clips for n, fold in enumerate(folds, 1) for part, clips in vars(fold).items()}
        self.folder.start(resolved(self.yaml), {**manifests, "regression": self.standard}, self.left_out)
        plan = f"{size(self.clips)}, {f'{len(folds)} folds' if len(folds) > 1 else 'one split'}"
        hardware = f"{hparams['base_model']} on {hparams['device']}, training in {hparams['precision']}"
        say("\n".join([*self.corpus.notes, plan, hardware, *self.notes]))

    def _trainable(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip.id not in self.untrainable]

    def _train(self, name: str, train: list[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> RecipeBrain:
        def report(check: Check) -> None:
            self.folder.log_check(name, check)
            validation = "" if check.valid_wer is None else f", validation WER {check.valid_wer:.2f}"
            say(f"{name}, step {check.step}: loss {check.train_loss:.3f}{validation}")

        brain = self.brain_class(self.hparams, self.clips, name)
        brain.on_check = report
        history = brain.train(self._trainable(train), valid, steps)
        self.training.append({"name": name, "chosen_step": history.best.step, **asdict(history)})
        return brain

    def _score(self, clips: list[Clip], hypotheses: dict[str, list[str]]) -> Scored:
        predictions = self.folder.predictions(clips, hypotheses)
        self.folder.write_predictions(predictions, self.scoring.normalizers[0])
        scored = score(predictions, self.scoring)
        scored.results["notes"] += self.notes
        return scored

    def _score_standard(self, scored: Scored, clips: list[Clip], hypotheses: dict[str, list[str]]) -> None:
        predictions = self.folder.predictions(clips, hypotheses)
        scored.results["regression"] = results = score_standard_english(predictions, self.scoring)
        self.folder.write_predictions(predictions, results["normalizers"][0], "regression_")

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
