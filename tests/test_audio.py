import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from media import sweep, write_media

from data_prep.audio import AudioError, choose_recording, measure_audio, read_audio, stream_audio
from data_prep.audio_paths import find_audio
from data_prep.clips import Clip
from data_prep.container_ends import FileView
from data_prep.header_lengths import header_length
from data_prep.tracks import open_track

FORMATS = [
    ("a.wav", 44100, {"subtype": "PCM_24"}),
    ("a.WAV", 8000, {}),
    ("a.flac", 22050, {}),
    ("a.mp3", 44100, {}),
    ("a.ogg", 32000, {}),
    ("a.opus", 48000, {"format": "OGG", "subtype": "OPUS"}),
    ("a.opus", 16000, {"format": "OGG", "subtype": "OPUS"}),
    ("a.m4a", 44100, {}),
    *((f"a.{suffix}", 16000, {}) for suffix in ("aiff", "caf", "w64", "rf64", "au", "nist")),
]


def write_stereo(path, rate, options):
    """The sweep in one channel and silence in the other."""
    wave = np.stack([0 * sweep(rate), sweep(rate)])
    if path.suffix != ".m4a":
        soundfile.write(path, wave.T, rate, **options)
        return path
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(wave, "fltp", "stereo")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(("name", "rate", "options"), FORMATS)
def test_each_format_is_mixed_down_resampled_and_read_in_place(tmp_path, name, rate, options):
    path = write_stereo(tmp_path / name, rate, options)
    assert measure_audio(path) == pytest.approx((6 * rate, rate), rel=0.01)
    for start, stop in ((0, 1), (3, 5)):
        wave = read_audio(Clip("a", path, "", segment=(start * rate, stop * rate)))
        assert np.abs(wave - sweep(16000)[start * 16000 : stop * 16000] / 2).mean() < 0.02
    assert len(read_audio(Clip("a", path, ""))) == pytest.approx(6 * 16000, rel=0.01)


@pytest.mark.parametrize(("name", "rate", "options"), FORMATS)
def test_a_truncated_file_is_found(tmp_path, name, rate, options):
    path = write_stereo(tmp_path / name, rate, options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(AudioError, match=r"truncated|unreadable"):
        measure_audio(path)
    with pytest.raises(AudioError, match=r"truncated|unreadable"):
        list(stream_audio(io.BytesIO(path.read_bytes())))


def test_a_wav_written_to_a_stream_is_whole(tmp_path):
    data = bytearray(write_stereo(tmp_path / "a.wav", 8000, {}).read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert measure_audio(tmp_path / "a.wav") == (48000, 8000)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_an_mp3_is_read_to_its_end_whatever_its_header_says(tmp_path, rate):
    one = write_stereo(tmp_path / "a.mp3", rate, {}).read_bytes()
    assert measure_audio(tmp_path / "a.mp3") == (6 * rate, rate)
    for data, seconds in ((one + one, 12), (one.replace(b"Xing", bytes(4)), 6)):
        (path := tmp_path / "b.mp3").write_bytes(data)
        assert measure_audio(path)[0] == pytest.approx(seconds * rate, rel=0.06)
        assert len(read_audio(Clip("a", path, ""))) == pytest.approx(seconds * 16000, rel=0.06)


def read(path, segment=None):
    return read_audio(Clip("a", path, "", segment=segment))


def pitch(wave, second):
    """Of a fifth of a second around that time. The sweep's is 200 Hz, and 100 more with each second."""
    piece = wave[round((second - 0.1) * 16000) :][:3200]
    return int(np.abs(np.fft.rfft(piece, 16000)).argmax()) if np.abs(piece).max() > 0.05 else None


def near(hertz):
    return pytest.approx(hertz, abs=12)


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        *(("3gp", "aac"), ("ipod", "aac"), ("adts", "aac"), ("flv", "aac"), ("webm", "libopus"), ("ogg", "flac")),
        *(("mpegts", "ac3"), ("mpeg", "mp2"), ("avi", "libmp3lame"), ("caf", "alac"), ("asf", "wmav2")),
    ],
)
def test_a_container_is_known_by_its_content(tmp_path, format, codec):
    path = write_media(tmp_path / "a.wav", codec, [(0, sweep(48000))], rate=48000, format=format)
    assert measure_audio(path) == pytest.approx((6 * 48000, 48000), rel=0.02)
    assert len(read(path)) == pytest.approx(measure_audio(path)[0] / 3, abs=400)
    assert pitch(read(path), 5) == near(700)
    assert pitch(read(path, (3 * 48000, 4 * 48000)), 0.5) == near(550)


@pytest.mark.parametrize(
    ("format", "subtype", "error"),
    [
        *(("WAV", subtype, 1e-7) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW")),
        *(("WAV", subtype, 2e-3) for subtype in ("IMA_ADPCM", "MS_ADPCM")),
        *(("FLAC", "PCM_24", 1e-7), ("OGG", "VORBIS", 1e-5), ("OGG", "OPUS", 0.02)),
    ],
)
def test_start_and_stop_count_the_samples_that_libsndfile_counts(tmp_path, format, subtype, error):
    """Earlier releases wrote their manifests with it, and lhotse does."""
    soundfile.write(path := tmp_path / "a", np.tile(sweep(16000), 3), 16000, subtype, format=format)
    whole = soundfile.read(path, dtype="float32")[0]
    samples, rate = measure_audio(path)
    assert (rate, samples) == (16000, pytest.approx(len(whole), abs=1024 if "ADPCM" in subtype else 0))
    for start, stop in ((0, 999), (7, 20_001), (40_123, 50_000), (270_001, 288_000)):
        assert np.abs(read(path, (start, stop)) - whole[start:stop]).mean() < error


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libopus"), ("a.mp4", "aac"), ("a.ts", "mp2")])
def test_sound_that_starts_late_is_where_a_player_has_it(tmp_path, name, codec):
    path = write_media(tmp_path / name, codec, [(4, sweep(16000))], video_seconds=10)
    samples, rate = measure_audio(path)
    assert samples / rate == pytest.approx(10, abs=0.15)
    assert [pitch(read(path), second) for second in (3.5, 5, 9)] == [None, near(300), near(700)]
    assert [pitch(read(path, (s * rate, (s + 2) * rate)), 1.5) for s in (1, 3, 7)] == [None, near(250), near(650)]


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.mkv", "flac"), ("a.ts", "mp2")])
def test_a_gap_in_the_timestamps_is_silence(tmp_path, name, codec):
    first, second = np.split(sweep(16000), 2)
    path = write_media(tmp_path / name, codec, [(0, first), (9, second)])
    samples, rate = measure_audio(path)
    assert samples / rate == pytest.approx(12, abs=0.15)
    assert [pitch(read(path), second) for second in (2, 6, 11)] == [near(400), None, near(700)]
    assert [pitch(read(path, (s * rate, (s + 2) * rate)), 1.5) for s in (2, 5, 8, 10)] == [
        None,
        None,
        near(550),
        near(750),
    ]


def test_a_long_gap_takes_no_memory(tmp_path):
    path = write_media(tmp_path / "a.mkv", "flac", [(0, sweep(16000, 1)), (3600, sweep(16000, 1))])
    tracemalloc.start()
    seconds = sum(map(len, stream_audio(path))) / 16000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds == pytest.approx(3601, abs=0.1)
    assert peak < 10e6


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mp2"), ("a.opus", "libopus"), ("a.mp3", "libmp3lame")])
def test_files_that_were_joined_play_one_after_the_other(tmp_path, name, codec):
    parts = [(sweep(48000)[: 3 * 48000], 48000), (sweep(24000)[3 * 24000 :], 24000)]
    joined = b"".join(write_media(tmp_path / name, codec, [(0, w)], rate=r).read_bytes() for w, r in parts)
    (path := tmp_path / "joined").write_bytes(joined)
    samples, rate = measure_audio(path)
    assert samples / rate == pytest.approx(6, abs=0.2)
    assert [pitch(read(path), 5), pitch(read(path, (4 * rate, 6 * rate)), 1)] == [near(695)] * 2


@pytest.mark.parametrize("codec", ["libopus", "flac"])
def test_an_ogg_file_that_was_cut_from_a_broadcast_starts_at_0(tmp_path, codec):
    path = write_media(tmp_path / "a.ogg", codec, [(900, sweep(16000))])
    assert measure_audio(path) == (6 * 16000, 16000)
    assert [pitch(read(path), 5), pitch(read(path, (4 * 16000, 6 * 16000)), 1)] == [near(700)] * 2


@pytest.mark.parametrize(("default", "hertz"), [(0, None), (1, near(300))])
def test_the_default_track_is_read(tmp_path, default, hertz):
    path = write_media(tmp_path / "a.mkv", "flac", [(0, 0 * sweep(16000))], [(0, sweep(16000))], default=default)
    assert pitch(read(path), 1) == hertz


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.avi", "mp2")])
def test_half_of_a_video_container_is_found(tmp_path, name, codec):
    path = write_media(tmp_path / name, codec, [(0, sweep(16000))])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="truncated"):
        measure_audio(path)


def test_a_browsers_recording_states_no_size_and_is_whole(tmp_path):
    path = write_media(tmp_path / "a.webm", "libopus", [(0, sweep(16000))], options={"live": "1"})
    assert measure_audio(path) == (6 * 48000, 48000)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg"])
def test_a_copy_that_stopped_in_a_file_of_full_size_is_found(tmp_path, name):
    data = write_stereo(path := tmp_path / name, 16000, {}).read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))
    with pytest.raises(AudioError, match="truncated"):
        measure_audio(path)


def test_a_hole_in_a_flac_is_not_passed_off_as_silence(tmp_path):
    data = bytearray(write_stereo(path := tmp_path / "a.flac", 16000, {}).read_bytes())
    data[len(data) // 2 : len(data) * 3 // 4] = bytes(len(data) * 3 // 4 - len(data) // 2)
    with pytest.raises(AudioError, match="unreadable"):
        list(stream_audio(io.BytesIO(data)))
    assert measure_audio(path) == (6 * 16000, 16000)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.opus", "libopus"), ("a.mp3", "libmp3lame")],
)
def test_trailing_zeros_are_not_searched_for_sound(tmp_path, name, codec):
    class Counting(io.BytesIO):
        reads = 0

        def read(self, count):
            self.reads += 1
            return super().read(count)

    path = write_media(tmp_path / name, codec, [(0, sweep(16000, 2))])
    upload = Counting(path.read_bytes() + bytes(20 * 1024**2))
    assert sum(map(len, stream_audio(upload))) == pytest.approx(len(read(path)), abs=1600)
    assert upload.reads < 150


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile private.wav\n", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nprivate.wav\n"],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    write_stereo(tmp_path / "private.wav", 16000, {})
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(AudioError, match="unreadable"):
        measure_audio(tmp_path / "list.m3u8")


def test_the_best_of_a_recordings_namesakes_is_chosen_by_content(tmp_path):
    (tmp_path / "talk.txt").write_text("words")
    assert choose_recording([tmp_path / "talk.txt"]) is None
    for name, codec, options in [
        ("talk.MTS", "mp2", {"format": "mpegts", "video_seconds": 1}),
        ("talk.m4a", "aac", {}),
        ("talk.rec", "pcm_s16le", {"format": "wav"}),
    ]:
        best = write_media(tmp_path / name, codec, [(0, sweep(16000, 1))], **options)
        assert choose_recording(list(tmp_path.iterdir())) == best
    assert find_audio(str(tmp_path), "talk") == best


@settings(max_examples=60)
@given(
    st.sampled_from(
        [
            ("FLAC", "PCM_16"),
            ("FLAC", "PCM_24"),
            ("WAV", "PCM_U8"),
            ("WAV", "FLOAT"),
            ("WAVEX", "PCM_24"),
            ("OGG", "OPUS"),
        ]
    ),
    st.integers(1, 20_000) | st.sampled_from([4096, 4097, 600_000]),
    st.integers(1, 3),
    st.integers(2, 9000),
)
def test_a_header_gives_the_length_that_ffmpeg_does_and_none_for_a_cut_file(kind, samples, channels, lost):
    samples = min(samples, 50_000) if "OPUS" in kind else samples  # it is slow to encode
    noise = np.random.default_rng(samples).normal(0, 0.1, (samples, channels))
    soundfile.write(file := io.BytesIO(), noise, 24000, kind[1], format=kind[0])
    with open_track(file) as track:
        assert header_length(FileView(file)) == (track.measure(), track.rate) == (samples, 24000)
    assert header_length(FileView(io.BytesIO(file.getvalue()[:-lost]))) is None
