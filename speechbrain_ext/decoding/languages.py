"""Judge the language all along a recording. Given one that it was not told, Whisper invents fluent text.

Whisper's detector often takes a strong accent for the speaker's first language. So it never decides alone, nor on a
few words: to withhold an accented speaker's transcript would be the worse fault.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

SWITCH_NATS = 3.0
"""By how much another language must be likelier than the one that a recording began in."""
SLIGHT_DOUBT, MILD_DOUBT, MOST_DOUBT = 0.5, 1.5, 5.0
"""In nats. Mild doubt leaves the verdict to the decoder's confidence, and even the most is not enough by itself."""
SURELY_ENGLISH = math.log(0.8)
TOKEN_WEIGHT, NEUTRAL_NATS = 4.0, 6.5
NOT_FOREIGN = -NEUTRAL_NATS
ENOUGH_EVIDENCE = 15.0
"""Foreignness times seconds, over neighbouring windows."""
SHORT_SECONDS, SHORT_LEEWAY = 3, 3.0
"""A short window says little, so it goes with foreign neighbours unless it is clearly in the language."""


def choose_language(log_probs: dict[str, float], opening: str | None) -> str:
    best = max(log_probs, key=log_probs.__getitem__)
    return opening if opening and log_probs[best] - log_probs[opening] < SWITCH_NATS else best


def doubt_of(log_probs: dict[str, float], is_english: bool) -> float | None:
    """The detector's doubt that a window is in a model's own language, or None if the window is not to be judged.

    A model that knows only English has no detector. Nor can the detector be trusted to know a language that a model
    was tuned on, but it does know English.
    """
    if not log_probs:
        return MILD_DOUBT
    if is_english:
        return min(-log_probs["en"], MOST_DOUBT)
    return MILD_DOUBT if log_probs["en"] > SURELY_ENGLISH else None


def foreignness(doubt: float, tokens: Sequence[int], log_probs: Sequence[float]) -> float:
    """Above zero where the detector doubts the language and the decoder is unsure of its words.

    A pair of tokens counts once, since a decoder is sure of whatever it repeats.
    """
    first_time = dict(reversed(list(zip(pairwise([None, *tokens]), log_probs, strict=True))))
    return doubt - TOKEN_WEIGHT * statistics.fmean(first_time.values()) - NEUTRAL_NATS


def are_foreign(windows: Sequence[tuple[float, float]]) -> Iterator[bool]:
    """For each of a recording's windows, from its seconds and its foreignness."""
    for _, group in groupby(windows, lambda window: window[1] > (-SHORT_LEEWAY if window[0] < SHORT_SECONDS else 0)):
        evidence = [seconds * nats for seconds, nats in group]
        yield from [sum(evidence) >= ENOUGH_EVIDENCE] * len(evidence)
