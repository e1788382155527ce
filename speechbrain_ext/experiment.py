"""A whole training run: folds, the untuned model, scores and the final model."""

import signal
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

from data_prep.clips import Clip, Omission
from data_prep.counting import counted
from data_prep.errors import InputError, exit_on_user_errors
from data_prep.splits import speaker_caveats
from data_prep.summary import describe_omissions, size
from speechbrain_ext.brain import RecipeBrain
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.hparams import parse_command_line
from speechbrain_ext.progress import clock, console, quiet_libraries, say
from speechbrain_ext.reporting.wording import BEFORE
from speechbrain_ext.runs.base import TESTED_AGAIN, Outputs, Run
from speechbrain_ext.runs.evaluation import Evaluation
from speechbrain_ext.runs.folder import LEFT_OUT
from speechbrain_ext.runs.identity import written_settings
from speechbrain_ext.scoring import IN_TRAINING, sentences_in_training
from speechbrain_ext.scoring.results import Scored
from speechbrain_ext.training import ranks
from speechbrain_ext.training.history import Check

# The final model's time, as a share of a fold's: it is neither validated nor tested.
FINAL_MODEL_SHARE = 0.7
# Past this many clips, listing them would hold training up, so it comes after. The Brain passes unfit ones over.
LISTED_FIRST_UP_TO = 50_000


def run_recipe(brain_class: type[RecipeBrain], recipe_folder: Path) -> None:
    """A `train.py`'s main function."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exit_on_user_errors("Stopped. The same command goes on from where it was saved."):
        tune_cpu_memory()
        quiet_libraries()
        yaml = parse_command_line(sys.argv[1:], recipe_folder)
        with ranks.joined():
            console.quiet = ranks.rank() > 0
            make_run(brain_class, yaml).run()


def make_run(brain_class: type[RecipeBrain], yaml: str) -> Run:
    return (Evaluation if written_settings(yaml)["evaluate"] else Experiment)(brain_class, yaml)


class Experiment(Run):
    trains = True

    def check_settings(self) -> None:
        self.variants = self.brain_class.variants(self.hparams)
        self.saved_variant = list(self.variants)[-1]

    def begin(self) -> None:
        self._check_other_models()
        hparams, data = self.hparams, self.data
        brain = self._brain(**self.variants[self.saved_variant])
        tested = chain(data.further_clips, *(fold.test for fold in data.folds))
        if heard := sum(map(brain.has_learned_from, tested)):
            raise InputError(f"The model to start from was trained on {counted(heard, 'clip')} {TESTED_AGAIN}")
        self.untuned_settings = brain.untuned_settings()
        self.lists_first = len(data.clips) <= LISTED_FIRST_UP_TO
        self.untrainable = _untrainable(brain, data.clips) if self.lists_first else {}
        for fold in data.folds:
            _refuse_all_untrainable(brain, fold.train)
        self.notes = [*data.caveats, *brain.caveats(), *speaker_caveats(data.clips)]
        self._start()
        if self.lists_first:
            self._list_clips(self.untrainable)
        plan = f"{size(data.clips)}, {f'{len(data.folds)} folds' if len(data.folds) > 1 else 'one split'}"
        processes = f" in {ranks.count()} processes" * (ranks.count() > 1)
        hardware = f"{hparams['base_model']} on {hparams['device']}{processes}, training in {hparams['precision']}"
        say("\n".join([*data.notes, plan, hardware, *self.notes]))

    def work(self) -> Scored:
        trained, brain = self._train_folds()
        if not self.lists_first:
            self._list_clips(_untrainable(brain or self._brain(**self.variants[self.saved_variant]), self.data.clips))
        untuned = [self._untuned(BEFORE, **self.untuned_settings)] if self.brain_class.has_untuned_baseline else []
        scored = self._score_all([*untuned, *trained, *self._other_models(), self._seen()], self.data.word_lists)
        scored.results["notes"] += [*self.brain_class.conclusions(scored.results), *self.notes]
        self._write_results(scored)  # so that they outlive a failure of the last training
        brain = brain or self._final_model()
        self.folder.write_model(brain, scored.results)
        self._test_further(brain, scored)
        return scored

    def _seen(self) -> Outputs:
        """Which test sentences also occur in their fold's training."""
        texts = (([clip.text for clip in part] for part in (fold.train, fold.test)) for fold in self.data.folds)
        marks = [mark for train, test in texts for mark in sentences_in_training(train, test, self.normalizer)]
        return {"test": {IN_TRAINING: marks}, "standard": {}}

    def _list_clips(self, unfit: dict[str, str]) -> None:
        left_out = self.data.left_out + [
            Omission(clip.origin, clip.id, f"{unfit[clip.id]}, so tested whole but not trained on")
            for clip in self.data.clips
            if clip.id in unfit
        ]
        self.notes += describe_omissions(left_out, LEFT_OUT)
        self.folder.write_left_out(left_out)
        for number, fold in enumerate(self.data.folds, 1):
            parts = vars(replace(fold, train=_without(unfit, fold.train)))
            self.folder.write_manifests({f"fold{number}/{part}": clips for part, clips in parts.items()})

    def _train_folds(self) -> tuple[list[Outputs], RecipeBrain | None]:
        """With a single split, its model is the one to save."""
        folds, outputs, saved = self.data.folds, [], None
        for number in range(1, len(folds) + 1):
            for variant in self.variants:
                name = self._name(number, variant)
                if len(folds) == 1 and variant == self.saved_variant:
                    saved = self._fold_model(number, variant)
                outputs.append(self.folder.once(name, partial(self._test, number, variant, saved)))
                self.training.append(outputs[-1]["training"])
                if not saved:
                    self.folder.drop_checkpoints(name)
            if len(folds) > 1:
                pace = sum(found["seconds"] for found in outputs) / number
                left = clock(pace * (len(folds) - number + FINAL_MODEL_SHARE))
                say(f"Fold {number} of {len(folds)} is done; about {left} left in all.")
        return outputs, saved

    def _name(self, number: int, variant: str) -> str:
        name = f"Fold {number}" if len(self.data.folds) > 1 else "Training"
        return f"{name}, {variant}" if len(self.variants) > 1 else name

    def _test(self, number: int, variant: str, brain: RecipeBrain | None) -> Outputs:
        started, brain = time.monotonic(), brain or self._fold_model(number, variant)
        trained = time.monotonic()
        test = brain.test(self.data.folds[number - 1].test, f"{brain.name}, held-out clips", variant)
        record = _record(brain, variant, test_seconds=round(time.monotonic() - trained, 1))
        standard = {variant: self._standard(brain, brain.name)}
        return {"test": test, "standard": standard, "training": record, "seconds": time.monotonic() - started}

    def _fold_model(self, number: int, variant: str) -> RecipeBrain:
        """One that was trained before comes from its checkpoint."""
        fold = self.data.folds[number - 1]
        brain = self._train(self._name(number, variant), variant, fold.train, fold.valid)
        brain.finish(fold.train, [*fold.valid, *fold.test, *self.data.further_clips])
        return brain

    def _final_model(self) -> RecipeBrain:
        """On all speakers, with what was typically best in the folds."""
        folds = [run for run in self.training if run["system"] == self.saved_variant]
        steps = round(statistics.median(run["chosen_step"] for run in folds))
        brain = self._train("Final model", self.saved_variant, self.data.clips, steps=steps)
        brain.tuned = {key: statistics.median(run["tuned"][key] for run in folds) for key in folds[0]["tuned"]}
        brain.finish(self.data.clips, self.data.further_clips)
        self.training.append(_record(brain, self.saved_variant))
        return brain

    def _train(
        self, name: str, variant: str, train: list[Clip], valid: Sequence[Clip] = (), steps: int | None = None
    ) -> RecipeBrain:
        brain = self._brain(name, **self.variants[variant])
        brain.on_check, brain.checkpoint_folder = partial(self._report, brain), self.folder.checkpoints(name)
        brain.train(_without(self.untrainable, train), valid, steps)
        brain.on_check = lambda check: None  # or it would keep itself in memory
        return brain

    def _report(self, brain: RecipeBrain, check: Check) -> None:
        if self.folder.log_check(brain.name, check):
            self.trackers.log_check(brain.name, check)
        validation = "" if check.valid_wer is None else f", validation WER {check.valid_wer:.2f}"
        say(f"{brain.name}, step {check.step}: loss {check.train_loss:.3f}{validation}")

    def _test_further(self, brain: RecipeBrain, scored: Scored) -> None:
        for name, clips in self.data.further_tests.items():
            outputs = self.folder.once(f"test {name}", partial(brain.test, clips, name, self.saved_variant))
            self._score_further(scored, name, outputs)
        if clips := self.data.untranscribed:
            texts = brain.predict(clips, "Clips with no transcript")
            say(f"Transcripts for the test part are in {self.folder.write_transcripts(clips, texts)}")


def _untrainable(brain: RecipeBrain, clips: list[Clip]) -> dict[str, str]:
    """The reasons, by id."""
    own = {clip.id: reason for clip in ranks.share(clips) if (reason := brain.why_untrainable(clip))}
    return {id: reason for part in ranks.gathered(own) for id, reason in part.items()}


def _refuse_all_untrainable(brain: RecipeBrain, clips: list[Clip]) -> None:
    if all(map(brain.why_untrainable, clips)):
        why = " or ".join(sorted({brain.why_untrainable(clip) or "" for clip in clips}))
        raise InputError(f"Every training clip is {why}. Check the transcripts, or cut the clips shorter.")


def _without(ids: dict[str, str], clips: list[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.id not in ids] if ids else clips


def _record(brain: RecipeBrain, variant: str, **facts: float) -> Outputs:
    chosen = {"chosen_step": brain.history.best.step, "tuned": brain.tuned, **facts}
    return {"name": brain.name, "system": variant, **chosen, "checks": list(map(asdict, brain.history.checks))}
