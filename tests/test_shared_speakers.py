"""A corpus whose own split has the same speakers on both sides."""

from pathlib import Path

import pytest
from conftest import WHISPER, read, run_experiment, write_csv, write_noise
from hypothesis import given
from hypothesis import strategies as st

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.prepare import SplitOptions, prepare
from data_prep.splits import split_corpus


def clips_of(**speakers_by_part):
    pairs = [(part, speaker) for part, speakers in speakers_by_part.items() for speaker in speakers]
    return [Clip(str(n), Path(), "hi", speaker, {"split": part}) for n, (part, speaker) in enumerate(pairs)]


def speakers(clips):
    return "".join(sorted({clip.speaker for clip in clips}))


def test_a_few_shared_speakers_are_left_out_of_training_and_the_test_stays_whole():
    split = split_corpus(clips_of(train="abcdex", dev="fy", test="xyz"), None, 11)
    assert [speakers(part) for part in vars(split.folds[0]).values()] == ["abcde", "f", "xyz"]
    assert [omission.reason for omission in split.left_out] == ["speaker is tested"] * 2
    assert "has 2 of the 3 test speakers too" in split.notes[0] and not split.seen_speakers


def test_enough_unseen_test_speakers_lead_and_training_stays_whole():
    split = split_corpus(clips_of(train="abc", dev="a", test="abvwxyz"), None, 11)
    assert [speakers(part) for part in (*vars(split.folds[0]).values(), split.seen_speakers)] == [
        "abc", "a", "vwxyz", "ab"
    ]  # fmt: skip


@given(*[st.text("abcdefgh", min_size=least, max_size=12) for least in (0, 0, 1)])
def test_no_tested_speaker_or_test_clip_is_trained_on_and_no_clip_is_lost(train, dev, test):
    clips = clips_of(train=f"abcd{train}", dev=dev, test=test)
    split = split_corpus(clips, None, 11)
    (fold,) = split.folds
    assert all(vars(fold).values()) and not set(speakers(fold.test)) & set(speakers(fold.train + fold.valid))
    assert "test" not in {clip.groups["split"] for clip in fold.train + fold.valid}
    assert set(speakers(split.seen_speakers)) <= set(speakers(fold.train + fold.valid))
    placed = [*fold.train, *fold.valid, *fold.test, *split.seen_speakers, *split.left_out]
    assert sorted(entry.id for entry in placed) == sorted(clip.id for clip in clips)


@pytest.fixture
def by_clip(tmp_path):
    parts = ["train", "train", "dev", "test"]
    rows = [(write_noise(tmp_path / "c" / f"{n}.wav").name, "hi", f"s{n // 4}", parts[n % 4]) for n in range(40)]
    return write_csv(tmp_path / "c" / "metadata.csv", [("file", "text", "speaker", "split"), *rows])


def test_a_split_by_clip_is_prepared_as_a_recipe_would_use_it(by_clip, tmp_path):
    printed = "\n".join(prepare(by_clip, tmp_path / "out"))
    assert "test: 8 clips, 0.1 min, 2 speakers" in printed and "seen_speakers: 8 clips" in printed
    direct, prepared = (split_corpus(read(source), None, 11) for source in (by_clip, tmp_path / "out"))
    ids = [[[c.id for c in part] for part in (*vars(s.folds[0]).values(), s.seen_speakers)] for s in (direct, prepared)]
    assert ids[0] == ids[1] and list(map(len, ids[0])) == [16, 8, 8, 8]


def test_the_own_split_can_be_had_and_is_named_for_what_it_is(by_clip, tmp_path):
    printed = "\n".join(prepare(by_clip, tmp_path / "out", split=SplitOptions(split_by="own")))
    assert "test: 10 clips, 0.2 min, 10 speakers" in printed and "for voices that the model knows" in printed
    with pytest.raises(InputError, match="--folds makes a new one"):
        split_corpus(read(by_clip), 2, 11, split_by="own")


@pytest.mark.slow
def test_a_recipe_leads_with_unseen_speakers_and_an_evaluation_tests_the_same(by_clip, toy_options, tmp_path):
    options = toy_options["CORAAL/whisper"] | {"corpus": by_clip, "max_steps": 1}
    run_experiment(WHISPER, "demo", **options, output_folder=tmp_path / "run")
    results = run_experiment(WHISPER, "demo", **options, evaluate=tmp_path / "run/model", output_folder=tmp_path / "e")
    assert (results["speakers"], results["tests"]["seen_speakers"]["speakers"]) == (2, 8)
    assert any("2 speakers kept out of training" in note for note in results["notes"])
