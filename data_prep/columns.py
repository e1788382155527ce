"""Which column of a table plays which role. Where two could, and it would matter, the user is asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from data_prep.errors import InputError
from data_prep.tables import Table, column_key

Cells = Sequence[str]


def _same_text(one: Cells, other: Cells) -> bool:
    return all(left.strip() == right.strip() for left, right in zip(one, other, strict=True))


def _same_grouping(one: Cells, other: Cells) -> bool:
    """As a speaker's code and name do."""
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


@dataclass(frozen=True)
class Role:
    what: str
    """As messages call it, such as "the speakers"."""
    names: Sequence[str]
    """The usual names of its column."""
    own: Sequence[str] = ()
    """Its names in our manifests and predictions, which carry a corpus's other columns along. These always win."""
    alike: Callable[[Cells, Cells], bool] = _same_text
    """Whether two columns would give the same result, so that the first can be taken unasked."""


AUDIO = Role(
    "the audio files",
    ("file_name", "wav", "audio", "audio_filepath", "audio_path", "audio_file", "audio_filename", "path", "file_path",
     "file", "recording"),
    own=("wav",),
)  # fmt: skip
TRANSCRIPT = Role(
    "the transcripts",
    ("transcription", "text", "wrd", "words", "transcript", "sentence", "raw_text", "utterance"),
    own=("wrd",),
)
SPEAKER = Role(
    "the speakers",
    ("spk_id", "speaker", "speaker_id", "client_id", "spk", "speaker_name", "participant", "participant_id"),
    own=("spk_id",),
    alike=_same_grouping,
)
# Ids only label the rows, so no result depends on the choice.
ID = Role("the ids", ("ID", "utt_id", "utterance_id", "clip_id", "audio_id"), alike=lambda one, other: True)


def find_column(
    table: Table, role: Role, named: str | None, option: str, fits: Callable[[Cells], bool] | None = None
) -> str | None:
    """The column that the user `named` with `option`, or else the one with a usual name, if there is one.

    Among several, those are passed over that are blank or that `fits` rejects.
    """
    if named:
        return table.require([named], f"{role.what} (see {option})")
    if own := table.find(role.own):
        return own
    present = {column_key(column): column for column in table.columns}
    found = list(dict.fromkeys(present[key] for key in map(column_key, role.names) if key in present))
    for is_likely in filter(None, (_is_filled, fits)):
        if len(found) > 1:
            found = [column for column in found if is_likely(table.columns[column])] or found[:1]
    if not all(role.alike(table.columns[found[0]], table.columns[other]) for other in found[1:]):
        raise which_column(table, found, role.what, option)
    return next(iter(found), None)


def choose_column(
    table: Table, role: Role, named: str | None, option: str, fits: Callable[[Cells], bool] | None = None
) -> str:
    """As `find_column`, for a role that must be played."""
    return find_column(table, role, named, option, fits) or table.require(role.names, f"{role.what} (see {option})")


def which_column(table: Table, columns: Sequence[str], what: str, option: str) -> InputError:
    """The question, with a row in which the columns differ."""
    rows = enumerate(zip(*(table.columns[column] for column in columns), strict=True))
    row = next((row for row, cells in rows if len(set(map(str.strip, cells))) > 1), 0)
    shown = " or ".join(f"{column!r} ({table.columns[column][row][:40]!r})" for column in columns)
    return InputError(f"{table.where(row)}: which column holds {what}, {shown}? Name it with {option}.")


def describe_columns(roles: Mapping[str, str | None]) -> str:
    """What was used, from a word for each role to its column."""
    return f"Columns: {', '.join(f'{role} {column!r}' for role, column in roles.items() if column)}."


def _is_filled(cells: Cells) -> bool:
    return any(map(str.strip, cells))
