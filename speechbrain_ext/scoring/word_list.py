"""The baseline that tags must beat: give each word the language that it most often has in training."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import read_text
from data_prep.splits import split_name
from data_prep.tables import read_table
from data_prep.tags import Parsed, languages_in, parse
from speechbrain_ext.scoring.prediction_tables import REFERENCE
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.scoring.tagging import parse_references, tags_column
from speechbrain_ext.text.normalizers import normalize_all

KEY_NORMALIZER = "tone_aware"


@dataclass(frozen=True)
class WordList:
    languages: Mapping[str, str]
    """By normalised word."""
    default: str
    """For a word that is not listed: the language with the most words."""


WordLists = WordList | Mapping[str, WordList]
"""One list, or one for each value of the column `fold`."""


def make_word_list(tagged_texts: Iterable[str]) -> WordList:
    texts = list(tagged_texts)
    languages = languages_in(texts)
    return _counted([parse(text, languages) for text in texts], "The training text")


def read_word_list(path: Path | str) -> WordList:
    """From a table of words and languages, a table of tagged training transcripts, or a .txt file of them."""
    path = Path(path)
    if path.suffix.lower() == ".txt":
        lines = read_text(path).split("\n")
        places = [f"{path}, line {number}" for number in range(1, len(lines) + 1)]
        return _counted(parse_references(lines, None, places), str(path))
    table = read_table(path, ["word", *REFERENCE.names])
    texts = table.columns[table.require(["word", *REFERENCE.names], "the words or the transcripts")]
    cells = tags_column(table.columns)
    if table.find(["word"]):
        cells = table.columns[table.require(["language", "lang"], "the languages")]
    # A whole corpus's table would give the test's words away.
    splits = table.columns.get(table.find(["split"]) or "")
    rows = [row for row in range(len(texts)) if not splits or split_name(splits[row]) == "train"]
    parsed = parse_references(
        [texts[r] for r in rows], cells and [cells[r] for r in rows], list(map(table.where, rows))
    )
    return _counted(parsed, str(path))


def _counted(rows: Sequence[Parsed], source: str) -> WordList:
    keys, totals = _keys(row.words for row in rows), Counter[str]()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for word, language in zip(row.words, row.languages, strict=True):
            if language and keys[word]:
                counts[keys[word]][language] += 1
                totals[language] += 1
    if not totals:
        raise InputError(f"{source} has no training words with a language, so it gives no word list.")
    ranked = [language for language, _ in totals.most_common()]  # a tie goes to the more frequent language
    return WordList({word: max(ranked, key=found.__getitem__) for word, found in counts.items()}, ranked[0])


def _keys(rows: Iterable[list[str]]) -> dict[str, str]:
    words = list({word for row in rows for word in row})
    return dict(zip(words, normalize_all(KEY_NORMALIZER, words), strict=True))


def label_words(predictions: Predictions, system: str, word_lists: WordLists) -> list[Parsed]:
    rows = [text.split() for text in predictions.hypotheses[system]]
    keys = _keys(rows)
    return [
        Parsed(words, [listed.languages.get(keys[word], listed.default) for word in words], 0)
        for words, listed in zip(rows, _list_of_each_clip(predictions, word_lists), strict=True)
    ]


def _list_of_each_clip(predictions: Predictions, word_lists: WordLists) -> list[WordList]:
    if isinstance(word_lists, WordList):
        return [word_lists] * len(predictions.references)
    by_fold = {str(fold): listed for fold, listed in word_lists.items()}
    if "fold" not in predictions.columns:
        raise InputError("There is a word list for each fold, but no column 'fold'. Add it, or give one list.")
    if missing := sorted(set(predictions.columns["fold"]) - by_fold.keys()):
        raise InputError(f"There is no word list for the fold '{missing[0]}'. There are: {', '.join(by_fold)}.")
    return [by_fold[fold] for fold in predictions.columns["fold"]]
