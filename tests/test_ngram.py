import gzip
import math
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from speechbrain_ext.decoding.ctc.fusion import read_word_model
from speechbrain_ext.decoding.language_models import arpa
from speechbrain_ext.decoding.language_models.kneser_ney import _discounts, estimate

TEXTS = st.lists(st.lists(st.sampled_from(["a", "b", "c", "ọ̀", "<unk>"]), max_size=6), min_size=1, max_size=12)
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1.0\tcat\t-0.25
-0.5\t</s>
-99\t<s>\t-0.5
-0.75\tthe\t-0.125
-2\t<unk>

\\2-grams:
-0.2\tthe cat\t-0.3
-0.1\t<s> the\t-0.4
-0.6\tcat </s>

\\3-grams:
-0.05\t<s> the cat

\\end\\
"""


def log10_scores(model, sentence):
    return pytest.approx(np.array(model.log_probabilities(sentence)) / math.log(10), abs=1e-5)


def slow_kneser_ney(sentences, order, context, word):
    marked = [("<s>", *words, "</s>") for words in sentences]
    seen = Counter(s[i : i + n] for s in marked for n in range(1, order + 1) for i in range(len(s) - n + 1))
    counts = {
        gram: times if len(gram) == order or gram[0] == "<s>" else sum(other[1:] == gram for other in seen)
        for gram, times in seen.items()
        if len(gram) == len(context) + 1 and gram != ("<s>",)
    }
    lower = slow_kneser_ney(sentences, order, context[1:], word) if context else float(word == "<unk>")
    after = {gram[-1]: times for gram, times in counts.items() if gram[:-1] == context}
    if not after:
        return lower
    discounts = _discounts(np.array(list(counts.values())))
    freed, own = sum(discounts[min(times, 3)] for times in after.values()), after.get(word, 0)
    return (own - discounts[min(own, 3)] + freed * lower) / sum(after.values())


@settings(max_examples=60)
@given(TEXTS, st.integers(1, 4), st.lists(st.sampled_from("abc"), max_size=4))
def test_estimates_equal_the_formula_and_sum_to_one(sentences, order, history):
    model = estimate(sentences, order)
    history = [word if word in model.words else "<unk>" for word in history]
    context = ("<s>", *history)[max(0, len(history) + 2 - order) :]
    words = [word for word in model.words if word != "<s>"]
    chances = [math.exp(model.log_probabilities(" ".join([*history, word]))[-2]) for word in words]
    assert sum(chances) == pytest.approx(1, abs=1e-5)
    assert chances == pytest.approx([slow_kneser_ney(sentences, order, context, word) for word in words], rel=1e-4)


def test_discounts_follow_the_counts_of_counts():
    assert _discounts(np.repeat([1, 2, 3, 4, 9], [60, 20, 10, 5, 3])) == pytest.approx([0, 0.6, 1.1, 1.8])


@settings(max_examples=30)
@given(sentences=TEXTS, order=st.integers(1, 4))
def test_a_saved_model_scores_the_same(tmp_path_factory, sentences, order):
    path, model = tmp_path_factory.getbasetemp() / "saved.arpa", estimate(sentences, order)
    arpa.write_arpa(model, path)
    for sentence in ["a new b", " ".join(sentences[0])]:
        assert arpa.read_arpa(path).log_probabilities(sentence) == pytest.approx(
            model.log_probabilities(sentence), abs=1e-5
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.arpa", ARPA.encode()),
        ("packed.arpa.gz", gzip.compress(ARPA.encode())),
        ("windows.lm", ARPA.replace("\n", "\r\n").encode("utf-8-sig")),
        ("spaces.arpa", ("Made by a toolkit\n\n" + ARPA.replace("\t", "  ").replace("<unk>", "<UNK>")).encode()),
    ],
)
def test_arpa_files_back_off(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(arpa, "LINES_AT_ONCE", 2)
    (tmp_path / name).write_bytes(content)
    model = read_word_model(tmp_path / name)
    assert log10_scores(model, "the cat") == [-0.1, -0.05, -0.3 - 0.6]
    assert log10_scores(model, "the dog cat the") == [-0.1, -0.4 - 0.125 - 2, -1, -0.25 - 0.75, -0.125 - 0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither an ARPA"),
        (b"just some sentences\n", "neither an ARPA"),
        (b"\\data\\\n\\end\\\n", "counts no words"),
        (ARPA.replace("cat", "caté").encode("latin-1"), "not UTF-8"),
        (ARPA[: ARPA.index("-0.6")].encode(), "cut short"),
        (ARPA.replace("\\end\\", "").encode(), "cut short"),
        (ARPA.replace("2=3", "2=2").encode(), "line 16: by the counts"),
        (ARPA.replace("2=3", "2=4").encode(), "line 17: expected a number"),
        (ARPA.replace("-0.6", "-0,6").encode(), "line 16: expected a number"),
        (ARPA.replace("-0.6", "nan").encode(), "line 16: expected a number"),
        (ARPA.replace("-0.6", "0.6").encode(), "line 16: a probability is above 1"),
        (ARPA.replace("cat </s>", "dog </s>").encode(), "line 16: a word is not among"),
        (ARPA.replace("<s> the cat", "cat the cat").encode(), "line 19: this n-gram's first words"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.arpa").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.arpa.*{message}"):
        read_word_model(tmp_path / "bad.arpa")


def test_a_binary_without_kenlm_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    (tmp_path / "model.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    with pytest.raises(InputError, match="pip install ufal-kenlm"):
        read_word_model(tmp_path / "model.bin")


def test_kenlm_reads_our_files_alike(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    model = estimate(map(str.split, ["the cat sat", "the dog sat down", "a cat"]), 3)
    arpa.write_arpa(model, tmp_path / "ours.arpa")
    for sentence in ["the cat sat down", "a bird sat", ""]:
        theirs = kenlm.Model(str(tmp_path / "ours.arpa")).full_scores(sentence)
        assert log10_scores(model, sentence) == [score for score, *_ in theirs]
