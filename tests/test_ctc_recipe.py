import json
from dataclasses import replace

import numpy as np
import pytest
import speechbrain as sb
import torch
import transformers
from conftest import make_brain, run_experiment, small_random_encoder, write_csv, write_noise

from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from recipes.FLEURS.hubert_ctc.train import CTCBrain
from speechbrain_ext.batching import read_batch
from speechbrain_ext.decoding.ctc import CTCDecoder, greedy
from speechbrain_ext.models.ctc import CTCModel
from speechbrain_ext.models.speech.attention import KEEP_WEIGHTS_UP_TO, attend_by_head
from speechbrain_ext.models.speech.loading import load_encoder
from speechbrain_ext.scoring import read_predictions
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.training.frozen_outputs import FrozenOutputs
from speechbrain_ext.training.history import Check, History

MMS = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True, "adapter_attn_dim": 8}


@pytest.fixture
def brain_of(random_hubert, demo_clips, tmp_path):
    def make(name="swahili", clips=demo_clips, **options):
        return make_brain(CTCBrain, clips, name, **{"base_model": random_hubert, "output_folder": tmp_path, **options})

    return make


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Ọmọ́, ẹ̀kọ́!", "ọmọ́ ẹ̀kọ́"),
        ("ሰላም፣ ዓለም።", "ሰላም ዓለም"),
        ("Ng’ombe wa 'yan sanda", "ng'ombe wa 'yan sanda"),
        ("Dis 'n kat, 'n hond", "dis 'n kat 'n hond"),
        ("Alisema 'habari yako'. ' Ndiyo", "alisema habari yako ndiyo"),
    ],
)
def test_letters_and_marks_survive_the_alphabet(text, written):
    assert speller(Conventions.of([text]).normalizer("basic"))(text) == written
    alphabet = Alphabet.of([written])
    path = [label for number in alphabet.encode(written) for label in (number, 0)]
    assert greedy(np.eye(len(alphabet.labels), dtype=np.float32)[path], alphabet.labels) == written


@pytest.mark.parametrize(("family", "settings"), [("hubert", {}), ("wav2vec2", {}), ("wavlm", {}), ("wav2vec2", MMS)])
def test_each_family_equals_transformers_alone_and_in_a_padded_batch(family, settings, tmp_path, waves):
    source = small_random_encoder(family, tmp_path, **settings)
    stock, extractor = transformers.AutoModel.from_pretrained(source), transformers.Wav2Vec2FeatureExtractor()
    encoder = load_encoder(source)
    with torch.no_grad():
        inputs = [extractor(wave.numpy(), sampling_rate=16000, return_tensors="pt").input_values for wave in waves]
        expected = [stock(wave).last_hidden_state[0] for wave in inputs]
        for found in (encoder.frozen_part(waves), encoder.attend(encoder.extract(waves))):
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert [encoder.count_frames(len(wave)) for wave in waves] == list(map(len, expected))


@pytest.mark.parametrize("frames", [20, KEEP_WEIGHTS_UP_TO + 1])
def test_attention_by_head_has_torchs_values_and_gradients(frames):
    inputs = [torch.randn(1, 2, frames, 4, requires_grad=True) for _ in range(3)]
    ours = attend_by_head(None, *inputs, None, scaling=0.5)[0].transpose(1, 2)
    outputs = ours, torch.nn.functional.scaled_dot_product_attention(*inputs)
    torch.testing.assert_close(*((out, *torch.autograd.grad(out.square().sum(), inputs)) for out in outputs))


@pytest.mark.parametrize("source", ["random_hubert", "random_whisper"])
def test_a_clip_of_any_length_is_heard_whole_whatever_its_batch(source, request, waves):
    model = CTCModel(load_encoder(request.getfixturevalue(source)), Alphabet.of(["ab"])).eval()
    waves = [*waves[:2], torch.randn(100), torch.randn(70 * 16000)]
    together = model.posteriors(waves)
    for wave, found in zip(waves[:3], together, strict=False):
        np.testing.assert_allclose(model.posteriors([wave])[0], found, atol=1e-4)
    assert len(together[-1]) == pytest.approx(70 * 50, abs=4)


@pytest.mark.parametrize(
    ("name", "options", "frozen"),
    [
        ("swahili", {"gradient_checkpointing": True, "head_steps": 1}, ("feature_extractor", "pos_conv")),
        ("swahili", {"head_steps": 2}, ("model.encoder.",)),
        ("reference", {"downsampling": 3}, ()),
        ("demo", {"freeze": "encoder"}, ("model.encoder.",)),
    ],
)
def test_what_is_not_frozen_learns(name, options, frozen, brain_of, demo_clips):
    brain = brain_of(name, warmup_steps=0, **options)
    brain.encoder.model.config.layerdrop = 0
    before = {key: weight.clone() for key, weight in brain.modules.named_parameters()}
    brain.train(demo_clips, steps=2)
    unchanged = {key for key, weight in brain.modules.named_parameters() if torch.equal(weight, before[key])}
    assert unchanged == {key for key in before if any(part in key for part in frozen)}


def test_the_reference_anneals_two_optimisers_when_the_loss_stalls(brain_of, demo_clips):
    brain = brain_of("reference")
    brain.valid_clips = demo_clips[:2]
    brain.init_optimizers()
    head, encoder = brain.optimizers_dict.values()
    assert isinstance(head, torch.optim.Adadelta) and not brain.schedules
    assert brain.validate() == brain.validate()
    assert [o.param_groups[0]["lr"] for o in (head, encoder)] == pytest.approx([0.1 * 0.8, 5e-6 * 0.9])


def test_a_falling_loss_is_a_gain_while_the_wer_is_stuck():
    history = History([Check(1, 3.0, 100.0, 3.0), Check(2, 3.0, 100.0, 2.9), Check(3, 2.0, 104.0, 2.0)])
    assert (history.best.step, history.checks_without_gain) == (2, 0)


def test_a_frozen_encoder_hears_each_clip_once(brain_of, demo_clips):
    brain, heard = brain_of(freeze="encoder", epochs=3), []
    brain.encoder.model.feature_extractor.register_forward_hook(lambda *_: heard.append(1))
    brain.train(demo_clips[:6], demo_clips[6:8])
    assert (brain.optimizer_step, len(heard)) == (9, 8) and not brain.needs_audio(demo_clips[0])
    batch = read_batch(demo_clips[:2])
    with brain.training_ctx:
        fresh = brain.encoder.frozen_part(batch.waves)
    torch.testing.assert_close(brain.encoder_inputs(batch, sb.Stage.TRAIN), fresh)


def test_past_the_disk_budget_outputs_are_computed_again(tmp_path):
    kept, asked = FrozenOutputs(tmp_path, 25e-6), []

    def compute(indices):
        asked.append(indices)
        return [torch.full((1000, 5), index, dtype=torch.bfloat16) for index in indices]

    torch.testing.assert_close(kept.get("abc", compute), kept.get("abc", compute))
    assert asked == [[0], [1], [2], [2]] and not list(tmp_path.iterdir())


def test_a_target_longer_than_its_frames_is_named(brain_of, demo_clips):
    brain, clip = brain_of(speeds=[100]), replace(demo_clips[0], duration=1.0)
    assert brain.why_untrainable(replace(clip, text="ab" * 24)) is None
    assert "more characters than its audio has frames" in brain.why_untrainable(replace(clip, text="a" * 26))
    assert brain_of(speeds=[100, 110]).why_untrainable(replace(clip, text="ab" * 24))


def test_a_model_that_emits_only_blanks_is_no_success(brain_of, demo_clips):
    brain = brain_of()
    brain.model.head[-1].bias.data[0] = 100
    with pytest.raises(InputError, match="only blanks"):
        brain.finish(demo_clips[:3], [])


def test_no_held_out_sentence_reaches_the_language_model(brain_of, demo_clips, tmp_path):
    clips = [replace(demo_clips[0], text=text) for text in ("Ọjọ́ kan.", "ilé wa", "ọjọ kan", "Omi tutu")]
    (tmp_path / "more.txt").write_text("OMI TUTU!\n\nìwé mi\n", encoding="utf-8")
    brain = brain_of(clips=clips, lm_text=tmp_path / "more.txt")
    assert brain._sentences(clips[:2], clips[2:]) == ["ilé wa", "ìwé mi"]


def test_a_run_leaves_each_search_each_test_set_and_a_model_that_transcribes(random_hubert, tmp_path):
    for name, count in (("main", 12), ("radio", 3)):
        rows = [
            (write_noise(tmp_path / name / f"{i}.wav").name, f"ọmọ {'abc'[i % 3]}{i}", "xy"[i % 2])
            for i in range(count)
        ]
        write_csv(tmp_path / name / "metadata.csv", [("file_name", "text", "language"), *rows])
    options = {
        "corpus": tmp_path / "main",
        "test_corpora": tmp_path / "radio",
        "output_folder": (out := tmp_path / "o"),
    }
    results = run_experiment(
        CTCBrain, "swahili", base_model=random_hubert, folds=2, max_steps=1, beam_size=4, **options
    )
    systems = ["greedy", "beam", "beam_lm"]
    assert list(results["scores"]) == list(results["tests"]["radio"]["scores"]) == systems
    assert "language" in results["groups"] and "Further test, radio" in (out / "report.html").read_text()
    assert {f"wer_{prefix}{s}.txt" for s in systems for prefix in ("", "radio_")} == {f.name for f in out.glob("wer_*")}
    assert json.loads((out / "model/manyvoices.json").read_text())["family"] == "ctc"
    assert {file.suffix for file in (out / "model").rglob("*.*")} == {".json", ".safetensors", ".md", ".arpa"}
    assert not [f for f in (out / "model").rglob("*.*") if str(tmp_path.parent).encode() in f.read_bytes()]

    posteriors = CTCModel.load(out / "model").posteriors(read_batch(read_corpus(tmp_path / "radio").clips).waves)
    assert (
        CTCDecoder.load(out / "model").systems(posteriors) == read_predictions(out / "radio_predictions.csv").hypotheses
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_model": "distilbert/distilgpt2"}, "is a gpt2 model"),
        ({"freeze": "all"}, "cannot be frozen"),
        ({"speeds": "fast"}, "a list of whole numbers"),
        ({"epochs": "null"}, "needs an end"),
        ({"lm_text": "nowhere.txt"}, "nowhere.txt"),
        ({"language_model": "nowhere.arpa"}, "nowhere.arpa"),
    ],
)
def test_a_wrong_setting_stops_the_run_before_training(options, message, brain_of):
    with pytest.raises(InputError, match=message):
        brain_of(**options)


@pytest.mark.slow
def test_the_demo_learns_to_spell(tmp_path):
    scores = run_experiment(CTCBrain, "demo", output_folder=tmp_path)["scores"]
    assert scores["greedy"]["basic"]["cer"] < 25
    assert scores["beam_lm"]["basic"]["wer"] < scores["greedy"]["basic"]["wer"]
