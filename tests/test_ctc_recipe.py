import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import (
    CTC,
    batch_of,
    make_brain,
    read_waves,
    run_experiment,
    small_random_encoder,
    write_csv,
    write_files,
    write_speech,
)

from benchmarks.recipe import saved
from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from speechbrain_ext.decoding.ctc import CTCDecoder, greedy
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.ctc import CTCModel
from speechbrain_ext.models.encoders.loading import load_encoder
from speechbrain_ext.models.encoders.wav2vec import KEEP_WEIGHTS_UP_TO, attend_by_head
from speechbrain_ext.models.heads import build_layers
from speechbrain_ext.scoring import read_predictions
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.training.data import Reader
from speechbrain_ext.training.frozen_outputs import FrozenOutputs
from speechbrain_ext.training.history import Check, History

DROP_CHUNK = (
    "!new:speechbrain.augment.augmenter.Augmenter {augmentations: [!new:speechbrain.augment.time_domain.DropChunk {}]}"
)
MMS = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True, "adapter_attn_dim": 8}


@pytest.fixture
def brain_of(random_hubert, demo_clips, tmp_path):
    def make(name="swahili", clips=demo_clips[:6], **options):
        return make_brain(CTC, clips, name, **{"base_model": random_hubert, "output_folder": tmp_path, **options})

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
    model = CTCModel(load_encoder(request.getfixturevalue(source)), torch.nn.Linear(32, 3), ["", " ", "a"]).eval()
    waves = [*waves[:2], torch.randn(100), torch.randn(70 * 16000)]
    together = model.posteriors(waves)
    for wave, found in zip(waves[:3], together, strict=False):
        np.testing.assert_allclose(model.posteriors([wave])[0], found, atol=1e-4)
    assert len(together[-1]) == pytest.approx(70 * 50, abs=4)


@pytest.mark.parametrize(
    ("name", "options", "frozen"),
    [
        ("swahili", {"gradient_checkpointing": True, "head_steps": 1}, ("feature_extractor", "pos_conv")),
        ("swahili", {"head_steps": 2, "max_steps": 9}, ("model.encoder.",)),
        ("reference", {"downsampling": 3}, ()),
        ("demo", {"freeze": "encoder"}, ("model.encoder.",)),
    ],
)
def test_what_is_not_frozen_learns(name, options, frozen, brain_of, demo_clips):
    brain = brain_of(name, warmup_steps=0, **options)
    brain.model.encoder.model.config.layerdrop = 0
    before = {key: weight.clone() for key, weight in brain.modules.named_parameters()}
    brain.train(steps=2)
    unchanged = {key for key, weight in brain.modules.named_parameters() if torch.equal(weight, before[key])}
    assert unchanged == {key for key in before if any(part in key for part in frozen)}


def test_the_reference_anneals_two_optimisers_when_the_loss_stalls(brain_of, demo_clips):
    brain = brain_of("reference", demo_clips[:2], valid=demo_clips[2:4], epochs=2)
    brain.validate_batch = lambda batch: [("", 3.0)] * len(batch)
    brain.train()
    head, encoder = brain.optimizers_dict.values()
    assert isinstance(head, torch.optim.Adadelta)
    assert [o.param_groups[0]["lr"] for o in (head, encoder)] == pytest.approx([0.1 * 0.8, 5e-6 * 0.9])


def test_a_falling_loss_is_a_gain_while_the_wer_is_stuck():
    history = History([Check(1, 3.0, 100.0, 3.0), Check(2, 3.0, 100.0, 2.9), Check(3, 2.0, 104.0, 2.0)])
    assert (history.best.step, history.checks_without_gain) == (2, 0)


@pytest.mark.parametrize(("augment", "count"), [("null", 8), (DROP_CHUNK, 24)], ids=["cached", "augmented"])
def test_a_frozen_encoder_gets_each_clip_once_unless_it_is_augmented(augment, count, brain_of, demo_clips):
    brain, encoded = brain_of(valid=demo_clips[6:8], freeze="encoder", epochs=3, wav_augment=augment), []
    brain.model.encoder.model.feature_extractor.register_forward_hook(lambda *_: encoded.append(1))
    brain.train()
    assert (brain.optimizer_step, len(encoded), brain.needs_audio(demo_clips[0].id)) == (9, count, count > 8)
    batch = batch_of(brain, 2)
    with brain.training_ctx:
        torch.testing.assert_close(brain.feed.for_validation(batch, 9), brain.model.encoder.frozen_part(batch.sig))


def test_past_the_disk_budget_outputs_are_computed_again(tmp_path):
    kept, asked = FrozenOutputs(tmp_path, 25e-6), []

    def compute(indices):
        asked.append(indices)
        return [torch.full((1000, 5), index, dtype=torch.bfloat16) for index in indices]

    torch.testing.assert_close(kept.get("abc", compute), kept.get("abc", compute))
    assert asked == [[0], [1], [2], [2]] and not list(tmp_path.iterdir())


def test_a_target_longer_than_its_frames_is_named(brain_of, demo_clips):
    clips = [replace(demo_clips[0], id=text, duration=1.0, text=text) for text in ("ab" * 24, "a" * 26)]
    even, faster = (Reader(brain_of(clips=clips, speeds=speeds).datasets["train"]) for speeds in ([100], [100, 110]))
    assert even.why_unfit(0) is None and faster.why_unfit(0)
    assert "more characters than its audio has frames" in even.why_unfit(1)


def test_a_model_that_emits_only_blanks_is_no_success(brain_of, tmp_path):
    brain = brain_of()
    brain.model.head[-1].bias.data[0] = 100
    with pytest.raises(InputError, match="only blanks"):
        brain.save_model(tmp_path)


HEADS = {
    "speechbrain": """!new:speechbrain.nnet.containers.Sequential  # with context
  input_shape: [null, null, !ref <encoder_dim>]
  norm: !name:speechbrain.nnet.normalization.BatchNorm1d
  rnn: !name:speechbrain.nnet.RNN.GRU {hidden_size: 8, bidirectional: true}
  drop: !new:torch.nn.Dropout [0.1]
  output: !name:speechbrain.nnet.linear.Linear {n_neurons: !ref <output_neurons>}""",
    "torch": "!new:torch.nn.Linear [!ref <encoder_dim>, !ref <output_neurons>]",
}


@pytest.mark.parametrize("head", HEADS)
def test_another_head_saves_and_opens(head, brain_of, waves, tmp_path):
    write_files(tmp_path, {"mine.yaml": f"parent: swahili.yaml\nhead: {HEADS[head]}\n"})
    brain = brain_of(tmp_path / "mine.yaml", lr=1e-6, beam_size=2, precision="fp32")
    brain.train(steps=2)
    opened = saved(brain).backend.model
    assert type(opened.head) is type(brain.model.head)
    np.testing.assert_allclose(*(model.posteriors(waves[:1])[0] for model in (opened, brain.model)), atol=1e-5)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("!new:speechbrain_ext.training.augmentation.TimeMask [0.1]", "could not be opened without running other code"),
        ("!new:torch.nn.Linear [!ref <encoder_dim>, 3]", "wrong number of outputs"),
        ("!new:torch.nn.Linear [7, !ref <output_neurons>]", "must map encoder_dim, here 32"),
    ],
)
def test_a_head_that_could_not_serve_is_refused_before_training(head, message, brain_of):
    with pytest.raises(InputError, match=message):
        brain_of(head=head)


@pytest.mark.parametrize(
    "name", ["os.system", "torch.nn.modules.module.torch.load", "torch.nn.Parameter", "torch.nn.x"]
)
def test_a_saved_head_can_name_nothing_but_layers(name):
    with pytest.raises(InputError, match="without running other code"):
        build_layers({"class": f"!new:{name}", "args": ["x"]})


def test_going_on_from_a_model_keeps_its_head_and_each_letters_row(brain_of, demo_clips, tmp_path):
    first = brain_of(clips=[replace(demo_clips[0], text="b d")], language_model="null")
    saved(first)
    second = brain_of(clips=[replace(demo_clips[0], text="a b c")], base_model=tmp_path, seed=1)
    assert torch.equal(first.model.head[1].weight, second.model.head[1].weight)
    assert torch.equal(first.model.head[-1].weight[:3], second.model.head[-1].weight[[0, 1, 3]])


def test_a_run_leaves_each_search_each_test_set_and_a_model_that_transcribes(random_hubert, tmp_path):
    for name, count in (("main", 12), ("radio", 3)):
        rows = [
            (write_speech(tmp_path / name / f"{i}.wav", i + 20 * count).name, f"ọmọ {'abc'[i % 3]}{i}", "xy"[i % 2])
            for i in range(count)
        ]
        write_csv(tmp_path / name / "metadata.csv", [("file_name", "text", "language"), *rows])
    options = {
        "corpus": tmp_path / "main",
        "test_corpora": tmp_path / "radio",
        "output_folder": (out := tmp_path / "o"),
    }
    results = run_experiment(CTC, "swahili", base_model=random_hubert, folds=2, max_steps=1, beam_size=4, **options)
    systems = ["greedy", "beam", "beam_lm"]
    assert list(results["scores"]) == list(results["tests"]["radio"]["scores"]) == systems
    assert "language" in results["groups"] and "Further test, radio" in (out / "report.html").read_text()
    assert {f"wer_{prefix}{s}.txt" for s in systems for prefix in ("", "radio_")} < {f.name for f in out.glob("wer_*")}
    facts = json.loads((out / "model/manyvoices.json").read_text())
    assert (facts["family"], facts["language"], list(results["long_recordings"])) == ("ctc", "auto", ["beam_lm"])
    assert {file.suffix for file in (out / "model").rglob("*.*")} == {".json", ".safetensors", ".md", ".arpa"}
    assert not [f for f in (out / "model").rglob("*.*") if str(tmp_path.parent).encode() in f.read_bytes()]

    waves, predicted = (
        read_waves(read_corpus(tmp_path / "radio").clips),
        read_predictions(out / "radio_predictions.csv"),
    )
    assert Recognizer.from_hparams(out).transcribe_batch(waves)[0] == predicted.hypotheses["beam_lm"]
    posteriors = CTCModel.load(out / "model").posteriors(waves)
    assert CTCDecoder.load(out / "model").best(posteriors) == predicted.hypotheses["beam_lm"]
    assert any(predicted.hypotheses["greedy"]) and predicted.hypotheses["greedy"] != predicted.hypotheses["beam_lm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_model": "distilbert/distilgpt2"}, "is a gpt2 model"),
        ({"freeze": "all"}, "cannot be frozen"),
        ({"speeds": "fast"}, "a list of whole numbers"),
        ({"epochs": "null"}, "needs an end"),
        ({"labels": "[a]"}, "found from the training clips"),
        ({"language_model": "nowhere.arpa"}, "nowhere.arpa"),
    ],
)
def test_a_wrong_setting_stops_the_run_before_training(options, message, brain_of):
    with pytest.raises(InputError, match=message):
        brain_of(**options)


@pytest.mark.slow
def test_the_demo_learns_to_spell(tmp_path):
    scores = run_experiment(CTC, "demo", output_folder=tmp_path)["scores"]
    assert scores["greedy"]["basic"]["cer"] < 25
    assert scores["beam_lm"]["basic"]["wer"] < scores["greedy"]["basic"]["wer"]
