"""What a SpeechBrain user brings: manifests, schedulers, augmenters and loggers, under the usual keys."""

import inspect
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import speechbrain as sb
import torch
from conftest import (
    CTC,
    RECIPE,
    RECIPES,
    ROOT,
    WHISPER,
    as_arguments,
    make_brain,
    make_run,
    read,
    run_experiment,
    write_files,
)
from hypothesis import given
from hypothesis import strategies as st
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.nnet import schedulers

from benchmarks.recipe import recipe_of
from data_prep.errors import InputError
from data_prep.manifest import write_manifest
from data_prep.tables import read_table
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.recipes import recipe_code
from speechbrain_ext.training.schedulers import ScheduledOptimizer


def test_our_manifests_load_in_plain_speechbrain(demo_clips, tmp_path):
    texts = ["it costs $5", "- yes", "=a $data_root", "'-tis"]
    clips = [replace(clip, text=text, groups={"price": "$x"}) for clip, text in zip(demo_clips, texts, strict=False)]
    write_manifest(tmp_path / "train.csv", clips, root := clips[0].wav.parent.parent)
    dataset = DynamicItemDataset.from_csv(tmp_path / "train.csv", {"data_root": root}, output_keys=["wav", "wrd"])
    assert [Path(row["wav"]) for row in dataset] == [clip.wav for clip in clips]
    assert [row["wrd"].replace("\N{WORD JOINER}", "") for row in dataset][:3] == texts[:3]
    assert [(clip.text, clip.groups) for clip in read(tmp_path / "train.csv", data_folder=str(root))] == [
        (text, {"price": "$x"}) for text in texts
    ]


@given(st.text("$a.'-=\N{WORD JOINER}", min_size=1, max_size=6))
def test_any_text_passes_speechbrains_loader_and_comes_back_to_us(demo_clips, tmp_path_factory, text):
    write_manifest(file := tmp_path_factory.getbasetemp() / "any.csv", [replace(demo_clips[0], id=text, text=text)])
    assert len(DynamicItemDataset.from_csv(file)) == 1
    assert [read_table(file, ["ID"]).columns[name] for name in ("ID", "wrd")] == [[text], [text]]


def test_a_users_manifests_epoch_counter_and_logger_serve(toy_options, toy_corpus, tmp_path):
    files = {}
    for part, rows in (("train", range(7)), ("valid", range(7, 10)), ("test", range(10, 15))):
        lines = (f"{row},1.0,$data_root/{row}.wav,s{row},tea now" for row in rows)
        files[f"{part}_csv"] = (
            write_files(tmp_path, {f"{part[1]}.csv": "\n".join(["ID,duration,wav,spk_id,wrd", *lines])})
            / f"{part[1]}.csv"
        )
    yaml = """parent: demo.yaml
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter {limit: 1}
train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger {save_file: !ref <output_folder>/mine.txt}
"""
    options = {key: value for key, value in toy_options[WHISPER].items() if key != "corpus"} | files
    options |= {"data_folder": toy_corpus.parent, "output_folder": tmp_path / "out"}
    results = run_experiment(WHISPER, write_files(tmp_path, {"mine.yaml": yaml}) / "mine.yaml", **options)
    assert results["clips"] == 5 and [check["step"] for check in results["training"][0]["checks"]] == [2, 3]
    assert results["run"]["settings"]["corpus"] == "r.csv" and "step: 3" in (tmp_path / "out/mine.txt").read_text()
    (fold,) = make_run(WHISPER, "full", **options | {"output_folder": tmp_path / "full"}).data.folds
    assert [clip.id for clip in fold.test] == list(map(str, range(10, 15)))
    with pytest.raises(InputError, match="either a corpus, or"):
        run_experiment(WHISPER, "demo", **options, corpus=toy_corpus)


CHANGES = {
    "a scheduler": "lr_annealing: !new:speechbrain.nnet.schedulers.NoamScheduler {lr_initial: 0.01, n_warmup_steps: 2}",
    "an augmenter": """wav_augment: !new:speechbrain.augment.augmenter.Augmenter
  concat_original: true
  augmentations: [!new:speechbrain.augment.time_domain.SpeedPerturb {orig_freq: 16000, speeds: [90]}]""",
    "a feature augmenter": """fea_augment: !new:speechbrain.augment.augmenter.Augmenter
  augmentations: [!new:speechbrain.augment.freq_domain.SpectrogramDrop {drop_length_high: 9, dim: 1}]""",
    "accumulation": "grad_accumulation_factor: 2",
}


@pytest.mark.parametrize(("recipe", "parent"), [(WHISPER, "reference.yaml"), (CTC, "swahili.yaml")])
def test_speechbrains_parts_change_the_weights(recipe, parent, random_whisper, demo_clips, tmp_path):
    found = set()
    for change in ("", "", *CHANGES.values()):
        write_files(tmp_path, {"mine.yaml": f"extends: {parent}\nmax_steps: 2\nbatch_size: 1\n{change}\n"})
        own = {"fold_padding": True} if recipe == WHISPER else {"head_steps": 0}
        brain = make_brain(recipe, demo_clips[:2], tmp_path / "mine.yaml", base_model=random_whisper, **own)
        brain.train()
        found.add(torch.cat([weight.detach().flatten()[:999] for weight in brain.trained.weights]).numpy().tobytes())
    assert len(found) == 1 + len(CHANGES)


SCHEDULERS = [
    (lambda: schedulers.NewBobScheduler(1.0, 0.5), [1, 1, 0.5, 0.25]),
    (lambda: schedulers.LinearScheduler(1.0, 0.25, 4), [1, 0.75, 0.5, 0.25]),
    (lambda: schedulers.LinearWarmupScheduler(1.0, 2, 4), [0.5, 1, 0.5, 0]),
    (lambda: schedulers.TriStageLRSchedule(1.0, 2, 9, 9, 20, 0), [0, 0.5, 1, 1]),
    (lambda: schedulers.ReduceLROnPlateau(patience=0, dont_halve_until_epoch=1), [1, 1, 0.5, 0.25]),
    (lambda: schedulers.CyclicLRScheduler(0, 1, 2), [0.5, 1, 0.5, 0]),
    (lambda: schedulers.InverseSquareRootScheduler(1), [1, 2**-0.5, 3**-0.5, 0.5]),
    (lambda: torch.optim.lr_scheduler.LinearLR, [1 / 3, 7 / 15, 9 / 15, 11 / 15]),
    (lambda: None, [1, 1, 1, 1]),
]


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(("make", "expected"), SCHEDULERS)
def test_each_kind_of_scheduler_sets_the_rate_and_resumes_at_any_step(make, expected):
    rates, state = [], None
    for step in range(4):
        own = ScheduledOptimizer(torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0), make())
        if state:
            own.load_state_dict(state)
        own.before_step(step, 4, epochs_done=step)
        rates.append(own.optimizer.param_groups[0]["lr"])
        own.after_validation(step + 1, step + 1, error=5.0 + step)
        state = own.state_dict()
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("lr_anealing: null", [], "nothing reads 'lr_anealing'. Did you mean lr_annealing?"),
        ("head_steps: 3", [], "nothing reads 'head_steps'"),
        ("model: 3", [], "nothing reads 'model'"),
        ("tokens: 3", [], "nothing reads 'tokens'"),
        ("", ["--train_logger=x"], "an object that the YAML file builds"),
        ("spare: 3\nother: !ref <spare>", [], "nothing reads 'spare'"),
        (CHANGES["a scheduler"], ["--warmup_steps=3"], "In the command line, nothing reads 'warmup_steps'"),
        ("lr_annealing: fast", [], "an object that the YAML file builds"),
    ],
)
def test_a_key_that_nothing_reads_is_an_error(lines, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse_command_line(
            [str(write_files(tmp_path, {"a.yaml": f"extends: demo.yaml\n{lines}"}) / "a.yaml"), *options], RECIPE
        )


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_shipped_key_is_read_and_no_private_method_is_overridden(recipe):
    for file in (ROOT / "recipes" / recipe).glob("hparams/*.yaml"):
        parse_command_line([str(file)], ROOT / "recipes" / recipe)
    private = [name for name, _ in inspect.getmembers(sb.Brain) if name.startswith("_") and not name.endswith("__")]
    assert "_fit_train" in private
    assert all(getattr(recipe_of(recipe).brain, name) is getattr(sb.Brain, name) for name in private)


@pytest.mark.parametrize(("key", "value"), [("opt_class", "{weight_decy: 0.01}"), ("join_seconds", 60)])
def test_a_part_that_cannot_work_is_refused_before_training(key, value, random_whisper, demo_clips):
    with pytest.raises(InputError, match=key):
        make_brain(WHISPER, demo_clips[:2], "reference", base_model=random_whisper, **{key: value})


def test_a_runs_code_includes_what_its_script_and_its_yaml_use(tmp_path):
    used = {
        "train.py": "import os, a\nfrom pack import b",
        "a.py": "",
        "pack/b.py": "",
        "noise.py": "import c",
        "c.py": "",
    }
    write_files(tmp_path, used | {"unused.py": ""})
    assert recipe_code(tmp_path, "wav_augment: !new:noise.Hiss").keys() == used.keys()


def test_help_gives_a_model_no_other_models_licence(capsys):
    with pytest.raises(SystemExit):
        parse_command_line(["whisper_encoder", "--help"], ROOT / "recipes" / CTC)
    assert "openai/whisper-base" in (shown := capsys.readouterr().out) and "BY-NC" not in shown


@pytest.mark.slow
def test_a_sweep_finds_its_best_trial_and_the_runs_compare(toy_options, tmp_path, capsys):
    from speechbrain_ext.cli import main

    options = as_arguments(toy_options[WHISPER] | {"max_steps": 1, "bootstrap_draws": 1000})
    command = [sys.executable, ROOT / "recipes/sweep.py", tmp_path, "2", WHISPER, "demo", *options]
    assert f"The best is {tmp_path}/trial" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    main(["score", str(tmp_path / "trial0"), str(tmp_path / "trial1")])
    assert "trial1/fine_tuned" in (shown := capsys.readouterr().out) and "\nlr " in shown


@pytest.mark.slow
def test_a_run_resumes_from_a_save_folder_elsewhere(toy_options, tmp_path, capsys):
    options = toy_options[WHISPER] | {"output_folder": tmp_path / "out", "save_folder": tmp_path / "scratch"}
    with mock.patch.object(recipe_of(WHISPER).brain, "save_model", side_effect=SystemExit), pytest.raises(SystemExit):
        run_experiment(WHISPER, "demo", **options)
    run_experiment(WHISPER, "demo", **options)
    assert "going on from step 4" in capsys.readouterr().out
