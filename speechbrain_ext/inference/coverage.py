"""Find speech that no word covers, and decode it again. A model may skip a sentence, or end early."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice, pairwise

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.audio.pauses import cut_in_two, quietest
from speechbrain_ext.audio.vad import FRAME, has_speech, sure_speech
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.models.backend import Piece
from speechbrain_ext.text.transcript import Gap

UNCOVERED_SECONDS = 1.5
"""No token takes this much speech."""
EMPTY_SECONDS = 0.3
"""Of speech, in a window with no text at all."""
LETTERS_PER_SECOND = 4
"""The slowest speech gives more."""
TOKEN_REACH = int(0.7 * SAMPLE_RATE)
NO_WORDS = "speech that the model passed over"


def decode_covering(decode: Callable[[list[Window]], list[list[Piece]]], windows: list[Window]) -> list[list[Piece]]:
    """Each window's pieces. One with uncovered speech is decoded again in parts, with that speech by itself."""
    first = decode(windows)
    parts = {piece.window: cut for own in first for piece in own if (cut := _around_uncovered(piece))}
    again = iter(decode([part for own in parts.values() for part in own]) if parts else [])
    second = {window: [piece for own in islice(again, len(cut)) for piece in own] for window, cut in parts.items()}
    return [[best for piece in own for best in _better(piece, second.get(piece.window))] for own in first]


def _uncovered(piece: Piece) -> list[tuple[float, float]]:
    """In seconds from the window's start."""
    wave = piece.window.wave
    if piece.is_empty:
        edges, least = [0.0, len(wave) / SAMPLE_RATE], EMPTY_SECONDS
    elif piece.times:
        edges, least = [0.0, *piece.times.spans[:, 0], len(wave) / SAMPLE_RATE], UNCOVERED_SECONDS
    else:
        return []
    found = []
    for start, end in pairwise(edges):
        if end - start >= least:
            speech = start + sure_speech(wave[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)])
            if len(speech) * FRAME / SAMPLE_RATE >= least:
                found.append((float(speech[0]), min(float(end), float(speech[-1]) + FRAME / SAMPLE_RATE)))
    return found


def _around_uncovered(piece: Piece) -> list[Window]:
    """The parts with speech. The tokens on either side of a stretch lie near its ends, so it is cut at pauses there."""
    wave, cuts = piece.window.wave, [0]
    if not (stretches := _uncovered(piece)):
        return []
    for time in (time for stretch in stretches for time in stretch):
        sample = int(time * SAMPLE_RATE)
        if cuts[-1] + 2 * TOKEN_REACH <= sample <= len(wave) - 2 * TOKEN_REACH:
            cuts.append(quietest(wave, sample - TOKEN_REACH, sample + TOKEN_REACH))
    must_halve = len(cuts) == 1 and len(wave) >= 4 * TOKEN_REACH  # the same window would give the same text
    parts = piece.window.divided(cut_in_two(wave) if must_halve else list(wave.tensor_split(cuts[1:])))
    return [part for part in parts if has_speech(part.wave)] or parts


def _better(first: Piece, second: list[Piece] | None) -> list[Piece]:
    """Parts that cover their speech with no more text show that only the first try's times were wrong."""
    if second is None:
        return [first]
    gain = sum(piece.letters for piece in second) - first.letters
    second = [replace(piece, gaps=_gaps(piece)) for piece in second]
    if gain >= (1 if first.is_empty else LETTERS_PER_SECOND * UNCOVERED_SECONDS):
        return second
    return [replace(first, gaps=_gaps(first) if any(piece.gaps for piece in second) else [])]


def _gaps(piece: Piece) -> list[Gap]:
    offset = piece.window.start / SAMPLE_RATE
    return [Gap(round(offset + start, 3), round(offset + end, 3), NO_WORDS) for start, end in _uncovered(piece)]
