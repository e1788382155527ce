import json
from dataclasses import replace

import pytest
import torch
import transformers
from conftest import ACCENTS, make_brain, run_experiment, write_csv, write_speech

from benchmarks.recipe import saved
from data_prep.errors import InputError
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.experiment.accent_variants import with_accents
from speechbrain_ext.models.accent.model import AccentWhisper
from speechbrain_ext.models.accent.storage import load_accent_model
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.scoring import Predictions, read_predictions, score

SHORT = Transcriber(max_new_tokens=6)


@pytest.fixture
def model(random_whisper):
    """As if it had been trained."""
    torch.manual_seed(0)
    model = AccentWhisper(load_whisper(random_whisper), ["north", "south"]).eval()
    for weight in (model.modulator.weight, model.modulator.embeddings, model.classifier.output.weight):
        torch.nn.init.normal_(weight, std=0.5)
    return model


def test_a_new_model_is_plain_whisper(random_whisper, waves):
    model = AccentWhisper(load_whisper(random_whisper), ["north", "south"]).eval()
    prefix, targets = model.whisper.vocabulary.prefix("en"), [[5, 6, 7]] * len(waves)
    modulation = model.modulator(model.mixture_weights(["north", "south", None, "north"]))
    found = model.whisper.read_targets(model.start_decoding(model.encode(waves), modulation), prefix, targets)
    torch.testing.assert_close(found, model.whisper(waves, prefix, targets), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "width", "layers"), [("tiny", 384, 4), ("small", 768, 12), ("medium", 1024, 24)])
def test_under_a_tenth_of_the_parameters_learn(name, width, layers, random_whisper):
    whisper = load_whisper(random_whisper)
    sizes = {
        f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in (("layers", layers), ("ffn_dim", 4 * width))
    }
    with torch.device("meta"):
        config = transformers.WhisperConfig.from_pretrained(random_whisper, d_model=width, **sizes)
        whisper.model = transformers.WhisperForConditionalGeneration(config)
        weights = list(AccentWhisper(whisper, list(map(str, range(23)))).parameters())
    assert 0.04 < sum(w.numel() for w in weights if w.requires_grad) / sum(w.numel() for w in weights) < 0.1


@pytest.mark.parametrize("name", ["demo", "medium_en"])
def test_training_encodes_each_clip_once_and_leaves_whisper_bit_for_bit(name, random_whisper, demo_clips, tmp_path):
    options = {"base_model": random_whisper, "output_folder": tmp_path, "classifier_steps": 0, "max_new_tokens": 2}
    brain = make_brain(
        ACCENTS,
        demo_clips[::30],
        name,
        demo_clips[1:3],
        epochs=2,
        valid_every=9,
        gradient_checkpointing=name != "demo",
        **options,
    )
    before, heard = {key: weight.clone() for key, weight in brain.model.state_dict().items()}, []
    brain.model.whisper.log_mel.register_forward_hook(lambda module, inputs, mel: heard.append(len(mel)))
    brain.train()
    changed = {key for key, weight in brain.model.state_dict().items() if not torch.equal(weight, before[key])}
    assert changed == {key for key in before if not key.startswith("whisper.")}
    assert sum(heard) == len(demo_clips[::30]) + 2


@pytest.mark.parametrize("beams", [1, 2])
def test_accent_and_transcript_do_not_depend_on_the_batch(model, waves, beams):
    waves, names = [*waves[:3], torch.randn(40 * 16000)], ["north", "south", None, "south"]
    heard, transcriber = model.encode(waves), replace(SHORT, beam_size=beams)
    together = model.decode(waves, heard, model.mixture_weights(names), transcriber, "en")
    for wave, name, logits, text in zip(
        waves, names, model.classifier([own["layers"] for own in heard]), together, strict=True
    ):
        alone = model.encode([wave])
        torch.testing.assert_close(model.classifier([alone[0]["layers"]])[0], logits, atol=1e-3, rtol=0)
        assert model.decode([wave], alone, model.mixture_weights([name]), transcriber, "en") == [text]


def test_one_accent_saves_as_an_ordinary_checkpoint(model, waves, tmp_path):
    texts = {
        a: model.decode(waves, model.encode(waves), model.mixture_weights([a] * 4), SHORT, "en") for a in model.accents
    }
    model.save_plain(tmp_path, "South")
    assert SHORT(load_whisper(str(tmp_path)), waves) == texts["south"] != texts["north"]
    with pytest.raises(InputError, match="It has: north; south"):
        model.transcribe(waves, "west")


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("hard", [[1, 0, 0], [0, 1, 0]]), ("neutral", [[1, 0, 0], [0, 0, 1]]), ("mixed", [[0.9, 0.1, 0], [0.4, 0.6, 0]])],
)
def test_each_way_to_choose_the_embedding(model, choice, expected):
    model.choice = choice
    model.classifier.forward = lambda clips: torch.tensor([[0.9, 0.1], [0.4, 0.6]]).log()
    torch.testing.assert_close(model.choose([])[0].float(), torch.tensor(expected).float())


def test_any_columns_make_the_labels(demo_clips):
    groups = [("7", "F"), ("12", "f "), ("30", "m"), ("", "m")]
    clips = [replace(demo_clips[0], groups={"age": age, "gender": gender}) for age, gender in groups]
    labels = [clip.groups["accent"] for clip in with_accents(clips, True, "Age,gender", "18")]
    assert labels == ["under 18, F", "under 18, F", "18 and over, m", ""]
    with pytest.raises(InputError, match=r"no column 'site'.*--accent_column"):
        with_accents(clips, True, "site", None)


def test_accuracy_is_plain_and_balanced():
    columns = {"accent": ["a", "a", "a", "b", ""], "info_accent": ["a", "a", "b", "a", "a"]}
    (found,) = score(Predictions(["x"] * 5, {"system": ["x"] * 5}, columns=columns)).results["accents"].values()
    assert [found[key] for key in ("accuracy", "balanced", "majority", "chance")] == pytest.approx(
        [50, 100 / 3, 75, 50]
    )
    assert found["confusions"] == {"a": {"a": 2, "b": 1}, "b": {"a": 1}}


@pytest.mark.slow
def test_stages_run_together_or_alone_and_finished_models_are_evaluated(random_whisper, tmp_path):
    rows = [(write_speech(tmp_path / f"{i}.wav", i).name, f"word {i}", f"s{i}", "xyz"[i % 3]) for i in range(18)]
    write_csv(tmp_path / "metadata.csv", [("file_name", "text", "speaker", "town"), *rows])
    common = {"corpus": tmp_path / "metadata.csv", "base_model": random_whisper, "max_new_tokens": 3}

    def run(name, **options):
        training = {"accent_column": "town", "max_steps": 2, "folds": 1, "output_folder": tmp_path / name}
        return run_experiment(ACCENTS, "tiny_en", **{**common, **training, **options})

    both = run("both", leave_out="z")
    assert list(both["scores"]) == ["zero_shot", "control", "fine_tuned", "true_accent", "random_accent"]
    page = (tmp_path / "both/report.html").read_text()
    assert "true and predicted accent" in page and "knowing the accent changed WER" in page
    assert set(read_predictions(tmp_path / "both/predictions.csv").columns["info_accent"]) <= {"x", "y"}
    assert ",z" not in (tmp_path / "both/manifests/fold1/train.csv").read_text()
    folder = tmp_path / "both/model"
    assert sum(file.stat().st_size for file in folder.iterdir()) < 2e6
    assert json.loads((folder / "accents.json").read_text())["accents"] == ["x", "y"]
    assert not [file for file in folder.iterdir() if random_whisper.encode() in file.read_bytes()]

    assert list(run("first", stages="classifier")["scores"]) == ["zero_shot"]
    run("second", stages="adaln", start_from=tmp_path / "first/model", control=False)
    first, second = (load_accent_model(tmp_path / name / "model", random_whisper) for name in ("first", "second"))
    assert torch.equal(first.classifier.output.weight, second.classifier.output.weight)
    assert second.modulator.weight.any() and not first.modulator.weight.any()

    models = f"{folder},{tmp_path / 'second/model'}"
    with pytest.raises(InputError, match="that would be tested"):
        run("leak", evaluate=models, corpus=tmp_path / "both/manifests/fold1/train.csv")
    compared = run("compared", evaluate=models, accent_column="none", corpus=tmp_path / "both/manifests/fold1/test.csv")
    assert list(compared["scores"]) == ["zero_shot", "both_model", "second_model"]
    assert compared["clips"] == both["clips"] and compared["scores"]["both_model"] == both["scores"]["fine_tuned"]
    assert not (tmp_path / "compared/model").exists()
    with pytest.raises(InputError, match="holds no finished model"):
        run("nothing", evaluate=tmp_path / "compared")
    with pytest.raises(InputError, match="trained on another Whisper"):
        load_accent_model(folder, "openai/whisper-tiny")


def test_a_model_names_its_base_and_revision(demo_clips, waves, tmp_path):
    saved(make_brain(ACCENTS, demo_clips, "demo", base_model="openai/whisper-tiny", output_folder=tmp_path))
    settings = json.loads((tmp_path / "model/accents.json").read_text())
    assert settings["base_model"] == "openai/whisper-tiny" and len(settings["revision"]) == 40
    model = load_accent_model(tmp_path / "model")
    assert model.choose(model.encode(waves[:1]))[0].tolist() == [[0, 0, 0, 0, 1]]  # no classifier, so the neutral one
    assert make_brain(ACCENTS, demo_clips, "demo", base_model=tmp_path).facts["base_model"] == settings["base_model"]
    assert model.transcribe(waves[:1], model.accents[1]) == [
        (*Transcriber()(model.whisper, waves[:1]), model.accents[1])
    ]


@pytest.mark.slow
def test_the_demo_gains_on_the_untuned_model(tmp_path):
    results = run_experiment(ACCENTS, "demo", output_folder=tmp_path, control=False)
    rates = {system: entry["strict"]["wer"] for system, entry in results["scores"].items()}
    assert rates["fine_tuned"] < 0.85 * rates["zero_shot"]
