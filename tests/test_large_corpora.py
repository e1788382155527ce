from importlib import import_module

import pytest
from conftest import WHISPER, problems, read, run_experiment, write_csv, write_noise
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep import validate
from speechbrain_ext.experiment import training
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.conventions import Conventions


def test_many_files_are_opened_once_until_one_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(validate, "REMEMBERED_FROM_FILES", 2)
    rows = [(write_noise(tmp_path / f"{i}.wav").name, "word") for i in range(3)]
    first = read(write_csv(tmp_path / "metadata.csv", [("file_name", "text"), *rows]))
    with monkeypatch.context() as patch:
        patch.setattr(validate, "measure_audio", None)
        assert read(write_csv(tmp_path / "metadata.csv", [("file_name", "text"), *rows[::-1]])) == first[::-1]
    (tmp_path / "1.wav").write_bytes(b"")
    assert problems(tmp_path) == problems(tmp_path) == [("metadata.csv, line 3", "empty audio")]


@settings(max_examples=60)
@given(st.lists(st.text("aΣé\u0301'’‘-.!: ", max_size=8), max_size=4), st.sampled_from(["basic", "tone_aware"]))
def test_an_alphabet_from_distinct_words_is_that_of_the_sentences(texts, normalizer):
    spelled = speller(Conventions.of(texts).normalizer(normalizer))
    assert Alphabet.of(spelled.column(" ".join(texts).split())).labels == Alphabet.of(map(spelled, texts)).labels


@pytest.mark.slow
def test_a_corpus_that_is_listed_after_training_is_not_trained_on_what_does_not_fit(toy_options, tmp_path, monkeypatch):
    trained, recipe = set(), import_module("speechbrain_ext.recipes.CORAAL.whisper.train")
    monkeypatch.setattr(training, "LISTED_FIRST_UP_TO", 0)
    monkeypatch.setattr(
        recipe, "why_too_long", lambda _, duration, tokens: "odd" if round(5 * duration) % 2 == 0 else None
    )
    monkeypatch.setattr(recipe.WhisperBrain, "on_fit_batch_start", lambda brain, batch, _: trained.update(batch.id))
    options = toy_options["CORAAL/whisper"] | {
        "output_folder": tmp_path,
        "batch_size": 1,
        "max_steps": 7,
        "valid_every": 7,
    }
    results = run_experiment(WHISPER, "demo", **options)
    assert trained == {clip.id for clip in read(tmp_path / "manifests/fold1/train.csv")} == {"0", "2", "4", "6"}
    assert "odd, so tested whole but not trained on (3)" in results["notes"][-1]
