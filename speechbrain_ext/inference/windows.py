"""Cut a recording into windows like the clips that a model learned from. On longer ones, a tuned model falls apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from speechbrain_ext.decoding.levelling import levelled
from speechbrain_ext.decoding.pauses import cut_into_utterances, cut_stream
from speechbrain_ext.inference.model_folder import SavedModel

SECTION_SAMPLES = 90 * SAMPLE_RATE
"""What is levelled and cut at one time."""
STOCK_SECONDS = 20
UNRECORDED_SECONDS = 10
"""For a tuned model whose folder does not say how long its clips were."""
# Shorter windows would have to be cut inside phrases.
SHORTEST_SECONDS = 8
UNCUT_SHARE = 1.5


@dataclass(frozen=True)
class Windowing:
    longest_window: int
    longest_uncut: int
    """A recording of up to so many samples is taken for one clip."""

    @classmethod
    def of(cls, saved: SavedModel, max_samples: int) -> Windowing:
        seconds = saved.facts.get("clip_seconds", UNRECORDED_SECONDS) if saved.language else STOCK_SECONDS
        samples = max(seconds, SHORTEST_SECONDS) * SAMPLE_RATE
        return cls(min(int(samples), max_samples), min(int(UNCUT_SHARE * samples), max_samples))

    def windows(self, blocks: Iterable[Tensor]) -> Iterator[Tensor]:
        """Together they are the whole recording, levelled."""
        for section in map(levelled, cut_stream(blocks, SECTION_SAMPLES)):
            is_clip = len(section) <= self.longest_uncut
            yield from [section] if is_clip else cut_into_utterances(section, self.longest_window)
