"""A transcript's words, grouped into phrases that fit a subtitle."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rich.cells import cell_len

from speechbrain_ext.text.transcript import Transcript, Word

LINE_WIDTH = 42
MAX_SECONDS = 7.0
PAUSE_SECONDS = 0.5
SHORTEST_WORD_MS = 10
SENTENCE_END = re.compile(r"[.!?…。！？।።؟][\"'”’»)\]]*$")
CLAUSE_END = re.compile(r"[,;:、，،፣]$")
ABBREVIATION = re.compile(r"(?:[A-Z]\.)+|(?:Mr|Mrs|Ms|Dr|St|Prof|Sr|Sra)\.")
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@dataclass(frozen=True)
class Phrase:
    words: Sequence[Word]
    spaces: Sequence[str]
    """What stands before each word: a space, or nothing in a script that has none."""

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return "".join(space + word.text for space, word in zip(self.spaces, self.words, strict=True)).strip()

    def __getitem__(self, part: slice) -> Phrase:
        return Phrase(self.words[part], self.spaces[part])

    def lines(self) -> list[str]:
        """One line, or the two that are most even."""
        if cell_len(self.text) <= LINE_WIDTH or len(self.words) == 1:
            return [self.text]
        pairs = ([self[:cut].text, self[cut:].text] for cut in range(1, len(self.words)))
        return min(pairs, key=lambda pair: max(map(cell_len, pair)))


def one_line(text: str) -> str:
    """A model can write control characters, which XML forbids and a terminal obeys."""
    return UNPRINTABLE.sub(" ", text).strip()


def phrases_of(transcript: Transcript) -> list[Phrase]:
    """Cut at pauses, gaps and sentence ends, and then wherever one is too long to read."""
    words = [replace(word, text=text) for word in transcript.words if (text := one_line(word.text))]
    words = _lasting(words, transcript.end)
    whole = Phrase(words, list(_spaces(words, one_line(transcript.text))))
    cuts = {cut for cut in range(len(words) + 1) if cut in (0, len(words)) or _parts(words[cut - 1], words[cut])}
    cuts |= {bisect(words, (gap.start + gap.end) / 2, key=lambda word: word.start) for gap in transcript.gaps}
    return [phrase for start, stop in pairwise(sorted(cuts)) for phrase in _fitted(whole[start:stop])]


def _lasting(words: list[Word], duration: float) -> list[Word]:
    """In whole milliseconds, each with some length: Praat and ELAN refuse an empty interval."""
    times, edge = [], 0
    for word in words:
        start = max(edge, round(word.start * 1000))
        times.append([start, edge := max(start + SHORTEST_WORD_MS, round(word.end * 1000))])
    edge = max(int(duration * 1000), SHORTEST_WORD_MS * len(words))
    for time in reversed(times):  # those that were pushed past the recording's end come back
        time[1] = min(time[1], edge)
        time[0] = edge = min(time[0], time[1] - SHORTEST_WORD_MS)
    return [replace(word, start=start / 1000, end=end / 1000) for word, (start, end) in zip(words, times, strict=True)]


def _spaces(words: list[Word], text: str) -> Iterator[str]:
    read = 0
    for word in words:
        found = text.find(word.text, read)
        yield "" if found == read else " "
        read = read if found < 0 else found + len(word.text)


def _parts(before: Word, after: Word) -> bool:
    ends_sentence = SENTENCE_END.search(before.text) and not ABBREVIATION.fullmatch(before.text)
    return bool(ends_sentence) or after.start - before.end >= PAUSE_SECONDS


def _fitted(phrase: Phrase) -> list[Phrase]:
    words = phrase.words
    short = phrase.end - phrase.start <= MAX_SECONDS and cell_len(phrase.text) <= 2 * LINE_WIDTH + 1
    if len(words) == 1 or (short and max(map(cell_len, phrase.lines())) <= LINE_WIDTH):
        return [phrase]

    def fitness(cut: int) -> tuple[bool, float, float]:
        pause = round(words[cut].start - words[cut - 1].end, 1)
        return bool(CLAUSE_END.search(words[cut - 1].text)), pause, -abs(cut - len(words) / 2)

    margin = max(1, len(words) // 4)  # so that no word is left alone
    cut = max(range(margin, len(words) - margin + 1), key=fitness)
    return _fitted(phrase[:cut]) + _fitted(phrase[cut:])
