"""FLEURS and the English accents, on generated data of the same shape."""

import shutil

import pytest
from conftest import make_folds, problems, read, write_files, write_noise
from test_read_layouts import dataset, pack

from data_prep.corpus import read_corpus
from data_prep.errors import InputError

LANGUAGES = ("sw_ke", "yo_ng")
# Each language has the same file names, and every row the same sentence id.
FILES = {"train": ["11", "12"], "dev": ["13"], "test": ["14"]}
RAW, TEXT = '"Ẹ kú, ilé', "ẹ kú ilé"


def write_tsv_layout(folder):
    for language in LANGUAGES:
        for split, names in FILES.items():
            lines = [f"7\t{n}.wav\t{RAW}\t{TEXT}\tẹ | k\t16000\t{'FEMALE' if int(n) % 2 else 'MALE'}\n" for n in names]
            audio = write_files(folder / "data" / language, {f"{split}.tsv": "".join(lines)}) / "audio"
            for name in names:
                write_noise(audio / split / f"{name}.wav", seconds=1 + LANGUAGES.index(language))
            if split != "test":
                pack(audio / f"{split}.tar.gz", audio, split)
                shutil.rmtree(audio / split)
    return folder


def write_parquet_layout(folder):
    import datasets

    for language in LANGUAGES:
        for split, names in FILES.items():
            texts = {"transcription": TEXT, "raw_transcription": RAW, "language": "Swahili"}
            rows = [{"id": 7, "num_samples": 1, "path": f"/x/{n}.wav", "gender": int(n) % 2, **texts} for n in names]
            labels = {"gender": datasets.ClassLabel(names=["male", "female", "other"])} if language == "sw_ke" else {}
            file = f"{split.replace('dev', 'validation')}-00000-of-00001.parquet"
            sounds = folder.parent / f"{language}{split}"
            dataset(sounds, rows, **labels).to_parquet(folder / "parquet-data" / language / file)
    return folder


def serve(monkeypatch, folder_of):
    import datasets

    load = datasets.load_dataset_builder
    monkeypatch.setattr(
        datasets, "load_dataset_builder", lambda name, config, **kw: load(str(folder_of[name, config]), **kw)
    )


@pytest.fixture(params=["tsv", "parquet", "hub"])
def fleurs(request, tmp_path, monkeypatch):
    folder = (write_tsv_layout if request.param == "tsv" else write_parquet_layout)(tmp_path / "copy")
    serve(monkeypatch, {("google/fleurs", code): folder / "parquet-data" / code for code in LANGUAGES})
    return "fleurs" if request.param == "hub" else folder


def test_fleurs(fleurs):
    clips = read(fleurs, subset="sw_ke, yo_ng")
    assert sorted((c.id, c.groups["language"], c.groups["gender"], c.speaker, c.text) for c in clips) == [
        (f"{code}/{n}", code, "female" if n % 2 else "male", "", TEXT) for code in LANGUAGES for n in range(11, 15)
    ]
    assert all(clip.groups.keys() == {"language", "gender", "split"} for clip in clips)
    (fold,) = make_folds(clips, None, 0)
    assert [{clip.id[-2:] for clip in part} for part in vars(fold).values()] == list(map(set, FILES.values()))
    one = read(fleurs, subset="yo-NG", text_column="raw_transcription")
    assert {(clip.groups["language"], clip.text) for clip in one} == {("yo_ng", RAW)}
    assert len(read(fleurs)) == (4 if fleurs == "fleurs" else 8)
    for wrong, hint in [("sw", "mean sw_ke"), ("Yoruba", "mean yo_ng"), ("sw_ke,qq", "It has: .*yo_ng")]:
        with pytest.raises(InputError, match=hint):
            read(fleurs, subset=wrong)


def test_a_damaged_copy_of_one_fleurs_language(tmp_path):
    folder = write_tsv_layout(tmp_path) / "data" / "sw_ke"
    assert len(read(folder)) == 4
    write_files(folder, {"test.tsv": "7\t14.wav\tcut off"})
    assert problems(folder) == [("test.tsv, line 1", "unreadable line")]
    (folder / "audio" / "dev.tar.gz").unlink()
    with pytest.raises(InputError, match=r"Download dev\.tar\.gz"):
        read(folder)


@pytest.mark.parametrize("is_copy", [False, True])
def test_the_english_accents(tmp_path, monkeypatch, is_copy):
    import datasets

    texts = ["SO <OVERLAP> I <no-speech> WENT", "Please call.", "<laugh>", "IGNORE_TIME_SEGMENT_IN_SCORING"]
    accent = datasets.ClassLabel(names=["Dutch", "British", "Irish", "Czech"])
    for split in ("train", "validation", "test"):
        shared = {"gender": "female", "speaker_id": split, "duration": 1.0, "split": split}
        rows = [{"audio_id": f"{split}{n}", "raw_text": text, "accent": n, **shared} for n, text in enumerate(texts)]
        dataset(tmp_path / split, rows, accent=accent).to_parquet(tmp_path / "set" / "data" / f"{split}-0.parquet")
    serve(monkeypatch, {("westbrook/English_Accent_DataSet", None): tmp_path / "set"})
    corpus = read_corpus(tmp_path / "set" if is_copy else "english_accents")
    assert [(c.id, c.text, c.speaker, c.groups) for c in make_folds(corpus.clips, None, 0)[0].test] == [
        ("test0", "SO I WENT", "test", {"accent": "Dutch", "gender": "female", "split": "test"}),
        ("test1", "Please call.", "test", {"accent": "English", "gender": "female", "split": "test"}),
    ]
    assert [omission.reason for omission in corpus.left_out] == ["no words", "unintelligible"] * 3
