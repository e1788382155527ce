import pytest

from data_prep.errors import InputError
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.equivalents import read_equivalents


def read(tmp_path, text):
    (tmp_path / "same.csv").write_text(text, encoding="utf-8", newline="")
    return read_equivalents(tmp_path / "same.csv")


@pytest.mark.parametrize(
    "line",
    [
        '"1,000",one thousand',
        'one thousand, "1,000" ,,',
        "1,000;one thousand",
        "1,000\tone thousand",
        '"1,000"|one thousand',
    ],
)
def test_a_line_is_read_as_csv(tmp_path, line):
    first, second = read(tmp_path, f"\ufeff# it's \"mine\r\n{line}\r\n,,\r\n|gam, gam\r\n")
    assert (sorted(first), second) == (["1,000", "one thousand"], ["|gam", "gam"])


@pytest.mark.parametrize("line", ["1,000,one thousand", '"1,000,one thousand', "okay"])
def test_an_ambiguous_line_is_named(tmp_path, line):
    with pytest.raises(InputError, match=r"same\.csv, line 2"):
        read(tmp_path, f"a,b\n{line}")


def test_forms_are_normalised_as_the_transcripts_are():
    normalize = Conventions.of(["ta'"], equivalents=[["one thousand", "1,000"], ["Ta'", "tah"], ["!", "?"]]).normalizer
    assert normalize("strict")("1,000 tah ta") == "one thousand ta' ta"
