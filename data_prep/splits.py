"""Seeded splits that never share a speaker."""

import random
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap, zip_longest

import numpy as np

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError
from data_prep.own_split import AS_GIVEN, SEEN_SPEAKERS, Parts, as_given, with_unseen_test
from data_prep.tables import column_key

DEFAULT_FOLDS = 5
VALIDATION_WAYS = 8
MIN_SPEAKERS = 3
MANY_SPEAKERS = 100
AUTO_STRATA = ("site", "accent", "dialect")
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


@dataclass(frozen=True)
class Split:
    folds: list[Fold]
    seen_speakers: list[Clip] = field(default_factory=list)
    """The clips of the corpus's own test part whose speakers are trained on."""
    left_out: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a reader of the scores must know. There are some only where the corpus's own split shares speakers."""


def split_name(text: str) -> str | None:
    """train, valid or test, for names such as `dev-clean` and `train_manifest.json`."""
    return next((SPLIT_NAMES[word] for word in re.findall("[a-z]+", text.lower()) if word in SPLIT_NAMES), None)


def own_split_names(clips: list[Clip]) -> Callable[[Clip], str | None] | None:
    """Each clip's part, if the corpus has a split of its own. With no test part, its validation part is tested."""
    values = {clip.groups.get("split", "") for clip in clips}
    parts = {value: value if value == SEEN_SPEAKERS else split_name(value) for value in values}
    if "test" not in parts.values():
        parts = {value: "test" if part == "valid" else part for value, part in parts.items()}
    has_split = "train" in parts.values() and len(set(parts.values())) > 1
    return (lambda clip: parts[clip.groups.get("split", "")]) if has_split else None


def count_speakers(clips: Collection[Clip]) -> int:
    return len({clip.speaker for clip in clips} - {""})


def speaker_caveats(clips: list[Clip]) -> list[str]:
    speakers = count_speakers(clips)
    if speakers >= MIN_SPEAKERS:
        return []
    named = ("no speakers", "one speaker", "two speakers")[speakers]
    return [
        f"The corpus names {named}, so the voices that are tested may be trained on too. Other voices may gain less."
    ]


def split_corpus(
    clips: list[Clip],
    folds: int | None,
    seed: int,
    stratify_by: str | None = "auto",
    split_by: str | None = "auto",
    learned: Collection[str] = (),
) -> Split:
    """With `folds=None`, the corpus's own split, or else five folds. One fold is a single split.

    No test speaker is trained on (if there are three or more), and no two new parts share a value of `split_by`.
    New parts keep the clips with the ids `learned` for training, as long as any others are left.
    """
    if folds is None and (parts := own_parts(clips, seed, stratify_by, split_by)):
        splitter = _splitter(clips, seed, stratify_by, None if split_by == AS_GIVEN else split_by)
        train, valid = (parts.train, parts.valid) if parts.train and parts.valid else splitter.hold_out(parts.train)
        return Split([Fold(train, valid, parts.test)], parts.seen_speakers, parts.left_out, parts.notes)
    if split_by == AS_GIVEN:
        why = "--folds makes a new one" if own_split_names(clips) else "this corpus has none"
        raise InputError(f"--split_by {AS_GIVEN} keeps a corpus's own split, but {why}. Leave it out.")
    return Split(_new_folds(clips, folds, _splitter(clips, seed, stratify_by, split_by), learned))


def own_parts(clips: list[Clip], seed: int, stratify_by: str | None, split_by: str | None) -> Parts | None:
    """None for a corpus with no split of its own."""
    if not (part_of := own_split_names(clips)):
        return None
    if split_by not in (None, "auto", AS_GIVEN):
        raise InputError("The corpus has its own split. To make a new one with --split_by, pass --folds too.")
    named = defaultdict(list)
    for clip in clips:
        named[part_of(clip)].append(clip)
    parts = Parts(named["train"], named["valid"], named["test"], named[SEEN_SPEAKERS])
    if count_speakers(clips) < MIN_SPEAKERS or not parts.shared_speakers:
        return parts
    if split_by == AS_GIVEN:
        return as_given(parts)
    return with_unseen_test(parts, partial(_drawn_speakers, clips, _splitter(clips, seed, stratify_by, None)))


def _drawn_speakers(clips: list[Clip], splitter: _Splitter) -> set[str]:
    """A fifth of them, or a tenth of many."""
    count = splitter.count(clips)
    _, held_out = splitter.split(clips, min(DEFAULT_FOLDS, count) if count < MANY_SPEAKERS else 2 * DEFAULT_FOLDS)[0]
    return {clip.speaker for clip in held_out}


def _new_folds(clips: list[Clip], folds: int | None, splitter: _Splitter, learned: Collection[str]) -> list[Fold]:
    available = splitter.count(clips)
    if available < max(folds or 0, MIN_SPEAKERS):
        raise InputError(
            f"The corpus has too few {splitter.unit} to split that way: only {available}. "
            "Add more, or change --folds or --split_by."
        )
    ways = folds if folds and folds > 1 else min(DEFAULT_FOLDS, available)

    def fresh(rest: list[Clip], held_out: list[Clip]) -> tuple[list[Clip], list[Clip]]:
        unknown = [clip for clip in held_out if clip.id not in learned] if learned else []
        return (rest + [clip for clip in held_out if clip.id in learned], unknown) if unknown else (rest, held_out)

    parts = list(starmap(fresh, splitter.split(clips, ways)))
    parts = [(rest, test) for rest, test in parts if test[0].id not in learned] or [(clips, clips)]
    return [Fold(*fresh(*splitter.hold_out(rest)), test) for rest, test in parts[: 1 if folds == 1 else None]]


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
    unit: str
    unit_of: Callable[[Clip], str]

    def count(self, clips: list[Clip]) -> int:
        return len(set(map(self.unit_of, clips)))

    def split(self, clips: list[Clip], ways: int) -> list[tuple[list[Clip], list[Clip]]]:
        from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold  # slow to import

        strata = [clip.groups.get(self.stratify_by or "", "") for clip in clips]
        units = _codes(list(map(self.unit_of, clips)))
        parts = []
        if max(Counter(strata).values()) >= ways:
            kind = StratifiedKFold if self.unit == "clips" else StratifiedGroupKFold
            with warnings.catch_warnings(action="ignore"):  # a rare stratum is missing from some folds
                parts = list(kind(ways, shuffle=True, random_state=self.seed).split(units, _codes(strata), units))
        if not parts or not all(len(held_out) for _, held_out in parts):  # too few speakers to stratify
            parts = list(GroupKFold(ways, shuffle=True, random_state=self.seed).split(units, groups=units))
        return [([clips[i] for i in rest.tolist()], [clips[i] for i in held.tolist()]) for rest, held in parts]

    def hold_out(self, clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
        if (count := self.count(clips)) < 2:
            raise InputError(
                f"Too few {self.unit} are left for both training and validation. Add more, or change --folds."
            )
        return self.split(clips, min(VALIDATION_WAYS, count))[0]


def _codes(values: list[str]) -> np.ndarray:
    """Integers in the order of the values, so that scikit-learn splits them as it would the values."""
    index = {value: code for code, value in enumerate(sorted(set(values)))}
    return np.array([index[value] for value in values])


def _splitter(clips: list[Clip], seed: int, stratify_by: str | None, split_by: str | None) -> _Splitter:
    columns = {column_key(name): name for name in dict.fromkeys(name for clip in clips for name in clip.groups)}
    by_speaker = count_speakers(clips) >= MIN_SPEAKERS
    if stratify_by == "auto":
        stratify_by = next((name for name in AUTO_STRATA if name in columns), None)
    automatic, split_by = split_by == "auto", None if split_by == "auto" else split_by
    for name in filter(None, (stratify_by, split_by)):
        if column_key(name) not in columns:
            raise InputError(
                f"There is no column '{name}' to split on. There are: {', '.join(columns.values()) or 'none'}."
            )
    strata = stratify_by and columns[column_key(stratify_by)]
    if automatic and not by_speaker and MIN_SPEAKERS <= len({clip.wav for clip in clips}) < len(clips):
        return _Splitter(seed, strata, "recordings", lambda clip: str(clip.wav))  # the nearest thing to speakers
    if not split_by:
        return _Splitter(
            seed, strata, *(("speakers", lambda c: c.speaker) if by_speaker else ("clips", lambda c: c.id))
        )
    column = columns[column_key(split_by)]
    if not by_speaker:
        return _Splitter(seed, strata, f"values of '{column}'", lambda clip: clip.groups.get(column, ""))
    linked = _linked_speakers(clips, column)
    return _Splitter(seed, strata, f"sets of speakers that share no '{column}'", lambda clip: linked[clip.speaker])


def _linked_speakers(clips: list[Clip], column: str) -> dict[str, str]:
    """For each speaker, one of those with whom a value of the column joins them, directly or through others."""
    leader = {clip.speaker: clip.speaker for clip in clips}
    followers = {speaker: [speaker] for speaker in leader}
    order = {speaker: number for number, speaker in enumerate(leader)}
    first: dict[str, str] = {}
    for clip in clips:
        if value := clip.groups.get(column):
            pair = leader[first.setdefault(value, clip.speaker)], leader[clip.speaker]
            larger, smaller = sorted(pair, key=lambda speaker: (-len(followers[speaker]), order[speaker]))
            if larger != smaller:
                leader |= dict.fromkeys(followers[smaller], larger)
                followers[larger] += followers.pop(smaller)
    return leader
