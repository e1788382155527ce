import datetime
import json
import shutil

import openpyxl
import pytest
from conftest import problems, read, write_csv, write_files, write_noise

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.manifest import write_manifest

AWKWARD = ["It cost $5, or $price", 'she said "no"\nand left', "NA", "007", "=1+1", "- ọkọ̀"]


@pytest.fixture
def folder(tmp_path):
    rows = [(write_noise(tmp_path / "c" / f"{i}.wav").name, text, f"0{i % 3}", "x") for i, text in enumerate(AWKWARD)]
    write_csv(tmp_path / "c" / "metadata.csv", [("file_name", "transcription", "speaker", "Home Town"), *rows])
    return tmp_path / "c"


def test_a_metadata_folder_keeps_its_text(folder):
    clips = read(folder)
    assert [clip.text for clip in clips] == AWKWARD
    assert (clips[1].id, clips[1].speaker, clips[1].duration, clips[1].groups) == ("1", "01", 1.0, {"home_town": "x"})


def test_a_manifest_round_trips_and_survives_a_move(folder, tmp_path):
    clips = read(folder)
    write_manifest(folder / "inside.csv", clips)
    write_manifest(tmp_path / "out" / "outside.csv", clips)
    assert (folder / "inside.csv").read_text(encoding="utf-8").startswith("ID,duration,wav,spk_id,wrd,home_town\n")
    assert read(shutil.move(tmp_path / "out", tmp_path / "a" / "b") / "outside.csv") == clips
    assert [clip.text for clip in read(shutil.move(folder, tmp_path / "moved") / "inside.csv")] == AWKWARD


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Metadata.csv", "\ufefffile_name,text,speaker\r\naudio/a.wav,hi there,s\r\n"),
        ("list.csv", "File Name;Text;Speaker\n\n;;\na.wav;hi there;s\n"),
        ("list.csv", "My recordings,,\n\nfile_name, text, speaker,\n.\\audio\\a.wav, hi there, s,\n"),
        ("list.csv", "Audio,Transcript,Speaker ID\nC:\\Users\\me\\audio\\a.wav,hi there,s"),
        ("list.tsv", 'path\tsentence\tclient_id\na\t"hi there"\ts'),
        ("speechbrain.csv", "ID,duration,wav,spk_id,wrd\naudio/a,9,$data_root/audio/a.wav,s,hi there"),
        (
            "speechbrain.json",
            json.dumps(
                {"audio/a": {"wav": "{data_root}/audio/a.wav", "words": "hi there", "spk_id": "s", "length": 1}},
                indent=1,
            ),
        ),
        ("nemo.json", '{"audio_filepath": "/gone/audio/a.wav", "text": "hi there", "duration": 1.0, "speaker": "s"}\n'),
    ],
)
def test_tables_as_people_and_toolkits_save_them(tmp_path, name, text):
    wav = write_noise(tmp_path / "audio" / "a.wav")
    assert read(write_files(tmp_path, {name: text})) == [Clip("audio/a", wav, "hi there", "s", duration=1.0)]


def test_a_workbook_with_named_columns(tmp_path):
    wav, book = write_noise(tmp_path / "a.wav", seconds=5), openpyxl.Workbook()
    book.active.append(["Notes", "on the interviews"])
    sheet = book.create_sheet("clips")
    for row in (
        ["Fieldwork"],
        [],
        ["Tape", "Said", "Who", "Age", "Start", "End"],
        ["a.wav", "NA", 7, 31, datetime.time(0, 0, 1), 2.5],
    ):
        sheet.append(row)
    book.save(tmp_path / "list.xlsx")
    (clip,) = read(tmp_path, audio_column="tape", text_column="said", speaker_column="who")
    assert clip == Clip("a_1", wav, "NA", "7", {"age": "31"}, (16000, 40000), 1.5) and clip.origin.endswith("row 4")


@pytest.mark.parametrize(
    "text",
    [
        "file;text;start;end\na.wav;hi;1,5;0:03",
        '{"audio_filepath": "a.wav", "text": "hi", "offset": 1.5, "duration": 1.5}',
        "file,text,onset,offset\na.wav,hi,1.5E+00,3",
        "file,text,Start time (ms),End time (ms)\na.wav,hi,1500,3000",
        "ID,duration,wav,start,stop,wrd\nu,1.5,a.wav,12000,24000,hi",
    ],
)
def test_segments_in_each_unit(tmp_path, text):
    write_noise(tmp_path / "a.wav", seconds=4, rate=8000)
    assert read(write_files(tmp_path, {"metadata.csv": text}))[0].segment == (12000, 24000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file_name,text\na.wav,hi, there\n", "line 2: 3 cells"),
        (b'file_name,text\na.wav,"hi\nb.wav,there\n', "line 2: a quote"),
        ("file_name,text\na.wav,café\n".encode("cp1252"), "UTF-8"),
        ("file_name,text\na.wav,hi\n".encode("utf-16"), "UTF-8"),
        (b"file_name,notes\na.wav,hi\n", "--text_column"),
        (b"file_name,text,start,end\na.wav,hi,100,900\n", "outside its recording.*'start_ms' and 'end_ms'"),
        (b"file_name,text,start,end\na.wav,hi,soon,1\na.wav,ho,0,1\n", "unreadable times"),
        (b"file_name,text\nother/a.wav,hi\n", "missing audio"),
        (b"file_name,text,Text\na.wav,hi,ho\n", "same name"),
        (b"file_name,text\n", "no rows"),
        (b"", "no header"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, message):
    write_noise(tmp_path / "a.wav")
    with pytest.raises(InputError, match=message):
        read(write_files(tmp_path, {"metadata.csv": content}))


def test_every_problem_is_listed_at_once(tmp_path):
    for name in "abcdefghijk":
        write_noise(tmp_path / f"{name}.wav")
    write_files(tmp_path, {"empty.wav": "", "junk.wav": "junk", "cut.wav": (tmp_path / "a.wav").read_bytes()[:9000]})
    shutil.copy(tmp_path / "a.wav", tmp_path / "copy.wav")
    rows = {
        "1,a.wav,hi,ann,train": None,
        "2,b.wav,hi,bob,test": None,
        "3,gone.wav,hi,cy,train": "missing audio",
        "4,empty.wav,hi,cy,train": "empty audio",
        "5,junk.wav,hi,cy,train": "unreadable audio",
        "6,cut.wav,hi,cy,train": "truncated audio",
        "7,c.wav, ,cy,train": "empty transcript",
        "1,d.wav,hi,cy,train": "repeated id",
        "8,copy.wav,hi,cy,train": "repeated audio",
        f"9,e.wav,{'word ' * 30},cy,train": "transcript too long for its clip",
        "11,g.wav,hi,,train": "no speaker",
        "13,i.wav,hi,cy,tset": "unknown split",
    }
    write_files(tmp_path, {"metadata.csv": "\n".join(["id,file,text,speaker,split", *rows])})
    expected = [(f"metadata.csv, line {line}", reason) for line, reason in enumerate(rows.values(), 2) if reason]
    assert problems(tmp_path) == sorted(expected)
    assert [clip.id for clip in read(tmp_path, skip_problems=True)] == ["1", "2"]
    assert len(read(tmp_path, skip_problems=True, own_split=False)) == 3


def test_many_files_are_checked_in_parallel_with_the_same_result(folder, monkeypatch):
    clips = read(folder)
    monkeypatch.setattr("data_prep.validate.PARALLEL_FROM_FILES", 1)
    assert read(folder) == clips


def test_a_clip_that_is_already_cut_out_is_taken_whole(tmp_path):
    write_noise(tmp_path / "a.wav", seconds=2)
    assert (
        read(write_files(tmp_path, {"metadata.csv": "file,text,begin_time,end_time\na.wav,hi,70,72"}))[0].duration == 2
    )


def test_a_missing_file_is_not_replaced_by_a_namesake(tmp_path):
    write_noise(tmp_path / "001.wav")
    write_noise(tmp_path / "s2" / "002.wav")
    write_files(tmp_path, {"metadata.csv": "file,text\nC:\\corpus\\s2\\001.wav,hi"})
    assert problems(tmp_path) == [("metadata.csv, line 2", "missing audio")]


def test_a_split_with_an_unknown_part_is_not_ignored(folder):
    write_files(folder, {"metadata.csv": "file,text,split\n0.wav,hi,train\n1.wav,hi,heldout"})
    assert problems(folder) == [("metadata.csv, line 3", "unknown split")]
