import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_ext.scoring import cer, mer, wer
from speechbrain_ext.text.normalizers import NORMALIZERS, coraal_lenient, coraal_strict, lenient, normalize_all
from speechbrain_ext.text.targets import as_whisper_writes

KEEP_MARKS = ["strict", "lenient", "basic", "tone_aware", "none"]


@pytest.mark.parametrize("normalizer", KEEP_MARKS)
@pytest.mark.parametrize(("said", "written"), [("दिन", "दान"), ("côté", "cote"), ("ọkọ", "oko"), ("ọkọ̀", "ọkọ")])
def test_a_mark_that_makes_another_word_is_one_error(normalizer, said, written):
    assert wer(f"x {said}", f"x {written}", normalizer) == 50


@pytest.mark.parametrize("normalizer", [*KEEP_MARKS, "tone_insensitive"])
def test_nfc_equals_nfd(normalizer):
    assert wer("Ẹ̀kọ́ côté 한국", unicodedata.normalize("NFD", "Ẹ̀kọ́ côté 한국"), normalizer) == 0


@pytest.mark.parametrize(
    ("normalizer", "text", "expected"),
    [
        ("strict", " Don’t—go, Café [laugh]\n$5! ", "dont go café 5"),
        ("basic", "'Ng’ombe' na ሰላም። ʼYa", "ng'ombe na ሰላም ʼya"),
        ("tone_aware", "<yo> Mo fẹ́, </yo> <en>co-ffee!</en>", "mo fẹ́ coffee"),
        ("tone_insensitive", "Ọkọ̀ fẹ́ n̄ ô", "ọkọ fẹ n ô"),
        ("none", " A,\tb ", "A, b"),
        ("coraal_strict", "Don't Café", "dont caf"),
        ("coraal_lenient", "The cause, y'all didn't dunno", "the because you all didnt dunno"),
        ("lenient", "I (really do not know the) [laugh] Café", "i really do not know the café"),
    ],
)
def test_each_normaliser(normalizer, text, expected):
    assert NORMALIZERS[normalizer](text) == expected


@pytest.mark.parametrize(
    "spellings",
    [
        ["didnt", "didn't", "did not", "DIDN’T"],
        ["IM GONNA", "I'm going to", "i am gonna"],
        ["cause I ran", "'cause I ran", "cuz I ran", "because I ran"],
        ["yall tryna", "y'all trying to", "you all tryna"],
        ["we're", "we are"],
        ["AINT", "ain't"],
        ["JOHNS", "John's"],
        ["twenty-one colours", "21 colors", "TWENTY ONE COLORS"],
        ["$5", "five dollars"],
        ["1,000", "one thousand"],
        ["ninth", "9th"],
    ],
)
def test_lenient_spellings_are_equal(spellings):
    assert len(set(map(lenient, spellings))) == 1


@pytest.mark.parametrize(("one", "other"), [("the cause", "the because"), ("were", "we are"), ("well", "we will")])
def test_lenient_keeps_other_words_apart(one, other):
    assert lenient(one) != lenient(other)


def test_references_without_apostrophes_are_not_held_against_a_system():
    assert wer("I DONT THINK WERE LATE", "I don't think we're late.", "lenient") == 0


def test_the_published_lenient_uses_whispers_own_rules():
    from transformers import WhisperTokenizer

    text = "Mr Smith dunno gonna pay twenty five percent um for the colour TV on St Paul"
    assert coraal_lenient(text) == WhisperTokenizer.from_pretrained("openai/whisper-tiny").normalize(
        coraal_strict(text)
    )


def test_the_mixed_rate_counts_characters_only_in_unspaced_scripts():
    assert mer("我想 book 一个 room", "我要book一个 rooms") == pytest.approx(100 * 2 / 6)
    assert cer("ab cd", "ab cx") == 20


@pytest.mark.parametrize("name", NORMALIZERS)
@given(st.lists(st.text(" '\n,aAΣé\u0301<>yo\u200b") | st.text(st.characters(min_codepoint=1)), max_size=4))
def test_a_column_is_normalised_as_its_cells_are(name, texts):
    expected = [NORMALIZERS[name](text) for text in texts]
    assert normalize_all(name, texts) == expected == [" ".join(text.split()) for text in expected]


def test_targets_change_only_a_corpus_in_capitals():
    assert as_whisper_writes(["YES", "NO"])("WE SAW WHAT I'D DONE") == " We saw what I'd done"
    texts = ['It cost $5, {noise} "ok"\nthen', "NASA", "Fine"]
    assert list(map(as_whisper_writes(texts), texts)) == [f" {text}" for text in texts]


def test_a_row_may_hold_the_character_that_joins_rows():
    assert normalize_all("strict", ["a\0b", "", "ĳ 𝐚"]) == ["a b", "", "ij a"]
