"""Cut a recording into windows like the clips that a model learned from. On longer ones, a tuned model falls apart."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from data_prep.errors import InputError
from data_prep.files import text_lines
from speechbrain_ext.decoding.levelling import levelled
from speechbrain_ext.decoding.pauses import cut_into_utterances, cut_stream
from speechbrain_ext.inference.model_folder import SavedModel
from speechbrain_ext.models.integrity import FACTS

SECTION_SAMPLES = 90 * SAMPLE_RATE
"""What is levelled and cut at one time."""
STOCK_SECONDS = 20
UNRECORDED_SECONDS = {"ctc": 20}
"""For a tuned model of which nothing says how long its clips were. Other families get the shortest windows."""
SAMPLED_ROWS = 20_000
# Shorter windows would have to be cut inside phrases.
SHORTEST_SECONDS, LONGEST_SECONDS = 8, 30
UNCUT_SHARE = 1.5


@dataclass(frozen=True)
class Windowing:
    longest_window: int
    longest_uncut: int
    """A recording of up to so many samples is taken for one clip."""

    @classmethod
    def of(cls, saved: SavedModel, max_samples: int) -> Windowing:
        seconds = _learned_seconds(saved) if saved.language else STOCK_SECONDS
        samples = min(max(seconds, SHORTEST_SECONDS), LONGEST_SECONDS) * SAMPLE_RATE
        return cls(min(int(samples), max_samples), min(int(UNCUT_SHARE * samples), max_samples))

    def windows(self, blocks: Iterable[Tensor]) -> Iterator[Tensor]:
        """Together they are the whole recording, levelled."""
        for number, section in enumerate(map(levelled, cut_stream(blocks, SECTION_SAMPLES))):
            is_clip = not number and len(section) <= self.longest_uncut
            yield from [section] if is_clip else cut_into_utterances(section, self.longest_window)


def clip_seconds(durations: Sequence[float]) -> float:
    """The length that nearly all training clips stay under."""
    return round(float(np.percentile(durations, 95)), 1)


def _learned_seconds(saved: SavedModel) -> float:
    """Folders of 0.2.0 and earlier do not record it, but their run's manifests may lie beside them."""
    if recorded := saved.facts.get("clip_seconds"):
        if not isinstance(recorded, int | float):
            raise InputError(f"clip_seconds in {saved.folder / FACTS} must be a number with no quotes, such as 12.")
        return recorded
    manifest = saved.folder.parent / "manifests" / "fold1" / "train.csv"
    with suppress(InputError, LookupError, ValueError, TypeError), text_lines(manifest) as file:
        return clip_seconds([float(row["duration"]) for row in islice(csv.DictReader(file), SAMPLED_ROWS)])
    return UNRECORDED_SECONDS.get(saved.family, SHORTEST_SECONDS)
