"""Letters, markup and equivalents through the commands and through a run."""

import json
import re

import jiwer
import pytest
from conftest import CTC, WHISPER, make_brain, run_experiment, write_csv, write_noise

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.models.whisper.vocabulary import Vocabulary
from speechbrain_ext.scoring import Predictions, ScoringOptions, score, wer


@pytest.fixture
def scored(tmp_path, capsys):
    def command(rows, *options):
        main(["score", str(write_csv(tmp_path / "a.csv", [("reference", "hyp_a"), *rows])), "--json", *options])
        results = json.loads(capsys.readouterr().out)
        return results["scores"]["a"][results["normalizers"][0]]["errors"], results

    return command


def test_score_finds_states_and_takes_the_letters(scored):
    rows = [("!gam ta'", "gam ta"), ("ti˧ ng'ombe", "ti˥ ngʼombe")]
    errors, results = scored(rows)
    assert (errors, results["letters"]) == (3, "!a a'") and "! as in !gam" in " ".join(results["notes"])
    assert scored([("ta", "ta'")], "--letters", results["letters"])[0] == 1
    assert scored(rows, "--letters", "none")[0] == 1
    assert scored([("ILIK", "ılık")], "--language", "tr")[0] == 0


def test_score_lists_markup_and_does_not_count_it(scored):
    rows = [("so [laughs] we <unk> went", "(music) so we went"), ("[my turn] now", "my turn now")]
    errors, results = scored(rows)
    assert errors == 2 and "[laughs] ×1, <unk> ×1, [my turn] ×1, (music) ×1" in " ".join(results["notes"])
    errors, results = scored(rows[1:], "--spoken_brackets", "square")
    assert (errors, results["spoken_brackets"]) == (0, ["square"])


def test_a_row_with_dont_changes_no_other_row(scored):
    rows = [("we are late", "we're late"), ("its over and were late", "it's over and we're late")]
    assert (
        scored(rows, "--normalizer=lenient")[0] == scored([*rows, ("i dont", "i dont")], "--normalizer=lenient")[0] == 0
    )
    assert wer("they were late and we are too", "they were late and we're too", "lenient") == 0
    assert wer("I'm sure they were", "I'm sure they we're", "lenient") == 40


def test_any_callable_is_a_normaliser():
    def strict(text):
        return text[:1]

    steps = [jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.ReduceToListOfListOfWords()]
    chosen = [jiwer.Compose(steps), jiwer.Compose(steps[:1]), str.split, strict, "strict"]
    results = score(Predictions(["A, b [x] c"], {"a": ["a b x d"]}), ScoringOptions(chosen, draws=2)).results
    errors = {name: entry["errors"] for name, entry in results["scores"]["a"].items()}
    assert errors == {"Compose": 1, "Compose_2": 3, "split": 3, "custom_strict": 1, "strict": 2}
    assert wer("A b", "a c", str.lower) == 50
    with pytest.raises(InputError, match="len must return text"):
        wer("a", "a", len)


def test_a_ctc_model_can_write_every_letter_and_no_markup(random_hubert, tmp_path):
    from data_prep.clips import Clip

    clips = [Clip(str(n), tmp_path, text) for n, text in enumerate(["!Gam ti˧ma˩, ta'.", "ma:ta [cough] ngʼa"])]
    brain = make_brain(CTC, clips, "swahili", base_model=random_hubert, output_folder=tmp_path)
    assert "".join(brain.model.alphabet.labels) == " !':agimnt˧˩"
    assert brain.language_model_text() == ["!gam ti˧ma˩ ta'", "ma:ta ng'a"]


def test_a_run_has_one_wer(toy_options, tmp_path, monkeypatch):
    parts = ["train"] * 3 + ["valid", "test"]
    rows = [(write_noise(tmp_path / f"{n}.wav").name, "1,000 [cough] !gam ta'", part) for n, part in enumerate(parts)]
    (tmp_path / "same.csv").write_text('one thousand,"1,000"\n', encoding="utf-8")
    monkeypatch.setattr(Vocabulary, "decode", lambda vocabulary, tokens: "one thousand !gam ta")
    options = {
        "corpus": write_csv(tmp_path / "metadata.csv", [("file_name", "text", "split"), *rows]),
        "equivalents": tmp_path / "same.csv",
        "output_folder": (out := tmp_path / "out"),
        "max_steps": 1,
        "skip_silence": False,
        "language": "sw",  # an English model would withhold the text of noise
        "normalizers": "strict",
        "keep_style": False,
    }
    results = run_experiment(WHISPER, "demo", **toy_options["CORAAL/whisper"] | options)
    assert results["scores"]["fine_tuned"]["strict"]["wer"] == results["training"][0]["checks"][0]["valid_wer"] == 25
    assert (out / "wer_fine_tuned.txt").read_text(encoding="utf-8").startswith("%WER 25.00")
    assert set(re.findall(r"WER: ([\d.]+)", (out / "train_log.txt").read_text(encoding="utf-8"))) == {"25.00"}
    assert json.loads((out / "model/manyvoices.json").read_bytes())["letters"] == results["letters"] == "!a a'"


@pytest.mark.parametrize(("count_blank", "expected"), [(True, 100), (False, 50)])
def test_the_metric_can_leave_out_blank_references_as_score_does(count_blank, expected):
    from speechbrain_ext.metrics import SpeakerErrorRateStats

    stats = SpeakerErrorRateStats(normalizer="strict", draws=1, count_blank=count_blank)
    stats.append(["a", "b"], ["so no", "hm"], ["so yes", "[laughs]"], speakers=["x", "y"])
    assert stats.summarize("WER") == expected
