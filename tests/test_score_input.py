"""`score` says what it read, and asks where there are two readings."""

import json
import subprocess
import sys
import unicodedata

import pandas
import pytest
from conftest import write_csv, write_files

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.scoring import (
    IN_TRAINING,
    Predictions,
    ScoringOptions,
    read_predictions,
    read_transcript_files,
    score,
    wer,
)

SAID = ["we left before dawn", "it cost five dollars"]
HEARD = ["we left for dawn", "it cost fine dollars"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        main(["score", *map(str, arguments)])
        return json.loads(capsys.readouterr().out) if "--json" in arguments else capsys.readouterr().out

    return command


def write_columns(path, **columns):
    return write_csv(path, [list(columns), *zip(*columns.values(), strict=True)])


def rates(results):
    return {system: next(iter(entries.values()))["wer"] for system, entries in results["scores"].items()}


@pytest.mark.parametrize(
    ("columns", "used"),
    [
        ({"transcription": SAID, "predicted_text": HEARD}, "predicted_text"),
        ({"transcription": [text.upper() for text in SAID], "text": HEARD}, "text"),
        ({"text": HEARD, "gold": SAID, "engine": ["acme large v2"] * 2, "confidence": [0.5, 0.7]}, "text"),
    ],
)
def test_references_beside_an_output_are_not_scored(run, tmp_path, columns, used):
    write_columns(tmp_path / "gold.csv", ID="ab", transcription=SAID)
    write_columns(tmp_path / "vendor.csv", ID="ab", **columns)
    printed = run("gold.csv", "vendor.csv")
    assert "vendor has a WER of 25.0%" in printed
    assert f"gold.csv: reference 'transcription', id 'ID'. Columns of vendor.csv: system vendor '{used}'." in printed


@pytest.mark.parametrize(
    "columns",
    [
        {"transcription": SAID, "acme": HEARD},
        {"transcription": SAID, "acme": ["thank you", "for watching"]},
        {"text": ["we left", "it cost"], "acme": HEARD},
        {"hyp": ["we left", "it cost"], "prediction": HEARD},
    ],
)
def test_two_columns_that_could_be_the_output_are_a_question(run, tmp_path, columns):
    write_columns(tmp_path / "gold.csv", ID="ab", transcription=SAID)
    write_columns(tmp_path / "vendor.csv", ID="ab", **columns)
    with pytest.raises(SystemExit, match=r"which column holds a system's output.*--hypothesis"):
        run("gold.csv", "vendor.csv")
    *_, last = columns
    assert rates(run("gold.csv", "vendor.csv", "--hypothesis", last, "--json")) == {"vendor": wer(SAID, columns[last])}


def test_two_columns_of_references_or_speakers_are_a_question(run, tmp_path):
    with pytest.raises(SystemExit, match="which column holds the references"):
        run(write_columns(tmp_path / "a.csv", sentence=SAID, text=HEARD, hyp=HEARD))
    with pytest.raises(SystemExit, match="which column holds the speakers"):
        run(write_columns(tmp_path / "a.csv", ref=SAID, hyp=HEARD, speaker="pq", participant="pp"))
    write_columns(tmp_path / "copy.csv", ID="ab", text=SAID)
    assert "Is it a system's output?" in run(write_columns(tmp_path / "a.csv", ID="ab", text=SAID), "copy.csv")


def test_sentences_on_lines_keep_their_first_words(run, tmp_path):
    write_files(
        tmp_path, {"ref.txt": "we left\nwe came\n\nit cost 5\n", "x.txt": "he left\r\n\r\n\r\nit cost 5\r\n\r\n"}
    )
    found = run("ref.txt", "x.txt", "--json")
    assert (found["clips"], rates(found)) == (3, {"x": 300 / 7}) and "line by line" in found["notes"][0]
    write_files(tmp_path, {"x.txt": "he left\nit cost 5\n"})
    with pytest.raises(SystemExit, match=r"ref\.txt has 4 lines, x\.txt has 2 lines"):
        run("ref.txt", "x.txt")


def test_first_words_that_could_be_ids_are_a_question(run, tmp_path):
    write_files(tmp_path, {"ref.txt": "\n".join(SAID), "x.txt": "\n".join(HEARD)})
    with pytest.raises(SystemExit, match="is 'we' the id of a clip, or the first word"):
        run("ref.txt", "x.txt")
    assert rates(run("ref.txt", "x.txt", "--lines", "sentences", "--json")) == {"x": 25}
    assert rates(run("ref.txt", "x.txt", "--lines", "ids", "--json")) == {"x": 100 / 3}


def test_blank_references_decide_nothing_unasked(run, tmp_path):
    said = ["a b", "a b", ""] * 11 + ["a b", "a b", " ... "]
    systems = {"hyp_x": ["a b", "a", "c d e"] * 12, "hyp_y": ["a", "a b", ""] * 12}
    table = write_columns(tmp_path / "a.csv", reference=said, speaker=[n // 3 for n in range(36)], **systems)
    apart, counted = run(table, "--json"), run(table, "--json", "--count_blank")
    assert (rates(apart), apart["comparisons"][0]["verdict"]) == ({"x": 25, "y": 25}, "no clear change")
    assert (rates(counted), counted["comparisons"][0]["verdict"]) == ({"x": 100, "y": 25}, "better")
    assert "blank in 12 clips, where x wrote 36 words and y wrote 0 words" in run(table, "--report", "a.html")
    with pytest.raises(SystemExit, match=r"no error rate\. The systems wrote: x 8 words"):
        run(write_columns(tmp_path / "a.csv", reference=["", ""], hyp_x=HEARD))


def test_a_filler_is_no_blank_and_a_group_with_no_words_has_no_rate():
    predictions = Predictions(["um", "a", "a"], {"x": ["thank you", "a", "a"]}, columns={"town": "abc"})
    found = score(predictions, ScoringOptions(["lenient"])).results
    assert rates(found) == {"x": 100} and [level["name"] for level in found["groups"]["town"]["levels"]] == ["b", "c"]


def test_spellings_of_a_name_are_one_speaker_or_group():
    speakers = ["Ann", "ann", "ANN", "José", unicodedata.normalize("NFD", "José"), "Bo", "bo "]
    towns = ["north", "north.", "North", "north", "A+", "A-", "A-"]
    found = score(Predictions(["a"] * 7, {"x": "b" * 7, "y": "a" * 7}, speakers, {"town": towns})).results
    assert (found["speakers"], found["comparisons"][0]["verdict"]) == (3, "too small to judge")
    assert [level["name"] for level in found["groups"]["town"]["levels"]] == ["A+", "A-", "north"]
    assert sum("counted together" in note for note in found["notes"]) == 2


@pytest.mark.parametrize(
    ("column", "cells", "bands", "names"),
    [
        ("dialect", [str(n) for n in range(1, 11)], {}, None),
        ("AgeGroup", [f"{n:02}" for n in range(1, 11)], {}, None),
        ("recorded", [f"202401{n:02}" for n in range(1, 11)], {}, None),
        ("recorded", [f"2024.{n:02}" for n in range(1, 11)], {}, None),
        ("day", [f"2024010{n}" for n in range(1, 5)], {"day": [20240103]},
         ["20240101 to 20240102", "20240103 to 20240104"]),
        ("speakerAge", [str(n) for n in range(7, 19)], {}, ["7 to 9", "10 to 12", "13 to 15", "16 to 18"]),
        ("edad", [str(n) for n in range(7, 19)], {"edad": []}, ["7 to 9", "10 to 12", "13 to 15", "16 to 18"]),
        ("noise", [f"{n}.5" for n in range(12)], {}, ["0.5 to 2.5", "3.5 to 5.5", "6.5 to 8.5", "9.5 to 11.5"]),
    ],
)  # fmt: skip
def test_codes_and_dates_stay_apart_and_quantities_are_cut(column, cells, bands, names):
    texts = ["a"] * len(cells)
    found = score(Predictions(texts, {"x": texts}, columns={column: cells}), ScoringOptions(bands=bands)).results
    assert [level["name"] for level in found["groups"][column]["levels"]] == (names or cells)
    assert bands or f"--bands {column}" in found["notes"][-1]


def write_run(folder, tuned, clips=range(12), said="a b c d", **settings):
    rows = len(clips)
    columns = {"fold": [str(1 + n % 2) for n in range(rows)], IN_TRAINING: ["no"] * rows}
    systems = {"zero_shot": ["a"] * rows, "fine_tuned": [tuned] * rows}
    Predictions([said] * rows, systems, [f"s{n}" for n in clips], columns, list(clips)).write(
        folder / "predictions.csv"
    )
    facts = {"settings": {"output_folder": str(folder), "seed": 1, **settings}, "versions": {"torch": "2"}}
    write_files(
        folder, {"results.json": json.dumps({"normalizers": ["clean", "basic"], "headline": None, "run": facts})}
    )


@pytest.mark.parametrize("file", ["", "/predictions.csv"])
def test_two_runs_stand_side_by_side(run, tmp_path, file):
    write_run(tmp_path / "slow", "a b", lr=0.1, corpus="/home/maria/tapes")
    write_run(tmp_path / "fast", "a b c", range(3, 15), lr=0.2, corpus="/home/maria/more")
    found = run(f"slow{file}", f"fast{file}", "--json")
    assert rates(found) == {"slow/fine_tuned": 50, "zero_shot": 75, "fast/fine_tuned": 25}
    assert found["differences"] == {"lr": {"slow": 0.1, "fast": 0.2}, "corpus": {"slow": "tapes", "fast": "more"}}
    assert (found["clips"], found["normalizers"], found["groups"]) == (9, ["basic"], {})
    assert "normaliser 'clean' is a function" in found["notes"][-1]
    printed = run(f"slow{file}", f"fast{file}", "--report", "a.html")
    for text in (printed, (tmp_path / "a.html").read_text()):
        assert "fast/fine_tuned has a WER of 25.0% against 50.0% for slow/fine_tuned" in text
        assert "Settings in which the runs differ" in text and "9 clips that all of them tested" in text


def test_a_run_alone_beside_a_vendor_or_beside_one_that_does_not_fit(run, tmp_path):
    write_run(tmp_path / "one", "a b")
    write_columns(tmp_path / "acme.csv", ID=range(12), text=["a b c"] * 12)
    assert rates(run("one", "--json")) == {"zero_shot": 75, "fine_tuned": 50}
    assert rates(run("one", "acme.csv", "--json")) == {"zero_shot": 75, "fine_tuned": 50, "acme": 25}
    write_run(tmp_path / "other", "a b", range(20, 30))
    write_run(tmp_path / "edited", "a b", said="a b c")
    for other, message in (("other", "no clip with the same id"), ("edited", "different references"), (".", "no pred")):
        with pytest.raises(SystemExit, match=message):
            run("one", other)


def test_a_data_frame_goes_in_and_data_frames_come_out(tmp_path):
    frame = pandas.DataFrame({
        "speaker": range(12), "reference": "a b", "hyp_old": ["a", ""] * 6, "hyp_new": ["a b", "a"] * 6,
        "day": pandas.to_datetime(["2024-01-05", "2024-02-01"] * 6), "age": pandas.array([7, None] * 6, "Int64"),
    }, index=pandas.Index([f"c{n}" for n in range(12)], name="ID"))  # fmt: skip
    scored = score(frame)
    frame.to_csv(tmp_path / "a.csv")
    assert scored.results["groups"] == score(read_predictions(tmp_path / "a.csv")).results["groups"]
    assert scored.tables["rates"].set_index("system").wer.to_dict() == {"old": 75, "new": 25}
    assert scored.tables["comparisons"][["difference", "verdict"]].values.tolist() == [[-50, "better"]]
    groups = scored.tables["groups"].query("system == 'new'").set_index("group")
    assert groups.rate.to_dict() == {"2024-01-05": 0, "2024-02-01": 50, "7": 0, "(not given)": 50}
    assert groups.difference_ci_high.dtype == float
    clips = scored.tables["clips"]
    assert clips.groupby("system").errors.sum().to_dict() == {"old": 18, "new": 6} and clips.id[1] == "c1"
    renamed = frame.rename(columns={"reference": "gold", "hyp_new": "acme"})
    assert rates(score(read_predictions(renamed, "gold", ["acme"])).results) == {"acme": 25}
    with pytest.raises(InputError, match="see reference="):
        score(renamed)
    with pytest.raises(InputError, match=r"Entry 1 of 'hyp_old' is nan.*fillna"):
        score(pandas.read_csv(tmp_path / "a.csv"))


def test_the_command_imports_neither_pandas_nor_scipy(tmp_path):
    table = write_columns(tmp_path / "a.csv", ref=SAID * 5, hyp_x=HEARD * 5, hyp_y=SAID * 5)
    code = f"""import sys, speechbrain_ext.cli as commands
commands.main(["score", {str(table)!r}])
sys.exit("pandas" in sys.modules or "scipy" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("column", "first", "groups"), [("year", 2010, 12), ("school_year", 1, 12), ("birth_year", 1950, 4)]
)
def test_years_stay_apart_unless_they_tell_an_age(column, first, groups):
    predictions = Predictions(["a"] * 12, {"x": ["a"] * 12}, columns={column: range(first, first + 12)})
    assert len(score(predictions).results["groups"][column]["levels"]) == groups


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["ni3 hao3 ma5", "ni3 lai2 le5", "ta1 hen3 hao3"], 9),
        (["utt1 ni3 hao3 ma5", "utt2 ni3 lai2 le5", "utt3 ta1 hen3 hao3"], 9),
        (["a1 4 5 6", "b2 7 8 9", "c3 1 2 3"], 9),
    ],
)
def test_a_first_word_with_a_tone_number_is_no_id(tmp_path, lines, words):
    for name in ("said.txt", "heard.txt"):
        (tmp_path / name).write_text("\n".join(lines))
    references = read_transcript_files(tmp_path / "said.txt", [tmp_path / "heard.txt"]).references
    assert len(" ".join(references).split()) == words


def test_a_notebook_shows_the_rates_and_not_every_transcript():
    assert repr(score(Predictions(["a b"] * 50, {"x": ["a c"] * 50}))) == "<Scored: 50 clips; wer of x 50.00>"
