from dataclasses import replace
from importlib import import_module

import pytest
import torch
from conftest import WHISPER, batch_of, make_brain, read_waves
from hypothesis import given
from hypothesis import strategies as st
from speechbrain.augment.augmenter import Augmenter

from data_prep.errors import InputError
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.text.targets import as_whisper_writes, borrowed_style
from speechbrain_ext.training.augmentation import ColouredNoise, SpeedChange, augment_waves, join_clips
from speechbrain_ext.training.base_model import Anchor
from speechbrain_ext.training.data import Batch, group_clips
from speechbrain_ext.training.history import Check, History


@pytest.mark.parametrize(
    ("corpus", "heard", "expected"),
    [
        ("WELL I MET ANN IN ROME", "Well, I met Anne in Rome.", " Well, I met ann in Rome."),
        ("DIDNT SHE GO", "Didn't she go?", " Didn't she go?"),
        ("they were here and it's late", "They we're here, and its late!", " They were here, and it's late!"),
        ("I THINK I KNOW", "", " I think I know."),
    ],
)
def test_a_bare_transcript_keeps_its_words_and_borrows_the_rest(corpus, heard, expected):
    assert borrowed_style([corpus])(corpus, heard) == expected


@pytest.mark.parametrize("corpus", [["We left."], ["we left, then"], ["We left"], ["我们走了"]])
def test_a_corpus_with_a_style_of_its_own_keeps_it(corpus):
    assert borrowed_style(corpus) is None


def test_another_languages_i_and_length_marks_stay():
    assert borrowed_style(["vi bor i oslo"], "no")("vi bor i ta:", "") == " Vi bor i ta:."
    assert as_whisper_writes(["ANA I IVAN"], "hr")("ANA I IVAN") == " Ana i ivan"


def test_the_targets_take_the_base_models_case_and_punctuation(demo_clips, judged):
    judged(is_new=False)
    bare = [replace(clip, text=clip.text.upper().rstrip(".?").replace(",", "")) for clip in demo_clips[:3]]
    brain = make_brain(WHISPER, bare, "tiny")
    texts = list(map(brain.vocabulary.decode, brain.augment(batch_of(brain, 3)).tokens))
    assert all(text[0].isupper() and not text.isupper() and text[-1] in ".?!" for text in texts)
    assert [text.upper().rstrip(".?!").replace(",", "") for text in texts] == [clip.text for clip in bare]


def test_a_language_is_new_when_the_base_model_gets_it_wrong(demo_clips):
    texts = Recognizer.from_hparams("openai/whisper-tiny").transcribe_batch(read_waves(demo_clips[:3]))[0]
    known = [replace(clip, text=text) for clip, text in zip(demo_clips, texts, strict=False)]
    unknown = [replace(clip, text="watu wamepata maambukizi") for clip in known]
    assert [make_brain(WHISPER, clips, "tiny").hparams.is_new_language for clips in (known, unknown)] == [False, True]


@pytest.fixture
def judged(monkeypatch):
    recipe = import_module("speechbrain_ext.recipes.CORAAL.whisper.train")
    return lambda is_new: monkeypatch.setattr(recipe, "NEW_LANGUAGE_WER", -1 if is_new else 100)


@pytest.mark.parametrize(
    ("choice", "new", "learns"),
    [("auto", True, True), ("auto", False, False), ("false", True, False), ("true", False, True)],
)
def test_which_parts_learn(random_whisper, demo_clips, judged, choice, new, learns):
    judged(new)
    options = {"base_model": random_whisper, "train_decoder": choice, "max_steps": 2, "batch_size": 2}
    brain = make_brain(WHISPER, demo_clips[:2], "tiny", **options)
    parts = brain.whisper.model.model
    before = [part.layers[0].fc1.weight.clone() for part in (parts.encoder, parts.decoder)]
    brain.train()
    assert not torch.equal(before[0], parts.encoder.layers[0].fc1.weight)
    assert torch.equal(before[1], parts.decoder.layers[0].fc1.weight) != learns
    assert bool(brain.anchor) != new


def test_another_choice_for_the_decoder_is_refused(random_whisper, demo_clips):
    with pytest.raises(InputError, match="auto, true or false"):
        make_brain(WHISPER, demo_clips, "tiny", base_model=random_whisper, train_decoder="maybe")


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_the_anchor_pulls_a_changed_encoder_back(random_whisper, lora_rank):
    whisper = load_whisper(random_whisper, lora_rank=lora_rank).train()
    anchor, learning = Anchor(whisper), [w for w in whisper.model.get_encoder().parameters() if w.requires_grad]
    assert anchor.drift(["seed"]) == 0
    with torch.no_grad():
        for weight in learning:
            weight += 0.02 * torch.randn_like(weight)
    (moved := anchor.drift(["seed"])).backward()
    torch.optim.SGD(learning, lr=0.01).step()
    assert 0 < anchor.drift(["seed"]) < moved


def test_a_varied_clip_stays_within_the_window_and_silence_stays_silent():
    augmenter = Augmenter(min_augmentations=2, augmentations=[SpeedChange(), ColouredNoise(1)])
    waves = augment_waves(Batch([{"sig": torch.zeros(1000), "seed": str(n)} for n in range(30)]), augmenter, 1050).sig
    assert min(map(len, waves)) < 950 < 1000 < max(map(len, waves)) <= 1050
    assert not any(wave.any() for wave in waves)


def test_joined_clips_have_one_text_and_one_span_for_a_language():
    texts = [" <a> x </a>", " <a> y </a> <b> z </b>", " <a> w </a>", " far too long"]
    rows = [{"sig": torch.ones(2), "duration": 1, "text": text, "group": n // 2} for n, text in enumerate(texts)]
    rows[3]["text"] *= 9
    batch = join_clips(Batch([row | {"tokens": []} for row in rows]), str.split, max_tokens=9)
    assert batch.text[0] == " <a> x y </a> <b> z </b>" and batch.duration == [2, 1, 1] and len(batch.sig[0]) == 4


@given(st.lists(st.floats(0.5, 20), min_size=1, max_size=12), st.text(max_size=3))
def test_groups_hold_each_clip_once_and_stay_within_their_length(durations, seed):
    groups = group_clips(range(len(durations)), durations, 0.7, 12, seed)
    assert [index for group in groups for index in group] == list(range(len(durations)))
    assert all(len(group) == 1 or sum(durations[index] for index in group) < 12.001 for group in groups)


@pytest.mark.parametrize(("margin", "rates", "step"), [(0, [20, 21], 0), (0.1, [20, 21], 1), (0.1, [20, 21, 23], 1)])
def test_a_later_checkpoint_wins_unless_it_is_clearly_worse(margin, rates, step):
    assert History([Check(number, 0.0, rate) for number, rate in enumerate(rates)], margin).best.step == step
