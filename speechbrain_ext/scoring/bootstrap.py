"""The paired bootstrap over speakers, from which every interval and p-value comes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

METHODS = ("widened", "percentile")
MAX_DRAWS = 100_000
MIN_DRAWS_TO_COMPARE = 100
# A p-value that rests on fewer draws than this is mostly noise.
FEW_DRAWS = 10
# More units than this are dealt at random into as many blocks, which are as independent as they are.
MAX_BLOCKS = 1000
WEIGHTS_AT_ONCE = 100_000
MIN_UNITS = 5
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Estimate:
    """A figure and its value in each draw. Figures of one `Bootstrap` share their draws, so they are paired."""

    value: float
    draws: np.ndarray
    widening: np.ndarray | float
    units: int
    effective_units: float
    too_small: bool
    """Whether it rests on too few speakers for a verdict."""

    def combine(self, other: Estimate, operation: Callable[[Any, Any], Any]) -> Estimate:
        return replace(self, value=operation(self.value, other.value), draws=operation(self.draws, other.draws))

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

    def two_sided_p(self) -> float:
        """The level at which the interval just reaches zero, so that the two never disagree.

        Draws resolve nothing below 1 / draws, and a correction for hundreds of comparisons needs less than that.
        Where they run out, Student's t with their spread takes over.
        """
        if abs(self.value) <= 1e-9:
            return 1.0
        draws = len(self.draws)
        towards_zero = np.sort(np.sign(self.value) * (self.value + self.deviations))
        tail = float(np.interp(1e-9, towards_zero, np.linspace(0, 1, draws)))
        if tail <= min(FEW_DRAWS / draws, SIGNIFICANCE / 5):
            freedom = self.effective_units - 1
            error = float(np.std(self.deviations / self.widening)) * math.sqrt(self.effective_units / freedom)
            tail = min(max(tail, 1 / draws), student_tail(abs(self.value) / max(error, 1e-9), freedom))
        return min(1.0, 2 * tail)


def student_tail(t: float, freedom: float) -> float:
    """An upper bound on P(T > t), which is tight far out in the tail. Importing SciPy would slow the command down."""
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2
    return math.exp(constant - (freedom - 1) / 2 * math.log1p(t * t / freedom)) / t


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
        self.draws = draws
        # How often each draw has each block. Small numbers in small parts stay in the processor's cache.
        weights = np.empty((draws, self.blocks), dtype=np.uint16)
        self.weights = np.array_split(weights, max(1, weights.size // WEIGHTS_AT_ONCE))
        for part in self.weights:
            picks = self.generator.integers(self.blocks, size=part.shape, dtype=np.int32)
            picks += np.arange(len(part), dtype=np.int32)[:, None] * self.blocks
            part[:] = np.bincount(picks.ravel(), minlength=part.size).reshape(part.shape)

    def rates(self, counts: Sequence[np.ndarray], totals: np.ndarray, rows: Any = slice(None)) -> list[Estimate]:
        """Each of the per-clip `counts` as a percentage of `totals`, pooled over the clips in `rows`."""
        sums = np.stack([np.bincount(self.block_of[rows], part[rows], self.blocks) for part in (totals, *counts)])
        drawn = np.concatenate([part.astype(float) @ sums.T for part in self.weights]).T
        with np.errstate(divide="ignore", invalid="ignore"):
            draws = 100 * drawn[1:] / drawn[0]
        values = 100 * sums[1:].sum(axis=1) / max(sums[0].sum(), 1)
        units = int(np.count_nonzero(np.bincount(self.unit_of[rows], totals[rows])))
        effective = max(2.0, float(sums[0].sum() ** 2 / max(np.square(sums[0]).sum(), 1)))
        # However many clips one speaker gives, they show no more of other people than two speakers' do.
        shared = self._widening(effective), units, effective, units < MIN_UNITS or self.speakers == 1
        return [Estimate(float(value), draw, *shared) for value, draw in zip(values, draws, strict=True)]

    def speakers_in(self, rows: np.ndarray) -> int:
        return len(np.unique(self.speaker_of[rows])) if self.speakers else 0

    def _widening(self, effective: float) -> np.ndarray | float:
        if self.method == "percentile":
            return 1.0
        # A seed of its own, so that an interval does not depend on what else was asked for.
        return np.sqrt(effective / np.random.default_rng(0).chisquare(effective - 1, self.draws))


def sample_caveats(speakers: int) -> list[str]:
    if not speakers:
        return ["There are no speaker ids, so the intervals resample clips and say nothing about other speakers."]
    if speakers == 1:
        return [
            "There is one speaker, so the intervals resample clips: they hold for that speaker and for nobody else."
        ]
    return [f"{speakers} speakers are too few to judge a difference; it takes {MIN_UNITS}."] * (speakers < MIN_UNITS)


def encode(values: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values in order, and each entry's index among them."""
    names = sorted(set(values))
    index = {name: position for position, name in enumerate(names)}
    return names, np.fromiter(map(index.__getitem__, values), np.int32, len(values))
