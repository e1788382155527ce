"""`manyvoices adapt`: its plans, its time limit and its report."""

import json
import shlex
import sys
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
from conftest import make_brain, make_run, write_csv, write_speech
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from speechbrain_ext import progress
from speechbrain_ext.cli import main, train
from speechbrain_ext.experiment import adapt
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.experiment.plan import BASES, CTC, WHISPER, Machine, Speech, make_plan
from speechbrain_ext.experiment.survey import Survey, looks_english, survey
from speechbrain_ext.recipes import find_recipe
from speechbrain_ext.reporting.formats import summary
from speechbrain_ext.scoring import Predictions, ScoringOptions, score
from speechbrain_ext.training import brain as brain_module

LAPTOP = Machine("2 CPU threads in bf16", gflops=600, memory_gb=16, tiny_pace=0.009)
HOUR = Speech(WHISPER, [4.0] * 900, valid_clips=200, test_clips=300, checks_english=True)


@given(
    st.sampled_from([WHISPER, CTC]), st.integers(100, 5000), st.floats(3, 25), st.integers(15, 600), st.floats(3, 64)
)
def test_a_plan_fits_the_time_and_the_memory_and_is_a_valid_command(recipe, clips, seconds, minutes, memory):
    speech = Speech(recipe, [seconds + 0.01] * clips, clips // 8, clips // 4, recipe == WHISPER)
    plan = make_plan(speech, replace(LAPTOP, memory_gb=memory), 60 * minutes)
    assert plan.seconds[0] <= 60 * minutes + 1e-6
    assert plan.base.training_gb <= memory and (not plan.rival or plan.rival.decoding_gb <= memory)
    assert 0 < plan.options["max_test_clips"] <= speech.test_clips and plan.options["max_minutes"] > 0


def test_more_time_or_a_gpu_gives_a_larger_model_and_less_memory_a_smaller():
    chosen = [BASES.index(make_plan(HOUR, LAPTOP, 60 * minutes).base) for minutes in (3, 10, 30, 90, 600)]
    assert chosen == sorted(chosen) and (chosen[0], chosen[-1]) == (0, 3)
    assert make_plan(HOUR, Machine("a GPU", 100_000, 24, 0.005, has_gpu=True), 1800).base == BASES[-1]
    assert make_plan(HOUR, replace(LAPTOP, memory_gb=4), 36_000).base == BASES[1]


def test_the_rival_is_larger_than_the_base():
    plan = make_plan(HOUR, LAPTOP, 1800)
    assert BASES.index(plan.rival) > BASES.index(plan.base) and plan.options["other_models"] == plan.rival.name


def test_english_is_known_by_its_text_and_another_language_by_its_errors(demo_clips):
    assert not looks_english(["mo fẹ́ lọ sí ọjà", "a la casa in it" + " de" * 20])
    known = survey(demo_clips[::70], None, "cpu", 0)
    assert (known.language, known.is_new_language) == ("en", False) and known.machine.gflops > 0
    new = survey([replace(clip, text="ñuka wasiman rini") for clip in demo_clips[::80]], None, "cpu", 0)
    assert (new.language, new.is_new_language) == (None, True)


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """Runs the command with a fixed survey and no training, and gives the recipe's arguments."""
    calls = []
    monkeypatch.setattr(train, "run", lambda options: calls.append([options.recipe, *options.settings]))
    monkeypatch.setattr(adapt, "STANDARD_ENGLISH", str(tmp_path / "unreachable"))

    def run(*options, corpus="synthetic_demo", is_new=False, machine=LAPTOP):
        monkeypatch.setattr(adapt, "survey", lambda *_: Survey(machine, None if is_new else "en", is_new, "Why."))
        main(["adapt", str(corpus), "--output", str(tmp_path / "my run"), *options])
        return calls[-1]

    return run


@pytest.mark.parametrize("is_new", [False, True])
def test_the_printed_command_is_the_one_that_runs(planned, is_new, capsys):
    recipe, *settings = planned(is_new=is_new)
    shown = capsys.readouterr().out
    assert recipe == (CTC if is_new else WHISPER) and f"manyvoices train {shlex.join([recipe, *settings])}" in shown
    assert ("standard English is not checked" in shown) != is_new and "--regression_corpus=null" in settings
    parse_command_line(settings, find_recipe(recipe))


def test_a_started_run_keeps_its_plan_and_refuses_another_request(planned, tmp_path):
    first = planned()
    (tmp_path / "my run/run.json").write_text("{}")
    assert planned(machine=replace(LAPTOP, gflops=9)) == first
    with pytest.raises(SystemExit, match="minutes was 30"):
        planned("--minutes", "5")


def test_a_folder_of_other_files_is_left_alone(planned, tmp_path):
    write_speech(tmp_path / "my run/mine.wav", 0)
    with pytest.raises(SystemExit, match="already holds files"):
        planned()
    assert [file.name for file in (tmp_path / "my run").iterdir()] == ["mine.wav"]


def test_too_little_speech_is_refused_with_the_amount_that_it_takes(planned, tmp_path):
    rows = [(write_speech(tmp_path / f"{n}.wav", 9 * n).name, "a word", f"s{n}") for n in range(6)]
    with pytest.raises(SystemExit, match=r"0\.1 minutes of speech.*at least 2"):
        planned(corpus=write_csv(tmp_path / "metadata.csv", [("file_name", "text", "speaker"), *rows]))
    with pytest.raises(InputError, match="5 for a new one"):
        make_plan(replace(HOUR, recipe=CTC, training=[4.0] * 60), LAPTOP, 1800)


def test_a_time_limit_shrinks_the_schedule_and_counts_earlier_starts(random_whisper, demo_clips, monkeypatch):
    options = {"base_model": random_whisper, "max_steps": 99, "max_minutes": 1, "batch_size": 1, "warmup_steps": 0}
    brain = make_brain(WHISPER, demo_clips[:2], "reference", fold_padding=True, **options)
    monkeypatch.setattr(brain_module, "time", SimpleNamespace(monotonic=lambda: 10.0 * brain.optimizer_step))
    brain.train()
    assert (brain.optimizer_step, brain.total_steps, brain.history.checks[-1].step) == (6, 6, 6)
    (optimizer,) = brain.optimizers_dict.values()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(optimizer.defaults["lr"] / 6)
    (resumed := type(brain.history)()).load_state_dict(brain.history.state_dict())
    assert resumed.seconds == 60


def test_one_long_pause_does_not_inflate_the_time_left(monkeypatch, capsys):
    ticks = (second + 60 * (second > 50) for second in count())
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    with progress.progress("Training", 100) as advance:
        for _ in range(51):
            advance(1)
    assert capsys.readouterr().out.splitlines()[-1] == "  Training: 51/100, 1 min 47 s left"


def test_the_tests_can_be_limited_and_stay_spread_over_the_speakers(toy_options, tmp_path):
    options = toy_options[WHISPER] | {"corpus": "synthetic_demo", "output_folder": tmp_path / "out"}
    (whole,) = make_run(WHISPER, "demo", **options).data.folds
    (fold,) = make_run(WHISPER, "demo", **options, max_test_clips=9, max_valid_clips=3).data.folds
    assert (len(fold.test), len(fold.valid), fold.train) == (9, 3, whole.train)
    assert len({clip.speaker for clip in fold.test}) == 9


@pytest.mark.parametrize(
    ("stock", "place", "sentence"),
    [
        (
            "a b c d",
            0,
            "stock makes fewer errors than the tuned model. fine_tuned has a WER of 25.0% against 0.0%: +25",
        ),
        ("a b x x", 1, "The tuned model makes 50% fewer errors than stock. fine_tuned has a WER of 25.0% against 50"),
    ],
)
def test_a_stock_model_that_wins_comes_first(stock, place, sentence):
    systems = {"zero_shot": ["a x x x"] * 6, "fine_tuned": ["a b c x"] * 6, "stock": [stock] * 6}
    results = score(Predictions(["a b c d"] * 6, systems, list("123456")), ScoringOptions(draws=50)).results
    assert summary(results | {"rivals": ["stock"]})[place].startswith(sentence)


@pytest.mark.slow
def test_prepare_names_a_command_that_makes_a_model_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["manyvoices"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(adapt, "BASES", BASES[:1])
    main(["prepare", "synthetic_demo", "--output", "demo"])
    command = shlex.split(capsys.readouterr().out.splitlines()[-1].partition(": manyvoices ")[2])
    main(command := [*command, "--minutes", "2", "--regression_corpus", "null"])
    scores = json.loads((tmp_path / "demo_model/results.json").read_bytes())["scores"]
    assert scores["fine_tuned"]["strict"]["wer"] < scores["zero_shot"]["strict"]["wer"]
    main(command)
    assert "finished before" in capsys.readouterr().out
