"""References in one file and each system's transcripts in another: tables, Kaldi `text`, `trn` or plain lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from data_prep.audio import media_suffixes
from data_prep.columns import AUDIO, ID, TRANSCRIPT, choose_column
from data_prep.errors import InputError, listing, refuse
from data_prep.files import read_keyed_lines, text_lines
from data_prep.tables import Table, column_key, read_table
from speechbrain_ext.scoring.output_columns import output_columns
from speechbrain_ext.scoring.paths import distinct_names, last_part, without_paths
from speechbrain_ext.scoring.prediction_tables import (
    HYPOTHESIS,
    REFERENCE,
    Source,
    file_column,
    from_table,
    named_systems,
    source,
    table_path,
)
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.scoring.text_files import are_sentences, read_sentences, read_with_ids

AUDIO_SUFFIX = f"(?i:{'|'.join(map(re.escape, sorted(media_suffixes())))})$"
# What may differ between two names of one clip: nothing, the suffix, or the suffix and the folders.
IGNORED_IN_NAMES = tuple(map(re.compile, ("^$", AUDIO_SUFFIX, rf"^.*[/\\]|{AUDIO_SUFFIX}")))
Names = list[str]


def read_transcript_files(
    reference: Path,
    hypotheses: Sequence[Path],
    utt2spk: Path | None = None,
    *,
    reference_column: str | None = None,
    hypothesis_columns: Sequence[str] = (),
    speaker: str | None = None,
    id: str | None = None,
    lines: str | None = None,
) -> Predictions:
    """The files must hold the same clips, in any order. The keywords name columns that have no usual name.

    `lines` says whether the lines of text files start with "ids" or are "sentences", where that is not plain.
    """
    reference, *hypotheses = paths = [table_path(Path(path)) for path in (reference, *hypotheses)]
    names, has_tables = distinct_names(hypotheses), any(_is_table(path, id) for path in paths)
    if lines == "sentences" and (has_tables or utt2spk):
        raise InputError("--lines sentences compares text files that have no ids, and so takes no table or --utt2spk.")
    has_ids = has_tables or utt2spk or reference.with_name("utt2spk").exists()
    if lines == "sentences" or (not lines and not has_ids and are_sentences(paths)):
        ids, (references, *outputs) = read_sentences(paths)
        notes = ["The files have no ids, and are compared line by line."]
        return Predictions(references, dict(zip(names, outputs, strict=True)), ids=ids, notes=notes)
    table, is_trn = _read(reference, [reference_column] if reference_column else REFERENCE.names, id)
    reference_column = choose_column(table, REFERENCE, reference_column, "--reference")
    texts = {system: table.columns[column] for system, column in named_systems(table).items()}
    sources, notes = [source(table, "system", column, system) for system, column in named_systems(table).items()], []
    for name, path in zip(names, hypotheses, strict=True):
        for output, origin in _outputs(table, reference_column, path, name, hypothesis_columns, id, notes):
            system = origin["system"] = (
                f"{path.name}/{origin['system']}" if origin["system"] in texts else origin["system"]
            )
            texts[str(system)] = output
            sources.append(origin)
    predictions = from_table(table, reference_column, texts, sources, speaker, id)
    plain = [path.name for path in paths if not _is_table(path, id)]
    if plain and not is_trn and not _is_table(reference, id):
        notes.append(
            f"The first word of each line is its id, as '{predictions.id(0)}' is. If not, pass --lines sentences."
        )
    predictions = replace(predictions, notes=notes, sources=[s for s in predictions.sources if s["file"] not in plain])
    return _with_speakers(predictions, reference, utt2spk, is_trn)


def _with_speakers(predictions: Predictions, reference: Path, utt2spk: Path | None, is_trn: bool) -> Predictions:
    if utt2spk is None and not predictions.speakers and reference.with_name("utt2spk").exists():
        utt2spk = reference.with_name("utt2spk")
    ids = predictions.ids
    if utt2spk:
        entries = {id: speaker for id, (_, speaker) in read_keyed_lines(utt2spk).items() if speaker}
        refuse(f"{utt2spk} has no speaker for these ids. Add them:", [id for id in ids if id not in entries])
        return replace(predictions, speakers=[entries[id] for id in ids])
    if is_trn and all(re.search("[-_]", id) for id in ids):
        speakers = [id.split("-" if "-" in id else "_")[0] for id in ids]
        id, speaker = predictions.id(0), last_part(speakers[0])
        note = f"Each id starts with its speaker, as '{id}' does with '{speaker}'. If not, pass --utt2spk."
        return replace(predictions, speakers=speakers, notes=[*predictions.notes, note])
    return predictions


def _read(path: Path, text_columns: Sequence[str], id: str | None) -> tuple[Table, bool]:
    """Any of the formats with ids as a table, and whether it was `trn`."""
    if _is_table(path, id):
        return read_table(path, [*text_columns, *_naming_columns(id)]), False
    texts, is_trn = read_with_ids(path)
    columns = {id or "ID": list(texts), text_columns[0]: list(texts.values())}
    return Table(path, columns, range(1, len(texts) + 1), row_name="entry"), is_trn


def _naming_columns(id: str | None) -> list[str]:
    return [*ID.names, *AUDIO.names, *filter(None, [id])]


def _is_table(path: Path, id: str | None) -> bool:
    """A `.tsv` file with no header is Kaldi text."""
    if path.suffix.lower() != ".tsv":
        return path.suffix.lower() in (".csv", ".jsonl", ".json", ".xlsx")
    with text_lines(path) as file:
        header = {column_key(cell).strip('"') for cell in file.readline().split("\t")}
    return not header.isdisjoint(map(column_key, _naming_columns(id)))


def _outputs(
    references: Table, reference: str, path: Path, name: str, named: Sequence[str], id: str | None, notes: list[str]
) -> Iterator[tuple[list[str], Source]]:
    """Each system in a file: its transcripts for the references' rows, and where they came from."""
    table, _ = _read(path, named or (*HYPOTHESIS.names, *TRANSCRIPT.names), id)
    rows, said = _matching_rows(references, table, id, notes), references.columns[reference]
    columns = output_columns(table, rows, said, named)
    systems = {column: system for system, column in named_systems(table).items()}
    for column in columns:
        absent = [table.where(row) for row in table.absent.get(column, ())]
        refuse(f"These have no '{column}'. Write \"\" if it is empty:", absent)
        texts = [table.columns[column][row] for row in rows]
        if texts == said:
            notes.append(f"What was read from {path.name} is the references, to the letter. Is it a system's output?")
        yield texts, source(table, "system", column, f"{name}/{systems[column]}" if len(columns) > 1 else name)


def _matching_rows(references: Table, table: Table, id: str | None, notes: list[str]) -> list[int]:
    """The row of `table` for each row of the references. It adds a note if the two name their clips differently."""
    ours, theirs, wanted, given = _best_match(_names(references, id), _names(table, id))
    rows, path, source = {name: row for row, name in enumerate(given)}, table.path, references.path
    lacking = [name for name in wanted if name not in rows]
    refuse(f"{path} lacks these ids of {source}. Add them, with no text if there is none:", lacking)
    refuse(f"{path} has these ids that {source} lacks. Remove them:", sorted(rows.keys() - {*wanted}))
    if wanted and (first := theirs[rows[wanted[0]]]) != ours[0]:
        (one,), (other,) = without_paths([first]), without_paths(ours[:1])
        how = f"'{one}' is taken for '{other}', and so on" if one != other else "the clips' folders are ignored"
        notes.append(f"In {path.name}, {how}.")
    return [rows[name] for name in wanted]


def _names(table: Table, id: str | None) -> list[Names]:
    """The columns that tell the clips apart. Audio files come first, since a vendor may number clips its own way."""
    named = id and table.find([id])
    columns = filter(None, [named] if named else [file_column(table), table.find(ID.names)])
    found = [[cell.strip() for cell in table.columns[column]] for column in columns]
    if unique := [names for names in found if len({*names}) == len(names)]:
        return unique
    names = found[0] if found else table.columns[table.require(_naming_columns(None), "the ids (see --id)")]
    repeated = [name for name, count in Counter(map(str.strip, names)).items() if count > 1]
    raise InputError(listing(f"{table.path} must name each clip once. These repeat:", repeated))


def _best_match(ours: list[Names], theirs: list[Names]) -> tuple[Names, Names, Names, Names]:
    """Two columns as written, and in the strictest spelling under which most clips match and no two become one."""
    best, most = (ours[-1], theirs[-1]) * 2, 0
    for pair, ignored in product(product(ours, theirs), IGNORED_IN_NAMES):
        wanted, given = ([ignored.sub("", name) for name in names] for names in pair)
        distinct = {*wanted}, {*given}
        if sum(map(len, distinct)) == len(wanted) + len(given) and (shared := len(set.intersection(*distinct))) > most:
            best, most = (*pair, wanted, given), shared
        if most == len(wanted):
            break
    return best
