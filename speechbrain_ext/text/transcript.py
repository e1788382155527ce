"""What a model wrote for a recording."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    """With its punctuation, and no space around it."""
    start: float
    end: float
    """Seconds from the recording's start. Words are in order, and do not overlap."""
    confidence: float
    """The model's own probability, from 0 to 1. It ranks words, and is not calibrated."""
    language: str | None = None
    """From a tag model."""


@dataclass(frozen=True, slots=True)
class Gap:
    """Speech for which a transcript has no words."""

    start: float
    end: float
    """Seconds, counted as a word's are."""
    reason: str
    """A phrase for the user, such as "speech that the model passed over"."""


@dataclass(frozen=True)
class Transcript:
    text: str
    """Plain, with no language tags."""
    duration: float
    words: tuple[Word, ...] = ()
    """Empty unless they were asked for."""
    tagged: str | None = None
    """From a tag model: the text with its tags."""
    accent: str | None = None
    """From an accent model."""
    start: float = 0.0
    """Of a segment, in its file. Its words' times count from the file's start too."""
    gaps: tuple[Gap, ...] = ()
    """In order. They are found whether or not words were asked for."""
    languages: tuple[str, ...] = ()
    """The codes of those that a Whisper decoded it in, the longest spoken first."""
    accent_confidence: float | None = None
    """The classifier's probability, where it chose the accent."""
    alternatives: dict[str, str] = field(default_factory=dict, compare=False)
    """By the name of each simpler search, such as a CTC model's `greedy`. Empty unless they were asked for."""

    @property
    def end(self) -> float:
        return self.start + self.duration
