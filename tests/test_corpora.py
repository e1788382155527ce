import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import write_csv, write_noise

from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.corpus import DEMO_FOLDER, read_corpus
from data_prep.errors import InputError
from data_prep.manifest import write_manifest
from data_prep.readers import hub
from data_prep.splits import make_folds, sample_across_speakers

AWKWARD = ["It cost $5, {noise}", 'she said "no"\nand left', "NA", "007", "=1+1", "'=x", "- ọkọ̀"]


@pytest.fixture
def folder(tmp_path):
    rows = [(write_noise(tmp_path / "c" / f"{i}.wav").name, text, f"0{i % 3}", "x") for i, text in enumerate(AWKWARD)]
    rows[5] = (*rows[5][:1], "''=x", *rows[5][2:])
    write_csv(tmp_path / "c" / "metadata.csv", [("file_name", "transcription", "speaker", "Home Town"), *rows])
    return tmp_path / "c"


def test_a_metadata_folder_keeps_its_text(folder):
    clips = read_corpus(str(folder))
    assert [clip.text for clip in clips] == AWKWARD
    assert (clips[1].id, clips[1].speaker, clips[1].duration, clips[1].groups) == ("1", "01", 1.0, {"home_town": "x"})


def test_a_manifest_round_trips_and_survives_a_move(folder, tmp_path):
    clips = read_corpus(str(folder))
    write_manifest(folder / "inside.csv", clips)
    write_manifest(tmp_path / "out" / "outside.csv", clips)
    assert (folder / "inside.csv").read_text(encoding="utf-8").startswith("ID,duration,wav,spk_id,wrd,home_town\n")
    moved = shutil.move(tmp_path / "out", tmp_path / "a" / "b")
    assert read_corpus(f"{moved}/outside.csv") == clips
    moved = shutil.move(folder, tmp_path / "elsewhere")
    assert [clip.text for clip in read_corpus(f"{moved}/inside.csv")] == AWKWARD


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffile_name,text,speaker\r\na.wav,hi there,s\r\n",
        "File Name;Text;Speaker\n\n;;\na.wav;hi there;s\n",
        "My recordings,,\n\nfile_name, text, speaker,\n.\\a.wav, hi there, s,\n",
        'file_name\ttext\tspeaker\na.wav\t"hi there"\ts',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    wav = write_noise(tmp_path / "a.wav")
    (tmp_path / "Metadata.csv").write_bytes(text.encode())
    assert read_corpus(str(tmp_path)) == [Clip("a", wav, "hi there", "s", duration=1.0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file_name,text\na.wav,hi, there\n", "line 2: 3 cells"),
        (b'file_name,text\na.wav,"hi\nb.wav,there\n', "line 2: a quote"),
        ("file_name,text\na.wav,café\n".encode("cp1252"), "UTF-8"),
        ("file_name,text\na.wav,hi\n".encode("utf-16"), "UTF-8"),
        (b"file_name,notes\na.wav,hi\n", "no column for the transcripts"),
        (b"file_name,text,start,end\na.wav,hi,0,1\n", "unit of 'start'"),
        (b"file_name,text,Text\na.wav,hi,ho\n", "same name"),
        (b"file_name,text\n", "no rows"),
        (b"", "no header"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, message):
    write_noise(tmp_path / "a.wav")
    (tmp_path / "metadata.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_corpus(str(tmp_path))


def test_every_problem_is_listed_at_once(folder):
    (folder / "0.wav").unlink()
    (folder / "2.wav").write_bytes(b"")
    with (folder / "metadata.csv").open("a") as file:
        file.write("3.wav,again,00,x\n4.wav, ,,x\n")
    with pytest.raises(InputError) as error:
        read_corpus(str(folder))
    for part in ("line 2: ", "0.wav does not exist", "line 5: ", "2.wav cannot be read", "same id", "same audio"):
        assert part in str(error.value)
    assert "line 11: the transcript is empty" in str(error.value) and "has no speaker" in str(error.value)


@pytest.mark.parametrize(
    ("name", "rate", "subtype"), [("a.wav", 44100, "PCM_24"), ("a.flac", 8000, None), ("a.mp3", 48000, None)]
)
def test_audio_is_mixed_down_and_resampled(tmp_path, name, rate, subtype):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(tmp_path / name, np.stack([0 * tone, tone], axis=1), rate, subtype)
    wave = read_audio(Clip("a", tmp_path / name, ""))
    assert wave.shape == (16000,) and np.abs(np.fft.rfft(wave)).argmax() == 440
    assert wave.std() == pytest.approx(0.25 / 2**0.5, rel=0.1)


def write_kaldi(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return str(folder)


def test_a_kaldi_folder(tmp_path):
    wav = write_noise(tmp_path / "my audio" / "a.wav", seconds=4, rate=8000)
    files = {"wav_scp": "r my audio/a.wav\n", "text": "u1\tWE GO\n\nu2 ON\n", "utt2spk": "u1 007\nu2 007\n"}
    clips = read_corpus(
        write_kaldi(tmp_path, **files, segments="u1 r 0.5 2\nu2 r 3 -1\n", spk2age="007 9", spk2utt="007 u1")
    )
    assert clips == [
        Clip("u1", wav, "WE GO", "007", {"age": "9"}, (4000, 16000), 1.5),
        Clip("u2", wav, "ON", "007", {"age": "9"}, (24000, 32000), 1.0),
    ]
    assert len(read_audio(clips[0])) == 24000
    write_manifest(tmp_path / "manifest.csv", clips)
    assert read_corpus(str(tmp_path / "manifest.csv")) == clips


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav_scp": "u cat a.wav |\n", "text": "u hi\n"}, "never run"),
        ({"wav_scp": "u a.wav\n", "text": "v hi\n"}, "line 1: 'v' is not in wav.scp"),
        ({"wav_scp": "u a.wav\n", "text": "u hi\nu ho\n"}, "line 2: the id 'u' is on line 1"),
        ({"wav_scp": "u a.wav\n"}, "text cannot be opened"),
    ],
)
def test_a_faulty_kaldi_folder(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write_kaldi(tmp_path, **files))


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    """Points a Hub corpus at generated parquet files of the same shape."""
    import datasets

    monkeypatch.setenv("MANYVOICES_CACHE", str(tmp_path / "cache"))

    def publish(key, rows):
        import pyarrow
        import pyarrow.parquet

        sound = write_noise(tmp_path / "sound.wav").read_bytes()
        table = pyarrow.Table.from_pylist([{**row, "audio": {"bytes": sound, "path": None}} for row in rows])
        features = datasets.Features({**datasets.Features.from_arrow_schema(table.schema), "audio": datasets.Audio()})
        (tmp_path / key / "data").mkdir(parents=True)
        pyarrow.parquet.write_table(
            table.cast(features.arrow_schema), tmp_path / key / "data" / "test-00000-of-00001.parquet"
        )
        monkeypatch.setitem(
            hub.HUB_CORPORA, key, hub.HubCorpus(str(tmp_path / key), None, "test", None, hub.HUB_CORPORA[key].describe)
        )
        return tmp_path / key

    return publish


def test_coraal_is_downloaded_once_and_folded_by_site(local_hub):
    sites = "ATL", "DCA", "DCB", "DTA", "LES", "PRV", "ROC", "VLD"
    names = [f"{site}_se0_ag2_{'fm'[n % 2]}_{n:02d}_{take}" for site in sites for n in range(5) for take in (1, 2)]
    source = local_hub("coraal", [{"file": f"utt_{i}_{name}.wav", "label": "I AINT"} for i, name in enumerate(names)])
    clips = read_corpus("coraal")
    assert (clips[1].id, clips[1].speaker, clips[1].text) == ("utt_1_ATL_se0_ag2_f_00_2", "ATL_se0_ag2_f_00", "I AINT")
    assert clips[1].groups == {"site": "ATL", "socioeconomic_group": "0", "age_group": "2", "gender": "f"}
    assert len(clips) == 80 and len(read_audio(clips[0])) == 16000
    for fold in make_folds(clips, None, 11, "auto"):
        assert Counter(clip.groups["site"] for clip in fold.test) == dict.fromkeys(sites, 2)
    shutil.rmtree(source)
    assert read_corpus("CORAAL") == clips


def test_standard_english_is_spread_over_its_speakers(local_hub):
    rows = [
        {"file": f"{i}.flac", "text": "HI", "speaker_id": i // 10, "chapter_id": 1, "id": f"c{i}"} for i in range(50)
    ]
    local_hub("librispeech", rows)
    assert Counter(c.speaker for c in sample_across_speakers(read_corpus("librispeech"), 10, 0)) == dict.fromkeys(
        "01234", 2
    )


def test_a_corpus_that_cannot_be_downloaded_says_what_to_do(local_hub):
    (local_hub("coraal", [{"file": "", "label": ""}]) / "data" / "test-00000-of-00001.parquet").write_text("cut off")
    with pytest.raises(InputError, match=r"Could not download .* pass --corpus PATH"):
        read_corpus("coraal")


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
    with pytest.raises(InputError, match="flatter"):
        make_folds(clips_of("abca", split=["train"] * 3 + ["test"]), None, 11)
    with pytest.raises(InputError, match="'tset'"):
        make_folds(clips_of("abcd", split=["train", "train", "test", "tset"]), None, 11)
    with pytest.raises(InputError, match="too few"):
        make_folds(clips, 7, 11)


def test_the_demo_is_small_and_tests_new_voices_and_sentences(demo_clips):
    assert sum(file.stat().st_size for file in DEMO_FOLDER.rglob("*.*")) < 3_000_000
    (fold,) = make_folds(demo_clips, None, 11)
    for trait in (lambda clip: clip.text, lambda clip: clip.speaker.split("_")[1]):
        assert not set(map(trait, fold.train + fold.valid)) & set(map(trait, fold.test))
