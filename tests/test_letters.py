"""What counts as a letter, in scores, alphabets, language models and targets. The sentences were written for this."""

import json
import shlex
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from speechbrain_ext.decoding.ctc import CTCDecoder, SearchOptions, greedy
from speechbrain_ext.decoding.language_models.arpa import write_arpa
from speechbrain_ext.decoding.language_models.kneser_ney import estimate
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.letters import Letters
from speechbrain_ext.text.targets import as_whisper_writes, borrowed_style

KEEP_LETTERS = ["strict", "lenient", "basic", "tone_aware"]
SPELLINGS = {
    "af_za": ("Sy sê: “Dis ŉ mooi wêreld, met reën en foto’s.”", "sy sê dis 'n mooi wêreld met reën en foto's"),
    "am_et": ("ሰላም፣ ዛሬ፡ዝናብ፡ነው። ደህና ነህ?", "ሰላም ዛሬ ዝናብ ነው ደህና ነህ"),
    "ff_sn": ("Ɓiɗɗo oo ƴeewii na’i ɗii, ŋari!", "ɓiɗɗo oo ƴeewii na'i ɗii ŋari"),
    "lg_ug": ("Omwana w'omusajja agenda mu lukuŋŋaana.", "omwana w'omusajja agenda mu lukuŋŋaana"),
    "ha_ng": ("'Ya'yan Ɗanjuma suna ƙofar 'yan sanda.", "'ya'yan ɗanjuma suna ƙofar 'yan sanda"),
    "ig_ng": ("Ọ nọ n'ụlọ, ṅụọ mmịrị.", "ọ nọ n'ụlọ ṅụọ mmịrị"),
    "kam_ke": ("Mũndũ nĩwaĩthya ng'ombe, na w'o.", "mũndũ nĩwaĩthya ng'ombe na w'o"),
    "ln_cd": ("Mwǎna azalí kosɛka na ndáko ya mɔ̂kɔ́.", "mwǎna azalí kosɛka na ndáko ya mɔ̂kɔ́"),
    "luo_ke": ("Chieng' rieny, ng'ato nobiro bang' chiemo.", "chieng' rieny ng'ato nobiro bang' chiemo"),
    "nso_za": ("Šupa tšatši, o boletše bjang?", "šupa tšatši o boletše bjang"),
    "ny_mw": ("Ŵana ali m'nyumba ndi ng'ombe.", "ŵana ali m'nyumba ndi ng'ombe"),
    "om_et": ("Har'a ji`a haaraa ta’e.", "har'a ji'a haaraa ta'e"),
    "sn_zw": ("N'anga yati: “Mangwanani!”", "n'anga yati mangwanani"),
    "so_so": ("Go'aanka da' iyo lo' ayuu ku saabsan yahay.", "go'aanka da' iyo lo' ayuu ku saabsan yahay"),
    "sw_ke": ("Alisema, ‘habari yako’. Ng’ombe wako ng'ambo!", "alisema habari yako ng'ombe wako ng'ambo"),
    "umb_ao": ("Omõla wa enda k'imbo, ñgo ciwa.", "omõla wa enda k'imbo ñgo ciwa"),
    "wo_sn": ("Ñaari xale yi dañu bëgg ŋaam, àll bi.", "ñaari xale yi dañu bëgg ŋaam àll bi"),
    "xh_za": ("UThemba uthetha isiXhosa; iqanda lincinci.", "uthemba uthetha isixhosa iqanda lincinci"),
    "yo_ng": ("Ọmọ́ ń ṣe ẹ̀kọ́, e̩ s̩é ò̩ré̩.", "ọmọ́ ń ṣe ẹ̀kọ́ ẹ ṣé ọ̀rẹ́"),
    "zu_za": ("Ngiyabonga, uSipho uqeda umsebenzi!", "ngiyabonga usipho uqeda umsebenzi"),
    "ipa": ("/ˈtʰaː˥˩ kʼa꞉ ǃã˧ n̩ t͡ʃə˞ ꜜba ˌʔaʕ ǁʷi/", "ˈtʰaː˥˩ kʼaː ǃã˧ n̩ t͡ʃə˞ ꜜba ˌʔaʕ ǁʷi"),
}


def same(reference, hypothesis, normalizer="strict", others=(), **options):
    normalize = Conventions.of([reference, *others], **options).normalizer(normalizer)
    return normalize(reference) == normalize(hypothesis)


@pytest.mark.parametrize("language", SPELLINGS)
@pytest.mark.parametrize("is_named", [True, False])
def test_each_spelling_is_scored_and_written_with_all_its_letters(language, is_named):
    text, expected = (unicodedata.normalize("NFC", text) for text in SPELLINGS[language])
    expected = expected.replace("'", "ʼ") if "ŉ" in text else expected  # that ligature holds U+02BC
    conventions = Conventions.of([text], language=language if is_named else None)
    assert [conventions.normalizer(name)(text) for name in ("strict", "basic")] == [expected] * 2
    target = speller(conventions.normalizer("basic"))(text)
    alphabet = Alphabet.of([target])
    path = [label for number in alphabet.encode(target) for label in (number, 0)]
    assert greedy(np.eye(len(alphabet.labels), dtype=np.float32)[path], alphabet.labels) == expected


@pytest.mark.parametrize("normalizer", KEEP_LETTERS)
@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("ti˧ma˩", "ti˥ma˥"), ("ma꞉ta", "mata"), ("ma:ta", "mata"), ("ma:ta", "ma ta"), ("ma:ta ta:", "ma:ta ta"),
        ("!gam", "gam"), ("||gam", "|gam"), ("'ya'ya", "ya'ya"), ("'ya'ya", "'yaya"), ("ta'", "ta"),
        ("'ya'ya ta'", "'ya'ya ta"), ("ʻai", "ai"), ("tʰa", "tha"), ("ma⁵⁵", "ma55"), ("a?a", "aa"), ("n̩", "ṇ"),
        ("ta\ue001", "ta"), ("sık", "sik"),
    ],
)  # fmt: skip
def test_a_letter_that_is_missing_is_an_error(normalizer, said, written):
    assert not same(said, written, normalizer)


@pytest.mark.parametrize("normalizer", [*KEEP_LETTERS, "tone_insensitive"])
@pytest.mark.parametrize(
    "forms",
    [
        ["ng'ombe", "ngʼombe", "ng`ombe", "ng´ombe", "ng’ombe", "NGꞋOMBE"], ["'ai", "ʻai", "‘ai"], ["don't", "donʼt"],
        ["ẹ̀kọ́ ṣe", "è\u0329kó\u0329 s\u0329e"], ["IŞIK İYİ", "ışık iyi", "Işık i\u0307yi"], ["كتاب", "كتــاب", "ﻛﺘﺎﺏ"],
        ["fine", "ﬁne", "ｆｉｎｅ"], ["ガス", "ｶﾞｽ"], ["ma:ta", "ma꞉ta", "maːta"], ["!gam", "ǃgam", "!Gam!"],
    ],
)  # fmt: skip
def test_one_letter_typed_in_other_ways_is_no_error(normalizer, forms):
    assert all(same(said, written, normalizer) for said in forms for written in forms)


def test_tones_are_ignored_in_every_notation():
    assert same("ti˧ma˩ bá", "ti˥ma˥ bà", "tone_insensitive")


@pytest.mark.parametrize(
    "text",
    [
        "He said: 'Stop!' Don't tell 'em, O'Brien; it's the boys' goin' at 10:30.", "'Hello' and/or R&D, a.m.",
        "stop!Now go", "你好!我来了：好", "ሰላም:ነው", "I flew to İstanbul", "ŞI ÎN ţară", "a [n'est pas] b",
    ],
)  # fmt: skip
def test_punctuation_is_not_taken_for_letters(text):
    assert str(Conventions.of([text]).letters) == "none"


def test_slips_in_a_large_corpus_are_not_letters_but_a_rare_letter_is_found():
    rows = [f"row {number} isn't it? yes!" for number in range(50_000)]
    assert not Conventions.of([*rows, "what?no", "oh!dear", "he said 'go", "d'Artagnan"]).letters
    assert str(Conventions.of(["maji safi", "ng'ombe", *(f"neno {n}" for n in range(50_000))]).letters) == "a'a"


def test_a_mark_with_other_uses_is_a_letter_if_many_words_have_it():
    assert str(Conventions.of(["k@t b@t s@n d@g m@n"]).letters) == "a@a"


def test_the_language_gives_letters_that_the_references_do_not_show():
    assert same("ILIK", "ılık", language="tr") and not same("ILIK", "ılık")
    assert same("I saw Diyarbakır", "i saw diyarbakır", language="en")
    assert not same("yan", "'yan", language="ha_ng")


def test_letters_can_be_given_as_marks_or_as_words():
    assert not same("ta:", "ta", letters=":") and same("ta:", "ta", letters="ma:ta")
    assert same("!gam", "gam", letters="none")
    assert str(Letters.read("ta' 'ya, !gam a-b ı")) == "!a ' a-a ı"
    with pytest.raises(InputError, match="'abc' has no mark"):
        Letters.read("abc")


@settings(max_examples=150, derandomize=True)
@given(st.lists(st.text("aAIıŞ'ʼ`:꞉!|-.@[] ", max_size=12), min_size=1, max_size=4), st.sampled_from(KEEP_LETTERS))
def test_the_stated_options_and_the_row_decide_its_text(rows, name):
    found = Conventions.of(rows)
    stated = Conventions.of([], **json.loads(json.dumps(found.options)))
    assert found.normalizer(name).column(rows) == list(map(stated.normalizer(name), rows))


def test_the_notes_say_what_is_kept_and_what_is_dropped():
    conventions = Conventions.of(["ma:ta ta: ba: da: well-known", "می\u200cروم"])
    kept, dropped = conventions.notes([conventions.normalizer("strict")])
    assert kept == 'Counted as letters (--letters "a:a"): : as in ma:ta.'
    assert all(part in dropped for part in ("- as in well-known", ": as in ta:", "U+200C as in می\u200cروم"))
    assert conventions.notes([conventions.normalizer("none")]) == []


def test_the_printed_option_can_be_pasted_into_a_shell():
    conventions = Conventions.of(["!gam ta'"])
    option = conventions.letter_notes()[0].partition("(")[2].partition(")")[0]
    assert Letters.read(shlex.split(option)[1]) == conventions.letters


def test_targets_keep_the_letters():
    assert as_whisper_writes(["İYİ IŞIK"], "tr")("İYİ IŞIK") == " İyi ışık"
    style = borrowed_style(["!gam ma:ta iyi"], "naq")
    assert style("gam ta", "!Gam, ta.") == " Gam ta."
    assert style("!gam ta", "!Gam, ta.") == " !Gam, ta."


def test_a_language_model_is_fitted_to_the_letters_also_after_saving(tmp_path):
    write_arpa(estimate([["ngʼombe"], ["ngʼombe"]], 2), tmp_path / "words.arpa")
    labels, options = Alphabet.of(["ng'ombe"]).labels, SearchOptions(language_model=str(tmp_path / "words.arpa"))
    with pytest.raises(InputError, match="can spell few or none"):
        CTCDecoder.build(labels, options, [])
    CTCDecoder.build(labels, options, [], Letters.read("a'a")).save(tmp_path / "model")
    assert CTCDecoder.load(tmp_path / "model").fusion.lexicon["word"].max() > 0


@pytest.mark.parametrize(
    ("word", "mark"),
    [("≠nu", "≠"), ("/gam", "/"), ("↓ma", "↓"), ("ba↗", "↗"), ("ma^", "^"), ("-ma", "-"), ("=ku", "=")],
)
def test_a_mark_that_is_dropped_from_the_edge_of_a_word_is_named_and_can_be_kept(word, mark):
    conventions = Conventions.of([f"ta {word} ki, (na) “lo”."])
    (note, _) = conventions.notes([conventions.normalizer("tone_aware")])
    assert note.startswith(f"Not counted as letters under tone_aware: {mark} as in {word}. ")
    assert not same(word, word.replace(mark, ""), "tone_aware", letters=word)
