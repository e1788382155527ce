"""A whole training run: each variant on each fold, the tests of what they saved, and the final model."""

import gc
import signal
import statistics
import sys
import time
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path

from speechbrain.dataio.dataset import FilteredSortedDynamicItemDataset

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError, exit_on_user_errors
from data_prep.files import read_text, write_text
from data_prep.reading import as_list
from data_prep.splits import Fold, speaker_caveats
from data_prep.summary import describe_omissions, size
from data_prep.tables import write_table
from speechbrain_ext.experiment.command_line import Settings, parse_command_line
from speechbrain_ext.experiment.data import PARTS
from speechbrain_ext.experiment.evaluation import Evaluation
from speechbrain_ext.experiment.folder import LEFT_OUT, SAVE, file_name, remove_folder, write_model
from speechbrain_ext.experiment.leaks import STARTING_POINTS, Learned
from speechbrain_ext.experiment.migration import migrate_checkpoints
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.run import Outputs, Run
from speechbrain_ext.experiment.settings import plain_settings
from speechbrain_ext.experiment.testing import Tester, decoding_options, transcripts
from speechbrain_ext.export.card import write_run_card
from speechbrain_ext.hardware import collection_paused, tune_cpu_memory
from speechbrain_ext.progress import clock, console, quiet_libraries, say
from speechbrain_ext.reporting.wording import BEFORE
from speechbrain_ext.scoring import IN_TRAINING, sentences_in_training
from speechbrain_ext.scoring.results import Scored
from speechbrain_ext.storage.folder import find_model, usual_seconds
from speechbrain_ext.text.normalizers import normalize_all
from speechbrain_ext.training import distributed
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Datasets, Reader
from speechbrain_ext.training.distributed import on_main

FINAL = "Final model"
# The final model's time, as a share of a fold's: it is neither validated nor tested.
FINAL_MODEL_SHARE = 0.7
# Past this many clips, listing those that do not fit would hold training up. The Brain passes them over.
LISTED_FIRST_UP_TO = 50_000


def run_recipe(recipe: Recipe, script: str) -> None:
    """A `train.py`'s main function."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exit_on_user_errors("Stopped. The same command goes on from where it was saved."):
        tune_cpu_memory()
        quiet_libraries()
        settings = parse_command_line(sys.argv[1:], Path(script).parent)
        with distributed.process_group(plain_settings(settings)["device"]):
            console.quiet = distributed.rank() > 0
            make_run(recipe, settings).run()


def make_run(recipe: Recipe, settings: Settings) -> Run:
    return (Evaluation if plain_settings(settings)["evaluate"] else Experiment)(recipe, settings)


class Experiment(Run):
    trains = True

    def check_settings(self) -> None:
        if not self.hparams["train_csv"] and (self.hparams["valid_csv"] or self.hparams["test_csv"]):
            raise InputError("valid_csv and test_csv need a train_csv too.")
        self.variants = self.recipe.variants(self.hparams)
        self.saved_variant = list(self.variants)[-1]
        self.unfit: dict[str, str] = {}

    def work(self) -> Scored:
        hparams, data, model = self.hparams, self.data, self.folder.path / "model"
        self.notes += speaker_caveats(data.clips)
        plan = f"{size(data.clips)}, {f'{len(data.folds)} folds' if len(data.folds) > 1 else 'one split'}"
        processes = f" in {distributed.world_size()} processes" * (distributed.world_size() > 1)
        hardware = f"{hparams['base_model']} on {hparams['device']}{processes}, training in {hparams['precision']}"
        say("\n".join([*data.notes, plan, hardware, *self.notes]))
        if len(self.variants) > 1 and not self.folder.saved(self._name(1, next(iter(self.variants)))):
            # A fault in the last variant should show before the first has trained.
            self._prepare(self._name(1, self.saved_variant), self.saved_variant, data.folds[0], "fold1")
        trained = self._train_folds()
        facts, options = trained[-1].get("facts", hparams), decoding_options(hparams)
        untuned = partial(self.test_untuned, BEFORE, facts["base_model"], facts["language"], options, "untuned")
        baseline = [untuned()] if self.recipe.has_untuned_baseline else []
        others = self.test_other_models(facts["language"], options)
        scored = self.score_all([*baseline, *trained, *others, self._seen()], data.word_lists)
        self.score_joined(scored, trained[-1].get("system", self.saved_variant), trained)
        scored.results["notes"] += [*self.recipe.conclusions(scored.results), *self.notes, *self._list_left_out()]
        if len(data.folds) > 1:
            self.write_results(scored)  # so that they outlive a failure of the last training
            self.training.append(
                self._train(FINAL, self.saved_variant, Fold(data.clips, [], []), "final", model)["training"]
            )
        on_main(write_run_card)(model, find_model(model).base_model, self.write_results(scored))
        self._test_further(model, scored)
        return scored

    def _train_folds(self) -> list[Outputs]:
        folds, outputs = self.data.folds, []
        for number in range(1, len(folds) + 1):
            for variant in self.variants:
                name = self._name(number, variant)
                is_kept = len(folds) == 1 and variant == self.saved_variant
                model = self.folder.path / "model" if is_kept else self.folder.path / SAVE / f"model-{file_name(name)}"
                train = partial(self._train, name, variant, folds[number - 1], f"fold{number}", model)
                outputs.append(self.folder.once(name, partial(self._test, name, number, variant, train, model)))
                if is_kept:
                    train()  # an earlier release tested a model before it saved it
                else:
                    remove_folder(model)
                self.training.append(outputs[-1]["training"])
                self._take_note(outputs[-1], variant)
            if len(folds) > 1:
                pace = sum(found["seconds"] for found in outputs) / number
                left = clock(pace * (len(folds) - number + FINAL_MODEL_SHARE))
                say(f"Fold {number} of {len(folds)} is done; about {left} left in all.")
        return outputs

    def _name(self, number: int, variant: str) -> str:
        name = f"Fold {number}" if len(self.data.folds) > 1 else "Training"
        return f"{name}, {variant}" if len(self.variants) > 1 else name

    def _take_note(self, outputs: Outputs, variant: str) -> None:
        """Of what a training found, now or before the run was stopped."""
        self.unfit |= outputs.get("unfit", {})
        if variant == self.saved_variant and len(self.training) <= len(self.variants):
            self.notes += outputs.get("notes", [])

    def _test(self, name: str, number: int, variant: str, train: partial[Outputs], model: Path) -> Outputs:
        started, trained = time.monotonic(), train()
        minutes = self.hparams["joined_minutes"] / len(self.data.folds) * (variant == self.saved_variant)
        outputs = self.test(
            Tester(model, self.hparams, f"{name}, test"), self.data.folds[number - 1].test, variant, minutes
        )
        trained["training"]["test_seconds"] = round(outputs.pop("test_seconds"), 1)
        return trained | outputs | {"seconds": time.monotonic() - started}

    def _train(self, name: str, variant: str, fold: Fold, manifests: str, model: Path) -> Outputs:
        """From the manifests to a saved model, unless that was done before."""

        def train() -> Outputs:
            brain = self._prepare(name, variant, fold, manifests)
            for note in [*brain.letter_notes, *brain.notes] if len(self.training) < len(self.variants) else ():
                say(note)
            steps, brain.on_check = None, self.trackers.log_check
            if name == FINAL:  # on all speakers, with what was typically best in the folds
                folds = [run for run in self.training if run["system"] == variant]
                steps = round(statistics.median(run["chosen_step"] for run in folds))
                brain.tuned = {key: statistics.median(run["tuned"][key] for run in folds) for key in folds[0]["tuned"]}
            lists_first = len(fold.train) <= LISTED_FIRST_UP_TO
            unfit = _drop_unfit(brain.datasets) if lists_first else {}
            brain.train(steps)
            unfit = unfit if lists_first else _drop_unfit(brain.datasets)
            clips = [clip for clip in fold.train if clip.id not in unfit]
            if unfit:
                self.folder.write_manifest(f"{manifests}/train", clips)
            record = on_main(self._save)(brain, variant, clips, model)
            return {"training": record, "unfit": unfit, "notes": brain.notes, "facts": brain.facts}

        trained = self.folder.once(f"trained {name}", train)
        remove_folder(self._checkpoints(name))
        gc.collect()  # a Brain refers to itself, and the next one needs its memory
        return trained

    def _save(self, brain: RecipeBrain, variant: str, clips: list[Clip], model: Path) -> Outputs:
        learned = Learned.of_clips(clips, self.data.is_split_by_speaker)
        inherited, _ = Learned.of_models(map(self.hparams.get, STARTING_POINTS))
        brain.facts["clip_seconds"] = usual_seconds([clip.duration for clip in clips])
        write_model(model, brain, learned | inherited)
        chosen = {"chosen_step": brain.history.best.step, "tuned": brain.tuned}
        return {"name": brain.name, "system": variant, **chosen, "checks": list(map(asdict, brain.history.checks))}

    def _checkpoints(self, name: str) -> Path:
        """A `save_folder` elsewhere may serve other runs too."""
        if (folder := Path(self.hparams["save_folder"])) != self.folder.path / SAVE:
            name += " " + self.folder.once("began", on_main(lambda: self.folder.run))["began"]
        return folder / file_name(name)

    def _prepare(self, name: str, variant: str, fold: Fold, manifests: str) -> RecipeBrain:
        """Nothing of the test part reaches it."""
        on_main((checkpoints := self._checkpoints(name)).mkdir)(parents=True, exist_ok=True)
        clips = self.data.clips if migrate_checkpoints(checkpoints) else fold.train
        with collection_paused():
            csvs = {f"{p}_csv": self.folder.write_manifest(f"{manifests}/{p}", vars(fold)[p]) for p in PARTS}
        own = {**csvs, "corpus_size": len(self.data.clips), "train_logger": None, **self._without_tested_text(fold)}
        brain = self.recipe.prepare(self.settings, self.hparams, own | self.variants[variant], clips, name)
        brain.checkpointer.checkpoints_dir, brain.hparams.train_logger = checkpoints, self.train_logger
        return brain

    def _without_tested_text(self, fold: Fold) -> Hparams:
        """A book that the test prompts were read from must not reach the language model."""
        if not (files := as_list(self.hparams.get("lm_text"))):
            return {}
        lines = [line for file in files for line in read_text(Path(file).expanduser()).splitlines()]
        tested = [clip.text for clip in chain(fold.test, *self.data.further_tests.values())]
        unseen = set(normalize_all("tone_insensitive", tested))
        pairs = zip(lines, normalize_all("tone_insensitive", lines), strict=True)
        file = self.folder.path / SAVE / ".lm_text.partial"
        on_main(write_text)(file, "\n".join(line for line, bare in pairs if bare not in unseen))
        return {"lm_text": [str(file)]}

    def _seen(self) -> Outputs:
        """Which test sentences also occur in their fold's training, or in that of the model that it started from."""
        marks: list[str] = []
        for fold in self.data.folds:
            trained, tested = ([clip.text for clip in part] for part in (fold.train, fold.test))
            own = sentences_in_training(trained, tested, self.normalizer)
            known = self.data.learned.knows_sentences(fold.test)
            marks += ["yes" if is_known else mark for mark, is_known in zip(own, known, strict=True)]
        return {"test": {IN_TRAINING: marks}, "standard": {}}

    def _list_left_out(self) -> list[str]:
        unfit = (clip for clip in self.data.clips if clip.id in self.unfit)
        own = [Omission(c.origin, c.id, f"{self.unfit[c.id]}, so tested whole but not trained on") for c in unfit]
        self.folder.write_left_out(self.data.left_out + own)
        return describe_omissions(self.data.left_out + own, LEFT_OUT)

    def _test_further(self, model: Path, scored: Scored) -> None:
        if not (self.data.further_tests or self.data.untranscribed):
            return
        tester = Tester(model, self.hparams, "Further tests")
        for name, clips in self.data.further_tests.items():
            outputs = self.folder.once(f"test {name}", partial(self.recipe.test, tester, clips, self.saved_variant))
            self.score_further(scored, name, outputs)
        if clips := self.data.untranscribed:
            table = {"ID": [clip.id for clip in clips], **transcripts(tester, clips, "text")}
            on_main(write_table)(path := self.folder.path / "untranscribed.csv", table)
            say(f"Transcripts for the test part are in {path}")


def _drop_unfit(datasets: Datasets) -> dict[str, str]:
    """From the training set. Returns the reasons, by id."""
    reader, ids = Reader(datasets["train"]), datasets["train"].data_ids
    unfit = {id: reason for index, id in enumerate(ids) if (reason := reader.why_unfit(index))}
    if len(unfit) == len(ids):
        why = " or ".join(sorted(set(unfit.values())))
        raise InputError(f"Every training clip is {why}. Check the transcripts, or cut the clips shorter.")
    datasets["train"] = FilteredSortedDynamicItemDataset(reader.dataset, [id for id in ids if id not in unfit])
    return unfit
