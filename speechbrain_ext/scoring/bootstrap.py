"""The paired bootstrap over speakers, from which every interval and p-value comes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

METHODS = ("widened", "percentile")
MAX_DRAWS = 100_000
# More units than this are dealt at random into as many blocks, which are as independent as they are.
MAX_BLOCKS = 1000
MIN_UNITS = 5
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Estimate:
    """A figure and its value in each draw. Figures of one `Bootstrap` share their draws, so they are paired."""

    value: float
    draws: np.ndarray
    widening: np.ndarray | float
    units: int

    def combine(self, other: Estimate, operation: Callable[[Any, Any], Any]) -> Estimate:
        return Estimate(
            operation(self.value, other.value), operation(self.draws, other.draws), self.widening, self.units
        )

    @property
    def deviations(self) -> np.ndarray:
        return np.where(np.isfinite(self.draws), self.draws - self.value, 0) * self.widening

    def interval(self, least: float = -np.inf, most: float = np.inf) -> list[float] | None:
        if self.units < 2:
            return None
        bounds = self.value + np.quantile(self.deviations, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
        return bounds.clip(least, most).tolist()

    def chance_of_no(self, direction: int) -> float:
        """The one-sided p-value of a fall (-1) or a rise (1): (draws without one + 1) / (draws + 1)."""
        return float(np.sum(direction * (self.value + self.deviations) <= 1e-9) + 1) / (len(self.draws) + 1)


class Bootstrap:
    """Resamples whole speakers or, with fewer than two, clips.

    Plain percentile intervals are too narrow for a few unequal speakers. The `widened` method stretches each draw's
    distance from the estimate by sqrt(n / chi-square(n - 1)), as Student's t does to the normal distribution, where
    n is Kish's effective number of speakers.
    """

    def __init__(
        self, speakers: Sequence[str], clip_of: np.ndarray, draws: int, seed: int, method: str = "widened"
    ) -> None:
        names, self.speaker_of = encode(speakers)
        self.speakers = len(set(names) - {""})
        self.unit = "speakers" if self.speakers > 1 else "clips"
        self.unit_of = self.speaker_of if self.speakers > 1 else clip_of
        self.units = int(self.unit_of.max()) + 1
        self.method, self.generator = method, np.random.default_rng(seed)
        self.blocks = min(self.units, MAX_BLOCKS)
        self.block_of = (self.generator.permutation(self.units) % self.blocks)[self.unit_of]
        self.weights = np.empty((draws, self.blocks))
        for part in np.array_split(self.weights, max(1, self.weights.size // 100_000)):
            picks = self.generator.integers(self.blocks, size=part.shape, dtype=np.int32)
            picks += np.arange(len(part), dtype=np.int32)[:, None] * self.blocks
            part[:] = np.bincount(picks.ravel(), minlength=part.size).reshape(part.shape)

    def rates(self, counts: Sequence[np.ndarray], totals: np.ndarray, rows: Any = slice(None)) -> list[Estimate]:
        """Each of the per-clip `counts` as a percentage of `totals`, pooled over the clips in `rows`."""
        sums = np.stack([np.bincount(self.block_of[rows], part[rows], self.blocks) for part in (totals, *counts)])
        drawn = sums @ self.weights.T
        with np.errstate(divide="ignore", invalid="ignore"):
            draws = 100 * drawn[1:] / drawn[0]
        values = 100 * sums[1:].sum(axis=1) / max(sums[0].sum(), 1)
        widening, units = self._widening(sums[0]), np.count_nonzero(np.bincount(self.unit_of[rows], totals[rows]))
        return [Estimate(float(value), draw, widening, int(units)) for value, draw in zip(values, draws, strict=True)]

    def speakers_in(self, rows: np.ndarray) -> int:
        return len(np.unique(self.speaker_of[rows])) if self.speakers else 0

    def _widening(self, sizes: np.ndarray) -> np.ndarray | float:
        if self.method == "percentile":
            return 1.0
        effective = max(2.0, sizes.sum() ** 2 / max(np.square(sizes).sum(), 1))
        # A seed of its own, so that an interval does not depend on what else was asked for.
        return np.sqrt(effective / np.random.default_rng(0).chisquare(effective - 1, len(self.weights)))


def encode(values: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values in order, and each entry's index among them."""
    names = sorted(set(values))
    index = {name: position for position, name in enumerate(names)}
    return names, np.fromiter(map(index.__getitem__, values), np.int32, len(values))
