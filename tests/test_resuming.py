import itertools
import os
import random
import resource
import shutil
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import RECIPE, RECIPES, WHISPER, make_brain, run_experiment, write_noise
from processes import before, differences, run, signal_at, succeed
from speechbrain.utils.checkpoints import Checkpointer

from data_prep import files
from data_prep.errors import InputError
from speechbrain_ext.experiment import faults, testing
from speechbrain_ext.experiment.folder import RunFolder
from speechbrain_ext.experiment.identity import Identity
from speechbrain_ext.recipes import copy_recipe
from speechbrain_ext.scoring import read_predictions
from speechbrain_ext.training import checkpoints
from speechbrain_ext.training.brain import RecipeBrain


def test_ctrl_c_saves_a_recipes_own_state_and_every_random_draw_comes_again(random_whisper, demo_clips, tmp_path):
    def trained(folder, stop_at=None):
        options = {"base_model": random_whisper, "batch_size": 1, "max_steps": 3, "fold_padding": True}
        brain, total = make_brain(WHISPER, demo_clips[:2], "reference", **options), torch.nn.Linear(1, 1)
        brain.checkpointer = Checkpointer(folder, {"brain": brain, "total": total})

        def on_fit_batch_end(batch, outputs, loss, should_step):
            total.bias.data += loss + random.random() + np.random.rand() + torch.rand(())
            if brain.optimizer_step == stop_at:
                signal.raise_signal(signal.SIGINT)

        brain.on_fit_batch_end = on_fit_batch_end
        brain.train()
        return brain.history, total.bias.item(), brain.trained.weights

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", stop_at=1)
    resumed, whole = trained(tmp_path / "broken", stop_at=1), trained(tmp_path / "whole")
    assert resumed[:2] == whole[:2] and all(map(torch.equal, resumed[2], whole[2], strict=True))
    os.truncate(*tmp_path.glob("broken/CKPT*/weights.ckpt"), 1000)
    with pytest.raises(InputError, match="is damaged"):
        trained(tmp_path / "broken")


def test_a_folder_serves_one_run_at_a_time_and_only_the_run_that_saved_work_in_it(tmp_path):
    def start(**settings):
        with RunFolder(tmp_path) as folder:
            folder.start(Identity(settings, {}), "", {})
            return folder.once("work", lambda: settings)

    with RunFolder(tmp_path) as first:
        first.start(Identity({"lr": 1}, {}), "", {})
        with pytest.raises(InputError, match="Another run"):
            start(lr=1)
    assert start(lr=2) == start(lr=2) == {"lr": 2}
    with pytest.raises(InputError, match="lr was 2 and is now 3"):
        start(lr=3)
    (tmp_path / "run.json").unlink()
    with pytest.raises(InputError, match="already holds files"):
        start(lr=2)


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**60, dtype=torch.uint8), lambda: np.empty(2**60, np.uint8)])
def test_a_lack_of_memory_names_the_settings_that_help(allocate):
    hparams = {"device": "cpu", "seconds_per_pass": 80, "eval_batch_size": 1, "gradient_checkpointing": False}
    advice = "Out of memory on cpu. Add --seconds_per_pass 40 --gradient_checkpointing to"
    with pytest.raises(InputError, match=advice), faults.explained(hparams):
        allocate()


def test_a_last_step_that_ruins_the_weights_is_no_success(random_whisper, demo_clips):
    brain = make_brain(WHISPER, demo_clips, "reference", base_model=random_whisper, batch_size=1, max_steps=1)
    brain.whisper.model.model.encoder.conv1.weight.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(InputError, match=r"weight is not a number.*lower --lr"):
        brain.train()


def kill_at(moment, log):
    """SIGKILL at one of the steps, evaluations, writes and deletions. A file that is being written is cut in half."""
    moments = itertools.count(1)

    def count(kind, subject, *_):
        if kind == "delete" and not Path(subject).is_dir():
            return
        if next(moments) == moment:
            if kind == "write":
                os.truncate(subject, subject.stat().st_size // 2)
            log.write_text("checkpoint" if kind == "write" and subject.suffix == ".ckpt" else kind)
            os.kill(os.getpid(), signal.SIGKILL)

    before(RecipeBrain, "optimizers_step", partial(count, "step"))
    before(RecipeBrain, "evaluate_batch", partial(count, "evaluation"))
    before(testing.Tester, "joined", partial(count, "evaluation"))
    before(checkpoints, "flush_to_disk", lambda file: file.stem != "weights" or count("write", file))
    before(files, "flush_to_disk", partial(count, "write"))
    before(shutil, "rmtree", partial(count, "delete"))


@pytest.mark.slow
def test_twenty_kills_lose_nothing(toy_options, tmp_path):
    options = toy_options[WHISPER] | {"folds": 2, "checkpoint_minutes": 0, "device": "cpu", "patience": 1}
    options |= {"max_steps": 6, "regression_corpus": "synthetic_demo", "regression_clips": 2}
    succeed(WHISPER, options | {"output_folder": tmp_path / "whole"})
    generator, kills, folder = random.Random(0), [], tmp_path / "killed"
    while len(kills) < 20 or folder.exists():
        moment = generator.randint(1, 22) if len(kills) < 20 else 0
        ended = run(WHISPER, options | {"output_folder": folder}, partial(kill_at, moment, tmp_path / "kind"))
        assert ended.code in (0, -signal.SIGKILL), ended.output
        assert len(list(folder.glob("save/*/CKPT*"))) <= 1
        if ended.code:
            kills.append((tmp_path / "kind").read_text())
        else:
            assert not differences(tmp_path / "whole", folder), kills
            shutil.rmtree(folder)
    assert {"step", "evaluation", "checkpoint", "write"} <= set(kills)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_outlives_two_kills_and_a_sigterm_and_its_model_evaluates(recipe, toy_options, tmp_path):
    options = toy_options[recipe] | {"checkpoint_minutes": 0, "device": "cpu", "precision": "auto"}
    options |= {"lr": 0.05} if "whisper" in recipe else {}  # or a random Whisper writes nothing
    # An English one would withhold so unsure a text.
    options |= {"language": "yo", "beam_size": 2, "max_new_tokens": 6, "lr": 0.02} if recipe == WHISPER else {}
    succeed(recipe, options | {"output_folder": tmp_path / "whole"})
    options |= {"output_folder": (folder := tmp_path / "broken")}
    faults = [
        ("fit_batch", 2, signal.SIGKILL),
        ("on_stage_end", 1, signal.SIGTERM),
        ("evaluate_batch", 1, signal.SIGKILL),
    ]
    assert [run(recipe, options, partial(signal_at, *fault)).code for fault in faults] == [-9, 1, -9]
    assert "going on from step" in succeed(recipe, options)
    assert not differences(tmp_path / "whole", folder) and not (folder / "save").exists()

    succeed(recipe, options | {"evaluate": folder / "model"})
    tables = (read_predictions(place / "predictions.csv") for place in (folder, folder / "evaluation"))
    trained, again = ({**t.hypotheses, "confidence": t.columns.get("info_confidence", [])} for t in tables)
    assert again == {name: trained.get(name, trained.get("tagged")) for name in again}
    assert ("zero_shot" in again) == ("zero_shot" in trained) and any(map(any, again.values()))


def fill_disk_at(step):
    """From that step on, no file can grow past a megabyte."""

    def limit(brain):
        if brain.optimizer_step == step:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    before(RecipeBrain, "_save_checkpoint", limit)


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_and_sigterm_saves_first(toy_options, tmp_path):
    options = toy_options[WHISPER] | {"output_folder": tmp_path}
    assert "Stopped." in run(WHISPER, options, partial(signal_at, "fit_batch", 1, signal.SIGTERM)).output
    ended = run(WHISPER, options | {"checkpoint_minutes": 0}, partial(fill_disk_at, 3))
    assert ended.code == 1 and "going on from step 1" in ended.output
    assert "Free some space" in ended.output and "Traceback" not in ended.output
    assert "going on from step 2" in succeed(WHISPER, options | {"seconds_per_pass": 1, "gradient_checkpointing": True})


@pytest.mark.slow
def test_an_edited_script_is_another_run_and_the_code_is_kept(toy_options, tmp_path):
    copy_recipe(RECIPE, copy := tmp_path / "mine")
    options, script = toy_options[WHISPER] | {"output_folder": tmp_path / "out", "max_steps": 1}, copy / "train.py"
    succeed(copy, options)
    original = script.read_text()
    assert (tmp_path / "out/code/train.py").read_text() == original
    script.write_text(f"{original}# a remark\n")
    assert "finished before" in succeed(copy, options)
    script.write_text(original.replace("CLIPS_PER_ANCHOR = 5", "CLIPS_PER_ANCHOR = 2"))
    assert "train.py was edited" in run(copy, options).output


@pytest.mark.slow
def test_a_run_is_never_resumed_with_other_settings_or_data_nor_overwritten(toy_options, random_whisper, tmp_path):
    corpus = shutil.copytree(toy_options[WHISPER]["corpus"].parent, tmp_path / "corpus")
    model, out = shutil.copytree(random_whisper, tmp_path / "base"), tmp_path / "out"
    options = toy_options[WHISPER] | {"corpus": corpus, "base_model": model, "output_folder": out, "max_steps": 2}
    results = run_experiment(WHISPER, "demo", **options)
    kept = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
    assert run_experiment(WHISPER, "demo", **options)["scores"] == results["scores"]
    with pytest.raises(InputError, match="seed was 11 and is now 12"):
        run_experiment(WHISPER, "demo", **options, seed=12)
    edits = [
        ("corpus", corpus / "metadata.csv", (corpus / "metadata.csv").read_bytes().replace(b"tea", b"tee", 1)),
        ("corpus", corpus / "0.wav", write_noise(tmp_path / "other.wav").read_bytes()),
        ("base_model", model / "model.safetensors", (out / "model/model.safetensors").read_bytes()),
    ]
    for name, file, edited in edits:
        original = file.read_bytes()
        file.write_bytes(edited)
        with pytest.raises(InputError, match=f"the contents of {name} are not the same"):
            run_experiment(WHISPER, "demo", **options)
        file.write_bytes(original)
    assert kept == {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
