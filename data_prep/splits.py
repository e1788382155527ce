"""Seeded splits that never share a speaker."""

import random
import warnings
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

from data_prep.clips import Clip
from data_prep.errors import InputError, refuse

DEFAULT_FOLDS = 5
VALIDATION_WAYS = 8
MIN_SPEAKERS = 3
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "development"), "valid"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


@dataclass(frozen=True)
class Fold:
    train: list[Clip]
    valid: list[Clip]
    test: list[Clip]


def count_speakers(clips: list[Clip]) -> int:
    return len({clip.speaker for clip in clips} - {""})


def make_folds(clips: list[Clip], folds: int | None, seed: int, stratify_by: str | None = None) -> list[Fold]:
    """With `folds=None`, the corpus's own split, or else five folds. One fold is a single split.

    With fewer than three speakers, it is the clips that are split.
    """
    columns = list(clips[0].groups)
    if stratify_by == "auto":
        stratify_by = "site" if "site" in columns else None
    if stratify_by and (stratify_by := stratify_by.lower()) not in columns:
        raise InputError(
            f"There is no column '{stratify_by}' to stratify by. There are: {', '.join(columns) or 'none'}."
        )
    by_speaker = count_speakers(clips) >= MIN_SPEAKERS
    splitter = _Splitter(seed, stratify_by, by_speaker)
    if folds is None and (own := _own_split(clips, by_speaker)):
        train, valid = (own.train, own.valid) if own.valid else splitter.hold_out(own.train, VALIDATION_WAYS)
        return [Fold(train, valid, own.test)]
    available = splitter.count(clips)
    if available < max(folds or 0, MIN_SPEAKERS):
        unit = "speakers" if by_speaker else "clips"
        raise InputError(f"{available} {unit} are too few to split that way. Add more, or pass a smaller --folds.")
    ways = folds if folds and folds > 1 else min(DEFAULT_FOLDS, available)
    parts = splitter.split(clips, ways)[: 1 if folds == 1 else None]
    return [Fold(*splitter.hold_out(rest, VALIDATION_WAYS), test) for rest, test in parts]


def sample_across_speakers(clips: list[Clip], count: int, seed: int) -> list[Clip]:
    """`count` clips, taken from each speaker in turn."""
    by_speaker = defaultdict(list)
    for clip in random.Random(seed).sample(clips, len(clips)):
        by_speaker[clip.speaker].append(clip)
    return [clip for turn in zip_longest(*by_speaker.values()) for clip in turn if clip][:count]


@dataclass(frozen=True)
class _Splitter:
    seed: int
    stratify_by: str | None
    by_speaker: bool

    def units(self, clips: list[Clip]) -> list[str]:
        return [clip.speaker if self.by_speaker else clip.id for clip in clips]

    def count(self, clips: list[Clip]) -> int:
        return len(set(self.units(clips)))

    def split(self, clips: list[Clip], ways: int) -> list[tuple[list[Clip], list[Clip]]]:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold  # slow to import

        strata, units = [clip.groups.get(self.stratify_by or "", "") for clip in clips], self.units(clips)
        parts = []
        if max(map(strata.count, set(strata))) >= ways:
            with warnings.catch_warnings(action="ignore"):  # a rare stratum is missing from some folds
                parts = list(
                    StratifiedGroupKFold(ways, shuffle=True, random_state=self.seed).split(clips, strata, units)
                )
        if not parts or not all(len(held_out) for _, held_out in parts):  # too few speakers to stratify
            parts = list(GroupKFold(ways, shuffle=True, random_state=self.seed).split(clips, groups=units))
        return [([clips[i] for i in rest], [clips[i] for i in held_out]) for rest, held_out in parts]

    def hold_out(self, clips: list[Clip], ways: int) -> tuple[list[Clip], list[Clip]]:
        if self.count(clips) > 1:
            return self.split(clips, min(ways, self.count(clips)))[0]
        raise InputError(
            "Too few speakers or clips are left for both training and validation. Add more, or pass a larger --folds."
        )


def _own_split(clips: list[Clip], by_speaker: bool) -> Fold | None:
    names = [SPLIT_NAMES.get(clip.groups.get("split", "").lower()) for clip in clips]
    if not {"train", "test"} <= set(names):
        return None
    named = list(zip(clips, names, strict=True))
    refuse(
        "The split of these clips is not train, valid or test. Correct it, or pass --folds to make new splits:",
        [f"{clip.origin}: '{clip.groups['split']}'" for clip, name in named if name is None],
    )
    fold = Fold(*([clip for clip, name in named if name == part] for part in ("train", "valid", "test")))
    shared = {clip.speaker for clip in fold.train + fold.valid} & {clip.speaker for clip in fold.test}
    if by_speaker:
        refuse(
            "These speakers are in the corpus's test split and outside it too, which would flatter the result. "
            "Correct the split, or pass --folds to make new splits:",
            sorted(shared),
        )
    return fold
