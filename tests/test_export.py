import json
import shutil
import sys

import numpy as np
import pytest
import soundfile
import torch
import transformers
from conftest import ROOT, write_files

from data_prep.audio import read_audio
from speechbrain_ext.cli import main
from speechbrain_ext.export.card import card_files
from speechbrain_ext.export.card_facts import CardFacts
from speechbrain_ext.models.accent.model import AccentWhisper
from speechbrain_ext.models.accent.storage import save_accent_model
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.scoring import Predictions, score

TAGGED = ["<yo> mo fẹ́ </yo> <en> coffee </en>", "<en> good </en> <yo> ọjọ́ </yo>"]
BY_ACCENT = {"north": TAGGED[0], "south": TAGGED[1]}


def export(model, output, *options):
    main(["export", str(model), "--output", str(output), *map(str, options)])
    return output


def learn(model, lr, logits, targets):
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr)
    wanted = torch.tensor([token for target in targets for token in target])
    for _ in range(300):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(logits(), wanted)).backward()
        if loss < 0.01:
            return
        optimizer.step()
    pytest.fail("It did not learn its two clips.")


def finished(folder, family):
    facts = {"format_version": 1, "family": family, "base_model": "random", "language": "yo"}
    results = score(Predictions(["a"], {"fine_tuned": ["a"]})).results
    card = card_files(CardFacts("coraal", results=results), "random", "transformers", "")
    return write_files(folder, {"manyvoices.json": json.dumps(facts), **card})


@pytest.fixture(scope="module")
def audio(demo_clips):
    return [read_audio(clip) for clip in demo_clips[:122:121]]


@pytest.fixture(scope="module")
def tag_model(random_whisper, audio, tmp_path_factory):
    """A small Whisper with the real vocabulary, which knows two clips by heart."""
    whisper = load_whisper(random_whisper, fold_padding=False, languages=["yo", "en"])
    folder = tmp_path_factory.mktemp("run") / "model"
    targets, prefix = [whisper.vocabulary.encode(f" {text}") for text in TAGGED], whisper.vocabulary.prefix("yo")
    learn(whisper, 0.01, lambda: whisper(list(map(torch.from_numpy, audio)), prefix, targets), targets)
    whisper.save(folder, "yo")
    return finished(folder, "whisper")


@pytest.fixture(scope="module")
def accent_model(tag_model, audio, tmp_path_factory):
    """The same clip has another transcript under each accent."""
    model = AccentWhisper(load_whisper(str(tag_model), fold_padding=False), list(BY_ACCENT))
    vocabulary, encoded = model.whisper.vocabulary, model.encode([torch.from_numpy(audio[0])] * 2)
    targets, weights = (
        [vocabulary.encode(f" {text}") for text in BY_ACCENT.values()],
        model.mixture_weights(list(BY_ACCENT)),
    )

    def logits():
        decoder = model.start_decoding(encoded, model.modulator(weights))
        return model.whisper.read_targets(decoder, vocabulary.prefix("yo"), targets)

    learn(model, 0.03, logits, targets)
    save_accent_model(model, folder := tmp_path_factory.mktemp("accents"), str(tag_model))
    return finished(folder, "adaln")


def by_transformers(folder, audio):
    recognize = transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")
    return [recognize(wave, generate_kwargs={"num_beams": 1})["text"].strip() for wave in audio]


def by_faster_whisper(folder, audio):
    from faster_whisper import WhisperModel

    model = WhisperModel(str(folder), device="cpu", cpu_threads=1, local_files_only=True)
    # It pads the features with zeros and not the audio, which a model that learned by heart does not survive.
    audio = [np.pad(wave, (0, 480_000 - len(wave))) for wave in audio]
    heard = (model.transcribe(wave, language="yo", without_timestamps=True, beam_size=1)[0] for wave in audio)
    return ["".join(segment.text for segment in segments).strip() for segments in heard]


RUNTIMES = {"hf": by_transformers, "ct2": by_faster_whisper}


@pytest.mark.slow
@pytest.mark.parametrize("options", [["hf"], ["ct2"], ["ct2", "--quantization", "int8"]])
def test_the_real_runtime_gives_our_transcripts_with_their_tags(tag_model, audio, tmp_path, options):
    from speechbrain_ext.inference import Recognizer

    folder = export(tag_model.parent, tmp_path / "new" / "out", "--format", *options)
    ours = [heard.tagged for heard in Recognizer.from_hparams(tag_model).transcribe(audio)]
    assert RUNTIMES[options[0]](folder, audio) == ours == TAGGED
    assert list(folder.parent.iterdir()) == [folder]
    assert not [file.name for file in folder.iterdir() if str(tmp_path.parent).encode() in file.read_bytes()]
    card = (folder / "README.md").read_text()
    assert "has a WER of 0.0%" in card and "CC BY-NC-SA 4.0" in card and ('language="yo"' in card) == ("ct2" in options)


@pytest.mark.slow
@pytest.mark.parametrize("format", RUNTIMES)
def test_the_code_on_the_card_runs(tag_model, audio, tmp_path, monkeypatch, capsys, format):
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.wav", np.pad(audio[0], (0, 480_000 - len(audio[0]))), 16000, "FLOAT")
    card = (export(tag_model, tmp_path / "FOLDER", "--format", format) / "README.md").read_text()
    exec(card.split("```")[1].removeprefix("python"), {})
    assert TAGGED[0] in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("format", "accent"), [("hf", "north"), ("hf", "south"), ("ct2", "south")])
def test_an_accent_model_is_fixed_to_one_accent(accent_model, tag_model, audio, tmp_path, format, accent):
    export(accent_model, tmp_path, "--format", format, "--accent", accent.title(), "--base_model", tag_model)
    assert RUNTIMES[format](tmp_path, audio[:1]) == [BY_ACCENT[accent]]


@pytest.mark.slow
def test_an_unknown_accent_leaves_no_folder(accent_model, tag_model, tmp_path):
    with pytest.raises(SystemExit, match="no accent 'east'"):
        export(accent_model, tmp_path / "out", "--accent", "east", "--base_model", tag_model)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_export_of_an_export_keeps_what_its_card_said(accent_model, tag_model, tmp_path):
    terms = "--license", "mit", "--data", "Radio news", "--data_license", "CC0"
    first = export(accent_model, tmp_path / "a", "--accent", "south", "--base_model", tag_model, *terms)
    card = (first / "README.md").read_text()
    assert 'license: "mit"' in card and "Radio news. Licence: CC0" in card and "fixed to the accent south" in card
    assert (export(first, tmp_path / "b") / "README.md").read_text() == card


@pytest.mark.slow
def test_a_stock_whisper_is_not_tied_to_a_language(random_whisper, tmp_path):
    assert "language" not in json.loads((export(random_whisper, tmp_path) / "generation_config.json").read_text())


def test_what_cannot_be_exported_is_named_and_nothing_is_lost(tmp_path, monkeypatch):
    for family in ("whisper", "ctc", "adaln"):
        shutil.unpack_archive(ROOT / "tests/stored/0.1.0" / f"{family}.tar.xz", tmp_path / family, filter="data")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    before = sorted(tmp_path.rglob("*"))
    for family, output, options, cause in [
        ("ctc", "out", [], "Only Whisper models"),
        ("adaln", "out", [], "--accent with one of: a; b"),
        ("whisper", "out", ["--accent", "a"], "has no accents"),
        ("whisper", "whisper/model", [], "already holds files"),
        ("whisper", "out", ["--quantization", "int8"], "is for --format ct2"),
        ("whisper", "out", ["--format", "ct2"], "--extra ct2"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            export(tmp_path / family, tmp_path / output, *options)
    assert sorted(tmp_path.rglob("*")) == before
