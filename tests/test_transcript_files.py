"""A file for each system, as vendors send them."""

import json

import pytest
from conftest import write_csv, write_files

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.scoring import read_predictions, read_transcript_files

GOLD = "file_name,transcription,speaker,accent\naudio/a.1.wav,one,s1,north\naudio/a.2.wav,two,s2,south\n"


def joined(folder, name, text, gold=GOLD, **columns):
    write_files(folder, {"gold.csv": gold, name: text})
    return read_transcript_files(folder / "gold.csv", [folder / name], **columns)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "ID,text\naudio/a.2,too\naudio/a.1,won\n"),
        ("x.csv", "Job 7\r\n\r\nid;File;Transcript\r\n1;C:\\in\\a.2.MP3;too\r\n2;C:\\in\\a.1.MP3;won\r\n"),
        ("x.tsv", "text\tID\ntoo\ta.2\nwon\ta.1\n"),
        ("x.tsv", "a.2\ttoo\na.1\twon\n"),
        ("x.trn", "too (a.2)\nwon (a.1)\n"),
        ("x.jsonl", '{"audio":"a.2.wav","text":"two","pred_text":"too"}\n{"audio":"a.1.wav","pred_text":"won"}'),
    ],
)
def test_clips_are_matched_by_name_and_not_by_row(tmp_path, name, text):
    found = joined(tmp_path, name, text)
    assert (found.references, found.hypotheses) == (["one", "two"], {"x": ["won", "too"]})
    assert (found.speakers, found.columns) == (["s1", "s2"], {"accent": ["north", "south"]})
    assert "is taken for 'audio/a.1.wav'" in found.notes[0]


def test_files_outrank_a_vendors_own_numbers(tmp_path):
    gold = "ID,wav,wrd\n1,a.wav,one\n2,b.wav,two\n"
    found = joined(tmp_path, "x.csv", "id,file,text\n1,b.wav,too\n2,a.wav,won\n", gold)
    assert (found.hypotheses["x"], found.notes) == (["won", "too"], [])


def test_systems_with_like_names_stay_apart(tmp_path):
    files = {"ref.txt": "1 one", "v_1.txt": "1 won", "v1.txt": "1 on"}
    reference, *systems = (write_files(tmp_path, files) / name for name in files)
    assert read_transcript_files(reference, systems).hypotheses == {"v_1": ["won"], "v1": ["on"]}


def test_columns_can_be_named(tmp_path):
    gold, columns = "key,said\n1,one\n2,two\n", {"reference_column": "said", "hypothesis_columns": ["out"], "id": "key"}
    assert joined(tmp_path, "x.csv", "key,out\n2,too\n1,won\n", gold, **columns).hypotheses["x"] == ["won", "too"]


@pytest.mark.parametrize(
    ("name", "text", "gold", "message"),
    [
        ("x.csv", "ID,text\na.1,won\n", GOLD, "lacks these ids.*\n  a.2$"),
        ("x.csv", "ID,text\na.1,won\na.2,too\na.3,\n", GOLD, "Remove them:\n  a.3$"),
        ("x.csv", "ID,text\na.1,won\na.1,one\na.2,too\n", GOLD, "repeat:\n  a.1$"),
        ("x.csv", "text,score\nwon,1\ntoo,1\n", GOLD, "no column for the ids"),
        ("x.jsonl", '{"id":"a.1","text":"won"}\n{"id":"a.2","text":null}', GOLD, "no 'text'.*\n.*line 2"),
        ("x.csv", "ID,text\n1,won\n", "file,text\nann/1.wav,one\nbo/1.wav,two\n", "lacks these ids"),
    ],
)
def test_no_clip_is_guessed(tmp_path, name, text, gold, message):
    with pytest.raises(InputError, match=message):
        joined(tmp_path, name, text, gold)


def test_file_names_are_ids_and_not_groups(tmp_path):
    found = read_predictions(write_csv(tmp_path / "a.csv", [("file", "ref", "hyp"), "axx", "bxx"]))
    assert (found.ids, found.columns) == (["a", "b"], {})


def test_each_vendors_worst_accent_is_named(tmp_path, capsys):
    accents = ["north", "south"] * 6
    rows = [(n, "a b", n, accent) for n, accent in enumerate(accents)]
    files = [write_csv(tmp_path / "gold.csv", [("ID", "text", "speaker", "accent"), *rows])]
    for vendor, weak in (("acme", "north"), ("zen", "south"), ("kite", "north")):
        lines = (json.dumps({"id": n, "text": "a" if accent == weak else "a b"}) for n, accent in enumerate(accents))
        files.append(write_files(tmp_path, {f"{vendor}.jsonl": "\n".join(lines)}) / f"{vendor}.jsonl")
    main(["score", *map(str, files)])
    printed = capsys.readouterr().out
    assert "for acme is accent north, at 50.0%" in printed
    assert (
        "For accent south (6 speakers), zen has a WER of 50.0% against 0.0% for acme: +50.0 points, a clear" in printed
    )
