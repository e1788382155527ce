"""Tell from a corpus's transcripts which marks its spelling uses as letters."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from data_prep.markup import USUAL, Markup
from data_prep.tags import TAG
from speechbrain_ext.text.characters import ASCII, ROW_BREAK, is_letter, plain_forms
from speechbrain_ext.text.english import ENGLISH_APOSTROPHE
from speechbrain_ext.text.languages import letters_of
from speechbrain_ext.text.letters import END, INSIDE, LOOKALIKES, START, TYPED_AS, Letters, place_of

OFTEN_LETTERS = "':!?|·\u05f3\u05f4"
"""Practical spellings write glottal stops, length and clicks with these, so that one word can be evidence enough."""
LENGTH_MARKS = ":·"
SELDOM_LETTERS = "/\\@#&*+=^~%$_‡≠°↓↑"
"""These have other uses within words (and/or, R&D), so it takes many words."""
MANY_WORDS, MANY_WORDS_SHARE = 5, 0.02
STRAY_SHARE = 0.05
"""Of a mark's uses. Fewer than this in one place are slips of the keyboard."""
APOSTROPHE_SHARE = 0.25
"""If fewer apostrophes than this are unlike those of English, they are in names and loans."""
ROWS_PER_MARK, LONGEST_WORD = 2000, 60
# Marks stand in for letters in alphabets. Between Chinese or Ethiopic characters they are punctuation with no space.
ALPHABETIC = re.compile("[a-zA-Z\u00c0-\u05ff\u1d00-\u1fff\u2c60-\u2c7f\ua700-\ua7ff]")
QUOTATION = re.compile(r"(?<![^\s(\[\"“])'(\w(?:(?! ')[^\0])*?)'(?![^\s.,;:?!)\]\"”\0])")
TURKISH_WORD = re.compile(r"ı|[İŞĞ][A-ZÇÖÜ]|[A-ZÇÖÜ][İŞĞ]")
NEVER_IN_TURKISH = "ăĂţŢțȚêÊýÝ"  # Romanian, Kurdish and Turkmen have ş too, and a dotted i for I
_UNMARKED = ASCII[:33] + bytes(byte for byte in ASCII if chr(byte).isalnum())


@dataclass(frozen=True, slots=True)
class Use:
    """A word in which a mark touches a letter."""

    word: str
    mark: str
    place: str
    count: int
    in_alphabet: bool


class CorpusMarks:
    def __init__(self, transcripts: Sequence[str], markup: Markup = USUAL) -> None:
        self.transcripts, self.markup = transcripts, markup

    def letters(self, language: str = "") -> Letters:
        found = Letters(dotless_i=not language and self._is_turkish())
        for mark, uses in self._uses.items():
            if places := self._places(mark, uses):
                forms = Counter[str]()
                for use in uses:
                    forms[use.mark] += use.count
                found |= Letters({forms.most_common(1)[0][0]: frozenset({INSIDE, *places})})
        return found | Letters.read(letters_of(language))

    def example(self, mark: str, places: frozenset[str]) -> str | None:
        """The commonest word with the mark in one of those places."""
        uses = [use for use in self._uses.get(TYPED_AS.get(mark, mark), ()) if use.place in places]
        return max(uses, key=lambda use: use.count).word if uses else None

    def not_counted(self, letters: Letters) -> list[Use]:
        """For each mark that words have where it is no letter, and is not plainly punctuation: the commonest word."""
        commonest = []
        for mark, uses in self._uses.items():
            counted = letters.where_letter(mark)
            may_start = mark in OFTEN_LETTERS or mark == "-" or _is_symbol(mark)
            may_end = mark == "'" or _is_symbol(mark) or (mark in LENGTH_MARKS and bool(counted))
            places = {INSIDE, *[START] * may_start, *[END] * may_end} - counted
            lost = [use for use in uses if use.place in places and (use.place == INSIDE or use.mark not in TYPED_AS)]
            commonest += [max(lost, key=lambda use: (use.place == INSIDE, use.count))] if lost else []
        return sorted(commonest, key=lambda use: -use.count)

    def _places(self, mark: str, uses: list[Use]) -> set[str]:
        evidence = [use for use in uses if use.in_alphabet or use.mark in TYPED_AS]
        if mark == "'":
            evidence = [use for use in evidence if not ENGLISH_APOSTROPHE.fullmatch(_typed(use.word.lower()))]
        else:  # not the last mark of a sentence, nor one that a space is missing after
            run_on = re.compile(f"[a-z]{re.escape(mark)}+[A-Z]")
            evidence = [u for u in evidence if u.mark in TYPED_AS or (u.place != END and not run_on.search(u.word))]
        total, counts = sum(use.count for use in uses), Counter[str]()
        for use in evidence:
            counts[use.place] += use.count
        certain = {use.place for use in evidence if use.mark in TYPED_AS}
        if mark in SELDOM_LETTERS:
            is_common = len(evidence) >= MANY_WORDS and counts.total() >= MANY_WORDS_SHARE * self._words
            return {use.place for use in uses} if is_common else set()
        if mark not in OFTEN_LETTERS or (mark == "'" and counts.total() < APOSTROPHE_SHARE * total):
            return certain
        places = certain | {place for place, count in counts.items() if count >= STRAY_SHARE * total}
        # Length is marked at the ends of words too. That is believed if it is marked within them at least as often.
        return places | {END} if mark in LENGTH_MARKS and counts.total() < total <= 2 * counts.total() else places

    @cached_property
    def _sample(self) -> Sequence[str]:
        return self.transcripts[:: _stride(self.transcripts)]

    @cached_property
    def _words(self) -> int:
        """An estimate."""
        return _stride(self.transcripts) * sum(text.count(" ") + 1 for text in self._sample)

    def _is_turkish(self) -> bool:
        text = unicodedata.normalize("NFC", " ".join(self._sample))
        if text.isascii() or any(letter in text for letter in NEVER_IN_TURKISH):
            return False
        return _stride(self.transcripts) * len(TURKISH_WORD.findall(text)) >= STRAY_SHARE * self._words

    @cached_property
    def _uses(self) -> dict[str, list[Use]]:
        """By the mark as it is typed. Each has a sample of its own rows, so that a rare one is not missed."""
        rows = defaultdict[str, list[str]](list)
        for start in range(0, len(self.transcripts), ROWS_PER_MARK):
            block = self.transcripts[start : start + ROWS_PER_MARK]
            joined = " ".join(block)
            for char in sorted(set(joined.encode(errors="replace").translate(None, _UNMARKED).decode())):
                if (mark := _as_mark(char)) and (mark in OFTEN_LETTERS or _is_symbol(mark)):
                    rows[mark] += [text for text in block if char in text]
                elif mark and (before_letter := re.compile(rf"{re.escape(char)}[^\W\d]")).search(joined):
                    rows[mark] += filter(before_letter.search, block)
        return {mark: uses for mark, texts in rows.items() if (uses := list(self._uses_of(mark, texts)))}

    def _uses_of(self, mark: str, rows: list[str]) -> Iterator[Use]:
        stride = _stride(rows)
        text = f" {ROW_BREAK} ".join(map(self.markup.removed, rows[::stride]))
        text = plain_forms(TAG.sub(" ", text)).replace("\u2019", "'").replace("\u2018", "'").replace("\ua78b", "\ua78c")
        text = QUOTATION.sub(_unquoted, text) if mark == "'" else text
        written = mark + LOOKALIKES.get(mark, "")
        runs = re.compile(f"[{re.escape(written)}]+")
        for word, count in Counter(filter(runs.search, text.split())).items():
            word = unicodedata.normalize("NFC", word).strip('.,;:?!"“”«»()[]-—–…'.replace(mark, ""))
            for run in runs.finditer(word):
                if (place := place_of(run)) and len(word) <= LONGEST_WORD:
                    in_alphabet = bool(ALPHABETIC.search(word, max(0, run.start() - 1), run.end() + 1))
                    yield Use(word, run[0][0], place, stride * count, in_alphabet)


def _is_symbol(mark: str) -> bool:
    """These punctuate no sentence, and may mark a click or a tone at the edge of a word: ≠nu, ↓ma, ba↗."""
    return mark in SELDOM_LETTERS or (unicodedata.category(mark)[0] == "S" and mark not in "<>")


def _unquoted(quotation: re.Match[str]) -> str:
    """In `'ya'ya ta'` the outer two are letters like the third: nothing marks the words as a quoted sentence."""
    first, *rest = quotation[1].split()
    ends = (first, rest[-1]) if rest and quotation[1][-1].isalpha() else ()
    is_spelling = any("'" in word and not ENGLISH_APOSTROPHE.fullmatch(word.lower()) for word in ends)
    return quotation[0] if is_spelling else quotation[1]


def _typed(text: str) -> str:
    return "".join(TYPED_AS.get(char, char) for char in text.replace("\u2019", "'").replace("\u2018", "'"))


@cache
def _as_mark(char: str) -> str | None:
    mark = _typed(plain_forms(char))[:1]
    return mark if mark in LOOKALIKES or (mark and not (is_letter(mark) or mark.isalnum() or mark.isspace())) else None


def _stride(rows: Sequence[str]) -> int:
    return len(rows) // ROWS_PER_MARK + 1
