import itertools
import json
import shutil
import subprocess
import sys
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import speechbrain  # noqa: F401  (conftest must find it loaded, or its lazy modules upset hypothesis)
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from speechbrain_ext.decoding.ctc import CTCDecoder, SearchOptions, check_options, greedy
from speechbrain_ext.decoding.language_models.arpa import write_arpa
from speechbrain_ext.decoding.language_models.kneser_ney import estimate

LABELS = ["", " ", *"abcdefghijklmnopqrstuvwxyz", "\u0323", "\u0300", "<yo>", "</yo>"]
SENTENCES = ["the cat sat", "the cat ran", "a cat sat down", "my cot is red", "my cot fell", "ọ̀rẹ mi", "the ọ̀rẹ"]
PLAIN = SearchOptions(language_model=None)
EXHAUSTIVE = SearchOptions(beam_size=5000, beam_prune_logp=-500, token_prune_min_logp=-50)
SEARCHERS = pytest.mark.parametrize("searcher", ["ours", "speechbrain"])
RESCORER = "distilbert/distilgpt2"


def heard(*parts, labels=LABELS):
    """Posteriors from sure text, sure tags, and frames given as {label: probability}."""
    frames = []
    for part in parts:
        sure = [part] if part in labels else unicodedata.normalize("NFD", part) if isinstance(part, str) else None
        for frame in [part] if sure is None else [{label: 1.0} for label in sure]:
            frames += [frame, {"": 1.0}]
    return np.log([[frame.get(label, 1e-9) for label in labels] for frame in frames], dtype=np.float32)


THE_COT = heard("the c", {"o": 0.6, "a": 0.4}, "t sat")


def by_search(decoder, clips):
    simpler = {name: [decoder.simpler(clip)[name] for clip in clips] for name in decoder.searches[:-1]}
    return simpler | {decoder.searches[-1]: decoder.best(clips)}


def built(sentences=SENTENCES, labels=LABELS, **options):
    return CTCDecoder.build(labels, SearchOptions(**options), sentences)


def sum_over_paths(log_probs, labels):
    totals = defaultdict(float)
    for path in itertools.product(range(len(labels)), repeat=len(log_probs)):
        text = greedy(np.eye(len(labels))[list(path)], labels)
        totals[text] += np.exp(log_probs[range(len(path)), path].sum(dtype=float))
    return {text: np.log(total) for text, total in totals.items()}


def fused_score(decoder, text):
    """What the documentation says that the language model adds."""
    words, weights, fusion = [word for word in text.split() if word != "<x>"], decoder.weights, decoder.fusion
    total = fusion.model.log_probabilities(" ".join(words))[-1]
    for place, word in enumerate(words):
        known, unknown = (fusion.model.log_probabilities(" ".join([*words[:place], w]))[-2] for w in (word, "<unk>"))
        unknown += weights["unknown_bonus"] + sum(fusion.spelling.log_probabilities(" ".join(word)))
        total += np.logaddexp(known, unknown) if word in fusion.model.words else unknown
    bonus = weights["word_bonus"] * len(words) + weights["letter_bonus"] * len("".join(words))
    return weights["lm_weight"] * total + bonus


@given(seed=st.integers(0, 10**6), frames=st.integers(1, 4), is_fused=st.booleans())
def test_an_unpruned_search_scores_every_text_as_the_sum_of_its_paths(seed, frames, is_fused):
    labels, generator = ["", "a", " ", "b", "<x>"], np.random.default_rng(seed)
    log_probs = np.log(generator.dirichlet(np.ones(5), frames), dtype=np.float32)
    decoder = CTCDecoder.build(labels, EXHAUSTIVE if is_fused else PLAIN, ["a b a", "ab a", "b ab b"])
    decoder.weights = {name: generator.uniform(0.1, 1) for name in decoder.weights}
    expected = sum_over_paths(log_probs, labels)
    if is_fused:
        expected = {text: score + fused_score(decoder, text) for text, score in expected.items()}
    found = decoder._search(log_probs, decoder.weights, EXHAUSTIVE, 5000)
    shift = max(expected.values()) - found[0].score
    assert {text: score + shift for text, score in found} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_merging_hypotheses_with_one_future_keeps_the_n_best(seed):
    labels = ["", " ", "a", "b"]
    words = np.random.default_rng(seed).dirichlet([1, 1], 6)
    clip = heard(*(part for a, b in words for part in ({"a": a, "b": b}, " ")), labels=labels)
    decoder, options = built(["a b a", "b b a a"], labels), replace(EXHAUSTIVE, token_prune_min_logp=-15)
    everything = decoder._search(clip, decoder.weights, options, 5000)
    assert decoder._search(clip, decoder.weights, options, 3)[2].text == everything[2].text
    assert decoder._search(clip, decoder.weights, replace(options, beam_size=8), 1)[0].text == everything[0].text


@SEARCHERS
def test_beam_search_adds_up_paths_that_greedy_does_not(searcher):
    log_probs = np.log([[0.6, 1e-9, 0.4]] * 2, dtype=np.float32)
    decoder = built(labels=["", " ", "a"], language_model=None, searcher=searcher)
    assert by_search(decoder, [log_probs]) == {"greedy": [""], "beam": ["a"]}


@SEARCHERS
@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([" the  zebra sees a cat "], "the zebra sees a cat"),
        (["my", "<yo>", "ọ̀rẹ mi", "</yo>", " ran"], "my <yo> ọ̀rẹ mi </yo> ran"),
        ([""], ""),
    ],
)
def test_sure_text_survives_every_system(searcher, parts, text):
    systems = by_search(built(searcher=searcher), [heard(*parts), heard("a")[:0]])
    assert list(systems.items()) == [(name, [text, ""]) for name in ("greedy", "beam", "beam_lm")]


@SEARCHERS
@pytest.mark.parametrize("between", [" ", "<yo>"])
def test_context_decides_even_across_a_tag(searcher, between):
    clips = [heard(word, between, "c", {"o": 0.5, "a": 0.5}, "t") for word in ("the", "my")]
    assert [text.split()[-1] for text in built(searcher=searcher).best(clips)] == ["cat", "cot"]


def test_an_unknown_word_is_spelled_like_known_ones():
    decoder = built(["wanasoma", "wanacheza", "tulisema", "alipika", "walipika"])
    assert decoder.best([heard("wana", {"b": 0.6, "p": 0.4}, "ika")]) == ["wanapika"]


@pytest.mark.parametrize("model_case", [str.lower, str.upper, str.title])
@pytest.mark.parametrize("alphabet_case", [str.lower, str.upper])
def test_a_users_model_works_in_any_case(tmp_path, model_case, alphabet_case):
    write_arpa(estimate([model_case(text).split() for text in [*SENTENCES, "ሰ"]], 3), tmp_path / "user.arpa")
    labels = [alphabet_case(label.replace("z", "ሰ")) for label in LABELS]  # with a letter that has no case
    decoder = built([], labels, language_model=str(tmp_path / "user.arpa"))
    clips = [heard(word, " c", {"o": 0.5, "a": 0.5}, "t") for word in ("the", "my")]
    assert decoder.best(clips) == [alphabet_case("the cat"), alphabet_case("my cot")]


def test_a_model_with_no_unknown_word_still_spells_one(tmp_path):
    (tmp_path / "closed.arpa").write_text("\\data\\\nngram 1=2\n\\1-grams:\n-0.3 cat\n-0.3 </s>\n\\end\\\n")
    clip = heard(*({letter: 0.99, other: 0.01} for letter, other in zip("dog", "cat", strict=True)))
    assert built(language_model=str(tmp_path / "closed.arpa")).best([clip]) == ["dog"]


@pytest.mark.parametrize(("sentences", "message"), [(["ሰላም ነው"], "can spell few or none.*ሰላም"), ([" "], "no text")])
def test_useless_text_is_refused(sentences, message):
    with pytest.raises(InputError, match=message):
        built(sentences)


@pytest.mark.parametrize(
    "option",
    [
        {"beam_size": 0},
        {"lm_order": 2.5},
        {"beam_prune_logp": 12},
        {"searcher": "fast"},
        {"language_model": "absent.arpa"},
        {"language_model": False},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=str(*option.values())):
        check_options(SearchOptions(**option), LABELS)


def test_tuning_strengthens_a_model_that_helps_and_silences_one_that_harms():
    decoder, clip = built(), heard("the c", {"o": 0.99, "a": 0.01}, "t sat")
    assert decoder.best([clip]) == ["the cot sat"]
    decoder.tune([clip], ["the cat sat"])
    assert decoder.best([clip]) == ["the cat sat"]
    decoder.tune([THE_COT], ["the cot sat"])
    assert not any(decoder.weights.values())


@pytest.mark.parametrize("value", [np.nan, -np.inf, -np.log(len(LABELS))])
@pytest.mark.parametrize("weight", [0.5, 1e4])
def test_senseless_posteriors_end_the_search(value, weight):
    decoder = built()
    decoder.weights["lm_weight"] = weight
    assert len(decoder.best([np.full((30, len(LABELS)), value, np.float32), THE_COT])) == 2


def test_posteriors_of_another_alphabet_are_refused():
    with pytest.raises(ValueError, match="Expected posteriors"):
        built().best([THE_COT[:, :-1]])


def test_a_saved_decoder_moves_and_decodes_alike(tmp_path):
    write_arpa(estimate(map(str.split, SENTENCES), 3), tmp_path / "user.arpa")
    decoder = built(language_model=str(tmp_path / "user.arpa"), beam_size=7)
    decoder.weights["word_bonus"] = 0.25
    decoder.save(tmp_path / "first")
    (tmp_path / "user.arpa").unlink()
    loaded = CTCDecoder.load((tmp_path / "first").rename(tmp_path / "moved"))
    assert (loaded.weights, loaded.options.beam_size) == (decoder.weights, 7)
    assert loaded.best([THE_COT]) == ["the cat sat"]
    settings = tmp_path / "moved" / "decoder.json"
    assert tmp_path.name not in settings.read_text(encoding="utf-8")
    settings.write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="damaged"):
        CTCDecoder.load(tmp_path / "moved")


def test_a_kenlm_binary_decodes_as_its_arpa_file_does(tmp_path):
    pytest.importorskip("kenlm")
    if not shutil.which("build_binary"):
        pytest.skip("needs KenLM's build_binary")
    decoder = built()
    decoder.save(tmp_path)
    clips = list(np.log(np.random.default_rng(0).dirichlet(np.full(len(LABELS), 0.2), (5, 20))))
    for kind in ("probing", "trie"):
        subprocess.run(["build_binary", kind, tmp_path / "ngram.arpa", tmp_path / "user.bin"], check=True)
        built(language_model=str(tmp_path / "user.bin")).save(tmp_path / kind)
        assert CTCDecoder.load(tmp_path / kind).best([THE_COT, *clips]) == decoder.best([THE_COT, *clips])


def test_importing_the_decoder_loads_no_torch():
    code = "import sys, speechbrain_ext.decoding.ctc; sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parent.parent)


@pytest.fixture(scope="module")
def rescored():
    return built(language_model=None, rescorer=RESCORER)


def test_the_rescorer_knows_english_and_is_tuned(rescored, tmp_path):
    clip = heard("i drink a ", "<yo>", "cup of t", {"o": 0.6, "e": 0.4}, "a")
    rescored.tune([clip], ["i drink a <yo> cup of toa"])
    assert rescored.best([clip]) == ["i drink a <yo> cup of toa"]
    rescored.tune([clip], ["i drink a <yo> cup of tea"])
    assert list(by_search(rescored, [clip]).items())[1:] == [
        ("beam", ["i drink a <yo> cup of toa"]),
        ("rescored", ["i drink a <yo> cup of tea"]),
    ]
    rescored.save(tmp_path)
    assert CTCDecoder.load(tmp_path).options == replace(PLAIN, rescorer=RESCORER)


def test_a_rescored_text_does_not_depend_on_its_batch(rescored, monkeypatch):
    monkeypatch.setattr(rescored._rescorer, "window", 16)
    texts = ["", "a cup of tea", "longer than the window " * 9, "a cup of tea", "ọ̀rẹ mi"]
    alone = [rescored._rescorer.log_probabilities([text])[0] for text in texts]
    assert rescored._rescorer.log_probabilities(texts) == pytest.approx(alone, abs=1e-3)


def test_a_local_rescorer_is_copied_and_bad_ones_are_refused(rescored, tmp_path):
    import transformers

    transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_head=1, n_layer=1)).save_pretrained(tmp_path / "a")
    rescored._rescorer.tokenizer.save_pretrained(tmp_path / "a")
    decoder = built(rescorer=str(tmp_path / "a"))
    decoder.save(tmp_path / "model")
    (tmp_path / "a" / "model.safetensors").unlink()
    assert CTCDecoder.load(tmp_path / "model").best([THE_COT]) == decoder.best([THE_COT])
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path / "masked")
    for name, message in [("a", "safetensors"), ("masked", "not a causal"), ("absent", "Could not load")]:
        with pytest.raises(InputError, match=message):
            check_options(SearchOptions(rescorer=str(tmp_path / name)), LABELS)
