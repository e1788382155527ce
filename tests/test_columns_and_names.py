"""The rules that `prepare` and `score` share."""

import unicodedata
from pathlib import Path

import pytest

from data_prep.columns import SPEAKER, TRANSCRIPT, choose_column, find_column
from data_prep.errors import InputError
from data_prep.names import name_key, unify_names
from data_prep.tables import Table


def table(**columns):
    return Table(Path("list.csv"), columns, [2, 3, 4])


@pytest.mark.parametrize(
    ("role", "columns", "expected"),
    [
        (TRANSCRIPT, {"Text": "abc", "notes": "xyz"}, "Text"),
        (TRANSCRIPT, {"text": "abc", "transcription": "abc"}, "transcription"),
        (TRANSCRIPT, {"text": "abc", "transcription": "   "}, "text"),
        (TRANSCRIPT, {"text": "abc", "wrd": "xyz"}, "wrd"),
        (SPEAKER, {"speaker_name": "aab", "speaker_id": "112"}, "speaker_id"),
        (SPEAKER, {"town": "aab"}, None),
    ],
)
def test_a_column_is_taken_unasked_where_no_other_would_differ(role, columns, expected):
    assert find_column(table(**columns), role, None, "--option") == expected


def test_two_columns_that_differ_are_a_question():
    both = table(text="abc", sentence="abd", speaker="aab", participant="abb")
    with pytest.raises(InputError, match=r"line 4: which .* 'text' \('c'\) or 'sentence' \('d'\)\? .* --text_column"):
        choose_column(both, TRANSCRIPT, None, "--text_column")
    with pytest.raises(InputError, match=r"the speakers, 'speaker' .* or 'participant'"):
        find_column(both, SPEAKER, None, "--speaker")
    assert choose_column(both, TRANSCRIPT, "Sentence", "--text_column") == "sentence"


def test_spellings_of_a_name_become_its_commonest():
    names = ["ann", "Ann", "ANN.", "Ann", "José", unicodedata.normalize("NFD", "José"), "a\u00a0 b\u200b", "A b"]
    unified, (note,) = unify_names(names, "speaker")
    assert unified == ["Ann"] * 4 + ["José"] * 2 + [names[-2]] * 2
    assert "'ann', 'ANN.' as 'Ann'" in note and "another Unicode form" in note


def test_marks_that_tell_names_apart_are_kept():
    names = ["A", "A+", "A-", "A?", "A'", "Á", "1", "01", "1.5", "15", ".", ""]
    assert len(set(map(name_key, names))) == len(names) and unify_names(names, "grade") == (names, [])
