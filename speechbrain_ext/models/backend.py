"""What the recogniser needs of each model family."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import numpy as np
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from data_prep.tags import parse
from speechbrain_ext.audio.vad import FRAME, speech_frames
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.languages import NOT_FOREIGN
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.text.transcript import Gap, Word

ANY_TAG = re.compile(r"</?[\w-]+>")
FULL_CHARACTERS_PER_SECOND, SPARE_SECONDS = 18, 2


@dataclass(frozen=True)
class ModelOptions:
    """How a model is opened. A saved model records those from `fold_padding` on, as it was tested."""

    device: str = "cpu"
    precision: str = "auto"
    base_model: str | None = None
    batch_size: int = 64
    fold_padding: bool = True
    beam_size: int | None = None
    loop_guard: bool = True
    skip_silence: bool = True
    max_new_tokens: int | None = None

    def transcriber(self, own_beam_size: int | None = None) -> Transcriber:
        beam_size = self.beam_size or own_beam_size or 1
        return Transcriber(beam_size, self.loop_guard, self.max_new_tokens, self.batch_size, self.skip_silence)


@dataclass
class DecodingOptions:
    """What holds for a whole recording. A backend fills in what is unknown from the first speech in it."""

    language: str | None
    may_switch: bool = False
    """Whether each window's language is detected."""
    is_assumed: bool = False
    """Whether the language is only the model's default, which the speech may not be in."""
    words: bool = False
    alternatives: bool = False
    accent: str | None = None
    accent_confidence: float | None = None
    mixture_weights: Tensor | None = None
    """Of an accent model's embeddings."""
    opening: Tensor | None = None
    """For an accent model, the start of a recording that was cut. Its first window may be a single word."""


@dataclass(frozen=True)
class TokenTimes:
    spans: np.ndarray
    """[token, start or end], in seconds from the window's start."""
    log_probs: np.ndarray


@dataclass(frozen=True)
class Piece:
    """What a model wrote for a window."""

    window: Window
    text: str
    """With its tags, if the model writes them."""
    times: TokenTimes | None = None
    """Wherever `needs_times` holds."""
    words: Sequence[Word] = ()
    language: str | None = None
    """The one that a Whisper was told."""
    foreignness: float = NOT_FOREIGN
    """Above zero, the evidence that the speech is not in the model's language."""
    gaps: Sequence[Gap] = ()
    alternatives: Mapping[str, str] = field(default_factory=dict)

    @property
    def letters(self) -> int:
        return sum(map(str.isalnum, ANY_TAG.sub("", self.text)))

    @property
    def is_empty(self) -> bool:
        return not self.letters


def needs_times(window: Window, text: str, words: bool) -> bool:
    """To find speech that was skipped. A window that is full of text has no room for any."""
    seconds = len(window.wave) / SAMPLE_RATE
    return bool(text) and (words or len(text) < FULL_CHARACTERS_PER_SECOND * (seconds - SPARE_SECONDS))


class Backend:
    """A family's `backend.py` has a subclass under the name `BACKEND`, made from a saved model and its options."""

    max_samples: int
    """The longest wave that the model takes."""
    samples_at_once: int
    precision = "fp32"
    """What `auto` came to."""
    divides_threads = False
    """Whether to decode parts of a batch side by side."""
    languages: Sequence[str] = ()
    """Those that it tags."""
    accents: Sequence[str] = ()

    def options(self, language: str | None, accent: str | None) -> DecodingOptions:
        """It refuses a language or an accent that the model lacks."""
        return DecodingOptions(language)

    def decode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[list[Piece]]:
        """Each window's pieces. `options` are by a window's `recording`."""
        raise NotImplementedError


def timed_words(
    window: Window, tokens: list[int], times: TokenTimes, decode: Callable[[list[int]], str], languages: Sequence[str]
) -> list[Word]:
    """A token belongs to the last word that the text has reached with it. Tags and punctuation take no time."""
    texts = [parse(decode(tokens[:count]), languages).words for count in range(len(tokens) + 1)]
    parsed, speech = parse(decode(tokens), languages), speech_frames(window.wave)
    owners = [(len(texts[i + 1]) - 1, i) for i in range(len(tokens)) if texts[i + 1] != texts[i]]
    own = {word: [i for _, i in run] for word, run in groupby(owners, itemgetter(0))}
    words, offset, end = [], window.start / SAMPLE_RATE, 0.0
    for number, (text, language) in enumerate(zip(parsed.words, parsed.languages, strict=True)):
        indices = own.get(number) or own[min(word for word in own if word > number)]  # one token may hold two words
        spoken = [i for i in indices if any(map(str.isalnum, decode(tokens[i : i + 1])))] or indices
        start = max(end, times.spans[spoken[0], 0])
        start, end = _without_pauses(start, max(start, times.spans[spoken[-1], 1]), speech)
        start, end = (min(time, len(window.wave) / SAMPLE_RATE) for time in (start, end))
        confidence = round(float(np.exp(times.log_probs[spoken].mean())), 3)
        words.append(Word(text, round(offset + start, 3), round(offset + end, 3), confidence, language))
    return words


def _without_pauses(start: float, end: float, speech: np.ndarray) -> tuple[float, float]:
    """An alignment gives each pause to a word beside it. The word is the longest stretch of speech in its span."""
    step = FRAME / SAMPLE_RATE
    first = int(start / step)
    edges = np.flatnonzero(np.diff(speech[first : int(end / step) + 1], prepend=False, append=False)).reshape(-1, 2)
    if not len(edges):
        return float(start), float(end)
    begin, stop = (first + edges[np.diff(edges).argmax()]) * step
    return float(max(start, begin)), float(min(end, stop))
