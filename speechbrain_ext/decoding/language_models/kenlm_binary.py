"""A model in KenLM's binary format, asked through the optional `kenlm` package."""

import mmap
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from speechbrain_ext.decoding.language_models.arpa import LN_10
from speechbrain_ext.decoding.language_models.ngram import SPECIAL_WORDS

MAGIC = b"mmap lm "


def is_kenlm_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


class KenLMBinary:
    def __init__(self, path: Path) -> None:
        try:
            import kenlm
        except ImportError as error:
            raise InputError(
                f"{path} is a KenLM binary, which needs the extra `kenlm`: `pip install ufal-kenlm`. "
                "The ARPA file that it was made from needs nothing."
            ) from error
        try:
            self.model = kenlm.Model(str(path))
        except OSError as error:
            raise InputError(f"{path} cannot be read. Copy it again, or give its ARPA file. {error}") from error
        self.new_state, self.order = kenlm.State, self.model.order
        self.words = list(dict.fromkeys([*SPECIAL_WORDS, *_stored_words(path)]))
        self.unigram_logp = LN_10 * np.array([self.model.score(word, bos=False, eos=False) for word in self.words])


def _stored_words(path: Path) -> list[str]:
    """The package does not list them, but they end the file, each closed by a zero byte."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(b"<unk>\0")
        if start < 0:
            raise InputError(f"{path} holds no list of its words. Build it without -v, or give its ARPA file.")
        return content[start:].decode(errors="replace").rstrip("\0").split("\0")


class NumberedContexts:
    """Lets the compiled search ask a binary model. The sentence's start is context 0."""

    def __init__(self, binary: KenLMBinary) -> None:
        self.binary, self.states = binary, [binary.new_state()]
        binary.model.BeginSentenceWrite(self.states[0])
        self.numbers = {self.states[0]: 0}

    def __call__(self, context: int, word: int) -> tuple[float, int]:
        state = self.binary.new_state()
        logp = self.binary.model.BaseScore(self.states[context], self.binary.words[word], state)
        if state not in self.numbers:
            self.numbers[state] = len(self.states)
            self.states.append(state)
        return LN_10 * logp, self.numbers[state]
