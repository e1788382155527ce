from pathlib import Path

import pytest
from conftest import make_folds

from data_prep.clips import Clip
from data_prep.corpus import DEMO_FOLDER
from data_prep.errors import InputError


def clips_of(speakers, each=3, **groups):
    return [
        Clip(f"{n}-{i}", Path(), "hi", speaker, {name: values[n] for name, values in groups.items()})
        for n, speaker in enumerate(speakers)
        for i in range(each)
    ]


@pytest.mark.parametrize("speakers", [3, 4, 5, 9, 40])
def test_folds_share_no_speaker_and_test_each_clip_once(speakers):
    clips = clips_of(list(map(str, range(speakers))), site="abcde" * 8)
    folds = make_folds(clips, None, 11, "site")
    assert len(folds) == min(5, speakers) and folds == make_folds(clips, None, 11, "site")
    assert sorted(clip.id for fold in folds for clip in fold.test) == sorted(clip.id for clip in clips)
    for fold in folds:
        parts = [{clip.speaker for clip in part} for part in (fold.train, fold.valid, fold.test)]
        assert all(parts) and sum(map(len, parts)) == speakers
    assert make_folds(clips, 1, 11, "site") == folds[:1]


def test_without_speakers_the_clips_are_split():
    (fold,) = make_folds(clips_of([""] * 10), 1, 11)
    assert (len(fold.train), len(fold.valid), len(fold.test)) == (21, 3, 6)


def test_an_own_split_is_used_unless_folds_are_given():
    clips = clips_of("abcdef", split=["Train"] * 5 + ["test"])
    (fold,) = make_folds(clips, None, 11)
    assert {clip.speaker for clip in fold.test} == {"f"} and fold.valid
    assert len(make_folds(clips, 3, 11)) == 3
    with pytest.raises(InputError, match="too few"):
        make_folds(clips, 7, 11)


def test_the_demo_is_small_and_tests_new_voices_and_sentences(demo_clips):
    assert sum(file.stat().st_size for file in DEMO_FOLDER.rglob("*.*")) < 3_000_000
    (fold,) = make_folds(demo_clips, None, 11)
    for trait in (lambda clip: clip.text, lambda clip: clip.speaker.split("_")[1]):
        assert not set(map(trait, fold.train + fold.valid)) & set(map(trait, fold.test))


def test_with_no_test_part_the_validation_part_is_tested():
    (fold,) = make_folds(clips_of("abcd", split=["train", "train", "train", "dev-clean"]), None, 11)
    assert {clip.speaker for clip in fold.test} == {"d"} and fold.valid


@pytest.mark.parametrize("speakers", [[""] * 24, [str(n // 2) for n in range(24)]])
def test_split_by_keeps_chapters_and_speakers_whole(speakers):
    clips = clips_of(speakers, chapter=[str(n // 3) for n in range(24)])
    for fold in make_folds(clips, 3, 11, split_by="Chapter"):
        for trait in (lambda clip: clip.groups["chapter"], lambda clip: clip.speaker or clip.id):
            parts = [set(map(trait, part)) for part in (fold.train, fold.valid, fold.test)]
            assert all(parts) and sum(map(len, parts)) == len(set(map(trait, clips)))
    with pytest.raises(InputError, match="no column 'town'"):
        make_folds(clips, 3, 11, split_by="town")


def test_without_speakers_a_recording_stays_in_one_part():
    clips = [Clip(str(n), Path(f"{n % 5}.wav"), "hi") for n in range(20)]
    for fold in make_folds(clips, None, 11):
        assert not {clip.wav for clip in fold.train + fold.valid} & {clip.wav for clip in fold.test}
