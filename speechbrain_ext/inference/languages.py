"""Judge the language all along a recording. Given one that it was not told, Whisper invents fluent text.

Whisper's detector often takes a strong accent for the speaker's first language. So it never decides alone, nor on a
few words: to withhold an accented speaker's transcript would be the worse fault.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

SWITCH_NATS = 3.0
"""By how much another language must be likelier than the one that a recording began in."""
LEAST_DOUBT = 1.5
"""In nats. With less doubt of the language, speech is never foreign."""
UNKNOWN_LOG_PROB = -2.0
"""For a model with no detector, whose tokens alone must tell."""
TOKEN_WEIGHT, NEUTRAL_NATS = 4.0, 6.0
ENOUGH_EVIDENCE = 15.0
"""Foreignness times seconds, over neighbouring windows."""


def choose_language(log_probs: dict[str, float], opening: str | None) -> str:
    best = max(log_probs, key=log_probs.__getitem__)
    return opening if opening and log_probs[best] - log_probs[opening] < SWITCH_NATS else best


def foreignness(doubt: float, token_log_prob: float) -> float:
    """Above zero where the detector doubts the language and the decoder is unsure of its words."""
    return doubt - TOKEN_WEIGHT * token_log_prob - NEUTRAL_NATS


def are_foreign(evidence: Sequence[float]) -> Iterator[bool]:
    """For each of a recording's windows, from its foreignness times its seconds."""
    for _, group in groupby(evidence, lambda value: value > 0):
        run = list(group)
        yield from [sum(run) >= ENOUGH_EVIDENCE] * len(run)
