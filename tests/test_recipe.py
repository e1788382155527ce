import json
import re
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import RECIPE, WHISPER, gradients_of, make_brain, make_run, run_experiment, write_csv, write_noise

from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from data_prep.tables import read_table
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.experiment.settings import plain_settings
from speechbrain_ext.hardware import choose_precision
from speechbrain_ext.scoring import read_predictions, score
from speechbrain_ext.training.data import shuffled_forever


def settings(*arguments):
    return plain_settings(parse_command_line(list(map(str, arguments)), RECIPE), "transcriber")


@pytest.mark.parametrize("name", ["tiny", "reference", "small", "large_lora", "demo", "full"])
def test_every_hparams_file_loads_and_trains(name, random_whisper, demo_clips):
    assert settings(f"hparams/{name}.yaml")["output_folder"].endswith(name)
    brain = make_brain(WHISPER, demo_clips[:4], name, base_model=random_whisper, batch_size=2, warmup_steps=0)
    weights = [weight for weight in brain.modules.parameters() if weight.requires_grad]
    before = [weight.clone() for weight in weights]
    brain.train(steps=2)
    assert not any(map(torch.equal, before, weights, strict=True))


def test_the_reference_is_the_published_protocol(random_whisper, demo_clips):
    hparams = settings("reference", "--device", "cpu")
    expected = {"lr": 1e-5, "batch_size": 16, "warmup_steps": 50, "max_steps": 500, "valid_every": 25, "patience": 4}
    expected |= {"seed": 11, "max_grad_norm": 1, "precision": "fp32", "loop_guard": False, "max_new_tokens": 128}
    assert {key: hparams[key] for key in expected} == expected
    assert hparams["targets"]([])("AIN'T IT") == "aint it" and not hparams["join_share"]
    assert not make_brain(WHISPER, demo_clips[:1], "reference", base_model=random_whisper).whisper.folding


def test_overrides_reach_the_objects_and_paths_stay_text(tmp_path):
    (tmp_path / "mine.yaml").write_text("parent: small.yaml\nbeam_size: 4\n")
    hparams = settings(
        tmp_path / "mine.yaml", "--lr=3e-4", "--corpus", "a: b #1", "--output-folder", "007", "--language", "no"
    )
    assert (hparams["base_model"], hparams["transcriber"].beam_size) == ("openai/whisper-small", 4)
    assert hparams["opt_class"].keywords["lr"] == 3e-4
    assert (hparams["corpus"], hparams["output_folder"], hparams["normalizers"]) == ("a: b #1", "007", ["basic"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tiny", "--max_step", "5"], "Did you mean --max_steps"),
        (["tiny", "--folds", "0"], "1 or more"),
        (["tiny", "--lr", "fast"], "a number"),
        (["tiny", "--loop_guard", "maybe"], "true or false"),
        (["tiny", "--precision", "int4"], "not a precision"),
        (["tiny", "--device", "cuda:99"], "not available"),
        (["tiny", "--corpus"], "expected one argument"),
        (["tinny"], "tiny.yaml"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        settings(*arguments)


def test_precision_follows_the_hardware(monkeypatch):
    for has_bf16, expected in ((True, "bf16"), (False, "fp32")):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=has_bf16: {"avx512_bf16": has})
        assert choose_precision("auto", "cpu") == expected
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert choose_precision("auto", "cuda:0") == choose_precision("fp16", "cuda:0") == "fp16"


def test_each_epoch_holds_each_clip_once_in_a_new_order(demo_clips):
    batches = shuffled_forever([clip.duration for clip in demo_clips[:50]], 8, 3, seed=1)
    first, second = ([index for _ in range(7) for index in next(batches)] for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == list(range(50))


def test_passes_and_accumulation_give_the_whole_batchs_gradient_with_every_augmentation(random_whisper, demo_clips):
    found, passes = [], []
    for options in ({}, {"seconds_per_pass": 6}, {"batch_size": 3, "grad_accumulation_factor": 2}):
        options = {"base_model": random_whisper, "precision": "fp32", "batch_size": 6} | options
        brain = make_brain(WHISPER, demo_clips[:6], "tiny", **options)
        brain.whisper.register_forward_hook(lambda *_: passes.append(len(found)))
        found.append(gradients_of(brain))
        brain.train(steps=1)
    assert passes.count(1) == 1 < passes.count(2) and passes.count(3) == 2
    for other in found[1:]:
        torch.testing.assert_close(other, found[0], atol=1e-5, rtol=1e-3)


def test_early_stopping_keeps_the_best_weights(random_whisper, demo_clips, monkeypatch):
    options = {"valid_every": 2, "patience": 2, "batch_size": 2, "later_wins_within": 0, "max_steps": 20}
    brain = make_brain(
        WHISPER, demo_clips[:4], "tiny", demo_clips[4:5], base_model=random_whisper, max_new_tokens=1, **options
    )
    scores, weights = iter([50.0, 0.0, 45.0, 0.0, 1.0]), []
    monkeypatch.setattr("speechbrain_ext.training.brain.mer", lambda *_: next(scores))
    brain.on_check = lambda *_: weights.append(brain.trained.weights[0].clone())
    brain.train()
    assert [check.step for check in brain.history.checks] == [2, 4, 6, 8] and brain.history.best.step == 4
    assert torch.equal(brain.trained.weights[0], weights[1]) and not torch.equal(weights[1], weights[-1])


def test_a_loss_that_is_not_a_number_stops_the_run(random_whisper, demo_clips):
    brain = make_brain(WHISPER, demo_clips[:2], "tiny", base_model=random_whisper)
    brain.whisper.model.model.encoder.conv1.weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match="not a number at step 1"):
        brain.train()


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, random_whisper):
    folder = tmp_path_factory.mktemp("run")
    rows = [
        [
            write_noise(folder / f"{i}.wav", {0: 31, 1: 12}.get(i, 1)).name,
            f"WORD {i}",
            f"s{i % 6}",
            "fm"[i % 2],
            f"Name{i % 6}",
        ]
        for i in range(18)
    ]
    rows[1][1] = "ሰላም " * 100
    write_csv(folder / "metadata.csv", [("file_name", "transcription", "speaker", "gender", "Name*"), *rows])
    options = {
        "corpus": folder,
        "regression_corpus": "synthetic_demo",
        "regression_clips": 6,
        "output_folder": folder / "out",
    }
    options |= {"base_model": random_whisper, "other_models": random_whisper, "max_new_tokens": 4, "warmup_steps": 0}
    options |= {"folds": 3, "max_steps": 2, "valid_every": 1, "batch_size": 4}
    run_experiment(WHISPER, "tiny", **options)
    return folder / "out", options


def test_a_run_leaves_results_that_its_predictions_reproduce(finished_run):
    out, _ = finished_run
    results, predictions = json.loads((out / "results.json").read_text()), read_predictions(out / "predictions.csv")
    assert sorted(map(int, predictions.ids)) == list(range(18))
    assert list(predictions.hypotheses)[:2] == ["zero_shot", "fine_tuned"] and len(predictions.hypotheses) == 3
    assert len(set(zip(predictions.speakers, predictions.columns["fold"], strict=True))) == 6
    for system, scores in score(predictions).results["scores"].items():
        errors, words = scores["strict"]["errors"], scores["strict"]["words"]
        assert results["scores"][system]["strict"]["errors"] == errors
        assert f"[ {errors} / {words}," in (out / f"wer_{system}.txt").read_text().splitlines()[0]
    joined = read_predictions(out / "joined_predictions.csv")
    assert score(joined).results["scores"]["joined"] == results["long_recordings"]["fine_tuned"]["scores"]["joined"]
    assert "WER on long recordings" in (out / "report.html").read_text() and list(joined.hypotheses) == [
        "apart",
        "joined",
    ]
    assert list(results["groups"]) == ["fold", "gender", "name*"] and results["regression"]["clips"] == 6
    assert (
        "run: Final model" in (out / "train_log.txt").read_text()
        and "Training loss" in (out / "report.html").read_text()
    )


def test_clips_that_do_not_fit_are_listed_and_not_trained_on(finished_run):
    manifests = finished_run[0] / "manifests"
    listed = read_table(manifests / "left_out.csv", ["reason"]).columns
    reasons = {id: reason.split(",")[0] for id, reason in zip(listed["ID"], listed["reason"], strict=True)}
    assert reasons == {"0": "longer than 30 s", "1": "more than 448 tokens"}
    assert not any(clip.id in reasons for file in manifests.glob("*/train.csv") for clip in read_corpus(file).clips)


def test_the_model_is_plain_and_names_no_local_path(finished_run, random_whisper):
    folder = finished_run[0] / "model"
    tuned, base = (transformers.WhisperForConditionalGeneration.from_pretrained(f) for f in (folder, random_whisper))
    assert not torch.equal(tuned.model.encoder.conv1.weight, base.model.encoder.conv1.weight)
    assert {file.suffix for file in folder.iterdir()} == {".json", ".safetensors", ".md"}
    assert json.loads((folder / "manyvoices.json").read_text())["format_version"] == 1
    card = (folder / "README.md").read_text()
    assert "scores are those of the folds" in card and "Name1" not in card
    assert not [f for f in folder.iterdir() if str(finished_run[0].parent.parent).encode() in f.read_bytes()]


def test_the_standard_english_check_refuses_training_audio(tmp_path):
    with pytest.raises(InputError, match="shares audio"):
        make_run(WHISPER, "demo", regression_corpus="synthetic_demo", output_folder=tmp_path)


def run_script(folder, *arguments):
    return subprocess.run([sys.executable, RECIPE / "train.py", *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_a_user_error_is_one_message_and_leaves_nothing(tmp_path):
    run = run_script(tmp_path, "hparams/tiny.yaml", "--corpus", "nowhere")
    assert (
        run.returncode == 1 and run.stderr.startswith("Error: 'nowhere' does not exist") and run.stderr.count("\n") == 1
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_demo_improves_and_its_model_runs_in_a_stock_pipeline(tmp_path, waves):
    run = run_script(tmp_path, "hparams/demo.yaml")
    assert (run.returncode, run.stderr) == (0, "")
    before, after = map(float, re.search(r"took WER from ([\d.]+)% to ([\d.]+)%", run.stdout).groups())
    assert after < 0.7 * before
    pipeline = transformers.pipeline(
        "automatic-speech-recognition", str(tmp_path / "results/CORAAL/whisper/demo/model")
    )
    assert len(pipeline(waves[0].numpy())["text"].split()) > 4
    long = torch.cat([torch.nn.functional.pad(wave, (0, 8000)) for wave in [waves[0], waves[3]] * 7]).numpy()
    chunks = pipeline(long, return_timestamps=True, generate_kwargs={"num_beams": 1})["chunks"]
    assert len(chunks) > 1 and chunks[-1]["timestamp"][0] > 20
    assert len(" ".join(chunk["text"] for chunk in chunks).split()) > 50
