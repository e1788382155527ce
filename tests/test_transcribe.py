import csv
import io
import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
from conftest import write_csv
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from data_prep.audio import read_audio, stream_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.audio.pauses import cut_at_pauses, cut_stream
from speechbrain_ext.cli import main, options, transcribe
from speechbrain_ext.decoding.alignment import align, align_ctc
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.inference.outputs import FORMATS
from speechbrain_ext.models.int8 import Int8Linear
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.scoring import wer

TINY, SECOND = "openai/whisper-tiny", 16000


@pytest.fixture(scope="module")
def tiny():
    return Recognizer.from_hparams(TINY, {"device": "cpu"})


@pytest.fixture
def command(tiny, monkeypatch):
    monkeypatch.setattr(transcribe, "open_recognizer", lambda _: tiny)
    return lambda *arguments: main(["transcribe", *map(str, arguments), "--model", TINY])


@pytest.fixture
def folder(tmp_path, demo_clips):
    (tmp_path / "in").mkdir()
    for name, clip in zip("ab", demo_clips, strict=False):
        shutil.copy(clip.wav, tmp_path / "in" / f"{name}.opus")
    return tmp_path / "in"


def rows(path):
    return list(csv.reader(path.read_text("utf-8").splitlines()))


@pytest.mark.parametrize("beams", [1, 3])
def test_in_full_precision_it_writes_what_the_recipes_do(waves, beams):
    recognizer = Recognizer.from_hparams(TINY, precision="fp32", beam_size=beams)
    assert recognizer.transcribe_batch(waves[:2])[0] == Transcriber(beams)(load_whisper(TINY), waves[:2])


def test_a_clip_is_heard_the_same_alone_and_in_any_batch(tiny, waves):
    batch = [waves[0] * 0.01, *waves[1:]]
    alone = [next(tiny.transcribe([wave], words=True)) for wave in batch]
    assert all(transcript.words for transcript in alone)
    assert list(tiny.transcribe(batch[::-1], words=True)) == alone[::-1]


def test_a_padded_batch_is_taken_as_in_speechbrain(tiny, waves):
    padded = torch.nn.utils.rnn.pad_sequence(waves[:2], batch_first=True)
    texts, details = tiny.transcribe_batch(padded, torch.tensor([len(wave) / padded.shape[1] for wave in waves[:2]]))
    assert texts == tiny.transcribe_batch(waves[:2])[0]
    assert [detail.duration for detail in details] == [len(wave) / SECOND for wave in waves[:2]]


def test_silence_and_noise_give_no_text(tiny):
    white = np.random.default_rng(0).normal(0, 1, 6 * SECOND)
    hum = np.sin(np.arange(len(white)) * 2 * np.pi * 50 / SECOND)
    rumble = np.convolve(white, np.ones(40) / 40, "same")
    sounds = [
        0 * white,
        white * 1e-5,
        white * 0.01,
        white * 0.3,
        hum / 4,
        rumble,
        np.r_[0 * white, white / 9],
        white[:5],
    ]
    assert tiny.transcribe_batch(sounds)[0] == [""] * len(sounds)


def test_words_lie_where_they_were_said_in_a_long_recording(tiny, demo_clips):
    clips = demo_clips[:10]
    gaps = [np.zeros(SECOND * seconds, np.float32) for seconds in (2, 1, 1, 1, 1, 40, 1, 1, 1, 1)]
    parts = [part for gap, clip in zip(gaps, clips, strict=True) for part in (gap, read_audio(clip))]
    spans = np.cumsum([len(part) / SECOND for part in parts]).reshape(-1, 2)
    (heard,) = tiny.transcribe([iter(parts)], words=True)
    assert heard.duration == pytest.approx(spans[-1, 1])
    assert [word.text for word in heard.words] == heard.text.split()
    assert all(a.start <= a.end <= b.start for a, b in itertools.pairwise(heard.words))
    assert all(0 <= word.confidence <= 1 for word in heard.words)
    by_clip = [" ".join(w.text for w in heard.words if a - 0.2 <= w.start and w.end <= b + 0.2) for a, b in spans]
    references = [clip.text for clip in clips]
    assert wer(references, by_clip) <= wer(" ".join(references), heard.text) + 5
    assert len(heard.words) == pytest.approx(len(" ".join(references).split()), rel=0.15)


def test_recordings_are_read_only_as_their_turn_comes(tiny, waves, monkeypatch):
    monkeypatch.setattr(tiny.backend, "samples_at_once", 2 * len(waves[1]))
    endless = (waves[1] for _ in itertools.count())
    assert len({transcript.text for transcript in itertools.islice(tiny.transcribe(endless), 3)}) == 1


def test_the_language_can_be_named_or_detected(tiny, waves):
    english, detected, french = (next(tiny.transcribe(waves[2:3], language=name)) for name in ("English", "auto", "fr"))
    assert detected == english != french


@pytest.mark.parametrize("wave", [np.zeros((2, 99), np.float32), np.zeros(99, np.int16), np.full(99, np.nan)])
def test_samples_in_another_form_are_refused(tiny, wave):
    with pytest.raises(InputError, match="16 kHz"):
        tiny.transcribe_batch([wave])


def test_what_is_no_model_is_refused(tmp_path, random_whisper):
    for source, message in [(tmp_path, "holds no model"), (tmp_path / "gone", "no model at"), ("tiny", "no model at")]:
        with pytest.raises(InputError, match=message):
            Recognizer.from_hparams(source)
    with pytest.raises(InputError, match="not an accent model"):
        Recognizer.from_hparams(random_whisper, accent="north")
    copy = shutil.copytree(random_whisper, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:9999])
    with pytest.raises(InputError, match="damaged"):
        Recognizer.from_hparams(copy)
    (copy / "manyvoices.json").write_text('{"format_version": 2, "family": "whisper"}')
    with pytest.raises(InputError, match="newer"):
        Recognizer.from_hparams(copy)


def test_one_bad_file_is_reported_and_the_rest_are_done(command, tiny, folder, tmp_path, capsys):
    (folder / "0.wav").write_text("not audio")
    soundfile.write(folder / "aa.wav", np.r_[np.zeros(400_000), np.nan], SECOND, "FLOAT")
    with pytest.raises(SystemExit, match="3 recordings could not be read"):
        command(folder, tmp_path / "gone.mp3", "--output", tmp_path / "out.csv")
    reported = capsys.readouterr().err
    assert all(name in reported for name in ("0.wav", "aa.wav", "gone.mp3"))
    expected = [[name, tiny.transcribe_file(folder / f"{name}.opus")] for name in "ab"]
    assert rows(tmp_path / "out.csv") == [["ID", "text"], *expected]


def test_a_manifests_segments_keep_their_ids_and_their_place_in_the_file(command, waves, tmp_path, capsys):
    soundfile.write(tmp_path / "talk.wav", np.r_[np.zeros(5 * SECOND), waves[0]], SECOND)
    table = [
        ["ID", "File", "start", "end"],
        ["late", "talk.wav", 4.5, 5 + len(waves[0]) / SECOND],
        ["early", "talk.wav", 0, 4],
    ]
    command(write_csv(tmp_path / "list.csv", table, delimiter=";"), "--format", "json")
    late, early = json.loads(capsys.readouterr().out)
    assert (late["ID"], early["ID"], early["text"]) == ("late", "early", "")
    assert 4.8 < late["words"][0]["start"] < 5.4
    command(tmp_path / "list.csv", "--output", tmp_path / "grids", "--format", "TextGrid")
    grid = textgrid.openTextgrid(str(tmp_path / "grids" / "late.TextGrid"), includeEmptyIntervals=False)
    starts = [interval.start for interval in grid.getTier("words").entries]
    assert starts == pytest.approx([word["start"] for word in late["words"]], abs=0.02)


def test_files_of_one_name_stay_apart(command, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "other")
    command(folder / "a.opus", tmp_path / "other" / "a.opus", "--output", tmp_path / "subtitles", "--format", "srt")
    assert sorted(file.name for file in (tmp_path / "subtitles").iterdir()) == ["in_a.srt", "other_a.srt"]
    with pytest.raises(SystemExit, match="--output FOLDER --format srt"):
        command(folder, "--output", tmp_path / "all.srt")


def test_a_file_with_corrections_is_never_lost(command, folder):
    for name in ("a.eaf", "a.txt"):
        (folder / name).write_text("a week of work")
    for output in ([folder, "--format", "eaf"], [folder / "a.opus", "--format", "txt"]):
        with pytest.raises(SystemExit, match="would replace"):
            command(folder / "a.opus", "--output", *output)
    command(folder / "a.opus", "--output", folder)
    assert (folder / "a.eaf").read_text() == (folder / "a.txt.1.bak").read_text() == "a week of work"


def test_an_offset_or_opposite_channels_hide_no_speech(tiny, waves, tmp_path):
    soundfile.write(tmp_path / "opposite.wav", np.column_stack([waves[0], -waves[0]]), SECOND)
    assert all(
        len(heard.text.split()) > 3 for heard in tiny.transcribe([tmp_path / "opposite.wav", waves[0] / 90 + 0.1])
    )


def test_the_command_offers_every_format():
    assert set(transcribe.FORMAT_NAMES) == set(FORMATS)


@pytest.mark.slow
def test_the_command_starts_without_transformers(folder):
    script = "import sys; from speechbrain_ext.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = [sys.executable, "-c", script, "transcribe", folder, "--model", TINY]
    first, second, modules = subprocess.check_output(arguments, text=True).splitlines()
    assert (first[:2], second[:2]) == ("a\t", "b\t")
    assert options.__name__ in modules.split()
    assert not {"transformers", "speechbrain"} & set(modules.split())


@pytest.mark.parametrize(("name", "rate"), [("a.wav", 44100), ("a.flac", 8000), ("a.wav", 16000)])
def test_a_stream_holds_the_samples_of_the_whole_file(tmp_path, waves, name, rate):
    wave = soxr.resample(np.tile(waves[0].numpy(), 9), SECOND, rate)
    soundfile.write(path := tmp_path / name, np.column_stack([wave, wave / 2]), rate)
    for segment in (None, (rate, 20 * rate)):
        whole = read_audio(Clip("", path, "", segment=segment))
        for source in (path, io.BytesIO(path.read_bytes())):
            np.testing.assert_allclose(np.concatenate(list(stream_audio(source, segment))), whole, atol=1e-4)


@given(st.integers(1, 200_000), st.integers(500, 90_000))
def test_cuts_do_not_depend_on_the_blocks(length, block):
    wave = torch.rand(length, generator=torch.Generator().manual_seed(length))
    pieces = list(cut_stream(wave.split(block), 48_000))
    assert list(map(len, pieces)) == list(map(len, cut_at_pauses(wave, 48_000)))
    assert max(map(len, pieces)) <= 48_000
    assert torch.equal(torch.cat(pieces), wave)


@given(st.integers(1, 4), st.integers(4, 7), st.integers(0, 999))
def test_alignment_against_trying_every_division(states, frames, seed):
    scores = np.random.default_rng(seed).normal(size=(states, frames))
    divisions = ((0, *cuts, frames) for cuts in itertools.combinations(range(1, frames), states - 1))
    best = max(divisions, key=lambda edges: sum(scores[i, edges[i] : edges[i + 1]].sum() for i in range(states)))
    assert tuple(align(scores)) == best


def test_ctc_labels_get_their_frames_and_not_the_blanks():
    spans, peaks = align_ctc(np.log(np.eye(3)[[0, 1, 1, 0, 0, 2, 1, 0]] * 0.7 + 0.1), [1, 2, 1])
    assert spans.tolist() == [[1, 3], [5, 6], [6, 7]]
    assert np.exp(peaks) == pytest.approx(0.8)


def test_an_integer_layer_is_close_and_keeps_rows_apart():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 300), torch.randn(5, 64) * torch.logspace(-2, 2, 5)[:, None]
    outputs, exact = Int8Linear(layer)(inputs), layer(inputs)
    assert ((outputs - exact).norm(dim=1) < 0.02 * exact.norm(dim=1)).all()
    assert torch.equal(Int8Linear(layer)(inputs[:1]), outputs[:1])
