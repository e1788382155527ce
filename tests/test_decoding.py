from dataclasses import replace

import pytest
import torch
from conftest import read_waves
from hypothesis import given
from hypothesis import strategies as st

from speechbrain_ext.audio.pauses import cut_at_pauses
from speechbrain_ext.decoding.loops import final_repeat, without_loop
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.scoring import wer

SECOND = 16000


@pytest.fixture(scope="module")
def tiny():
    return load_whisper("openai/whisper-tiny")


@pytest.mark.parametrize(("beams", "limit"), [(1, 40), (1, 6), (3, 40), (2, 6)])
def test_exact_mode_equals_generate(waves, beams, limit):
    whisper = load_whisper("openai/whisper-tiny", fold_padding=False)
    features = whisper.processor([wave.numpy() for wave in waves], sampling_rate=SECOND, return_tensors="pt")
    tokens = whisper.model.generate(**features, language="en", num_beams=beams, max_new_tokens=limit)
    expected = [text.strip() for text in whisper.processor.batch_decode(tokens, skip_special_tokens=True)]
    assert all(expected)
    assert Transcriber(beams, loop_guard=False, max_new_tokens=limit)(whisper, waves) == expected


@pytest.mark.parametrize("beams", [1, 3])
def test_a_transcript_does_not_depend_on_its_batch(tiny, waves, beams):
    batch = [waves[0] * 0.001, *waves[1:], waves[0] * 30]
    transcribe = Transcriber(beams)
    alone = [transcribe(tiny, [wave])[0] for wave in batch]
    assert transcribe(tiny, batch) == alone
    assert transcribe(tiny, batch[::-1]) == alone[::-1]


def test_a_clip_over_30_seconds_is_decoded_whole(tiny, demo_clips):
    waves = read_waves(demo_clips[:16])
    long = torch.cat([torch.cat([wave, torch.zeros(SECOND // 3)]) for wave in waves])
    assert len(long) > 45 * SECOND
    reference = " ".join(clip.text for clip in demo_clips[:16])
    (whole,) = Transcriber()(tiny, [long])
    assert wer(reference, whole) < wer(reference, " ".join(Transcriber()(tiny, waves))) + 10
    assert len(whole.split()) > 0.9 * len(reference.split())


@pytest.mark.parametrize("seconds", [1, 30, 30.01, 61, 200])
def test_cuts_fall_in_pauses_and_lose_nothing(seconds):
    wave = torch.randn(int(seconds * SECOND))
    for start in range(6 * SECOND, len(wave), 7 * SECOND):
        wave[start : start + SECOND // 4] = 0
    pieces = cut_at_pauses(wave, 30 * SECOND)
    assert torch.equal(torch.cat(pieces), wave)
    assert all(len(piece) <= 30 * SECOND for piece in pieces)
    assert all(piece[0] == 0 and len(piece) >= 5 * SECOND for piece in pieces[1:])


class Scripted:
    """A decoder that writes the tokens it is given for each clip."""

    def __init__(self, scripts):
        self.scripts, self.written = scripts, 0

    def step(self, tokens):
        scores = torch.zeros(len(tokens), 51865)
        for row, script in enumerate(self.scripts):
            scores[row, script[min(self.written, len(script) - 1)]] = 50
        self.written += 1
        return scores

    def keep(self, clips, rows):
        self.scripts = [self.scripts[row] for row in rows]


@pytest.fixture
def scripted(random_whisper):
    def transcribe(script, seconds, transcriber):
        whisper = load_whisper(random_whisper)
        whisper.start_decoding = lambda batch: Scripted(
            [whisper.vocabulary.encode(script(len(w) / SECOND)) for w in batch]
        )
        return replace(transcriber, skip_silence=False)(whisper, [torch.randn(seconds * SECOND)])[0]

    return transcribe


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" He said" + " no" * 500, "He said no"),
        (" I went" + " to the store and" * 200, "I went to the store and"),
        (" no no no no", "no no no no"),
        (" No" + ", no" * 9 + ".", "No" + ", no" * 9 + "."),
        (" I said come on come on come on come on", "I said come on come on come on come on"),
    ],
)
def test_loops_are_broken_and_real_repeats_stay(scripted, beams, written, expected):
    assert scripted(lambda seconds: written, 3, Transcriber(beams)) == expected


def test_a_beam_that_varies_its_loop_gives_way_to_greedy_search(tiny, waves, monkeypatch):
    varied = tiny.vocabulary.encode(" I have it." * 4 + " I had it." + " I have it." * 2)
    honest = tiny.vocabulary.encode(" What the beam heard.")
    monkeypatch.setattr("speechbrain_ext.decoding.transcriber.beam_search", lambda *_: [[honest], [varied]])
    assert Transcriber(3)(tiny, waves[:2]) == ["What the beam heard.", *Transcriber()(tiny, waves[1:2])]


def test_without_the_guard_a_loop_runs_to_the_limit(scripted):
    unguarded = Transcriber(loop_guard=False, max_new_tokens=128)
    assert scripted(lambda seconds: " no" * 500, 20, unguarded).split() == ["no"] * 128
    assert scripted(lambda seconds: " no" * 500, 5, replace(unguarded, loop_guard=True)) == "no"


@pytest.mark.parametrize("stuck", [" no" * 500, " ".join(map(str, range(500)))], ids=["loop", "too many tokens"])
def test_a_long_window_that_does_not_end_is_decoded_again_in_halves(scripted, stuck):
    assert scripted(lambda seconds: stuck if seconds == 20 else " half", 20, Transcriber()) == "half half"


@given(st.lists(st.integers(0, 2), max_size=20))
def test_final_repeat_against_a_slow_search(tokens):
    spans = [
        span
        for period in range(1, len(tokens) + 1)
        for span in range(3 * period, len(tokens) + 1)
        if tokens[-span:][:-period] == tokens[-span:][period:]
    ]
    repeat = final_repeat(tokens)
    assert (repeat.span if repeat else 0) == max(spans, default=0)
    assert tokens[: len(without_loop(tokens))] == without_loop(tokens)
