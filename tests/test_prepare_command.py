import shutil

import pytest
from conftest import make_folds, read, write_csv, write_noise

from data_prep.errors import InputError
from speechbrain_ext.cli import main


@pytest.fixture
def source(tmp_path):
    rows = [(write_noise(tmp_path / "c" / f"{i}.wav").name, "ọkọ̀ $5", f"s{i % 10}", "ab"[i % 2]) for i in range(20)]
    return write_csv(tmp_path / "c" / "list.csv", [("file", "text", "speaker", "site"), *rows])


@pytest.fixture
def prepare(source, tmp_path, capsys):
    def run(*options, output=tmp_path / "out"):
        main(["prepare", str(source), "--output", str(output), *options])
        return capsys.readouterr().out

    return run


def snapshot(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def test_it_summarises_and_a_recipe_gets_the_same_split(prepare, source, tmp_path):
    before = snapshot(source.parent)
    printed = prepare()
    for part in ("20 clips, 0.3 min, 10 speakers", "Group site: a (10), b (10)", "$ 5 k ◌̀ ọ", "test: 4 clips"):
        assert part in printed
    assert snapshot(source.parent) == before
    (prepared,) = make_folds(read(shutil.move(tmp_path / "out", tmp_path / "moved")), None, 0)
    (direct,) = make_folds(read(source), 1, 11)
    for part in ("train", "valid", "test"):
        assert [(c.id, c.wav, c.text) for c in getattr(prepared, part)] == [
            (c.id, c.wav, c.text) for c in getattr(direct, part)
        ]


def test_it_runs_again_only_when_something_changed(prepare, source, tmp_path):
    prepare()
    before = snapshot(tmp_path / "out")
    assert "Nothing changed" in prepare() and snapshot(tmp_path / "out") == before
    write_noise(source.parent / "3.wav", seconds=7)
    assert "1.0 to 7.0 s" in prepare()
    source.write_text(source.read_text("utf-8").replace("$5", "€5"), "utf-8")
    assert "€" in prepare()
    (tmp_path / "out" / "test.csv").unlink()
    assert "Wrote" in prepare()
    assert "first of 3 folds" in prepare("--folds", "3") and not (tmp_path / "out" / "train.csv").exists()


def test_problems_stop_it_unless_they_are_skipped_and_listed(prepare, source, tmp_path):
    (source.parent / "3.wav").unlink()
    with pytest.raises(SystemExit, match="line 5: missing audio"):
        prepare()
    assert "missing audio" in (tmp_path / "out" / "problems.csv").read_text()
    with pytest.raises(InputError, match="not fully prepared"):
        read(tmp_path / "out")
    assert "left_out.csv: missing audio (1)" in prepare("--skip_problems")
    assert "line 5" in (tmp_path / "out" / "left_out.csv").read_text() and len(read(tmp_path / "out")) == 19


def test_it_overwrites_nothing_of_the_users(prepare, source, tmp_path):
    with pytest.raises(SystemExit, match="already holds other files"):
        prepare(output=source.parent)
    prepare()
    with (tmp_path / "out" / "train.csv").open("a") as file:
        file.write("my correction")
    with pytest.raises(SystemExit, match="was edited"):
        prepare("--seed", "2")


def test_without_speakers_it_says_what_that_means(prepare, source):
    source.write_text(source.read_text("utf-8").replace("speaker", "other"), "utf-8")
    assert "names no speakers" in prepare()


def test_a_stray_bad_clip_is_left_out_and_named(prepare, source, tmp_path):
    rows = [(write_noise(source.parent / f"{i}.wav", 0.1).name, "hi" if i else "") for i in range(100)]
    write_csv(source, [("file", "text"), *rows])
    assert "line 2: empty transcript" in prepare()
    assert "line 2" in (tmp_path / "out" / "left_out.csv").read_text() and len(read(tmp_path / "out")) == 99


def test_markup_is_listed_and_kept_out_of_the_manifests(prepare, source, tmp_path):
    text = source.read_text("utf-8").replace("$5", "xxx", 1).replace("$5", "[laughs]")
    source.write_text(text, "utf-8")
    printed = prepare()
    assert "[laughs] ×19" in printed and "left_out.csv: unintelligible (1)" in printed
    assert [clip.text for clip in read(tmp_path / "out")] == ["ọkọ̀"] * 19
    prepare("--spoken_brackets", "square")
    assert {clip.text for clip in read(tmp_path / "out")} == {"ọkọ̀ laughs"}
