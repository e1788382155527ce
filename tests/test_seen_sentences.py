import json

import pytest
from conftest import write_csv

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.reporting.findings import findings
from speechbrain_ext.scoring import IN_TRAINING, Predictions, ScoringOptions, score, sentences_in_training


def test_sentences_are_compared_after_normalising():
    tested = ["we aint there", "We ain't there yet.", "cafe\u0301", "cafe", "?"]
    assert sentences_in_training(["We ain't there!", "CAFÉ", "..."], tested) == ["yes", "no", "yes", "no", "no"]


def test_a_gain_from_recall_alone_shows_everywhere(tmp_path, capsys):
    rows = [("spk_id", "reference", "hyp_zero_shot", "hyp_fine_tuned", "Info_Sentence_In_Training")]
    rows += [(n, "one two three four", "one", "one two three four", "Yes ") for n in range(10)]
    rows += [(n % 6, "five six", "five", "five five five", "no") for n in range(30)]
    table = str(write_csv(tmp_path / "predictions.csv", rows))
    main(["score", table, "--json", "--normalizer=strict", "--normalizer=none"])
    results = json.loads(capsys.readouterr().out)
    seen = results["sentences_in_training"]
    without = seen["without"]
    assert (seen["clips"], seen["share"], without["clips"], without["speakers"]) == (10, 25, 30, 6)
    assert [(s["none"]["wer"], s["none"]["words"]) for s in without["scores"].values()] == [(50, 60), (100, 60)]
    assert without["comparisons"][0]["verdict"] == "worse"
    assert (results["comparisons"][0]["difference"], results["groups"]) == (0, {})

    main(["score", table, "--report", str(tmp_path / "report.html")])
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "In 10 test clips (25.0%) the sentence also occurs in training." in text
        assert "from 50.0% to 100.0% on 30 clips from 6 speakers" in text
        assert "Sentences not in training: change" in text


def scored(marks, **systems):
    predictions = Predictions(["a b", "c d"], systems or {"x": ["a b", "c"]}, columns={IN_TRAINING: marks})
    return score(predictions, ScoringOptions(draws=10)).results


@pytest.mark.parametrize(
    ("marks", "line"),
    [(["no", "no"], "No test sentence"), (["yes", "yes"], "Every test sentence"), (["yes", "no"], "x has a WER of 50")],
)
def test_none_all_or_some(marks, line):
    assert line in findings(scored(marks))[0]


def test_the_same_two_systems_are_compared_without_them():
    results = scored(["yes", "no"], x=["a b", "c"], y=["a b", ""], z=["q q q q", "c d"])
    assert "y has a WER of 100.0% against 50.0% for x" in findings(results)[0]


def test_another_mark_is_refused():
    with pytest.raises(InputError, match="clip 2 has 'maybe'"):
        scored(["yes", "maybe"])
