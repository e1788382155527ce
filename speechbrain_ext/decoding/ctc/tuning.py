"""Find the weights that make the fewest errors."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from speechbrain_ext.scoring.counts import count_errors

Weights = dict[str, float]
ROUNDS = 3
FIRST_SCALES = (1, 0.4, 2, 3)


def mistakes(references: Sequence[str], hypotheses: Sequence[str]) -> int:
    """Word errors and character errors. The latter steady the former on few clips, and serve unspaced scripts."""
    words, characters = (int(count_errors(references, hypotheses, unit).errors.sum()) for unit in ("wer", "cer"))
    return 4 * words + characters


def descend(start: Weights, steps: Mapping[str, float], cost: Callable[[Weights], int]) -> Weights:
    """Move one weight at a time while that helps, with steps that halve each round. No `_weight` goes below zero."""
    remembered = cache(lambda values: cost(dict(zip(start, values, strict=True))))

    def cost_of(weights: Weights) -> int:
        return remembered(tuple(weights.values()))

    # Errors change in jumps, so small steps alone may never leave the start.
    best = min(
        ({name: round(value * scale, 6) for name, value in start.items()} for scale in FIRST_SCALES), key=cost_of
    )
    for halvings in range(ROUNDS):
        for name, step in steps.items():
            for change in (step / 2**halvings, -step / 2**halvings):
                while True:
                    moved = best | {name: round(best[name] + change, 6)}
                    is_allowed = moved[name] >= 0 or not name.endswith("_weight")
                    if not is_allowed or cost_of(moved) >= cost_of(best):
                        break
                    best = moved
    return best
