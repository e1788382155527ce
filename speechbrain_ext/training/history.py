"""A training's validation checks, and which of them is best."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Check:
    step: int
    train_loss: float
    valid_wer: float | None = None
    valid_loss: float | None = None


@dataclass
class History:
    checks: list[Check] = field(default_factory=list)
    margin: float = 0.0
    """The share by which a check's WER may exceed the lowest, and still win by being later."""
    seconds: float = 0.0
    """Spent so far, over all starts. It is counted only under a time limit."""

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.checks = [Check(**check) for check in state["checks"]]
        self.seconds = state.get("seconds", 0.0)  # earlier releases had no time limit

    @property
    def lowest(self) -> Check:
        """The first check with the lowest WER, then loss. Without validation, the last."""
        validated = [check for check in self.checks if check.valid_wer is not None]
        return min(validated, key=lambda check: (check.valid_wer, check.valid_loss or 0.0), default=self.checks[-1])

    @property
    def best(self) -> Check:
        bar = (1 + self.margin) * (self.lowest.valid_wer or 0.0)
        near = [check for check in self.checks if check.valid_wer is not None and check.valid_wer < bar]
        return near[-1] if near else self.lowest

    @property
    def checks_without_gain(self) -> int:
        """A falling loss is a gain too: a new model's WER stays near 100 while it learns its first letters."""
        if not self.checks:
            return 0
        lowest_loss = min(self.checks, key=lambda check: check.valid_loss or 0.0)
        return len(self.checks) - 1 - max(map(self.checks.index, (self.lowest, lowest_loss)))
