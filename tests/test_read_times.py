"""Columns of times, and other things that a table can say in two ways."""

import csv

import pytest
from conftest import problems, read, write_csv, write_files, write_noise
from hypothesis import given
from hypothesis import strategies as st

from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from data_prep.tables import read_table


@pytest.fixture
def table(tmp_path):
    write_noise(tmp_path / "a.wav", seconds=4)

    def write(header, *rows):
        lines = [f"file;text;{header}", *(f"a.wav;hi;{row}" for row in rows)]
        return write_files(tmp_path, {"metadata.csv": "\n".join(lines)})

    return write


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start;finish", "1;2.5"),
        ("segment_start;segment_end", "1;2.5"),
        ("start;duration_ms", "1;1500"),
        ("start_ms;end_s", "1000;2.5"),
        ("start_ms;end", "1 000;2\u00a0500"),
        ("start_ms;duration", "1000;1500"),
        ("start_ms;duration", "1000;1.5"),
        ("From;To", "0:01;0:02.5"),
        ("tmin;tmax", "1;2.5"),
        ("startTime;dur", "1 s;1500 ms"),
        ("start_sample;end_sample", "16000;40000"),
        ("start_sample;end_sample;start;end", "16000;40000;1;2.5"),
        ("start;end;turn_start;turn_end", "1;2.5;60;90"),
        ("start;duration;length", "1;1.5;2"),
        ("Begin Time - hh:mm:ss.ms;Begin Time - msec;End Time - ss.msec", "00:00:01.000;1000;2.5"),
    ],
)
def test_each_column_of_times_has_its_own_name_and_unit(table, header, cells):
    assert read(table(header, cells))[0].segment == (16000, 40000)


def test_it_says_which_times_it_used(table):
    assert "Times: start 'start' in seconds, duration 'duration_ms' in milliseconds." in (
        read_corpus(table("start;duration_ms", "1;1500")).notes
    )


@pytest.mark.parametrize(
    ("header", "rows", "question"),
    [
        ("start", ["0", "1"], "'start' but no end"),
        ("start;ende", ["1;2"], "'start' but no end"),
        ("end", ["1", "2"], "'end' but no start"),
        ("anfang;ende", ["0;1", "1;2"], "Which of 'anfang', 'ende' give the start"),
        ("start;onset;end", ["1;1.5;2"], r"line 2: which column holds the start, 'start' \('1'\) or 'onset'"),
        ("start_sample;end_s", ["0;1"], "both in samples, or neither"),
        ("start;end", ["0;1", "1;"], "line 3: start with no end"),
        ("start_ms;end_ms", ["1,000;2,500"], "unreadable times.* no commas"),
        ("start;duration_ms", ["1;1.500"], "unreadable times.* no commas or points"),
    ],
)
def test_times_that_can_be_read_in_two_ways_are_a_question(table, header, rows, question):
    with pytest.raises(InputError, match=question):
        read(table(header, *rows))


def test_columns_that_only_look_like_times_are_groups(table):
    (clip,) = read(table("from;onset;to", "Lagos;b;3"))
    assert (clip.segment, clip.groups) == (None, {"from": "Lagos", "onset": "b", "to": "3"})


@pytest.mark.parametrize(
    ("rest", "cells", "segment"),
    [("start,stop", "1,3", (16000, 48000)), ("segment_start,finish,text,speaker", "1,3,ho,x", None)],
)
def test_a_manifest_means_what_its_own_columns_say(tmp_path, rest, cells, segment):
    write_noise(tmp_path / "a.wav", seconds=4)
    (clip,) = read(write_files(tmp_path, {"m.csv": f"ID,duration,wav,spk_id,wrd,{rest}\nu,2,a.wav,s,hi,{cells}"}))
    assert (clip.text, clip.speaker, clip.segment) == ("hi", "s", segment)


def test_prepare_asks_only_between_columns_that_could_both_be_meant(table):
    assert read(table("recording;words;utterance", "session 1;1;17"))[0].text == "hi"
    with pytest.raises(InputError, match=r"'transcript' \('ho'\)\? Name it with --text_column"):
        read(table("transcript", "ho"))


def test_speakers_and_groups_get_one_spelling(table):
    corpus = read_corpus(table("start;end;speaker;town", "0;1;ann;north.", "1;2;Ann;north", "2;3;Ann;north"))
    assert {(clip.speaker, clip.groups["town"]) for clip in corpus.clips} == {("Ann", "north")}
    assert "'ann' as 'Ann'" in corpus.notes[-2] and "'north.' as 'north'" in corpus.notes[-1]


def test_audio_is_found_in_the_one_subfolder_that_has_it(tmp_path):
    write_noise(tmp_path / "sound files" / "a.wav")
    assert len(read(write_files(tmp_path, {"metadata.csv": "file,text\na.wav,hi"}))) == 1
    write_noise(tmp_path / "retakes" / "a.wav")
    assert problems(tmp_path) == [("metadata.csv, line 2", "missing audio")]


@pytest.fixture(scope="module")
def tsv(tmp_path_factory):
    return tmp_path_factory.mktemp("tsv") / "a.tsv"


@given(st.lists(st.text('a"\t\n', max_size=6), min_size=1, max_size=4), st.booleans())
def test_a_tsv_from_a_spreadsheet_keeps_its_tabs_and_line_breaks(tsv, texts, text_is_last):
    rows = [("file", "who", "age", "text"), *((f"{n}.wav", "s", "9", f"a{text}") for n, text in enumerate(texts))]
    write_csv(tsv, rows if text_is_last else [row[::-1] for row in rows], dialect=csv.excel_tab)
    assert read_table(tsv, ["text"]).columns["text"] == [row[-1] for row in rows[1:]]


def test_unmatched_quotes_in_a_tsv_never_join_rows(tsv):
    tsv.write_text('file\ttext\na\t"one\n\nb\ttwo"\nc\t"three\nfour"\nd\t"five\n')
    table = read_table(tsv, ["text"])
    assert (table.columns["text"], table.lines) == (['"one', 'two"', "three\nfour", '"five'], [2, 4, 5, 7])
