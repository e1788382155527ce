"""Which column of a system's file holds its output. Such a file often carries the references along."""

from collections.abc import Sequence

from data_prep.columns import AUDIO, ID, SPEAKER, TRANSCRIPT, find_column, which_column
from data_prep.tables import Table, column_key
from speechbrain_ext.scoring.bands import as_number
from speechbrain_ext.scoring.prediction_tables import HYPOTHESIS, REFERENCE, named_systems
from speechbrain_ext.text.normalizers import normalize_all

SAMPLED_ROWS = 200
# A column with this share of the references' words is a transcript of the same speech.
TRANSCRIPT_SHARE = 0.2
# Rows may have been corrected since the system's makers got their copy of the references.
COPY_SHARE = 0.9
OPTION = "--hypothesis"


def output_columns(table: Table, rows: Sequence[int], references: Sequence[str], named: Sequence[str]) -> list[str]:
    """`rows` are the table's rows for the `references`. Only columns called `hyp_<system>` can be several."""
    what = f"{HYPOTHESIS.what} (see {OPTION})"
    if named:
        found = [column for name in named if (column := table.find([name, f"hyp_{name}"]))]
        outputs = [column for column in found if column in named_systems(table).values()]
        return outputs or [_likeliest(table, found or [table.require(named, what)], [], rows, references)]
    if systems := named_systems(table):
        return list(systems.values())
    if column := find_column(table, HYPOTHESIS, None, OPTION):
        return [column]
    usual = [column for column in table.columns if column_key(column) in map(column_key, TRANSCRIPT.names)]
    usual = usual or [table.require((*HYPOTHESIS.names, *TRANSCRIPT.names), what)]
    known = {column_key(name) for role in (AUDIO, ID, SPEAKER, TRANSCRIPT) for name in role.names}
    known |= {column_key(name) for name in REFERENCE.names}
    return [
        _likeliest(table, usual, [name for name in table.columns if column_key(name) not in known], rows, references)
    ]


def _likeliest(
    table: Table, usual: list[str], others: list[str], rows: Sequence[int], references: Sequence[str]
) -> str:
    """Of the columns whose `usual` name suits the references as well as an output. The `others` may be rivals."""
    if len(usual) + len(others) == 1:
        return usual[0]
    step = max(1, len(rows) // SAMPLED_ROWS)
    said = normalize_all("basic", references[::step])
    texts = {
        name: normalize_all("basic", [table.columns[name][row] for row in rows[::step]]) for name in usual + others
    }
    copies = [name for name in texts if _is_copy(said, texts[name])]
    rivals = [name for name in others if name not in copies and _shares_words(said, texts[name])]
    outputs = [name for name in usual if name not in copies and any(texts[name])]
    if not outputs and not rivals and usual[0] in copies:  # a perfect system, unless a very poor one stands beside it
        rivals = [name for name in others if name not in copies and any(map(_is_phrase, texts[name]))]
    first, *rest = outputs or usual[:1]
    if rivals := [name for name in rest + rivals if texts[name] != texts[first]]:
        raise which_column(table, [first, *rivals], HYPOTHESIS.what, OPTION)
    return first


def _is_copy(said: list[str], written: list[str]) -> bool:
    return sum(one == other for one, other in zip(said, written, strict=True)) >= COPY_SHARE * len(said)


def _shares_words(said: list[str], written: list[str]) -> bool:
    pairs = [(set(one.split()), other.split()) for one, other in zip(said, written, strict=True)]
    shared = sum(len(words.intersection(others)) for words, others in pairs)
    return shared > TRANSCRIPT_SHARE * sum(len(words) for words, _ in pairs)


def _is_phrase(text: str) -> bool:
    return sum(as_number(word) is None for word in text.split()) > 1 or not text.isascii()
