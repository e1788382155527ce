"""What a source's name means, and releases that need a reader of their own."""

from pathlib import Path

import pytest
from conftest import problems, read, write_files, write_noise

from data_prep.corpus import read_corpus
from data_prep.errors import InputError


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The names that were looked for on the Hub."""
    names = []

    def read_hub(corpus, reading, option):
        names.append(corpus.name)
        raise InputError("Could not download it.")

    monkeypatch.setattr("data_prep.corpus.read_hub", read_hub)
    monkeypatch.chdir(tmp_path)
    return names


@pytest.mark.parametrize("mistyped", ["corpsu/clips.csv", "corpus/clip.csv"])
def test_a_mistyped_file_is_not_looked_for_on_the_hub(asked, tmp_path, mistyped):
    write_files(tmp_path, {"corpus/clips.csv": ""})
    with pytest.raises(InputError, match=r"no such file .* Did you mean 'corpus.clips\.csv'"):
        read(mistyped)
    assert not asked


def test_a_folder_does_not_capture_a_corpus_name(asked, tmp_path):
    write_files(write_noise(tmp_path / "coraal" / "a.wav").parent, {"metadata.csv": "file,text\na.wav,hi"})
    assert len(read("./coraal")) == len(read(Path("coraal"))) == 1 and not asked
    with pytest.raises(InputError, match=r"pass --corpus \./coraal"):
        read("coraal")
    assert asked == ["DynamicSuperb/AAVESpeechRecognition_CORAAL"]


def test_common_voice_spontaneous_speech(tmp_path):
    rows = [
        ("a", '"So', "train"), ("b", "dev", "dev"), ("c", "test", "test"), ("a", "rude", "train"),
        ("d", "", "unassigned"), ("d", "unreviewed", "unassigned"), ("c", "unreviewed", ""),
    ]  # fmt: skip
    lines = ["client_id\taudio_id\taudio_file\tduration_ms\tprompt\ttranscription\tvotes\tage\tsplit"]
    for n, (who, text, part) in enumerate(rows):
        name = write_noise(tmp_path / "audios" / f"{n}.mp3").name
        lines.append(f"{who}\t{n}\t{name}\t1000\tWhy?\t{text}\t1\tteens\t{part}")
    reports = "client_id\taudio_id\taudio_file\treason\nz\t3\t3.mp3\toffensive_speech\n"
    write_files(tmp_path, {"ss-corpus-xx.tsv": "\n".join(lines), "ss-reported-audios-xx.tsv": reports})
    for source in (tmp_path, tmp_path / "ss-corpus-xx.tsv"):
        corpus = read_corpus(source)
        assert [(clip.text, clip.groups) for clip in corpus.clips] == [
            (text, {"age": "teens", "split": part})
            for text, part in [('"So', "train"), ("dev", "dev"), ("test", "test"), ("unreviewed", "train")]
        ]
        assert [omission.id for omission in corpus.left_out] == ["3", "4", "6"]
    assert len(read(write_files(tmp_path, {"ss-reported-audios-xx.tsv": ""}), own_split=False)) == 6


FLEURS_HEADER = "id\tfile_name\traw_transcription\ttranscription\tchars\tnum_samples\tgender\n"


@pytest.mark.parametrize("top", ["", "\n", FLEURS_HEADER])
@pytest.mark.parametrize("language", ["sw_ke", "swahili"])
def test_an_odd_fleurs_table_is_read_or_its_fault_is_named(tmp_path, top, language):
    folder = tmp_path / language
    for n, part in enumerate(("train", "test")):
        write_noise(folder / "audio" / part / f"{n}.wav")
        write_files(folder, {f"{part}.tsv": f"{top}7\t{n}.wav\tJambo!\tjambo\tj a\t16000\tMALE\n"})
    assert [clip.text for clip in read(folder)] == ["jambo"] * 2 and len(read(folder / "test.tsv")) == 1
    write_files(folder, {"train.tsv": "cut off\n7\t0.wav\tJambo!\tjambo\tj a\t16000\tMALE\n"})
    assert problems(folder) == [("train.tsv, line 1", "unreadable line")]
