"""Read and write n-gram models as ARPA files."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep.errors import InputError
from data_prep.files import atomically, text_lines
from speechbrain_ext.decoding.language_models.ngram import NEVER, SPECIAL_WORDS, Level, NGramModel

LINES_AT_ONCE = 500_000
LONGEST_PREAMBLE = 1000
NUMBER = r"(?i)^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|-inf)$"
LN_10 = np.log(10)


def read_arpa(path: Path) -> NGramModel:
    with text_lines(path) as file:
        return _Reader(path, file).model()


class _Reader:
    def __init__(self, path: Path, file: TextIO) -> None:
        self.path, self.file, self.line = path, file, 0
        self.words = pa.array(SPECIAL_WORDS)
        self.levels: list[Level] = []

    def model(self) -> NGramModel:
        sizes, heading = self._header()
        for length, size in enumerate(sizes, 1):
            self._expect(f"\\{length}-grams:", heading)
            self.levels.append(self._unigrams(size) if length == 1 else self._longer(length, size))
            heading = self._next_line()
        self._expect("\\end\\", heading)
        self.levels[-1].backoff[:] = 0
        return NGramModel.from_levels(self.words.to_pylist(), self.levels)

    def _refuse(self, fault: str, line: int) -> NoReturn:
        raise InputError(f"{self.path}, line {line:,}: {fault}. Copy or build the language model again.")

    def _next_line(self) -> str:
        for text in self.file:
            self.line += 1
            if text.strip():
                return text.strip()
        return ""

    def _expect(self, expected: str, found: str) -> None:
        if not found:
            self._refuse("the file is cut short", self.line)
        if found != expected:
            self._refuse(f"by the counts at the top, {expected} should be here, not '{found[:40]}'", self.line)

    def _header(self) -> tuple[list[int], str]:
        if "\\data\\" not in islice(iter(self._next_line, ""), LONGEST_PREAMBLE):
            raise InputError(
                f"{self.path} is neither an ARPA file, which starts with \\data\\, nor a KenLM binary. "
                "Give one of those as language_model, or 'auto' to build one from text."
            )
        sizes = []
        while size := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d+)", text := self._next_line()):
            sizes.append(int(size[1]))
        if not sizes or not sizes[0]:
            self._refuse("the top of the file counts no words", self.line)
        return sizes, text

    def _rows(self, length: int, size: int) -> Iterator[tuple[list[pa.Array], np.ndarray, np.ndarray]]:
        """Chunks of a section: a column for each word, the log-probabilities and the back-off weights."""
        for done in range(0, size, LINES_AT_ONCE):
            wanted, first = min(LINES_AT_ONCE, size - done), self.line + 1
            lines = pa.array(list(islice(self.file, wanted)), pa.string())
            self.line += len(lines)
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
            starts, widths = fields.offsets.to_numpy()[:-1], np.diff(fields.offsets.to_numpy())
            if len(lines) < wanted:
                self._refuse("the file is cut short, or holds less than the counts at its top say", self.line)
            fault = f"expected a number, {length} word(s) and perhaps another number, as one of {size:,} such lines"
            self._require((widths == length + 1) | (widths == length + 2), fault, first)
            logp = fields.values.take(starts)
            backoff = pc.if_else(widths == length + 2, fields.values.take(starts + widths - 1), "0")
            self._require(pc.and_(*(pc.match_substring_regex(c, NUMBER) for c in (logp, backoff))), fault, first)
            numbers = [np.maximum(pc.cast(c, pa.float32()).to_numpy() * LN_10, NEVER) for c in (logp, backoff)]
            self._require((numbers[0] < 1e-3) & (numbers[1] < -NEVER), "a probability is above 1", first)
            yield [fields.values.take(starts + 1 + place) for place in range(length)], numbers[0], numbers[1]

    def _require(self, sound: np.ndarray | pa.Array, fault: str, first_line: int) -> None:
        if len(bad := np.flatnonzero(~np.asarray(sound))):
            self._refuse(fault, first_line + int(bad[0]))

    def _unigrams(self, size: int) -> Level:
        first = self.line + 1
        columns, logp, backoff = zip(*self._rows(1, size), strict=True)
        listed = pa.concat_arrays([_with_one_unknown(column[0]) for column in columns])
        self.words = pc.unique(pa.concat_arrays([self.words, listed]))
        found = self._sorted(self._numbers(listed, first), np.concatenate(logp), np.concatenate(backoff))
        level = Level(np.arange(len(self.words)), np.full(len(self.words), NEVER), np.zeros(len(self.words)))
        level.logp[found.keys], level.backoff[found.keys] = found.logp, found.backoff
        return level

    def _longer(self, length: int, size: int) -> Level:
        chunks = [(np.empty(0, np.int64), np.empty(0), np.empty(0))]
        for columns, logp, backoff in self._rows(length, size):
            chunks.append((self._keys(columns, self.line + 1 - len(logp)), logp, backoff))
        keys, logp, backoff = map(np.concatenate, zip(*chunks, strict=True))
        return self._sorted(keys, logp, backoff)

    def _keys(self, columns: list[pa.Array], first_line: int) -> np.ndarray:
        keys = self._numbers(columns[0], first_line)
        for level, column in zip(self.levels, columns[1:], strict=True):
            places = np.searchsorted(level.keys, keys)
            is_listed = np.searchsorted(level.keys, keys, "right") > places
            self._require(is_listed, "this n-gram's first words are not among the shorter n-grams", first_line)
            keys = places * len(self.words) + self._numbers(column, first_line)
        return keys

    def _numbers(self, column: pa.Array, first_line: int) -> np.ndarray:
        numbers = pc.index_in(_with_one_unknown(column), value_set=self.words)
        self._require(numbers.is_valid(), "a word is not among the 1-grams", first_line)
        return numbers.to_numpy().astype(np.int64)

    def _sorted(self, keys: np.ndarray, logp: np.ndarray, backoff: np.ndarray) -> Level:
        """Of an n-gram that is listed twice, the first counts."""
        keys, firsts = np.unique(keys, return_index=True)
        return Level(keys, logp[firsts].astype(np.float32), backoff[firsts].astype(np.float32))


def _with_one_unknown(words: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(words, "<UNK>"), "<unk>", words)


def write_arpa(model: NGramModel, path: Path) -> None:
    words, starts = pa.array(model.words), np.cumsum([1, *model.sizes])
    parents = np.repeat(np.arange(len(model.nodes) - 1, dtype=np.int32), np.diff(model.nodes["children"]))
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n" + "".join(f"ngram {length}={size}\n" for length, size in enumerate(model.sizes, 1)))
        for length in range(1, model.order + 1):
            file.write(f"\n\\{length}-grams:\n")
            for start in range(starts[length - 1], starts[length], LINES_AT_ONCE):
                nodes = np.arange(start, min(start + LINES_AT_ONCE, starts[length]))
                file.write("\n".join(_lines(model, words, parents, nodes, length).to_pylist()) + "\n")
        file.write("\n\\end\\\n")


def _lines(model: NGramModel, words: pa.Array, parents: np.ndarray, nodes: np.ndarray, length: int) -> pa.Array:
    logp, backoff = (pc.cast(np.float32(model.nodes[name][nodes] / LN_10), pa.string()) for name in ("logp", "backoff"))
    columns: list[pa.Array] = []
    for _ in range(length):
        columns.insert(0, words.take(model.nodes["symbol"][nodes]))
        nodes = parents[nodes - 1]
    text = pc.binary_join_element_wise(*columns, " ")
    return pc.binary_join_element_wise(logp, text, *([backoff] if length < model.order else []), "\t")
