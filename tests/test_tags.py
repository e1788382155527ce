import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.tags import are_tagged, languages_in, parse, tagged, untagged, well_formed
from speechbrain_ext.text.normalizers import normalize_all

LANGUAGES = ["yo", "en", "mixed", "Yoruba", "zh-Hans", "lang1", "èdè"]
WORDS = st.text(st.characters(exclude_characters="<", exclude_categories=["Cs"]), min_size=1).filter(
    lambda word: word.split() == [word]
) | st.sampled_from(["<laugh>", "<unk>", "<3", "fẹ́"])
PIECES = ["<yo>", "</yo>", "<en>", "</en>", "<Mixed>", "</Mixed>", "<laugh>", "mo", "fẹ́", ".", " ", " ", "<", ">", "/"]
OUTPUTS = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


def test_runs_of_one_language_share_a_span():
    assert tagged(["mo", "fẹ́", "coffee"], ["yo", "yo", "en"]) == "<yo> mo fẹ́ </yo> <en> coffee </en>"
    assert tagged([], []) == ""


@given(st.lists(st.tuples(WORDS, st.sampled_from(LANGUAGES))), st.sampled_from([None, LANGUAGES]))
def test_tagging_and_parsing_round_trip(pairs, known):
    words, languages = [word for word, _ in pairs], [language for _, language in pairs]
    text = tagged(words, languages)
    parsed = parse(text, known)
    assert (parsed.words, parsed.languages, parsed.malformed) == (words, languages, 0)
    assert untagged(text, known) == " ".join(words) and well_formed(text, "xx", known) == text
    assert set(languages_in([text])) == set(languages)


@given(OUTPUTS, st.sampled_from([None, ["yo", "en", "Mixed"]]))
def test_any_output_is_repaired_and_keeps_its_words(output, known):
    repaired = well_formed(output, "yo", known)
    assert re.fullmatch(r"(<(\S+)> ((?!</?(yo|en|Mixed)>).)+? </\2> ?)*", repaired)
    parsed = parse(repaired, known)
    assert parsed.malformed == 0 and None not in parsed.languages and parsed.words == parse(output, known).words
    assert well_formed(repaired, "en", known) == repaired


@pytest.mark.parametrize(
    ("text", "languages", "malformed"),
    [
        ("<yo>a</yo><en>b</en>.", ["yo", "en", "en"], 0),
        ("<yo> a </yo> <en> b", ["yo", "en"], 1),
        ("<yo> a <en> b </en> c </yo>", ["yo", "en", "yo"], 1),
        ("a b <en> c </en> d", [None, None, "en", None], 2),
        ("<yo> a </en>", ["yo"], 1),
        ("<yo> </yo> <en> a </en> </en>", ["en"], 2),
        ("", [], 0),
    ],
)
def test_what_is_malformed_is_counted(text, languages, malformed):
    assert (parse(text).languages, parse(text).malformed) == (languages, malformed)


def test_a_marker_is_no_language():
    assert languages_in(["so <laugh> then <unk>", "<click> yes"]) == []
    assert untagged("so <laugh> <unk>") == "so <laugh> <unk>"
    assert untagged("<yo> a <click> b", ["yo"]) == "a <click> b"
    assert languages_in(["<en> a </en> <unk> b c </unk>", "<click> <en> d e"]) == ["en", "unk"]
    assert not are_tagged(["<i>a</i>", "b", "c"]) and are_tagged(["<yo> a </yo>", ""])
    assert normalize_all("tone_aware", ["<Yoruba>a</Yoruba> <mixed> b", "<unk> c"]) == ["a b", "c"]
