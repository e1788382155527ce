import io
import shutil
import tarfile
from collections import Counter
from dataclasses import replace

import pytest
from conftest import problems, read, write_files, write_noise

from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from data_prep.manifest import write_manifest
from data_prep.readers import huggingface
from data_prep.readers.coraal import MARKUP
from data_prep.splits import sample_across_speakers, split_corpus


def pack(archive, folder, *names):
    with tarfile.open(archive, "w:gz") as tar:
        for name in names:
            tar.add(folder / name, name)
    return archive


def test_a_kaldi_folder(tmp_path):
    wav = write_noise(tmp_path / "my audio" / "a.wav", seconds=4, rate=8000)
    files = {"wav.scp": "r my audio/a.wav\n", "text": "u1\tWE GO\r\n\nu2 ON\n", "utt2spk": "u1 007\nu2 007\n"}
    clips = read(
        write_files(tmp_path, files | {"segments": "u1 r 0.5 2\nu2 r 3 -1", "spk2age": "007 9", "spk2utt": "007 u1"})
    )
    assert clips == [
        Clip("u1", wav, "WE GO", "007", {"age": "9"}, (4000, 16000), 1.5),
        Clip("u2", wav, "ON", "007", {"age": "9"}, (24000, 32000), 1.0),
    ]
    write_manifest(tmp_path / "manifest.csv", clips)
    assert read(tmp_path / "manifest.csv") == clips


def test_a_command_in_wav_scp_is_never_run(tmp_path):
    write_noise(tmp_path / "a.wav")
    write_files(tmp_path, {"wav.scp": f"u touch {tmp_path}/ran |\nw a.wav\n", "text": "u hi\nv hi\n"})
    assert problems(tmp_path) == [
        ("text, line 2", "missing audio"),
        ("wav.scp, line 1", "command in wav.scp"),
        ("wav.scp, line 2", "empty transcript"),
    ]
    assert not (tmp_path / "ran").exists()


def test_common_voice_with_an_unmatched_quote(tmp_path):
    rows = [
        f's{n}\t{write_noise(tmp_path / "cv" / "yo" / "clips" / f"{n}.mp3").name}\t"Ba {n}\t2\tteens\n'
        for n in range(4)
    ]
    header = "client_id\tpath\tsentence\tup_votes\tage\n"
    write_files(
        tmp_path / "cv" / "yo", {"validated.tsv": header + "".join(rows), "train.tsv": header, "other.tsv": header}
    )
    assert [(c.text, c.speaker, c.groups) for c in read(tmp_path)] == [
        (f'"Ba {n}', f"s{n}", {"age": "teens"}) for n in range(4)
    ]
    write_files(
        tmp_path / "cv" / "yo",
        {f"{name}.tsv": header + row for name, row in zip(("train", "dev", "test"), rows, strict=False)},
    )
    assert [clip.groups["split"] for clip in read(tmp_path)] == ["train", "dev", "test"]


def test_librispeech_unpacked_or_not(tmp_path):
    for speaker, part in enumerate(("train-clean-100", "dev-clean", "test-other")):
        chapter = write_noise(tmp_path / "LibriSpeech" / part / str(speaker) / "7" / f"{speaker}-7-0000.flac").parent
        write_files(chapter, {f"{speaker}-7.trans.txt": f"{speaker}-7-0000 HELLO THERE\n"})
    write_files(tmp_path / "LibriSpeech", {"SPEAKERS.TXT": ""})
    for source in (tmp_path / "LibriSpeech", pack(tmp_path / "all.tar.gz", tmp_path, "LibriSpeech")):
        found = {(clip.id, clip.speaker, clip.text, clip.groups["split"]) for clip in read(source)}
        assert found == {
            (f"{n}-7-0000", str(n), "HELLO THERE", part) for n, part in enumerate(("train", "valid", "test"))
        }


def test_an_audio_folder_with_a_table_for_each_split(tmp_path):
    for part in ("train", "test"):
        write_files(
            write_noise(tmp_path / part / "1.wav").parent, {"metadata.jsonl": '{"file_name": "1.wav", "text": "hi"}'}
        )
    assert {clip.id: clip.groups["split"] for clip in read(tmp_path)} == {"train/1": "train", "test/1": "test"}


def test_manifests_that_lhotse_wrote(tmp_path):
    import lhotse

    wav = write_noise(tmp_path / "a.wav", seconds=5)
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file(wav)])
    segment = lhotse.SupervisionSegment("u", "a", 2, 1.5, text="hi", speaker="s", gender="f", custom={"accent": "x"})
    supervisions = lhotse.SupervisionSet.from_segments([segment])
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions).trim_to_supervisions().to_eager()
    recordings.to_file(tmp_path / "my_recordings_all.jsonl.gz")
    supervisions.to_file(tmp_path / "my_supervisions_all.jsonl.gz")
    cuts.to_file(tmp_path / "cuts.jsonl")
    cuts.perturb_speed(1.1).to_file(tmp_path / "cuts_fast.jsonl")
    expected = [Clip("u", wav, "hi", "s", {"gender": "f", "accent": "x"}, (32000, 56000), 1.5)]
    assert read(tmp_path) == read(tmp_path / "cuts.jsonl") == expected
    assert problems(tmp_path / "cuts_fast.jsonl") == [("cuts_fast.jsonl, line 1", "unsupported lhotse entry")]


def dataset(folder, rows, **features):
    """A data set with audio bytes, built without the decoders that `datasets` would want."""
    import datasets
    import pyarrow

    sounds = [write_noise(folder / f"{index}.flac").read_bytes() for index in range(len(rows))]
    table = pyarrow.Table.from_pylist(
        [{**row, "audio": {"bytes": sound, "path": None}} for row, sound in zip(rows, sounds, strict=True)]
    )
    features = datasets.Features(
        {**datasets.Features.from_arrow_schema(table.schema), "audio": datasets.Audio(), **features}
    )
    return datasets.Dataset(table.cast(features.arrow_schema), info=datasets.DatasetInfo(features=features))


@pytest.mark.parametrize("form", ["saved", "parquet", "hub"])
def test_a_hugging_face_data_set(tmp_path, monkeypatch, form):
    import datasets

    accent = datasets.ClassLabel(names=["Irish", "Dutch"])
    rows = [{"id": 1, "raw_text": "NA", "speaker_id": n, "accent": n % 2, "path": "gone.wav"} for n in range(4)]
    whole, source = dataset(tmp_path / "sounds", rows, accent=accent), tmp_path / "set"
    splits = datasets.DatasetDict(train=whole.select([0, 1, 2]), test=whole.select([3]))
    if form == "saved":
        splits.save_to_disk(source)
    else:
        for name, part in splits.items():
            part.to_parquet(source / "data" / f"{name}-00000-of-00001.parquet")
    if form == "hub":
        load, folder, source = datasets.load_dataset_builder, str(source), "someone/speech"
        monkeypatch.setattr(
            datasets,
            "load_dataset_builder",
            lambda name, *args, **kwargs: load({source: folder}[name], *args, **kwargs),
        )
    clips = sorted(read(source), key=lambda clip: clip.speaker)
    assert [(c.text, c.groups["accent"], c.groups["split"]) for c in clips[2:]] == [
        ("NA", "Irish", "train"),
        ("NA", "Dutch", "test"),
    ]
    assert len(clips) == 4 and len(read_audio(clips[0])) == 16000


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Points a named corpus at generated parquet files of the same shape."""

    def local(key, rows):
        dataset(tmp_path / "sounds", rows).to_parquet(tmp_path / key / "data" / "test-00000-of-00001.parquet")
        stand_in = replace(huggingface.NAMED_CORPORA[key], name=str(tmp_path / key), config=None)
        monkeypatch.setitem(huggingface.NAMED_CORPORA, key, stand_in)
        return tmp_path / key

    return local


def test_the_coraal_clips_are_downloaded_once_and_folded_by_site(publish):
    sites = "ATL", "DCA", "DCB", "DTA", "LES", "PRV", "ROC", "VLD"
    names = [
        f"{site}_se{n % 4}_ag2_{'fm'[n % 2]}_{n:02d}_{take}" for site in sites for n in range(5) for take in (1, 2)
    ]
    source = publish("coraal", [{"file": f"utt_{i}_{name}.wav", "label": "I AINT"} for i, name in enumerate(names)])
    clips = read("coraal")
    assert (clips[2].id, clips[2].speaker, clips[2].text) == ("utt_2_ATL_se1_ag2_m_01_1", "ATL_se1_ag2_m_01", "I AINT")
    assert clips[2].groups == {"site": "ATL", "socioeconomic_group": "1", "age_group": "2", "gender": "m"}
    assert clips[0].groups["socioeconomic_group"] == ""
    for fold in split_corpus(clips, None, 11).folds:
        assert Counter(clip.groups["site"] for clip in fold.test) == dict.fromkeys(sites, 2)
    shutil.rmtree(source)
    assert read("CORAAL") == clips


def test_standard_english_is_spread_over_its_speakers(publish):
    publish(
        "librispeech",
        [{"file": "a.flac", "text": "HI", "speaker_id": i // 10, "chapter_id": 1, "id": f"c{i}"} for i in range(50)],
    )
    assert Counter(clip.speaker for clip in sample_across_speakers(read("librispeech"), 10, 0)) == dict.fromkeys(
        "01234", 2
    )


def test_a_corpus_that_cannot_be_downloaded_says_what_to_do(publish):
    (publish("coraal", [{"file": "", "label": ""}]) / "data" / "test-00000-of-00001.parquet").write_text("cut off")
    with pytest.raises(InputError, match=r"Could not download .* pass --corpus PATH"):
        read("coraal")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[So we] went /over there/ (laughing). <laugh>", "So we went over there."),
        ("I wa- [I was-]", "I wa- I was-"),
        ("(pause 0.52)", ""),
        ("[<clears throat>].", ""),
    ],
)
def test_coraal_markup(content, words):
    assert MARKUP.removed(content) == words


@pytest.mark.parametrize("packed", [False, True])
def test_the_coraal_release(tmp_path, packed):
    me, name, folder = "ROC_se0_ag2_f_04", "ROC_se0_ag2_f_04_1", tmp_path / "files"
    lines = [
        ("ROC_int_01", 0, "How was it?", 1), (me, 1, 'She said "go', 2),
        (me, 2, "(pause 0.50)", 2.5), (me, 2.5, "[home.]", 3),
        (me, 3, "To /RD-NAME-2/.", 4), (me, 4, "Then", 5), (me, 5, "/unintelligible/ so", 6), (me, 6, "Long", 16),
        (me, 16, "talk", 25), (me, 25, "ends", 27), (me, 29, "Later", 30),
    ]  # fmt: skip
    text = "Line\tSpkr\tStTime\tContent\tEnTime\n" + "".join(
        "\t".join(map(str, (n, *line))) + "\n" for n, line in enumerate(lines, 1)
    )
    write_noise(
        write_files(folder, {f"{name}.txt": text, f"._{name}.txt": "\0"}) / f"{name}.wav", seconds=30, rate=44100
    )
    if packed:
        pack(tmp_path / "ROC_audio_part01_2020.05.tar.gz", folder, f"{name}.wav")
        pack(tmp_path / "ROC_textfiles_2020.05.tar.gz", folder, f"{name}.txt", f"._{name}.txt")
        shutil.rmtree(folder)
    write_files(
        tmp_path, {"ROC_metadata_2020.05.txt": f"CORAAL.Spkr\tCORAAL.File\tGender\tAge\n{me}\t{name}\tFemale\t34\n"}
    )
    corpus = read_corpus(tmp_path)
    expected = [('She said "go home.', 2), ("Then", 1), ("Long talk", 19), ("ends", 2), ("Later", 1)]
    assert [(clip.text, clip.duration) for clip in corpus.clips] == expected
    assert (corpus.clips[0].speaker, corpus.clips[0].groups["age"], corpus.clips[0].segment) == (
        me,
        "34",
        (44100, 132300),
    )
    assert [omission.reason for omission in corpus.left_out] == ["interviewer", "bleeped", "unintelligible"]


@pytest.mark.parametrize(("name", "link"), [("../../escaped", None), ("inside", "/etc")])
def test_an_archive_entry_cannot_land_outside(tmp_path, monkeypatch, name, link):
    monkeypatch.setenv("MANYVOICES_CACHE", str(tmp_path / "cache"))
    entry = tarfile.TarInfo(name)
    if link:
        entry.type, entry.linkname = tarfile.SYMTYPE, link
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(entry, io.BytesIO())
    with pytest.raises(InputError, match="not safe"):
        read(tmp_path / "a.tar")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar", "cache"]


def test_limits_refuse_before_reading(tmp_path):
    entry = tarfile.TarInfo("big.wav")
    entry.size = 300 * 1024**3
    (tmp_path / "a.tar").write_bytes(entry.tobuf() + bytes(1024))
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(3 * 1024**3)
    for name, limit in (("a.tar", "limit of 200 GB"), ("a.csv", "limit of 2 GB")):
        with pytest.raises(InputError, match=limit):
            read(tmp_path / name)


def test_kaldi_utterances_that_are_their_own_speakers_have_none(tmp_path):
    write_files(write_noise(tmp_path / "a.wav").parent, {"wav.scp": "u a.wav", "text": "u hi", "utt2spk": "u u"})
    assert read(tmp_path)[0].speaker == ""
