import pytest
from conftest import problems, read, write_files, write_noise
from praatio import textgrid
from pympi import Eaf

from data_prep.errors import InputError


def heard(clips):
    return [(clip.speaker, clip.text, clip.segment[0] / 16000, clip.duration) for clip in clips]


@pytest.fixture
def elan(tmp_path):
    eaf = Eaf()
    eaf.add_linked_file("file:///C:/gone/tape%201.wav", "./tape%201.wav", "audio/x-wav", time_origin="1000")
    write_noise(tmp_path / "tape 1.wav", seconds=6)
    for start, who in ((0, "A"), (2000, "B")):
        eaf.add_tier(f"ref@{who}", part=who)
        eaf.add_annotation(f"ref@{who}", start, start + 1500, f"{who} speaks")
    return eaf


def test_elan_with_a_tier_for_each_speaker(elan, tmp_path):
    elan.to_file(str(tmp_path / "story.eaf"))
    assert heard(read(tmp_path)) == [("A", "A speaks", 1, 1.5), ("B", "B speaks", 3, 1.5)]


def test_elan_with_a_translation_asks_which_tier_is_speech(elan, tmp_path):
    elan.add_linguistic_type("text", "Symbolic_Association", timealignable=False)
    for name, text in (("tx@B", "mo fẹ́"), ("ft@B", "I want")):
        elan.add_tier(name, "text", parent="ref@B")
        elan.add_ref_annotation(name, "ref@B", 2500, text)
    elan.to_file(str(tmp_path / "story.eaf"))
    with pytest.raises(InputError, match=r"'ft@B' of type 'text' \(I want.*--tiers"):
        read(tmp_path)
    assert heard(read(tmp_path, tiers=["tx@*"])) == [("B", "mo fẹ́", 3, 1.5)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_textgrid(tmp_path, encoding):
    grid, path = textgrid.Textgrid(0, 4), tmp_path / "grids" / "ann.TextGrid"
    write_noise(tmp_path / "sound" / "Ann.flac", seconds=4)
    grid.addTier(textgrid.IntervalTier("speech", [(1, 2.5, 'a "café"')], 0, 4))
    grid.addTier(textgrid.IntervalTier("phones", [(1, 1.1, "a")], 0, 4))
    path.parent.mkdir()
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding)
    with pytest.raises(InputError, match="several tiers"):
        read(tmp_path)
    assert heard(read(tmp_path, tiers=["speech={file}"])) == [("ann", 'a "café"', 1, 1.5)]
    assert problems(tmp_path, tiers=["words"]) == [("ann.TextGrid", "no tier to read")]


@pytest.mark.parametrize(
    ("name", "text", "speaker"),
    [
        ("a.srt", "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>one</i>\r\n& two\r\n", ""),
        ("a.en.vtt", "WEBVTT\n\n00:01.000 --> 00:02.500\n<v Ann>one &amp; two\n", "Ann"),
    ],
)
def test_subtitles(tmp_path, name, text, speaker):
    write_noise(tmp_path / "a.wav", seconds=4)
    assert heard(read(write_files(tmp_path, {name: text}))) == [(speaker, "one & two", 1, 1.5)]


def test_faulty_transcripts_are_all_named(tmp_path):
    cue = "1\n00:00:01,000 --> 00:00:02,500\none\n\n"
    write_noise(tmp_path / "a.wav", seconds=4)
    write_files(
        tmp_path,
        {"a.srt": cue + "2\n00:00:03,000 -> 00:00:04,000\ntwo\n", "b.srt": cue, "c.eaf": "<", "d.TextGrid": "?"},
    )
    assert problems(tmp_path) == [
        ("a.srt", "unreadable transcript"),
        ("b.srt", "missing audio"),
        ("c.eaf", "unreadable transcript"),
        ("d.TextGrid", "unreadable transcript"),
    ]


CUE = "1\n00:00:00,100 --> 00:00:00,900\none\n"


def test_a_transcript_never_gets_anothers_recording_or_a_second_language(tmp_path):
    write_noise(tmp_path / "anna" / "talk.wav")
    write_files(tmp_path, dict.fromkeys(["anna/talk.srt", "anna/talk.sw.srt", "ben/talk.srt"], CUE))
    assert problems(tmp_path) == [("talk.srt", "missing audio"), ("talk.sw.srt", "second transcript")]


def test_folders_with_test_in_their_name_hide_nothing(tmp_path):
    for name in ("pre-test", "post-test", "interviews"):
        write_files(write_noise(tmp_path / name / "a.wav").parent, {"a.srt": CUE})
    write_files(tmp_path, {"speakers.csv": "name,age\nann,3", "out/prepared.json": "{}", "out/a.srt": CUE})
    assert len(read(tmp_path)) == 3
    with pytest.raises(InputError, match=r"both clips\.csv"):
        read(write_files(tmp_path, {"clips.csv": "file,text\na.wav,hi"}))
