import json
import unicodedata

import pytest
from conftest import make_folds, problems, read, write_csv, write_files, write_noise

from data_prep.clip_tags import tagged_text
from data_prep.corpus import read_corpus
from data_prep.errors import InputError
from data_prep.prepare import prepare
from data_prep.reading import ReadOptions
from data_prep.tags import languages_in, untagged

TEXT, TAGGED = "Mo fẹ́ - coffee!", "<yo> Mo fẹ́ - </yo> <en> coffee! </en>"
RECORDS = [{"word": w, "language": code} for w, code in zip(TEXT.split(), ["yo", "yo", "yo", "en"], strict=True)]


def table(path, rows, header=("transcription", "language_tags")):
    names = [write_noise(path.parent / path.stem / f"{index}.wav").name for index in range(len(rows))]
    return write_csv(path, [("file_name", *header), *((name, *row) for name, row in zip(names, rows, strict=True))])


@pytest.mark.parametrize(
    "row",
    [
        (TEXT, json.dumps(RECORDS)),
        (TEXT, repr(RECORDS)),
        (TEXT, repr(RECORDS).replace("}, {", "}\n {")),
        (TEXT, repr([("mo", "yo"), (unicodedata.normalize("NFD", "fẹ́"), "yo"), ("coffee", "en"), ("!", "x")])),
        (TEXT, "yo yo yo en"),
        (TEXT, "yo,yo,en"),
        (TEXT, '["yo", "yo", "yo", "en"]'),
        (TEXT, TAGGED),
        (TAGGED, ""),
        ("<yo>Mo fẹ́</yo> - <en>coffee!</en>", ""),
    ],
)
def test_each_form_of_tags_gives_the_same_clip(tmp_path, row):
    (clip,) = read(table(tmp_path / "clips.csv", [row]))
    assert (clip.text, clip.groups, tagged_text(clip)) == (TEXT, {"language_tags": "yo yo yo en"}, TAGGED)


def test_inline_tags_need_no_column_and_markers_are_not_tags(tmp_path):
    write_noise(tmp_path / "a.wav")
    assert tagged_text(*read(write_files(tmp_path, {"wav.scp": "a a.wav", "text": f"a {TAGGED}"}))) == TAGGED
    (clip,) = read(write_files(tmp_path, {"text": "a so <laugh> <cough>"}))
    assert (clip.text, clip.groups) == ("so", {})
    with pytest.raises(InputError, match=r"line 1 has no language tags.*--tags_column"):
        tagged_text(clip)


def test_every_row_whose_tags_do_not_match_is_named(tmp_path):
    wrong = ["yo en", "", "[{'word': 'Mo'", repr(RECORDS[:2]), repr(RECORDS[::-1]), "[{}]", "[null, 1, 1, 1]", "[]"]
    rows = [(TEXT, "yo yo en"), *((TEXT, cell) for cell in wrong), ("<yo> Mo </yo> fẹ́", "")]
    found = problems(table(tmp_path / "a.csv", rows))
    assert found == sorted((f"a.csv, line {line}", "tags do not match the words") for line in range(3, 12))


def test_an_empty_tags_column_is_an_untagged_corpus(tmp_path):
    prepare(table(tmp_path / "a.csv", [(TEXT, "")] * 6), tmp_path / "out")
    assert [clip.text for clip in read(tmp_path / "out")] == [TEXT] * 6


def test_another_column_can_be_named(tmp_path):
    file = table(tmp_path / "a.csv", [("hi dear", "['Nigerian Pidgin', 'en']")], ("text", "LID"))
    assert read(file, tags_column="lid")[0].groups == {"language_tags": "Nigerian_Pidgin en"}
    with pytest.raises(InputError, match=r"no column 'langs'.* lid"):
        read(file, tags_column="langs")
    assert ReadOptions.of({"tiers": "", "folds": None, "skip_problems": False, "subset": ["a", "b"]}).subset == "a,b"


@pytest.mark.parametrize("header", [(), ("transcription", "language_tags")])
def test_a_yecs_folder_whose_test_file_has_no_transcripts(tmp_path, header):
    folder = tmp_path / "YECS"
    for name in ("yecs", folder):
        with pytest.raises(InputError, match="Mozilla Data Collective"):
            read(name)
    table(folder / "train.csv", [(TEXT, repr(RECORDS))] * 4)
    table(folder / "dev.csv", [(TEXT, json.dumps(RECORDS))] * 2)
    table(folder / "test.csv", [[""] * len(header)] * 3, header)
    assert "Words by language: yo (18), en (6)" in prepare(folder, tmp_path / "out")
    for corpus in map(read_corpus, (folder, tmp_path / "out")):
        assert [(clip.id, clip.duration) for clip in corpus.untranscribed] == [(f"test/{n}", 1) for n in range(3)]
        assert [clip.id for clip in make_folds(corpus.clips, None, 0)[0].test] == ["dev/0", "dev/1"]
        assert list(map(tagged_text, corpus.clips)) == [TAGGED] * 6
    (folder / "test" / "1.wav").unlink()
    assert problems(folder) == [("test.csv, line 3", "missing audio")]


def test_the_synthetic_switching_corpus_tests_new_voices_and_sentences():
    clips = read("synthetic_switching")
    (fold,) = make_folds(clips, None, 0)
    assert sorted(languages_in(map(tagged_text, fold.train))) == ["en", "es"]
    assert all(untagged(tagged_text(clip)) == clip.text for clip in clips)
    for name in ("speaker", "text"):
        assert {getattr(clip, name) for clip in fold.train}.isdisjoint(getattr(clip, name) for clip in fold.test)
    assert len(clips) >= 190 and sum(clip.wav.stat().st_size for clip in clips) < 1_150_000
