import json

import pytest
from conftest import write_csv, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.tags import tagged
from speechbrain_ext.cli import main
from speechbrain_ext.reporting import tables, wording
from speechbrain_ext.scoring import Predictions, ScoringOptions, make_word_list, read_word_list, score, wer
from speechbrain_ext.text.normalizers import NORMALIZERS

SAID = "<yo> Mo fẹ́ ra </yo> <English> hot coffee, </English> <yo> báyìí </yo>"
TRAINING = ["<yo> mo fẹ́ ra ra </yo> <English> Coffee! ra </English>"]


def scored(references, hypotheses, columns=None, **options):
    options = ScoringOptions(**{"normalizers": ["tone_aware"], "draws": 200, **options})
    return score(Predictions(references, hypotheses, columns=columns or {}), options).results


def error_rates(results, system):
    return {level["name"]: level["scores"][system]["rate"] for level in results["code_switching"]["error_rates"]}


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_every_normaliser_scores_the_words_alone(normalizer):
    plain, written = "Mo fẹ́ ra hot coffee, báyìí", "Mo fẹ ra hot tea báyìí"
    expected = scored([plain], {"a": [written]}, normalizers=[normalizer])["scores"]
    systems = {"a": ["<yo> Mo fẹ ra <English>hot tea</English> báyìí"]}
    for references, columns in [([SAID], None), ([plain], {"language_tags": ["yo yo yo English English yo"]})]:
        assert scored(references, systems, columns, normalizers=[normalizer])["scores"] == expected
    assert wer(SAID, systems["a"], normalizer) == expected["a"][normalizer]["wer"]


def test_figures_worked_out_by_hand():
    # "fẹ" is misspelt, "ra" is in the wrong language, "tea" has the right one, and "báyìí" is missed.
    systems = {"plain": ["mo mo fẹ́ ra hot coffee báyìí"], "tagged": ["<yo> mo fẹ </yo> <English> ra hot tea"]}
    results = scored([SAID], systems, word_list=make_word_list(TRAINING))
    assert error_rates(results, "plain") == {"yo": 25, "English": 0, "switch points": 0, "away from switches": 50}
    assert error_rates(results, "tagged") == {"yo": 50, "English": 50, "switch points": 50, "away from switches": 50}
    (labels,), listed = results["code_switching"]["labels"].values(), results["code_switching"]["word_list"]
    names = "accuracy", "coverage", "majority_accuracy", "switch_f1", "malformed"
    assert [labels[name]["rate"] for name in names] == pytest.approx([200 / 3, 50, 200 / 3, 0, 100])
    assert [f1["rate"] for f1 in labels["f1"].values()] == pytest.approx([200 * 2 / 6, 200 * 2 / 5])
    # The list lacks "hot", so it finds the switch back to Yoruba and misplaces the first.
    assert listed["transcript"] == "plain"
    assert [listed[name]["rate"] for name in names] == pytest.approx([500 / 6, 100, 400 / 6, 50, 0])
    assert [f1["rate"] for f1 in listed["f1"].values()] == pytest.approx([200 * 4 / 10, 200 * 1 / 3])


PAIRS = st.lists(
    st.tuples(st.sampled_from(["a", "b-c", "!", "twenty", "one", "didn't", "我想"]), st.sampled_from("xyz"))
)


@settings(max_examples=60)
@given(st.lists(st.tuples(PAIRS, PAIRS), min_size=1, max_size=3), st.sampled_from(["strict", "lenient", "tone_aware"]))
def test_errors_by_language_add_up_and_the_reference_is_perfect(rows, normalizer):
    said = [tagged(*zip(("go", "x"), *pairs, strict=True)) for pairs, _ in rows]
    written = [tagged([word for word, _ in pairs], [label for _, label in pairs]) for _, pairs in rows]
    results = scored(said, {"other": written, "same": said}, normalizers=[normalizer], draws=2)
    switching, entry = results["code_switching"], results["scores"]["other"][normalizer]
    total = entry["mixed"] if results["measure"] == "mer" else {**entry, "length": entry["words"]}
    for is_language in (True, False):
        levels = [level for level in switching["error_rates"] if (len(level["name"]) == 1) == is_language]
        assert sum(level["words"] for level in levels) == total["length"]
        assert sum(e["words"] * e["scores"]["other"]["rate"] / 100 for e in levels) == pytest.approx(total["errors"])
    perfect = switching["labels"]["same"]
    assert {entry["rate"] for entry in (perfect["accuracy"], perfect["coverage"], *perfect["f1"].values())} == {100}


def test_a_higher_f1_is_a_gain_and_each_fold_has_its_own_list():
    lists = {"1": make_word_list(TRAINING), "2": make_word_list([SAID])}
    results = scored([SAID] * 40, {"tagged": [SAID] * 40}, {"fold": ["1", "2"] * 20}, word_list=lists)
    assert results["code_switching"]["word_list"]["switch_f1"]["rate"] == 75
    change = results["code_switching"]["comparisons"][-1]
    assert (change["f1"], change["difference"], change["verdict"]) == ("switch points", 25, "better")
    assert 0 < change["ci"][0] < 25 < change["ci"][1]
    assert "Change in F1 against the word list" in [grid.title for grid in tables.main_tables(results)]
    with pytest.raises(InputError, match="fold '3'"):
        scored([SAID], {"a": [SAID]}, {"fold": ["3"]}, word_list=lists)


def test_untagged_references_and_wrong_tags():
    assert "code_switching" not in scored(["so <laugh> <unk>"], {"a": ["so"]})
    assert wer("so it is", "<en> so it is </en>", "strict") == 0
    with pytest.raises(InputError, match="needs references with language tags"):
        scored(["so"], {"a": ["so"]}, word_list=make_word_list(TRAINING))
    with pytest.raises(InputError, match="clip 2: It has 1 tag for 2 words"):
        scored(["a", "a b"], {"a": ["a", "b"]}, {"language_tags": ["x", "x"]})
    assert "a gives labels that no reference has: en." in scored([SAID], {"a": ["<en> hot </en>"]})["notes"]


def test_the_headline_chooses_the_comparison():
    systems = {"greedy": ["x x x"], "beam": ["a b c"], "beam_lm": ["a b x"]}
    assert "for beam " in wording.answer(scored(["a b c"], systems))
    for order in (systems, dict(reversed(systems.items()))):
        answer = wording.answer(scored(["a b c"], order, headline=("greedy", "beam_lm")))
        assert answer.startswith("beam_lm has a WER of 33.3% against 100.0% for greedy")
    assert wording.answer(scored(["a"], {"tagged": ["a"]}, headline=("plain", "tagged"))).startswith("tagged has")


def test_a_word_list_file_never_learns_from_the_test(tmp_path):
    files = {
        "a.txt": "<yo> mo fẹ́ </yo> <en> Tea </en>\n",
        "b.csv": "word,language\nmo,yo\nfẹ́,yo\ntea,en\n",
        "c.csv": "text,language_tags,split\nmo fẹ́ tea,yo yo en,train\ncoffee,en,test\n",
    }
    for name in files:
        listed = read_word_list(write_files(tmp_path, files) / name)
        assert (listed.languages, listed.default) == ({"mo": "yo", "fẹ́": "yo", "tea": "en"}, "yo")


def test_the_command_and_its_report(tmp_path, capsys):
    rows = [("mo fẹ́ <b", 'yo yo a"&', "mo fẹ", "<yo> mo fẹ́ </yo>"), ("ra", "yo", "ra", "")] * 5
    file = write_csv(tmp_path / "a.csv", [("reference", "Language tags", "hyp_plain", "hyp_tagged"), *rows])
    main(["score", str(file), "--json", "--word_list", str(file), "--report", str(tmp_path / "a.html")])
    results, page = json.loads(capsys.readouterr().out), (tmp_path / "a.html").read_text()
    assert [entry["wer"] for entry in results["scores"]["plain"].values()] == [50, 25] and not results["groups"]
    assert '<span class="language l0" title="yo">fẹ́</span>' in page and "word list on plain" in page
    assert '<span class="language l1" title="a&#34;&amp;">&lt;b</span>' in page
