"""The marks that a spelling uses as letters, beyond those that Unicode knows: the ' of ta', the ! of !gam."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from data_prep.errors import InputError
from speechbrain_ext.text.characters import is_letter, lower_case, plain_forms

START, INSIDE, END = "start", "inside", "end"
DOTLESS_I = "ı"
NONE = "none"
LOOKALIKES = {"'": "\u02bc\u02bb\ua78c", ":": "\u02d0\ua789", "!": "\u01c3", "|": "\u01c0"}
"""The keyboard's marks, each with the Unicode letters that it is typed for."""
TYPED_AS = {letter: mark for mark, letters in LOOKALIKES.items() for letter in letters}
INNER_APOSTROPHE_LETTER = re.compile(rf"[{LOOKALIKES["'"]}](?<=[^\W\d_].)(?=[^\W\d_])")
PRIVATE_USE = 0x10FF00


@dataclass(frozen=True)
class Letters:
    places: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each mark, as the corpus writes it, where in a word it is a letter."""
    dotless_i: bool = False
    """Whether I is the capital of ı, as in Turkish."""

    @classmethod
    def read(cls, option: str | Iterable[str]) -> Letters:
        """Marks alone (`' :`) are letters anywhere in a word. Words (`!gam ma:ta`) show where their marks are."""
        examples = (option if isinstance(option, str) else " ".join(map(str, option))).replace(",", " ").split()
        letters = cls()
        for example in examples:
            word = lower_case(plain_forms(example))
            runs = list(re.finditer(f"[{re.escape(marks)}]+", word)) if (marks := _marks_in(word)) else []
            if not (runs or word in (NONE, DOTLESS_I)):
                raise InputError(f"--letters takes marks, words that have them, or {NONE}. '{example}' has no mark.")
            letters |= cls(dotless_i=word == DOTLESS_I)
            for run in runs:
                places = frozenset({INSIDE, place} if (place := place_of(run)) else {START, INSIDE, END})
                letters |= cls(dict.fromkeys(run[0], places))
        return letters

    def __str__(self) -> str:
        """As `read` takes it."""
        examples = [
            f"{'a' * (START not in places)}{mark}{'a' * (END not in places)}" for mark, places in self.places.items()
        ]
        return " ".join(sorted(examples) + [DOTLESS_I] * self.dotless_i) or NONE

    def __bool__(self) -> bool:
        return bool(self.places or self.dotless_i)

    def __or__(self, other: Letters) -> Self:
        """Of two ways to write one mark, the first stays."""
        places, forms = dict(self.places), {TYPED_AS.get(mark, mark): mark for mark in self.places}
        for mark, more in other.places.items():
            form = forms.setdefault(TYPED_AS.get(mark, mark), mark)
            places[form] = places.get(form, frozenset()) | more
        return type(self)(places, self.dotless_i or other.dotless_i)

    def where_letter(self, mark: str) -> frozenset[str]:
        return self._typed_places.get(TYPED_AS.get(mark, mark), frozenset())

    def lower(self, text: str) -> str:
        return (text.replace("I", DOTLESS_I) if self.dotless_i else text).replace("\u0130", "i").lower()

    def upper(self, text: str) -> str:
        return (text.replace("i", "\u0130") if self.dotless_i else text).upper()

    def protected(self, text: str) -> str:
        """In lower case and plain forms, with a true letter for each mark that counts as one, so that it stays."""
        text = plain_forms(text)
        text = lower_case(text.replace("I", DOTLESS_I) if self.dotless_i else text)
        if "'" not in self._typed_places and any(letter in text for letter in LOOKALIKES["'"]):
            text = INNER_APOSTROPHE_LETTER.sub("'", text)
        if not self.places:
            return text
        text = self._runs.sub(self._protected_run, text)
        for letter, mark in TYPED_AS.items():
            text = text.replace(letter, self._stand_ins.get(mark, letter))
        return text

    def restored(self, text: str) -> str:
        """Undoes `protected`, with each mark as the corpus writes it."""
        for mark in self.places:
            text = text.replace(self._stand_ins[TYPED_AS.get(mark, mark)], mark)
        return text

    def standard(self, text: str) -> str:
        """In lower case, with each letter as the corpus writes it."""
        return self.restored(self.protected(text))

    @cached_property
    def _typed_places(self) -> dict[str, frozenset[str]]:
        return {TYPED_AS.get(mark, mark): places for mark, places in self.places.items()}

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        return {mark: LOOKALIKES.get(mark, chr(PRIVATE_USE + n))[0] for n, mark in enumerate(self._typed_places)}

    @cached_property
    def _runs(self) -> re.Pattern[str]:
        return re.compile(f"[{re.escape(''.join(self._typed_places))}]+")

    def _protected_run(self, run: re.Match[str]) -> str:
        place = place_of(run)
        return "".join(self._stand_ins[mark] if place in self._typed_places[mark] else mark for mark in run[0])


NO_LETTERS = Letters()


def place_of(run: re.Match[str]) -> str | None:
    """Where a run of marks lies in its word. None if it touches no letter."""
    text, (start, end) = run.string, run.span()
    before, after = start > 0 and is_letter(text[start - 1]), end < len(text) and is_letter(text[end])
    return INSIDE if before and after else END if before else START if after else None


def _marks_in(word: str) -> str:
    return "".join(char for char in word if char in TYPED_AS or not (is_letter(char) or char.isalnum()))
