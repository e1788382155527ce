"""The clips of a run: its corpus in folds, standard English, and further test sets."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_prep.clip_tags import has_tags, tagged_text
from data_prep.clips import Clip, Omission
from data_prep.corpus import read_corpus
from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.own_split import AS_GIVEN, SEEN_SPEAKERS
from data_prep.reading import ReadOptions, as_list
from data_prep.splits import (
    MIN_SPEAKERS,
    Fold,
    Split,
    count_speakers,
    own_parts,
    own_split_names,
    sample_across_speakers,
    split_corpus,
)
from speechbrain_ext.experiment.leaks import STARTING_POINTS, Learned
from speechbrain_ext.progress import say
from speechbrain_ext.scoring.word_list import WordLists, make_word_list

PARTS = ("train", "valid", "test")
SETTINGS = (
    "regression_corpus", "regression_clips", "test_corpora", "seed", "skip_problems", "language", "spoken_brackets",
    "split_by", "match_speaker_names",
)  # fmt: skip
RESERVED = ("regression", "untranscribed", "joined", SEEN_SPEAKERS)


class RunData:
    def __init__(self, hparams: dict[str, Any], label_clips: Callable[..., list[Clip]], for_training: bool) -> None:
        self.hparams = {key: hparams[key] for key in SETTINGS}  # it is sent to the other processes
        models = [*map(hparams.get, STARTING_POINTS), *hparams["other_models"].values()]
        self.learned, self.caveats = Learned.of_models([*models, *as_list(hparams["evaluate"])])
        manifests = {part: hparams[f"{part}_csv"] for part in PARTS if hparams[f"{part}_csv"]}
        say(f"Reading {', '.join(manifests.values()) or hparams['corpus']}")
        corpus = read_corpus(manifests or hparams["corpus"], ReadOptions.of(hparams))
        self.clips = label_clips(hparams, corpus.clips, for_training)
        self.left_out, self.notes, self.untranscribed = list(corpus.left_out), corpus.notes, corpus.untranscribed
        self.fingerprints = {"corpus": corpus.fingerprint}
        self.standard = self._read_standard_english()
        further = self._read_further_tests().items()
        self.further_tests = {name: label_clips(hparams, clips, False) for name, clips in further}
        self.known = known = self._known(self.clips)
        split = _split(self.clips, hparams, for_training, known)
        self.folds = [
            Fold(
                fold.train,
                self._at_most(hparams["max_valid_clips"], fold.valid),
                self._at_most(hparams["max_test_clips"], self._unknown(fold.test, known, "the corpus's test part")),
            )
            for fold in split.folds
        ]
        if known and for_training:
            self.caveats.append(
                f"A model of this run has learned from {counted(len(known), 'clip')} of the corpus, or from their "
                "speakers, so none of those is tested."
            )
        self.caveats += split.notes
        self.left_out += split.left_out
        same_clips = self.learned.known(split.seen_speakers, by_speaker=False)
        if seen := [clip for clip in split.seen_speakers if clip.id not in same_clips]:
            self.further_tests[SEEN_SPEAKERS] = self._at_most(hparams["max_test_clips"], seen)

    @property
    def is_split_by_speaker(self) -> bool:
        return self.hparams["split_by"] != AS_GIVEN and count_speakers(self.clips) >= MIN_SPEAKERS

    @property
    def tested(self) -> list[Clip]:
        return [clip for number, fold in enumerate(self.folds, 1) for clip in self._in_fold(fold.test, number)]

    @property
    def standard_by_fold(self) -> list[Clip]:
        numbers = range(1, len(self.folds) + 1)
        return [clip for number in numbers for clip in self._in_fold(self.standard, number, f"/fold{number}")]

    @property
    def word_lists(self) -> WordLists | None:
        """For a corpus with language tags: the baseline's list, from each fold's training text."""
        if not all(map(has_tags, self.clips)):
            return None
        lists = {str(number): make_word_list(map(tagged_text, fold.train)) for number, fold in enumerate(self.folds, 1)}
        return lists if len(lists) > 1 else lists["1"]

    def _at_most(self, count: int, clips: list[Clip]) -> list[Clip]:
        """Spread over the speakers, and in their order."""
        if not 0 < count < len(clips):
            return clips
        chosen = {clip.id for clip in sample_across_speakers(clips, count, self.hparams["seed"])}
        return [clip for clip in clips if clip.id in chosen]

    def _in_fold(self, clips: list[Clip], number: int, suffix: str = "") -> list[Clip]:
        if len(self.folds) == 1:
            return clips
        return [replace(clip, id=clip.id + suffix, groups={"fold": str(number), **clip.groups}) for clip in clips]

    def _read_standard_english(self) -> list[Clip]:
        if (source := self.hparams["regression_corpus"]) is None:
            return []
        count = self.hparams["regression_clips"]
        try:
            clips = self._apart(source, self._read(source, "--regression_corpus", "regression_corpus", sample=count))
        except InputError as error:
            raise InputError(f"{error}\n--regression_corpus null skips the standard-English check.") from error
        return sample_across_speakers(clips, count, self.hparams["seed"])

    def _read_further_tests(self) -> dict[str, list[Clip]]:
        """By the name that their files get."""
        tests: dict[str, list[Clip]] = {}
        for source in as_list(self.hparams["test_corpora"]):
            path = Path(source).resolve()
            name = re.sub(r"[^\w-]+", "_", path.parent.name if path.stem.lower() == "metadata" else path.stem)
            if name.lower() in (*map(str.lower, tests), *RESERVED):
                raise InputError(f"The name '{name}' is taken, so {source} would overwrite results. Rename it.")
            brackets = as_list(self.hparams["spoken_brackets"])
            clips = self._read(source, "--test_corpora", f"test_corpora/{name}", spoken_brackets=brackets)
            tests[name] = self._apart(source, _test_part(clips))
        return tests

    def _read(self, source: str, option: str, name: str, **options: Any) -> list[Clip]:
        say(f"Reading {source}")
        shared = {key: self.hparams[key] for key in ("skip_problems", "language")}
        corpus = read_corpus(source, ReadOptions(own_split=False, **shared, **options), option)
        self.left_out += corpus.left_out
        self.fingerprints[name] = corpus.fingerprint
        return corpus.clips

    def _apart(self, source: str, clips: list[Clip]) -> list[Clip]:
        own = {(clip.wav, clip.segment) for clip in clips}
        if any((clip.wav, clip.segment) in own for clip in self.clips):
            raise InputError(f"{source} shares audio with the corpus that is trained on. Pass other recordings.")
        return self._unknown(clips, self._known(clips), source)

    def _known(self, clips: list[Clip]) -> set[str]:
        return self.learned.known(clips, self.hparams["split_by"] != AS_GIVEN, self.hparams["match_speaker_names"])

    def _unknown(self, clips: list[Clip], known: set[str], name: str) -> list[Clip]:
        """The clips that may be tested."""
        learned = [
            Omission(c.origin, c.id, "a model has learned from it or its speaker") for c in clips if c.id in known
        ]
        if learned and len(learned) == len(clips):
            raise InputError(
                f"A model of this run was trained on the {counted(len(clips), 'clip')} that would be tested in "
                f"{name}, or on their speakers. Add other speakers, or start from a model that was trained with "
                "--folds 1. If these speakers only share their names with its own, pass --match_speaker_names false."
            )
        self.left_out += learned
        return [clip for clip in clips if clip.id not in known]


def _split(clips: list[Clip], hparams: dict[str, Any], for_training: bool, known: set[str]) -> Split:
    """An evaluation tests the clips that a training on the corpus's own split would."""
    folds, seed, stratify_by, split_by = (hparams[key] for key in ("folds", "seed", "stratify_by", "split_by"))
    if for_training:
        return split_corpus(clips, folds, seed, stratify_by, split_by, known)
    if folds is None and (parts := own_parts(clips, seed, stratify_by, AS_GIVEN if split_by == AS_GIVEN else None)):
        return Split([Fold([], [], parts.test)], parts.seen_speakers, notes=parts.notes)
    return Split([Fold([], [], _test_part(clips))])


def _test_part(clips: list[Clip]) -> list[Clip]:
    """All of a corpus that has no split of its own."""
    part_of = own_split_names(clips)
    return [clip for clip in clips if not part_of or part_of(clip) == "test"]
