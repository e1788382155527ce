"""Gather the pieces of one recording into its transcript."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from data_prep.audio import SAMPLE_RATE
from data_prep.tags import untagged, well_formed
from speechbrain_ext.inference.languages import are_foreign
from speechbrain_ext.inference.listener import Piece, Voice
from speechbrain_ext.inference.transcript import Gap, Transcript, Word

FOREIGN = "speech that the model cannot make out, perhaps in another language"


@dataclass
class Draft:
    voice: Voice
    samples: int = 0
    pieces: list[tuple[float, float, Piece]] = field(default_factory=list)
    """Each with its start and end."""

    def add(self, piece: Piece) -> None:
        """Without its audio, which a long recording would pile up."""
        start, length = piece.window.start, len(piece.window.wave)
        bare = replace(piece, window=replace(piece.window, wave=torch.empty(0)), times=None)
        self.pieces.append((start / SAMPLE_RATE, (start + length) / SAMPLE_RATE, bare))

    def finished(self, tags: Sequence[str], has_accents: bool) -> Transcript:
        """`tags` are the languages that the model marks."""
        foreign = are_foreign([(end - start, piece.foreignness) for start, end, piece in self.pieces])
        texts, words, gaps, milliseconds = [], list[Word](), [], Counter[str]()
        for (start, end, piece), is_foreign in zip(self.pieces, foreign, strict=True):
            if is_foreign:
                gaps.append(Gap(round(start, 3), round(end, 3), FOREIGN))
                continue
            gaps += piece.gaps
            if not piece.is_empty:
                texts.append(well_formed(piece.text, tags[0], tags) if tags else piece.text)
                words += piece.words
                milliseconds.update({piece.language: round(1000 * (end - start))} if piece.language else {})
        text, tagged = " ".join(texts), None
        if tags:
            text, tagged = untagged(text, tags), well_formed(text, tags[0], tags)
        accent = (self.voice.accent or "") if has_accents else None
        languages = tuple(language for language, _ in milliseconds.most_common())
        whole = Transcript(text, self.samples / SAMPLE_RATE, tuple(words), tagged, accent)
        return replace(whole, gaps=tuple(_merged(gaps)), languages=languages)


def _merged(gaps: list[Gap]) -> list[Gap]:
    """Those that touch and have one reason become one."""
    merged: list[Gap] = []
    for gap in gaps:
        if merged and (merged[-1].end, merged[-1].reason) == (gap.start, gap.reason):
            gap = replace(gap, start=merged.pop().start)
        merged.append(gap)
    return merged
