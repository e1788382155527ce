"""No speech is lost or invented: levelling, windows, speech that no word covers, and other languages."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from conftest import write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.audio import read_audio
from speechbrain_ext.audio import vad
from speechbrain_ext.audio.levelling import levelled
from speechbrain_ext.audio.pauses import cut_into_utterances
from speechbrain_ext.audio.windows import Window, Windowing, map_windows
from speechbrain_ext.decoding.languages import are_foreign, choose_language, doubt_of, foreignness
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.inference.coverage import NO_WORDS, decode_covering
from speechbrain_ext.models.backend import Piece, TokenTimes
from speechbrain_ext.scoring import wer
from speechbrain_ext.storage.folder import SavedModel

SECOND = 16000


@pytest.fixture(scope="module")
def tiny():
    return Recognizer.from_hparams("openai/whisper-tiny", {"device": "cpu"})


@pytest.fixture(scope="module")
def turns(demo_clips):
    return [torch.from_numpy(read_audio(clip)) for clip in demo_clips[:6]]


def level(wave):
    return 20 * float(wave.square().mean().sqrt().log10())


@pytest.mark.parametrize("decibels", [20, 30])
def test_a_quiet_speaker_is_raised_and_transcribed(tiny, turns, decibels):
    even = torch.cat(turns)
    uneven = torch.cat([turn * 10 ** (-decibels / 20 * (number % 2)) for number, turn in enumerate(turns)])
    for raised, turn in zip(levelled(uneven).split(list(map(len, turns))), turns, strict=True):
        assert -8 < level(raised) - level(turn) < 3
    with_both, with_quiet = tiny.transcribe_batch([even, uneven])[0]
    assert len(with_quiet.split()) >= 0.9 * len(with_both.split())


def test_even_speech_and_its_pauses_are_left_alone(turns):
    noise = 0.002 * torch.randn(3 * SECOND, generator=torch.Generator().manual_seed(0))
    for wave in (
        torch.cat(turns),
        torch.cat([turns[0], noise, turns[1]]),
        torch.cat([turns[0], torch.zeros(80 * SECOND)]),
    ):
        assert levelled(wave) is wave


@settings(max_examples=40)
@given(st.integers(1, 60 * SECOND), st.integers(3 * SECOND, 30 * SECOND))
def test_utterances_fit_and_are_the_whole_wave(length, longest):
    wave = torch.rand(length, generator=torch.Generator().manual_seed(length))
    pieces = cut_into_utterances(wave, longest)
    assert torch.equal(torch.cat(pieces), wave)
    assert all(min(length, 0.9 * SECOND) <= len(piece) <= longest for piece in pieces)


def test_a_long_pause_is_preferred_to_a_short_one():
    wave = torch.randn(12 * SECOND, generator=torch.Generator().manual_seed(0))
    wave[6 * SECOND : int(6.2 * SECOND)] = 0
    wave[8 * SECOND : 9 * SECOND] *= 0.02
    first, _ = cut_into_utterances(wave, 10 * SECOND)
    assert 8.2 < len(first) / SECOND < 8.8


@pytest.mark.parametrize(
    ("language", "facts", "seconds"),
    [
        (None, {}, 20),
        ("qu", {}, 8),
        ("qu", {"clip_seconds": 13.0}, 13),
        ("qu", {"clip_seconds": 2}, 8),
        ("sw", {"clip_seconds": 55}, 30),
    ],
)
def test_windows_suit_what_the_model_learned(turns, language, facts, seconds):
    windowing = Windowing.of(SavedModel(Path(), "whisper", "", language, "", "", facts).clip_seconds, 30 * SECOND)
    lengths = [len(window) / SECOND for section in windowing.sections(turns * 8) for window in section]
    assert seconds / 2 < max(lengths) <= seconds
    assert sum(lengths) == pytest.approx(8 * sum(map(len, turns)) / SECOND)


@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=4), max_size=5), st.integers(1, 4))
def test_every_window_reaches_one_batch_and_its_output_its_recording(recordings, most):
    def compute(batch):
        assert len(batch) <= most and sum(len(window.wave) for window in batch) <= 12
        return [(window.recording, window.start) for window in batch]

    found = map_windows(compute, (map(torch.zeros, lengths) for lengths in recordings), most, 12)
    assert list(found) == [[(n, sum(own[:i])) for i in range(len(own))] for n, own in enumerate(recordings)]


def test_an_older_model_takes_its_windows_from_its_runs_manifests(tmp_path):
    saved = SavedModel(tmp_path / "model", "ctc", "", "sw", "", "")
    assert Windowing.of(saved.clip_seconds, 60 * SECOND).longest_window == 20 * SECOND
    write_files(tmp_path, {"manifests/fold1/train.csv": "ID,duration\n" + "a,12.0\n" * 99 + "b,50\n"})
    assert Windowing.of(saved.clip_seconds, 60 * SECOND) == Windowing(12 * SECOND, 18 * SECOND)


def skipping(deaf_from, deaf_to, also_alone):
    """A model that writes a word for each half second, but none for one stretch within a longer window."""

    def listen(windows):
        pieces = []
        for window in windows:
            start, seconds = window.start / SECOND, len(window.wave) / SECOND
            is_deaf = also_alone or seconds > deaf_to - deaf_from + 2
            times = [t for t in np.arange(0, seconds, 0.5) if not (is_deaf and deaf_from <= start + t < deaf_to)]
            spans = TokenTimes(np.column_stack([times, times]), np.zeros(len(times)))
            pieces.append([Piece(window, " ".join(["word"] * len(times)), spans)])
        return pieces

    return listen


@pytest.mark.parametrize("stretch", [(0, 4), (4, 8), (8, 12)])
def test_skipped_speech_is_decoded_again_and_named_if_it_stays_empty(turns, stretch):
    window = Window(torch.cat(turns)[: 12 * SECOND], 0)
    (recovered,) = decode_covering(skipping(*stretch, also_alone=False), [window])
    assert sum(len(piece.text.split()) for piece in recovered) >= 22
    assert not any(piece.gaps for piece in recovered)
    (lost,) = decode_covering(skipping(*stretch, also_alone=True), [window])
    (gap,) = [gap for piece in lost for gap in piece.gaps]
    assert (gap.start, gap.end) == pytest.approx(stretch, abs=1)


def test_a_second_try_that_loses_other_speech_leaves_the_first_gap_named(turns):
    tries = iter([skipping(8, 12, also_alone=True), skipping(0, 4, also_alone=True)])
    ((piece,),) = decode_covering(lambda windows: next(tries)(windows), [Window(torch.cat(turns)[: 12 * SECOND], 0)])
    assert [round(gap.start) for gap in piece.gaps] == [8]


def test_a_pause_is_not_decoded_again(turns):
    calls, listen = [], skipping(3, 8, also_alone=True)
    wave = torch.cat([turns[0][: 3 * SECOND], torch.zeros(8 * SECOND - len(turns[0][: 3 * SECOND])), turns[1]])
    ((piece,),) = decode_covering(lambda windows: calls.append(windows) or listen(windows), [Window(wave, 0)])
    assert len(calls) == 1 and not piece.gaps


def test_speech_with_no_text_at_all_is_a_gap_and_a_warning(tiny, turns, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny.backend, "decode", lambda windows, **_: [[Piece(window, "")] for window in windows])
    soundfile.write(path := tmp_path / "talk.wav", np.r_[np.zeros(25 * SECOND), turns[0], np.zeros(9 * SECOND)], SECOND)
    (gap,) = next(tiny.transcribe([path])).gaps
    assert (gap.start, gap.end) == pytest.approx((25, 25 + len(turns[0]) / SECOND), abs=0.6)
    with pytest.warns(UserWarning, match=r"talk\.wav: no words for 0:25\.\d to"):
        assert tiny.transcribe_file(path) == ""


@pytest.mark.parametrize(
    ("frames", "is_speech"),
    [([0.9] * 3 + [0.5] * 30 + [0] * 400, False), ([0.9] * 6 + [0] * 400, True), ([0.5] * 10 + [0] * 20, True)],
    ids=["music", "one word", "a whisper"],
)
def test_a_moment_that_sounds_like_speech_is_not_enough(monkeypatch, frames, is_speech):
    monkeypatch.setattr(vad, "speech_probabilities", lambda wave: np.array(frames[: len(wave) // vad.FRAME]))
    assert vad.has_speech(torch.zeros(len(frames) * vad.FRAME)) == is_speech


def test_a_few_doubtful_words_are_not_foreign_and_a_passage_is():
    windows = [(9, 1), (9, 0), (9, 1), (9, -2), (9, 1), (2, 0), (9, 1), (9, 0), (10, 4), (2, -6)]
    assert list(are_foreign(windows)) == [False] * 4 + [True] * 3 + [False, True, False]


def test_the_detector_alone_never_makes_speech_foreign():
    certainly_not_english = {"en": -30.0, "sw": 0.0}
    assert foreignness(doubt_of(certainly_not_english, is_english=True), [7], [-0.2]) < 0
    assert foreignness(doubt_of(certainly_not_english, is_english=True), [7, 8, 7, 8, 7, 8], [-1, -1, -1, 0, 0, 0]) > 0
    assert doubt_of(certainly_not_english, is_english=False) is None
    assert doubt_of({"en": 0.0}, is_english=False) > 0


def test_the_language_changes_only_on_clear_evidence():
    assert choose_language({"en": -2.0, "zh": -0.2}, "en") == "en"
    assert choose_language({"en": -6.0, "sw": -0.1}, "en") == choose_language({"en": -2.0, "sw": -0.2}, None) == "sw"


@pytest.mark.parametrize("beams", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_each_window_is_judged_for_its_language(tiny, turns, monkeypatch, beams):
    """Speech that is played backwards stands for another language. The detector's answer for it is scripted."""
    wave, detect = torch.cat([*turns[:3], torch.zeros(20 * SECOND), torch.cat(turns).flip(0)]), tiny.backend._detect
    monkeypatch.setattr(tiny.backend, "transcriber", Transcriber(beams))
    english = tiny.transcribe_batch([torch.cat(turns[:3])])[0][0]

    def scripted(start, windows):
        found = zip(windows, detect(start, windows), strict=True)
        return [{"en": -12.0, "sw": 0.0} if (w.start + len(w.wave)) / SECOND > 30 else own for w, own in found]

    monkeypatch.setattr(tiny.backend, "_detect", scripted)
    assumed, named, detected = (next(tiny.transcribe([wave], True, language)) for language in (None, "en", "auto"))
    (gap,) = assumed.gaps
    assert "another language" in gap.reason and gap.end == pytest.approx(assumed.duration, abs=0.01)
    assert wer(english, assumed.text) < 30 and assumed.words[-1].end < 15
    assert all(gap.reason == NO_WORDS for gap in named.gaps)
    assert named.words[-1].end > 30 and named.languages == ("en",)
    assert set(detected.languages) == {"en", "sw"}
