import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
import webvtt
from conftest import read, write_noise
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.readers.aligned import PARSERS
from data_prep.tables import read_table
from speechbrain_ext.inference.outputs import FORMATS, write_transcripts
from speechbrain_ext.inference.phrases import phrases_of
from speechbrain_ext.text.transcript import Gap, Transcript, Word

TIMED = [format.suffix for format in FORMATS.values() if not format.holds_many]
AUDIO = Path("talk.wav")
SWITCHING = Transcript(
    'Mo fẹ́ "coffee". R&B now',
    4.0,
    (
        Word("Mo", 0.1, 0.3, 0.9, "yo"),
        Word("fẹ́", 0.3, 0.6, 0.8, "yo"),
        Word('"coffee".', 0.6, 1.2, 0.456, "en"),
        Word("R&B", 1.3, 1.6, 1.0, "en"),
        Word("now", 3.0, 3.5, 0.1, "en"),
    ),
    tagged='<yo> Mo fẹ́ </yo> <en> "coffee". R&B now </en>',
    accent="Lagos",
)


WITH_GAPS = replace(SWITCHING, gaps=(Gap(1.2, 1.3, "quiet"), Gap(1.8, 2.9, "not English")), languages=("yo", "en"))


def spoken(text, each=0.3, space=" "):
    texts = text.split()
    words = tuple(Word(word, i * each, (i + 1) * each, 0.5) for i, word in enumerate(texts))
    return Transcript(space.join(texts), len(texts) * each, words)


def read_back(transcript, path):
    write_transcripts([("talk", AUDIO, transcript)], path)
    if path.suffix == ".srt" and not path.read_bytes():  # SRT has no header, so silence is an empty file
        return {}
    return {tier.name: tier.spans for tier in PARSERS[path.suffix.lower()](path).tiers}


@pytest.mark.parametrize("suffix", [".TextGrid", ".eaf"])
def test_tiers_hold_phrases_words_confidence_language_and_accent(tmp_path, suffix):
    assert read_back(SWITCHING, tmp_path / f"talk{suffix}") == {
        "phrases": [(0.1, 1.2, 'Mo fẹ́ "coffee".'), (1.3, 1.6, "R&B"), (3.0, 3.5, "now")],
        "words": [(word.start, word.end, word.text) for word in SWITCHING.words],
        "confidence": [(word.start, word.end, f"{word.confidence:.2f}") for word in SWITCHING.words],
        "language": [(0.1, 0.6, "yo"), (0.6, 1.2, "en"), (1.3, 1.6, "en"), (3.0, 3.5, "en")],
        "accent": [(0, 4.0, "Lagos")],
    }
    assert list(read_back(spoken("a b"), tmp_path / f"talk{suffix}")) == ["phrases", "words", "confidence"]
    assert [file.name for file in tmp_path.iterdir()] == [f"talk{suffix}"]


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_cues_end_at_sentences_and_pauses_and_stay_up_to_be_read(tmp_path, suffix):
    cues = read_back(SWITCHING, tmp_path / f"talk{suffix}")["subtitles"]
    assert cues == [(0.1, 1.2, 'Mo fẹ́ "coffee".'), (1.3, 2.3, "R&B"), (3.0, 4.0, "now")]


def test_markup_in_a_cue_stays_text(tmp_path):
    text = "<v Eve> <b>a</b> --> &amp;"
    assert read_back(spoken(text), tmp_path / "talk.vtt") == {"subtitles": [(0, 1.5, text)]}


def test_a_long_sentence_is_cut_at_its_comma_and_not_at_a_title():
    first, second = "When Mr. Brown and Dr. J. Okafor came to the river at dawn,", "nobody had seen the boats leave"
    assert [phrase.text for phrase in phrases_of(spoken(f"{first} {second}"))] == [first, second]


def test_an_unspaced_script_gains_no_spaces():
    assert [phrase.text for phrase in phrases_of(spoken("我想 喝 茶。 好", space=""))] == ["我想喝茶。", "好"]


def test_hours_with_no_pause_or_punctuation_make_readable_cues(tmp_path):
    transcript = spoken(" ".join(f"w{'o' * (i % 9)}" for i in range(12_000)))
    write_transcripts([("talk", AUDIO, transcript)], tmp_path / "talk.vtt")
    cues = webvtt.read(tmp_path / "talk.vtt")
    assert " ".join(cue.text for cue in cues).split() == transcript.text.split()
    assert all(1 <= cue.duration <= 7 and len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 for cue in cues)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.text("aẹ́\"'&.=[1\x07", min_size=1, max_size=9), *[st.sampled_from([0, 1e-4, 0.3, 2])] * 2)),
    st.sampled_from(TIMED),
)
def test_no_word_is_lost_whatever_its_length(tmp_path_factory, steps, suffix):
    words, time = [], 0.0
    for text, pause, length in steps:
        words.append(Word(text, time + pause, time := time + pause + length, 0.5))
    transcript = Transcript(" ".join(word.text for word in words), time, tuple(words))
    tiers = read_back(transcript, tmp_path_factory.mktemp("timed") / f"talk{suffix}")
    spans = tiers.get("words") or tiers.get("subtitles", [])
    assert " ".join(text for *_, text in spans).split() == transcript.text.replace("\x07", " ").split()
    assert all(0 <= start < end <= max(time + 0.001, 0.01 * len(words)) for start, end, _ in spans)
    assert all(before[1] <= after[0] for before, after in pairwise(spans))


@pytest.mark.parametrize("suffix", TIMED)
def test_silence_is_a_file_with_no_text(tmp_path, suffix):
    assert read_back(Transcript("", 2.0), tmp_path / f"talk{suffix}") == {}


def test_an_elan_file_finds_its_audio_after_a_move_and_is_a_corpus(tmp_path):
    audio = write_noise(tmp_path / "old" / "sound" / "día #1 100%.wav", seconds=4)
    write_transcripts([("talk", audio, SWITCHING)], tmp_path / "old" / "notes" / "other name.eaf")
    shutil.move(tmp_path / "old", tmp_path / "new")
    clips = read(str(tmp_path / "new"), tiers=("phrases",))
    assert [(clip.wav.name, clip.segment) for clip in clips[:1]] == [(audio.name, (1600, 19200))]


def test_csv_keeps_text_as_text_and_has_only_the_columns_that_the_model_gives(tmp_path):
    texts = ["=1+1", 'a, "b"\nc', "007", ""]
    write_transcripts([(f"@{i}", AUDIO, Transcript(text, 1)) for i, text in enumerate(texts)], tmp_path / "out.CSV")
    assert read_table(tmp_path / "out.CSV", ["ID"]).columns == {"ID": ["@0", "@1", "@2", "@3"], "text": texts}
    assert list(csv.reader((tmp_path / "out.CSV").open(encoding="utf-8")))[1] == ["'@0", "'=1+1"]
    write_transcripts([("a", AUDIO, SWITCHING)], tmp_path / "out.csv")
    assert list(read_table(tmp_path / "out.csv", ["ID"]).columns) == ["ID", "text", "accent", "tagged"]


def test_json_has_words(capsys):
    write_transcripts([("a", AUDIO, SWITCHING), ("b", AUDIO, Transcript("", 1.0))], format="json")
    first, second = json.loads(capsys.readouterr().out)
    assert first["words"][1] == {"word": "fẹ́", "start": 0.3, "end": 0.6, "confidence": 0.8, "language": "yo"}
    assert (first["text"], first["tagged"], first["accent"]) == (SWITCHING.text, SWITCHING.tagged, "Lagos")
    lists = {"languages": [], "gaps": [], "words": []}
    assert second == {"ID": "b", "audio": "talk.wav", "duration": 1.0, "text": "", **lists}


def test_text_names_recordings_only_where_there_are_several(capsys):
    write_transcripts([("a", AUDIO, Transcript("one\ntwo", 1))])
    write_transcripts([("a", AUDIO, Transcript("one", 1)), ("b\tc", AUDIO, Transcript("", 1))])
    assert capsys.readouterr().out == "one two\na\tone\nb c\t\n"


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".json", ".eaf"])
def test_a_failure_keeps_the_old_file_and_a_name_that_is_not_utf8_is_no_failure(tmp_path, suffix):
    def items():
        yield "a", AUDIO, SWITCHING
        raise KeyboardInterrupt

    write_transcripts([("caf\udce9", Path("caf\udce9.wav"), SWITCHING)], path := tmp_path / f"out{suffix}")
    old = path.read_text(encoding="utf-8")
    with pytest.raises(KeyboardInterrupt):
        write_transcripts(items(), path)
    assert [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize(
    ("name", "transcripts", "message"),
    [
        ("out.docx", [SWITCHING], "one of: .txt, .csv"),
        ("out.srt", [SWITCHING] * 2, "exactly one recording"),
        ("out.vtt", [Transcript("no times", 1)], "needs word times"),
    ],
)
def test_what_cannot_be_written_is_named(tmp_path, name, transcripts, message):
    with pytest.raises(InputError, match=message):
        write_transcripts([("a", AUDIO, transcript) for transcript in transcripts], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_it_imports_no_torch():
    code = "import sys, speechbrain_ext.inference.outputs; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_elan_link_is_a_plain_path(tmp_path):
    audio = tmp_path / "Ìtàn àgbà 1.m4a"
    write_transcripts([("talk", audio, SWITCHING)], path := tmp_path / "talk.eaf")
    link = ElementTree.parse(path).find(".//MEDIA_DESCRIPTOR").attrib
    assert (link["MEDIA_URL"], link["RELATIVE_MEDIA_URL"]) == (f"file://{audio}", "./Ìtàn àgbà 1.m4a")


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_a_gap_is_a_cue_in_brackets_that_overlaps_no_other(tmp_path, suffix):
    heard = replace(spoken("a b"), words=(Word("a", 0, 0.2, 1), Word("b", 0.5, 0.6, 1)), gaps=(Gap(0.2, 0.5, "quiet"),))
    write_transcripts([("talk", AUDIO, heard)], path := tmp_path / f"talk{suffix}")
    cues = [(cue.start[-5:], cue.end[-5:], cue.text) for cue in webvtt.from_buffer(path.open(), suffix[1:])]
    assert cues == [("0.000", "0.200", "a"), ("0.200", "0.500", "[untranscribed: quiet]"), ("0.500", "0.600", "b")]


@pytest.mark.parametrize("suffix", [".TextGrid", ".eaf"])
def test_gaps_have_a_tier_of_their_own(tmp_path, suffix):
    tiers = read_back(WITH_GAPS, tmp_path / f"talk{suffix}")
    assert tiers["untranscribed"] == [(1.2, 1.3, "[untranscribed: quiet]"), (1.8, 2.9, "[untranscribed: not English]")]


@pytest.mark.parametrize("suffix", TIMED)
def test_prepare_takes_no_gap_for_speech(tmp_path, suffix):
    audio = write_noise(tmp_path / "talk.wav", seconds=4)
    write_transcripts([("talk", audio, WITH_GAPS)], audio.with_suffix(suffix))
    clips = read(str(tmp_path), tiers=() if suffix in (".srt", ".vtt") else ("phrases",))
    assert " ".join(clip.text for clip in clips) == SWITCHING.text


def test_gaps_are_in_json_and_csv_and_leave_the_text_plain(tmp_path):
    for suffix in ("json", "csv", "txt"):
        write_transcripts([("a", AUDIO, SWITCHING), ("b", AUDIO, WITH_GAPS)], tmp_path / f"out.{suffix}")
    record = json.loads((tmp_path / "out.json").read_bytes())[1]
    assert (record["gaps"][1], record["languages"]) == (
        {"start": 1.8, "end": 2.9, "reason": "not English"},
        ["yo", "en"],
    )
    cell = "0:01.2 to 0:01.3, quiet; 0:01.8 to 0:02.9, not English"
    assert read_table(tmp_path / "out.csv", ["ID"]).columns["gaps"] == ["", cell]
    assert (tmp_path / "out.txt").read_text("utf-8") == f"a\t{SWITCHING.text}\nb\t{SWITCHING.text}\n"
