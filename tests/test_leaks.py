"""No model is tested on what it has learned, and none learns anything from a test transcript."""

import json
import shutil
from dataclasses import replace
from itertools import product

import pytest
import soundfile
from conftest import CTC, LLM_TAGS, WHISPER, make_run, read, read_waves, run_experiment, write_csv, write_speech
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.splits import split_corpus
from speechbrain_ext.cli import main
from speechbrain_ext.experiment.leaks import Learned
from speechbrain_ext.experiment.settings import build_parts
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.scoring import read_predictions


def corpus(folder, speakers, name="s{}", clips=range(2)):
    rows = []
    for who, n in product(speakers, clips):
        file = write_speech(folder / f"{name.format(who)}_{n}.wav", 5 * who + n, 1 + (4 * who + n) / 50)
        rows.append((file.name, f"word {who % 3}", name.format(who)))
    return write_csv(folder / "metadata.csv", [("file_name", "text", "speaker"), *rows])


@pytest.fixture(scope="module")
def first(tmp_path_factory, toy_options):
    """A model that has learned from the speakers 0 to 3, away from its run."""
    folder = tmp_path_factory.mktemp("first")
    options = toy_options[WHISPER] | {"corpus": corpus(folder / "corpus", range(4)), "max_steps": 1, "folds": 3}
    run_experiment(WHISPER, "reference", **options, fold_padding=True, output_folder=folder / "run")
    return shutil.move(folder / "run/model", folder / "copied")


@pytest.mark.parametrize("key", ["base_model", "other_models", "evaluate"])
@pytest.mark.parametrize(
    "way", [{}, {"name": "renamed{}"}, {"clips": range(2, 4)}], ids=["same", "renamed", "new clips"]
)
def test_a_copied_model_is_tested_only_on_speakers_that_are_new_to_it(first, key, way, toy_options, tmp_path):
    options = toy_options[WHISPER] | {key: first, "output_folder": tmp_path / "out"}
    data = make_run(WHISPER, "demo", **options | {"corpus": corpus(tmp_path / "more", range(6), **way)}).data
    assert sorted(clip.speaker[-1] for clip in data.tested) == ["4", "4", "5", "5"]
    assert all({clip.speaker[-1] for clip in f.train + f.valid} >= set("0123") for f in data.folds if f.train)
    with pytest.raises(InputError, match=r"that would be tested.*Add other speakers"):
        make_run(WHISPER, "demo", **options | {"corpus": corpus(tmp_path / "same", range(4), **way)})


@pytest.mark.slow
def test_going_on_hands_the_record_down_and_names_the_sentences_that_were_learned(first, toy_options, tmp_path):
    options = toy_options[WHISPER] | {"base_model": first, "output_folder": tmp_path / "out", "max_steps": 1}
    results = run_experiment(WHISPER, "demo", **options | {"corpus": corpus(tmp_path / "new", range(4, 7)), "folds": 1})
    assert results["sentences_in_training"]["share"] == 100
    main(["export", str(tmp_path / "out"), "--format", "hf", "--output", str(tmp_path / "exported")])
    assert list(json.loads((tmp_path / "exported/learned_from.json").read_text())) == ["audio"]
    for model in ("out", "exported"):
        assert len(Learned.of_models([str(tmp_path / model)])[0].known(read(first.with_name("corpus")), True)) == 8


def test_other_people_with_the_same_names_can_be_tested(first, toy_options, tmp_path):
    others = corpus(tmp_path, range(4), clips=range(2, 4))
    options = toy_options[WHISPER] | {"evaluate": first, "corpus": others, "output_folder": tmp_path / "out"}
    assert len(make_run(WHISPER, "demo", **options, match_speaker_names=False).data.tested) == 8


def test_a_clip_is_known_after_its_audio_is_saved_anew(tmp_path):
    learned = Learned.of_clips(clips := read(corpus(tmp_path, range(2))), by_speaker=False)
    soundfile.write(clips[0].wav, *soundfile.read(clips[0].wav), subtype="PCM_24")
    assert learned.known(read(tmp_path), by_speaker=False) == {clip.id for clip in clips}


@settings(max_examples=40)
@given(st.sets(st.integers(0, 7), max_size=7), st.sampled_from([None, 1, 3]))
def test_new_folds_test_no_learned_clip_and_lose_none(demo_clips, known, folds):
    clips = [replace(demo_clips[0], id=str(n), speaker=str(n // 2), groups={}) for n in range(16)]
    learned = {clip.id for clip in clips if int(clip.speaker) in known}
    for fold in split_corpus(clips, folds, 0, learned=learned).folds:
        assert fold.test and fold.valid and not learned & {clip.id for clip in fold.test}
        assert sorted(int(clip.id) for clip in fold.train + fold.valid + fold.test) == list(range(16))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [WHISPER, CTC, LLM_TAGS])
def test_other_test_transcripts_give_the_same_model_and_it_writes_the_predictions(recipe, toy_options, tmp_path):
    shutil.copytree(toy_options[recipe]["corpus"].parent, tmp_path / "corpus")
    table, models = tmp_path / "corpus/metadata.csv", []
    options = toy_options[recipe] | {"corpus": table, "max_steps": 2}
    options |= {"language_model": "auto"} if recipe == CTC else {"beam_size": 2, "lr": 0.05, "language": "yo"}
    for run in ("first", "second"):
        results = run_experiment(recipe, "demo", **options, output_folder=tmp_path / run)
        files = (file for file in (tmp_path / run / "model").rglob("*.*") if file.stem not in ("README", "card"))
        models.append({file.name: file.read_bytes() for file in files})
        rows = table.read_text().splitlines()
        table.write_text("\n".join(row.replace("mo", "!xù:z") if row.endswith("test") else row for row in rows))
    assert models[0] == models[1] and "!xù:z" in (tmp_path / run / "predictions.csv").read_text()
    recognizer = Recognizer.from_hparams(tmp_path / run)
    found = recognizer.transcribe(read_waves(read(tmp_path / run / "manifests/fold1/test.csv")))
    *_, predicted = read_predictions(tmp_path / run / "predictions.csv").hypotheses.values()
    assert [transcript.tagged or transcript.text for transcript in found] == predicted and any(predicted)
    assert results["run"]["settings"]["eval_precision"] == recognizer.precision
    assert recipe == CTC or recognizer.backend.transcriber.beam_size == 2


def test_no_tested_sentence_of_a_further_text_reaches_the_language_model(toy_options, tmp_path):
    (tmp_path / "book.txt").write_text("Mo fẹ́ tea, now!\nnow tea\n")
    options = toy_options[CTC] | {"lm_text": tmp_path / "book.txt", "output_folder": tmp_path / "out"}
    run = make_run(CTC, "demo", **options)
    (file,) = run._without_tested_text(run.data.folds[0])["lm_text"]
    with open(file) as text:
        assert text.read() == "now tea"


def test_other_people_who_read_the_same_prompts_into_the_same_names_are_not_known(tmp_path):
    files = [write_speech(tmp_path / f"s{who}/prompt.wav", 9 * who) for who in range(4)]
    rows = [(file.relative_to(tmp_path), "the prompt", file.parent.name) for file in files]
    clips = read(write_csv(tmp_path / "metadata.csv", [("file_name", "text", "speaker"), *rows]))
    assert Learned.of_clips(clips[:1], by_speaker=True).known(clips, by_speaker=True) == {clips[0].id}


def test_a_part_of_a_tuned_model_brings_its_record(first, toy_options, tmp_path):
    (ngram := shutil.copytree(first, tmp_path / "model") / "ngram.arpa").write_text("\\data\\\n\\end\\\n")
    options = {
        "language_model": ngram,
        "corpus": corpus(tmp_path / "more", range(6)),
        "output_folder": tmp_path / "out",
    }
    assert {clip.speaker for clip in make_run(CTC, "demo", **toy_options[CTC] | options).data.tested} == {"s4", "s5"}


def test_each_training_builds_its_own_parts_from_its_own_settings(toy_options, tmp_path):
    (file := tmp_path / "mine.yaml").write_text("parent: demo.yaml\nwav_augment: !apply:torch.rand [1]")
    run = make_run(WHISPER, file, **toy_options[WHISPER], output_folder=tmp_path / "out")
    one, other = (build_parts(run.settings, run.hparams, {"lr": lr}) for lr in (0.5, 0.25))
    assert one["wav_augment"] is not other["wav_augment"] and other["opt_class"].keywords["lr"] == 0.25
