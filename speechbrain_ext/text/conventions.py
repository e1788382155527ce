"""How a corpus is written: its letters, its markup and its accepted spellings. Scores and models all go by these."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from data_prep.clip_markup import list_remarks
from data_prep.markup import Markup
from data_prep.reading import as_list
from speechbrain_ext.text.corpus_letters import CorpusMarks
from speechbrain_ext.text.equivalents import Equivalents
from speechbrain_ext.text.languages import letters_of
from speechbrain_ext.text.letters import INSIDE, Letters
from speechbrain_ext.text.normalizers import Normalizer, NormalizerLike, as_normalizer

LISTED_MARKS = 8


@dataclass(frozen=True)
class Conventions:
    letters: Letters
    markup: Markup
    equivalents: Equivalents
    marks: CorpusMarks

    @classmethod
    def of(
        cls,
        references: Sequence[str],
        letters: str | Iterable[str] | None = None,
        language: str | None = None,
        spoken_brackets: str | Sequence[str] | None = None,
        equivalents: Equivalents = (),
    ) -> Conventions:
        """Without `letters`, they are found from the references. Those of the `language` count in either case."""
        markup = Markup(as_list(spoken_brackets if isinstance(spoken_brackets, str) else list(spoken_brackets or ())))
        marks, language = CorpusMarks(references, markup), "" if language in (None, "auto") else str(language)
        if letters is None or letters == "auto":
            return cls(marks.letters(language), markup, equivalents, marks)
        return cls(Letters.read(letters) | Letters.read(letters_of(language)), markup, equivalents, marks)

    def normalizer(self, choice: NormalizerLike) -> Normalizer:
        return replace(as_normalizer(choice), letters=self.letters, markup=self.markup, equivalents=self.equivalents)

    def normalizers(self, choices: Iterable[NormalizerLike]) -> dict[str, Normalizer]:
        """By name. Different callables of one name are numbered."""
        named: dict[str, Normalizer] = {}
        distinct: list[NormalizerLike] = []
        uses = Counter[str]()
        for choice in choices:
            if choice not in distinct:
                distinct.append(choice)
                normalizer = self.normalizer(choice)
                uses[normalizer.name] += 1
                name = f"{normalizer.name}_{uses[normalizer.name]}" if uses[normalizer.name] > 1 else normalizer.name
                named[name] = replace(normalizer, name=name)
        return named

    @property
    def options(self) -> dict[str, Any]:
        """As results and models store them. Given again, they score any row as it was scored here."""
        return {"letters": str(self.letters), "spoken_brackets": list(self.markup.spoken_brackets)}

    def notes(self, normalizers: Iterable[Normalizer], hypotheses: Iterable[Sequence[str]] = ()) -> list[str]:
        """What these normalisers keep and drop of the corpus's own words. The notes quote some of those."""
        ours = [normalizer for normalizer in normalizers if not normalizer.is_literal]
        if not ours:
            return []
        return [*self.letter_notes(), *self._dropped_notes(ours[0]), *self._markup_notes(hypotheses)]

    def letter_notes(self) -> list[str]:
        shown = [
            f"{mark} as in {word}" if (word := self.marks.example(mark, places)) else mark
            for mark, places in self.letters.places.items()
        ] + ["ı, whose capital is I"] * self.letters.dotless_i
        option = str(self.letters)
        # A shell reads these even between double quotes. A curly apostrophe is read as a straight one.
        quoted = f"'{option.replace("'", '\u2019')}'" if set(option) & set('!$"\\') else f'"{option}"'
        return [f"Counted as letters (--letters {quoted}): {'; '.join(shown)}."] if shown else []

    def _dropped_notes(self, normalizer: Normalizer) -> list[str]:
        lost = [
            f"{use.mark if use.mark.isprintable() else f'U+{ord(use.mark):04X}'} as in {use.word}"
            for use in self.marks.not_counted(self.letters)
            if use.place != INSIDE or normalizer(f"a{use.mark}a") in ("aa", "a a")
        ]
        if not lost:
            return []
        listed = "; ".join(lost[:LISTED_MARKS]) + f"; and {len(lost) - LISTED_MARKS} more" * (len(lost) > LISTED_MARKS)
        return [f"Not counted as letters under {normalizer.name}: {listed}. To count one, add it to --letters."]

    def _markup_notes(self, hypotheses: Iterable[Sequence[str]]) -> list[str]:
        remarks, gaps = Counter[str](), 0
        for texts in (self.marks.transcripts, *hypotheses):
            for row in self.markup.rows_to_clean(texts):
                cleaned = self.markup.clean(texts[row])
                remarks.update(cleaned.remarks)
                gaps += bool(cleaned.gap) and cleaned.has_words and texts is self.marks.transcripts
        notes = [f"Markup, which is not scored: {list_remarks(remarks, self.markup)}"] if remarks else []
        if gaps:
            notes.append(
                f"In {gaps:,} of the references a stretch is marked as unintelligible or bleeped. "
                "Whatever a system writes there counts as inserted."
            )
        return notes
