"""Take the language tags out of predictions, and keep each word's language beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from data_prep.clip_tags import TagMismatch, is_tags_column, read_tags
from data_prep.errors import refuse
from data_prep.tags import Parsed, are_tagged, languages_in, open_tag, parse, untagged
from speechbrain_ext.scoring.counts import TOKENIZERS, align
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.text.normalizers import NormalizerLike, normalize_all


@dataclass(frozen=True)
class Tagging:
    references: list[Parsed]
    systems: dict[str, list[Parsed]]
    """Only those that write tags."""

    def only(self, rows: Sequence[int]) -> Tagging:
        systems = {system: [parsed[row] for row in rows] for system, parsed in self.systems.items()}
        return Tagging([self.references[row] for row in rows], systems)


def tags_column(columns: Mapping[str, Sequence[str]]) -> Sequence[str] | None:
    return next((cells for name, cells in columns.items() if is_tags_column(name) and any(cells)), None)


def has_tagged_references(predictions: Predictions) -> bool:
    return tags_column(predictions.columns) is not None or are_tagged(predictions.references)


def parse_references(texts: Sequence[str], cells: Sequence[str] | None, places: Sequence[str]) -> list[Parsed]:
    """The tags are in `cells`, or inline. `places` name the rows in a message."""
    languages, parsed, problems = languages_in(texts), [], []
    for text, cell, place in zip(texts, cells or [""] * len(texts), places, strict=True):
        try:
            plain, labels = read_tags(text, cell, languages)
            parsed.append(Parsed(plain.split(), list(labels), 0))
        except TagMismatch as error:
            problems.append(f"{place}: {error}")
    refuse("The language tags of these transcripts do not match their words. Correct them:", problems)
    return parsed


def strip_tags(predictions: Predictions) -> tuple[Predictions, Tagging | None]:
    """With untagged references there are no languages to score, but a system's tags are still not words."""
    if not has_tagged_references(predictions):
        bare = {name: list(map(untagged, texts)) for name, texts in predictions.hypotheses.items() if are_tagged(texts)}
        return replace(predictions, hypotheses={**predictions.hypotheses, **bare}) if bare else predictions, None
    places = [f"clip {predictions.id(row)}" for row in range(len(predictions.references))]
    references = parse_references(predictions.references, tags_column(predictions.columns), places)
    languages = {label for reference in references for label in reference.languages if label}
    systems = {}
    for system, texts in predictions.hypotheses.items():
        written = "\n".join(texts)
        if are_tagged(texts) or any(open_tag(language) in written for language in languages):
            known = {*languages, *languages_in(texts)}
            systems[system] = [parse(text, known) for text in texts]
    hypotheses = {**predictions.hypotheses, **{system: _plain(rows) for system, rows in systems.items()}}
    return replace(predictions, references=_plain(references), hypotheses=hypotheses), Tagging(references, systems)


def _plain(rows: list[Parsed]) -> list[str]:
    return [" ".join(row.words) for row in rows]


def relabelled(
    rows: Sequence[Parsed], normalized: Sequence[str], normalizer: NormalizerLike, measure: str
) -> list[Parsed]:
    """The units that errors are counted in, each with the language of the word that it came from."""
    tokenize, words = TOKENIZERS[measure], list({word for row in rows for word in row.words})
    pieces_of = dict(zip(words, map(tokenize, normalize_all(normalizer, words)), strict=True))
    result = []
    for row, text in zip(rows, normalized, strict=True):
        units, pieces = list(tokenize(text)), [piece for word in row.words for piece in pieces_of[word]]
        labels = [label for word, label in zip(row.words, row.languages, strict=True) for _ in pieces_of[word]]
        if pieces != units:  # a rule that reaches across words, such as "twenty one" to "21"
            labels = labels or row.languages
            labels = [labels[host] for host, _, unit in hosted(pieces, units) if unit is not None]
        result.append(Parsed(units, labels, row.malformed))
    return result


def hosted(said: Sequence[str], written: Sequence[str]) -> list[tuple[int, int | None, int | None]]:
    """The alignment, each pair led by the word of `said` that it falls to: for an insertion, the one before it."""
    host, pairs = 0, []
    for i, j in align(said, written):
        host = host if i is None else i
        pairs.append((host, i, j))
    return pairs
