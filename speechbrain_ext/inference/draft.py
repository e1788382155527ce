"""Gather the pieces of one recording into its transcript."""

from collections import Counter
from dataclasses import replace

import torch

from data_prep.audio import SAMPLE_RATE
from data_prep.tags import untagged, well_formed
from speechbrain_ext.decoding.languages import are_foreign
from speechbrain_ext.models.backend import Backend, DecodingOptions, Piece
from speechbrain_ext.text.transcript import Gap, Transcript, Word

FOREIGN = "speech that the model cannot make out, perhaps in another language"


Placed = tuple[float, float, Piece]
"""A piece with its start and end in seconds."""


def placed(piece: Piece) -> Placed:
    """Without its audio, which a long recording would pile up."""
    start, length = piece.window.start, len(piece.window.wave)
    bare = replace(piece, window=replace(piece.window, wave=torch.empty(0)), times=None)
    return start / SAMPLE_RATE, (start + length) / SAMPLE_RATE, bare


def assemble(pieces: list[Placed], duration: float, options: DecodingOptions, backend: Backend) -> Transcript:
    foreign, tags = are_foreign([(end - start, piece.foreignness) for start, end, piece in pieces]), backend.languages
    texts, words, gaps, milliseconds = [], list[Word](), [], Counter[str]()
    for (start, end, piece), is_foreign in zip(pieces, foreign, strict=True):
        if is_foreign:
            gaps.append(Gap(round(start, 3), round(end, 3), FOREIGN))
            continue
        gaps += piece.gaps
        if not piece.is_empty:
            texts.append(well_formed(piece.text, tags[0], tags) if tags else piece.text)
            words += piece.words
            milliseconds.update({piece.language: round(1000 * (end - start))} if piece.language else {})
    text, searches = " ".join(texts), pieces[0][2].alternatives if pieces else ()
    return Transcript(
        text=untagged(text, tags) if tags else text,
        duration=duration,
        words=tuple(words),
        tagged=well_formed(text, tags[0], tags) if tags else None,
        accent=(options.accent or "") if backend.accents else None,
        gaps=tuple(_merged(gaps)),
        languages=tuple(language for language, _ in milliseconds.most_common()),
        accent_confidence=options.accent_confidence,
        alternatives={name: " ".join(p.alternatives[name] for *_, p in pieces).strip() for name in searches},
    )


def _merged(gaps: list[Gap]) -> list[Gap]:
    """Those that touch and have one reason become one."""
    merged: list[Gap] = []
    for gap in gaps:
        if merged and (merged[-1].end, merged[-1].reason) == (gap.start, gap.reason):
            gap = replace(gap, start=merged.pop().start)
        merged.append(gap)
    return merged
