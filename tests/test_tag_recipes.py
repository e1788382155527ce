import csv
from dataclasses import replace
from itertools import product

import pytest
import torch
import transformers
from conftest import CTC_TAGS, LLM_TAGS, WHISPER_TAGS, batch_of, make_brain, run_experiment, write_csv, write_speech
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.recipe import saved
from data_prep.errors import InputError
from data_prep.tags import parse, tagged, tags_of
from speechbrain_ext.decoding.ctc import CTCDecoder, SearchOptions
from speechbrain_ext.decoding.ctc.spans import best_spans
from speechbrain_ext.decoding.token_search import Rules, SpanGrammar, beam_search, greedy_search
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.models.speech_llm import SpeechLLM
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.scoring import read_predictions
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.targets import with_tags
from speechbrain_ext.training.losses import ctc_loss

TEXT, TAGS = "Mo fẹ́ — coffee-cup, jọ̀wọ́.", "yo yo yo English yo"
TAGGED = "<yo> Mo fẹ́ — </yo> <English> coffee-cup, </English> <yo> jọ̀wọ́. </yo>"


@pytest.fixture(scope="module")
def clips(demo_clips):
    return [replace(demo_clips[0], text=TEXT, groups={"language_tags": TAGS})]


class RandomDecoder:
    def __init__(self, seed):
        self.generator = torch.Generator().manual_seed(seed)

    def step(self, tokens):
        return torch.randn(len(tokens), 8, generator=self.generator)

    def keep(self, clips, rows):
        pass


@given(st.integers(0, 10_000))
def test_no_decoder_can_write_a_malformed_span(seed):
    names = ["<a>", "</a>", "<b>", "</b>", "x", "y", "z", ""]
    grammar = SpanGrammar.of({name: id for id, name in enumerate(names)}, 7)
    rules = Rules([7], 7, [], [], lambda clip, tokens: len(tokens) > 200, grammar)
    beams = [found[0] for found in beam_search(RandomDecoder(seed), 2, rules, 3)]
    for tokens in greedy_search(RandomDecoder(seed), 2, rules) + beams:
        assert tokens[-1] == 7 and parse(" ".join(names[token] for token in tokens), "ab").malformed == 0


def test_whisper_tags_are_single_tokens_below_the_timestamps(random_whisper, clips):
    brain = make_brain(WHISPER_TAGS, clips, "tiny", base_model=random_whisper)
    vocabulary, tokens = brain.vocabulary, batch_of(brain, 1).tokens[0]
    assert vocabulary.decode(tokens) == TAGGED and brain.hparams.language == "yo"
    assert [vocabulary.decode([token]) for token in (tokens[0], tokens[-2])] == ["<yo>", "</yo>"]
    assert max(tokens) == vocabulary.end
    stock = load_whisper(random_whisper).vocabulary
    displaced = stock.tokenizer.decode([*vocabulary.grammar.closing, *vocabulary.grammar.closing.values()])
    assert stock.grammar is None and vocabulary.decode(vocabulary.encode(displaced)) == displaced.strip()


def test_languages_that_whisper_lacks_train_under_a_stated_stand_in(random_whisper, clips):
    clip = replace(clips[0], groups={"language_tags": "qu qu qu Ẹdo mixed"})
    brain = make_brain(WHISPER_TAGS, [clip], "tiny", base_model=random_whisper)
    assert brain.notes == ["Languages: qu, mixed, Ẹdo. Whisper's token for 'en' stands for them all."]
    assert "</qu> <Ẹdo> coffee-cup, </Ẹdo> <mixed>" in brain.whisper.vocabulary.decode(batch_of(brain, 1).tokens[0])


@pytest.mark.slow
def test_a_saved_whisper_writes_tags_in_stock_transformers(random_whisper, clips, waves, tmp_path):
    options = {"lr": 0.02, "epochs": 60, "warmup_steps": 3, "time_masking": 0, "valid_every": 60}
    brain = make_brain(WHISPER_TAGS, clips, "tiny", base_model=random_whisper, **options)
    brain.train()
    assert saved(brain)(clips, language="yo")[0].tagged == TAGGED
    brain.save_model(tmp_path)
    assert (
        transformers.pipeline("automatic-speech-recognition", str(tmp_path))(waves[0].numpy())["text"].strip() == TAGGED
    )
    assert load_whisper(str(tmp_path)).vocabulary.grammar == brain.whisper.vocabulary.grammar
    for system, grammar in (("plain", None), ("tagged", brain.whisper.vocabulary.grammar)):
        again = make_brain(WHISPER_TAGS, clips, "tiny", base_model=tmp_path, systems=system)
        assert again.whisper.vocabulary.grammar == grammar


def test_ctc_tags_are_one_label_and_follow_split_words(random_hubert, clips):
    clip = replace(clips[0], groups={"language_tags": TAGS.replace("yo", "Yorùbá")})
    brain = make_brain(CTC_TAGS, [clip], "hubert", base_model=random_hubert)
    assert with_tags(TEXT, TAGS, brain.spell) == "<yo> mo fẹ́ </yo> <English> coffeecup </English> <yo> jọ̀wọ́ </yo>"
    assert "<English> coffee cup </English>" in with_tags(TEXT, TAGS, speller())
    labels = [brain.model.alphabet.labels[label] for label in batch_of(brain, 1).tokens[0]]
    assert labels[:4] == ["<Yorùbá>", "m", "o", " "] and labels[8:11] == ["</Yorùbá>", "<English>", "c"]


@given(st.integers(0, 10_000))
def test_ctc_spans_are_those_of_the_best_path_that_a_slow_search_finds(seed):
    alphabet, words = Alphabet.of(["a"], tags_of("xy")), ["a", "aa", "a"]
    log_probs = 30 * torch.randn(16, len(alphabet.labels), generator=torch.Generator().manual_seed(seed)).double()

    def loss(text):  # so sharp that the best path is all but the whole sum
        return float(ctc_loss([100 * log_probs], [alphabet.encode(text)]) * len(alphabet.encode(text))) or torch.inf

    found = best_spans(words, log_probs.numpy(), alphabet, "xy")
    best = min(loss(tagged(words, labels)) for labels in product("xy", repeat=3))
    assert loss(found) <= best + 1
    assert best_spans(words, log_probs.numpy()[:3], alphabet, "xy") == "<x> a aa a </x>"


def test_tags_are_no_errors_when_the_language_model_is_tuned():
    decoder = CTCDecoder.build(["", " ", "a", "<yo>", "</yo>"], SearchOptions(), ["a"])
    assert decoder._mistakes(["a a"], ["<yo> a a </yo>"]) == 0 < decoder._mistakes(["a a"], ["<yo> a </yo>"])


@pytest.mark.parametrize("llm", [None, "distilbert/distilgpt2"])
def test_the_language_model_decodes_as_it_trains_in_any_batch(llm, random_hubert, random_llm, clips, waves):
    brain = make_brain(LLM_TAGS, clips, "smollm", base_model=random_hubert, llm=llm or random_llm)
    model, target = brain.modules.model.eval(), batch_of(brain, 1).tokens[0]
    assert model.vocabulary.decode(target) == TAGGED
    with torch.no_grad():
        expected = model(model.encoder.frozen_part(waves[1:2]), [target[:4]])[1]
        decoder = model.start_decoding(waves)
        found = [decoder.step([[model.vocabulary.start]] * len(waves))[1]]
        decoder.keep([1, 2], [2, 1])
        found += [decoder.step([[token]] * 2)[1] for token in target[:3]]
    torch.testing.assert_close(torch.stack(found), expected, atol=1e-3, rtol=0)


def test_a_saved_language_model_keeps_its_adapters(random_hubert, random_llm, clips, waves, tmp_path):
    options = {
        "output_folder": tmp_path,
        "lr": 0.01,
        "warmup_steps": 0,
        "head_steps": 1,
        "gradient_checkpointing": True,
    }
    brain = make_brain(LLM_TAGS, clips, "smollm", base_model=random_hubert, llm=random_llm, **options)
    brain.train(steps=2)
    model, transcribe = brain.modules.model.eval(), Transcriber(max_new_tokens=8)
    assert all(weight.any() for name, weight in model.named_parameters() if "lora_up" in name)
    expected = transcribe(model, waves)
    brain.save_model(tmp_path)
    assert transcribe(SpeechLLM.load(tmp_path), waves) == expected


@pytest.fixture
def yecs(tmp_path):
    """Its test file has no transcripts."""
    for split, count in (("train", 6), ("dev", 3), ("test", 2)):
        files = [write_speech(tmp_path / "yecs" / f"{split}{i}.wav", 9 * count + i).name for i in range(count)]
        rows = [("audio", "text", "language_tags"), *((file, "mo fẹ́ tea", "yo yo en") for file in files)]
        write_csv(tmp_path / "yecs" / f"{split}.csv", [row[:1] for row in rows] if split == "test" else rows)
    return tmp_path / "yecs"


@pytest.mark.parametrize("family", ["whisper", "ctc", "llm"])
@pytest.mark.slow
def test_one_run_compares_tags_with_the_control(family, yecs, request, random_whisper, tmp_path):
    recipe, options = {
        "whisper": (
            WHISPER_TAGS,
            {"max_new_tokens": 5, "max_steps": 8, "lr": 0.02, "other_models": random_whisper, "warmup_steps": 0},
        ),
        "ctc": (
            CTC_TAGS,
            {"seeds": 2, "beam_size": 4, "language_model": "null"},
        ),
        "llm": (LLM_TAGS, {"llm": request.getfixturevalue("random_llm"), "max_new_tokens": 5}),
    }[family]
    out = tmp_path / "out"
    results = run_experiment(
        recipe, "demo", corpus=yecs, base_model=random_whisper, output_folder=out, **{"max_steps": 1, **options}
    )
    assert (
        results["headline"] == ["plain", "tagged"] and results["code_switching"]["word_list"]["transcript"] == "plain"
    )
    assert ("Over 2 seeds" in results["notes"][1]) == (len(results["scores"]) == 4) == (family == "ctc")
    with (out / "untranscribed.csv").open(encoding="utf-8") as file:
        blind = {row["ID"]: row["text"] for row in csv.DictReader(file)}
    assert list(blind) == ["test0", "test1"]
    texts = [*read_predictions(out / "predictions.csv").hypotheses["tagged"], *blind.values()]
    assert any(texts) and not any(parse(text, ["yo", "en"]).malformed for text in texts)


def test_the_control_runs_alone_and_tags_need_a_tagged_corpus(random_whisper, demo_clips):
    assert not make_brain(
        WHISPER_TAGS, demo_clips, "small", base_model=random_whisper, systems="plain"
    ).vocabulary.languages
    with pytest.raises(InputError, match="has no language tags"):
        make_brain(WHISPER_TAGS, demo_clips, "small", base_model=random_whisper)
    with pytest.raises(InputError, match="--systems takes"):
        make_brain(WHISPER_TAGS, demo_clips, "tiny", systems="tags")


@pytest.mark.slow
def test_the_whisper_demo_labels_languages(tmp_path):
    results = run_experiment(WHISPER_TAGS, "demo", output_folder=tmp_path, systems="tagged")
    labels = results["code_switching"]["labels"]["tagged"]
    assert labels["accuracy"]["rate"] > 90 and labels["coverage"]["rate"] > 70
