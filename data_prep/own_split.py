"""A corpus's own split, and what becomes of it where its test speakers are trained on too."""

from collections.abc import Callable
from dataclasses import dataclass, field

from data_prep.clips import Clip, Omission
from data_prep.counting import counted

SEEN_SPEAKERS = "seen_speakers"
"""The part, and the further test, that holds the corpus's test clips whose speakers are trained on."""
AS_GIVEN = "own"
"""As `--split_by`, it keeps the split as it is."""
# The share of training clips that is given up to keep the corpus's test part whole.
AFFORDABLE_SHARE = 0.2
# It takes five speakers to judge a result.
ENOUGH_SPEAKERS = 5


@dataclass(frozen=True)
class Parts:
    train: list[Clip]
    valid: list[Clip]
    test: list[Clip]
    seen_speakers: list[Clip] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def shared_speakers(self) -> set[str]:
        return _speakers(self.test) & _speakers([*self.train, *self.valid])


def as_given(parts: Parts) -> Parts:
    """With a note on what its scores mean."""
    note = (
        f"This is the corpus's own split, and {_sharing(parts)}. So its scores are for voices that the model knows, "
        f"and new voices may do worse. Without --split_by {AS_GIVEN}, only unseen speakers are tested."
    )
    return Parts(parts.train, parts.valid, parts.test, parts.seen_speakers, notes=[note])


def with_unseen_test(parts: Parts, draw_speakers: Callable[[], set[str]]) -> Parts:
    """As near to the corpus's split as can be. No clip of its test part is ever trained on."""
    tested, learned = _speakers(parts.test), [*parts.train, *parts.valid]
    opening = f"In the corpus's own split, {_sharing(parts)}."
    closing = f"--split_by {AS_GIVEN} keeps the split as it is."
    train, valid = _without(tested, parts.train), _without(tested, parts.valid)
    if len(train) >= (1 - AFFORDABLE_SHARE) * len(parts.train):
        left_out = [
            Omission(clip.origin, clip.id, "speaker is tested", f"'{clip.speaker}' is in the test part too.")
            for clip in learned
            if clip.speaker in tested
        ]
        done = f"So that only unseen speakers are tested, {counted(len(left_out), 'clip')} of theirs"
        note = f"{opening} {done} {'is' if len(left_out) == 1 else 'are'} left out of those parts. {closing}"
        return Parts(train, valid, parts.test, parts.seen_speakers, left_out, [note])
    unseen = tested - parts.shared_speakers
    if len(unseen) < ENOUGH_SPEAKERS:
        unseen |= draw_speakers()
    test = [clip for clip in [*learned, *parts.test, *parts.seen_speakers] if clip.speaker in unseen]
    seen = _without(unseen, [*parts.test, *parts.seen_speakers])
    done = f"So the main test is all the speech of {counted(len(_speakers(test)), 'speaker')} kept out of training."
    apart = f" The rest of the corpus's test part ({counted(len(seen), 'clip')}) is kept apart, as '{SEEN_SPEAKERS}'."
    note = f"{opening} {done}{apart if seen else ''} {closing}"
    return Parts(_without(unseen, parts.train), _without(unseen, parts.valid), test, seen, notes=[note])


def _sharing(parts: Parts) -> str:
    shared, tested = len(parts.shared_speakers), len(_speakers(parts.test))
    return f"the training or validation part has {shared:,} of the {counted(tested, 'test speaker')} too"


def _speakers(clips: list[Clip]) -> set[str]:
    return {clip.speaker for clip in clips}


def _without(speakers: set[str], clips: list[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.speaker not in speakers]
