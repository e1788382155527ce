"""What a release wrote must still open whole. The scripts in `stored/` write a release's examples."""

import json
import shutil
import tarfile
from dataclasses import replace

import pytest
from conftest import ROOT, read

from data_prep.errors import InputError
from data_prep.prepare import prepare
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.scoring import ScoringOptions, read_predictions, read_word_list, score

STORED = ROOT / "tests" / "stored" / "0.1.0"


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, (*path, key)).items()}


def test_the_manifests_open_where_they_have_moved():
    clips = read(STORED / "prepared")
    assert sorted(clip.groups["split"] for clip in clips) == ["test"] * 2 + ["train"] * 3 + ["valid"]
    (clip,) = [clip for clip in clips if clip.id == "audio/m1_23"]
    assert (clip.speaker, clip.text, round(clip.duration, 3)) == ("m1", "Our teacher quiere agua at home.", 2.074)
    assert clip.groups == {"accent": "a", "language_tags": "en en es es en en", "split": "train"}
    assert clip.wav.is_relative_to(STORED)


def test_a_prepared_folder_is_known_and_its_edits_are_kept(tmp_path):
    folder = shutil.copytree(STORED / "prepared", tmp_path / "prepared")
    (source,) = folder.glob(".audio/*/metadata.csv")
    assert prepare(source, folder)[-1].startswith("Wrote")
    edited = shutil.copytree(STORED / "prepared", tmp_path / "edited")
    (edited / "test.csv").write_text("edited")
    with pytest.raises(InputError, match=r"test\.csv was edited"):
        prepare(source, edited)


def test_the_predictions_give_the_stored_results():
    results = stored("results.json")
    options = ScoringOptions(
        results["normalizers"],
        draws=results["bootstrap"]["draws"],
        seed=results["bootstrap"]["seed"],
        word_list=read_word_list(STORED / "prepared" / "train.csv"),
        headline=results["headline"],
    )
    found = leaves(score(read_predictions(STORED / "predictions.csv"), options).results)
    expected = leaves({key: value for key, value in results.items() if key not in ("training", "run", "notes")})
    assert {place: found[place] for place in expected} == pytest.approx(expected)
    assert "WER by accent" in formats.as_text(results, tables.all_tables(results))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in STORED.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.partition(".")[0], filter="data")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("family", ["whisper", "ctc", "llm", "adaln"])
def test_a_model_gives_the_stored_transcripts(family, models):
    from speechbrain_ext.inference import Recognizer

    base = {"base_model": str(models / "whisper" / "model")} if family == "adaln" else {}
    recognizer = Recognizer.from_hparams(models / family / "model", precision="fp32", **base)
    clips = read(STORED / "prepared" / "train.csv")
    heard = recognizer.transcribe(clip.wav for clip in clips)
    assert [found.tagged or found.text for found in heard] == [stored("transcripts.json")[family][c.id] for c in clips]


@pytest.mark.slow
def test_no_accent_weight_is_dropped(models):
    """Its base model alone would give the same transcripts."""
    from safetensors.torch import load_file

    from speechbrain_ext.models.accent.storage import load_accent_model

    folder = models / "adaln" / "model"
    opened = load_accent_model(folder, str(models / "whisper" / "model")).state_dict()
    assert all(weight.equal(opened[name]) for name, weight in load_file(folder / "accents.safetensors").items())


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Those of 0.2.0, with their inputs, in the working directory."""
    from stored import write_runs

    monkeypatch.chdir(tmp_path)
    write_runs.lay_out_inputs()
    shutil.unpack_archive(STORED.parent / "0.2.0" / "runs.tar.xz")
    return write_runs.run


@pytest.mark.slow
def test_a_finished_run_is_known_and_left_as_it_is(runs, tmp_path):
    from speechbrain_ext.inference import Recognizer

    folder = tmp_path / "runs" / "finished"
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    assert runs("runs/finished") == json.loads(before[folder / "results.json"])
    assert {file: file.read_bytes() for file in before} == before
    predictions = read_predictions(folder / "predictions.csv")
    (clip, _) = read(STORED / "prepared" / "test.csv")
    heard = Recognizer.from_hparams(folder, precision="fp32").transcribe_file(clip.wav)
    assert heard.startswith(predictions.hypotheses["fine_tuned"][0])  # the run wrote at most eight tokens


@pytest.mark.slow
def test_a_stopped_run_goes_on_from_its_checkpoint(runs, tmp_path, capsys):
    from speechbrain_ext.storage.folder import find_model

    (training,) = runs("runs/stopped")["training"]
    assert "going on from step 2" in capsys.readouterr().out
    (unbroken,) = json.loads((tmp_path / "runs/finished/results.json").read_text())["training"]
    assert [check["step"] for check in training["checks"]] == [2, 4]
    assert training["checks"][0] == pytest.approx(unbroken["checks"][0])
    assert {"model.safetensors", "tokenizer.json", "learned_from.json"} == set(
        find_model("runs/stopped").facts["checksums"]
    )


@pytest.mark.slow
def test_finished_folds_and_adapters_carry_over(runs, tmp_path, capsys, monkeypatch):
    import torch
    from stored.write_runs import FOLDS

    from speechbrain_ext.training.brain import RecipeBrain

    (checkpoint,) = (tmp_path / "runs/folds/save").rglob("*.pt")
    weights, first_seen = torch.load(checkpoint)["weights"], {}

    def note(brain, *_):
        first_seen.setdefault(brain.name, [weight.detach().clone() for weight in brain.trained.weights])

    monkeypatch.setattr(RecipeBrain, "on_fit_batch_start", note)
    results = runs("runs/folds", *FOLDS)
    assert list(first_seen) == ["Fold 2", "Fold 3", "Final model"] and "going on from step 2" in capsys.readouterr().out
    assert all(now.equal(then) for now, then in zip(first_seen["Fold 2"], weights, strict=True))
    assert results["clips"] == 6 and len(results["training"]) == 4


def test_a_run_of_another_release_is_known_by_the_settings_that_both_have():
    from speechbrain_ext.experiment.identity import Identity

    earlier = Identity({"lr": 1, "whisper": {"class": "!name:speechbrain_ext.moved"}}, {})
    now = Identity({"lr": 1, "whisper": {}, "join_share": 0.5}, {}, {"train.py": "new"}, "0.4.0")
    assert now.changes_from(earlier) == []
    assert replace(now, given=["join_share"]).changes_from(earlier) == ["join_share was null and is now 0.5"]
    assert replace(now, settings={"lr": 2}).changes_from(earlier) == ["lr was 1 and is now 2"]
