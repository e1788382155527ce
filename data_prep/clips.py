"""The record that every reader yields."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    wav: Path
    text: str
    speaker: str = ""
    """Empty where the corpus does not say."""
    groups: dict[str, str] = field(default_factory=dict)
    """The corpus's other columns, its own `split` among them."""
    segment: tuple[int, int] | None = None
    """Start and stop, in the file's own samples."""
    duration: float = 0.0
    """Seconds, as measured by the validator."""
    origin: str = field(default="", compare=False)
    """The file and row that it came from, for messages."""
