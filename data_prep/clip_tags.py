"""A clip's language tags: its text stays plain, and its group `language_tags` has a label for each word."""

import ast
import json
import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from data_prep.clips import Clip
from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.readers.table import group_name
from data_prep.reading import Reading
from data_prep.tables import column_key
from data_prep.tags import CLOSING_TAG, LABEL, are_tagged, is_spoken, languages_in, parse, tagged

TAGS = "language_tags"
TAGS_COLUMNS = (TAGS, "lang_tags", "word_languages")
LANGUAGE_KEYS = ("language", "lang", "label", "tag")
WORD_KEYS = ("word", "token", "text")


class TagMismatch(ValueError):
    """Its message says how the tags and the words differ."""


def is_tags_column(name: str) -> bool:
    return column_key(name) in map(column_key, TAGS_COLUMNS)


def has_tags(clip: Clip) -> bool:
    return bool(clip.groups.get(TAGS))


def tagged_text(clip: Clip) -> str:
    if not has_tags(clip):
        raise InputError(
            f"{clip.origin or clip.id} has no language tags. Add a column '{TAGS}' with a label for each word, "
            "or name that column with --tags_column."
        )
    return tagged(clip.text.split(), clip.groups[TAGS].split())


def with_tags(clips: list[Clip], reading: Reading) -> list[Clip]:
    """The clips with their tags in one form, whatever form they came in. Those that do not match are faults."""
    column, texts = _tags_group(clips, reading.options.tags_column), [clip.text for clip in clips]
    if not (column and any(clip.groups.get(column) for clip in clips)) and not are_tagged(texts):
        return clips
    languages, kept = languages_in(texts), []
    for clip in clips:
        groups = dict(clip.groups)
        try:
            text, labels = read_tags(clip.text, groups.pop(column or TAGS, ""), languages)
        except TagMismatch as error:
            reading.fault(clip.origin, clip.id, "tags do not match the words", f"{error} Correct the row.")
        else:
            kept.append(replace(clip, text=text, groups={**groups, TAGS: " ".join(labels)}))
    return kept


def _tags_group(clips: list[Clip], named: str | None) -> str | None:
    groups = {column_key(name): name for name in dict.fromkeys(name for clip in clips for name in clip.groups)}
    wanted = [group_name(named), TAGS] if named else TAGS_COLUMNS  # a prepared corpus has the usual name
    found = next((groups[key] for key in map(column_key, wanted) if key in groups), None)
    if named and not found:
        others = ", ".join(groups.values()) or "none"
        raise InputError(f"There is no column '{named}' for --tags_column. Beside audio and text there are: {others}.")
    return found


def read_tags(text: str, cell: str, languages: Collection[str] = ()) -> tuple[str, list[str]]:
    """The plain text and a label for each of its words. With an empty `cell`, the tags are sought in the text."""
    if CLOSING_TAG.search(text):
        words, labels = _inline(text, languages)
        text = " ".join(words)
        if not cell.strip():
            return text, labels
    words = text.split()
    if not words:
        return text, []
    if not cell.strip():
        raise TagMismatch("It has no tags.")
    named, labels = _entries(cell.strip(), languages)
    if named is not None:
        return text, _matched(words, named, labels)
    if len(labels) == len(words):
        return text, labels
    if len(labels) == len(spoken := list(filter(is_spoken, words))):
        return text, _matched(words, spoken, labels)
    raise TagMismatch(f"It has {counted(len(labels), 'tag')} for {counted(len(words), 'word')}.")


def _inline(text: str, languages: Collection[str]) -> tuple[list[str], list[str]]:
    parsed = parse(text, languages)
    first = next(filter(None, parsed.languages), None)
    if parsed.malformed or not first:
        raise TagMismatch("A span is open, nested or empty, or a word is outside every span.")
    return parsed.words, [language or first for language in parsed.languages]


def _entries(cell: str, languages: Collection[str]) -> tuple[list[str] | None, list[str]]:
    """The words, if the cell names them, and the labels."""
    if cell[0] not in "[(":
        return _inline(cell, languages) if CLOSING_TAG.search(cell) else (None, _labels(re.findall(r"[^\s,;|]+", cell)))
    entries = _decoded(cell)
    if not any(isinstance(entry, dict | list | tuple) for entry in entries):
        return None, _labels(entries)
    pairs = [(word, label) for phrase, label in map(_pair, entries) for word in str(phrase).split()]
    return [word for word, _ in pairs], _labels([label for _, label in pairs])


def _decoded(cell: str) -> list[Any]:
    try:
        return list(json.loads(cell))
    except ValueError, RecursionError:
        try:  # NumPy, and so pandas, prints an array of records with no commas between them
            return list(ast.literal_eval(re.sub(r"\}\s+\{", "}, {", cell)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise TagMismatch(f"The tags are neither JSON nor a Python list: {cell[:60]}") from error


def _pair(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, dict):
        fields = {str(key).lower(): value for key, value in entry.items()}
        entry = [fields[key] for keys in (WORD_KEYS, LANGUAGE_KEYS) for key in keys if key in fields]
    if not isinstance(entry, list | tuple) or len(entry) != 2:
        raise TagMismatch("Each tag needs one 'word' and one 'language'.")
    return entry[0], entry[1]


def _labels(values: list[Any]) -> list[str]:
    labels = [
        "" if value is None else re.sub(r"[\s/]+", "_", unicodedata.normalize("NFC", str(value).strip()))
        for value in values
    ]
    for value, label in zip(values, labels, strict=True):
        if not LABEL.fullmatch(label):
            raise TagMismatch(f"{value!r} cannot name a language.")
    return labels


def _matched(words: list[str], named: list[str], labels: list[str]) -> list[str]:
    """Letter case and punctuation may differ. A word of punctuation alone takes the language before it."""
    if words == named:
        return labels
    spoken = [label for word, label in zip(named, labels, strict=True) if is_spoken(word)]
    for said, written in zip_longest(filter(is_spoken, words), filter(is_spoken, named), fillvalue=""):
        if _letters(said) != _letters(written):
            raise TagMismatch(f"The transcript has '{said}' where the tags have '{written}'.")
    if not spoken:
        raise TagMismatch("No word has a tag.")
    matched, index = [], -1
    for word in words:
        index += is_spoken(word)
        matched.append(spoken[max(index, 0)])
    return matched


def _letters(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word.casefold()) if unicodedata.category(c)[0] in "LMN")
