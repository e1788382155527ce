"""What `manyvoices transcribe` finds, skips and keeps. A stand-in for the model names each recording's pitch."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import write_csv
from media import sweep, write_media

from data_prep.tables import read_table
from speechbrain_ext.cli import main, transcribe
from speechbrain_ext.inference import destination, receipts
from speechbrain_ext.inference.draft import FOREIGN
from speechbrain_ext.storage.folder import SavedModel
from speechbrain_ext.text.transcript import Gap, Transcript, Word

OUTPUTS = ["out.txt", "out.csv", "out.json", *(f"out --format {name}" for name in ("txt", "srt", "eaf"))]


class Command:
    assumes_english, gaps, is_mute = False, (), False

    def __init__(self):
        self.heard, self.at_pitch = [], {}

    def transcribe(self, recordings, words):
        for blocks in recordings:
            wave = np.concatenate(list(blocks))
            hertz = int(np.abs(np.fft.rfft(wave, 16000)).argmax())
            self.at_pitch.pop(hertz, lambda: None)()
            self.heard.append(hertz)
            timed = () if self.is_mute else (Word(f"hz{hertz}", 0, 0.2, 1),)
            yield Transcript("".join(word.text for word in timed), len(wave) / 16000, timed, gaps=self.gaps)

    def __call__(self, arguments):
        """The pitches that it had to listen to."""
        self.heard = []
        main(["transcribe", "--model", "model", *arguments.split()])
        return self.heard


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MANYVOICES_CACHE", str(tmp_path / "cache"))
    Path("model").mkdir()
    Path("model/model.safetensors").write_text("weights")
    monkeypatch.setattr(receipts, "find_model", lambda name: SavedModel(tmp_path / name, "whisper", "", None, "", ""))
    monkeypatch.setattr(transcribe, "open_recognizer", lambda options: command)
    for name, hertz in (("a", 200), ("b", 300), ("d", 400)):
        write_tone(f"in/{name}.wav", hertz)
    return (command := Command())


def write_tone(name, hertz):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, np.sin(np.arange(8000) * 2 * np.pi * hertz / 16000) / 2, 16000, format="WAV")


def outputs():
    return [path for path in sorted([*Path().glob("out.*"), *Path().glob("out/*")]) if path.is_file()]


def texts(backups=False):
    """The words in the outputs, in order. Timed formats repeat them."""
    files = [path.read_text("utf-8") for path in outputs() if (path.suffix == ".bak") == backups]
    return list(dict.fromkeys(re.findall(r"hz\d+|corrected", "".join(files))))


def correct(text):
    for path in outputs():
        path.write_text(path.read_text("utf-8").replace(text, "corrected"), "utf-8")


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("output", OUTPUTS)
def test_finished_work_is_kept_and_skipped(command, output):
    for stop, done in ((300, ["hz200"]), (400, ["hz200", "hz300"])):
        command.at_pitch[stop] = interrupt
        with pytest.raises(SystemExit, match="Stopped"):
            command(f"in --output {output}")
        assert texts() == done
    assert command(f"in --output {output}") == [400]
    assert command(f"in --output {output}") == []
    write_tone("in/c.wav", 350)
    assert command(f"in --output {output}") == [350]
    assert (texts(), texts(backups=True)) == (["hz200", "hz300", "hz350", "hz400"], [])


@pytest.mark.parametrize("output", OUTPUTS[:3])
def test_a_file_that_was_added_to_is_as_if_made_at_once(command, output):
    command(f"in/b.wav --output {output}")
    assert command(f"in --output {output}") == [200, 400]
    command(f"in --output fresh/{output}")
    assert Path(output).read_bytes() == Path("fresh", output).read_bytes()


def test_one_file_is_saved_as_it_goes_for_a_run_that_is_killed(command, monkeypatch):
    seen = []
    monkeypatch.setattr(destination, "SAVE_EVERY_SECONDS", -1)
    monkeypatch.setattr(destination, "WORK_PER_SAVE", 0)
    command.at_pitch[400] = lambda: (seen.extend(texts()), correct("hz200"))
    command("in --output out.csv")
    assert (seen, texts(backups=True)) == (["hz200", "hz300"], ["corrected", "hz300"])


@pytest.mark.parametrize("output", OUTPUTS)
def test_corrections_stay_in_place_and_no_copy_of_the_old_text_is_hidden(command, output):
    command(f"in --output {output}")
    correct("hz300")
    before = {path: path.read_bytes() for path in outputs()}
    assert command(f"in --output {output}") == []
    assert {path: path.read_bytes() for path in outputs()} == before
    write_tone("in/e.wav", 500)
    assert command(f"in --output {output}") == [500]
    assert texts() == ["hz200", "corrected", "hz400", "hz500"]
    assert not any(b"hz300" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_table_that_a_spreadsheet_saved_keeps_its_new_column_and_a_removed_row_comes_back(command):
    command("in --output out.csv")
    write_csv(Path("out.csv"), [("ID", "text", "note"), ("d", "corrected", "=x"), ("a", "hz200", "")], delimiter=";")
    assert command("in --output out.csv") == [300]
    expected = {"ID": ["a", "b", "d"], "text": ["hz200", "hz300", "corrected"], "note": ["", "", "=x"]}
    assert read_table(Path("out.csv"), ["ID"]).columns == expected


@pytest.mark.parametrize("output", OUTPUTS)
def test_nothing_is_skipped_once_the_audio_the_options_or_the_model_has_changed(command, output):
    command(f"in --output {output}")
    before = os.stat("in/b.wav")
    write_tone("in/b.wav", 333)
    os.utime("in/b.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert command(f"in --output {output}") == [333]
    assert (texts(), "hz300" in texts(backups=True)) == (["hz200", "hz333", "hz400"], True)
    assert command(f"in --output {output} --beam_size 2") == [200, 333, 400]
    Path("model/model.safetensors").write_text("other weights")
    assert command(f"in --output {output} --beam_size 2") == [200, 333, 400]


def test_corrections_outlast_another_model(command):
    for output in ("out.csv", "out --format srt"):
        command(f"in --output {output}")
    correct("hz300")
    with pytest.raises(SystemExit, match=r"would replace:\s+out.b.srt$"):
        command("in --output out --format srt --language sw")
    command("in --output out.csv --language sw")
    assert "corrected" in Path("out.csv.1.bak").read_text()


@pytest.mark.parametrize("damage", [lambda path: path.write_text("[{"), Path.unlink])
@pytest.mark.parametrize("damaged", ["out.json", "cache/receipts/*.json"])
def test_what_cannot_be_read_back_is_done_again(command, damaged, damage):
    command("in --output out.json")
    damage(*Path().glob(damaged))
    assert command("in --output out.json") == [200, 300, 400]


def test_another_runs_output_under_the_same_name_is_not_taken_for_corrections(command):
    command("in --output out.csv")
    command.is_mute = True
    command("in --output other.csv --language sw")
    Path("other.csv").replace("out.csv")
    assert command("in --output out.csv") == [200, 300, 400]


def test_a_cache_that_cannot_be_written_stops_nothing(command):
    Path("cache").touch()
    assert command("in --output out.csv") == command("in --output out.csv") == [200, 300, 400]


def test_a_recording_that_is_gone_leaves_the_table_and_stays_in_its_backup(command):
    command("in --output out.csv")
    Path("in/b.wav").unlink()
    assert command("in --output out.csv") == []
    assert (texts(), texts(backups=True)) == (["hz200", "hz400"], ["hz200", "hz300", "hz400"])


def test_segments_are_told_apart_even_under_one_id(command):
    write_csv(Path("list.csv"), [("ID", "file", "start", "end"), ("x", "in/a.wav", 0, 0.3), ("y", "in/b.wav", 0, 0.3)])
    command("list.csv --output out.csv")
    write_csv(Path("list.csv"), [("ID", "file", "start", "end"), ("x", "in/a.wav", 0, 0.3), ("y", "in/b.wav", 0, 0.4)])
    assert command("list.csv --output out.csv") == [300]
    write_csv(Path("list.csv"), [("ID", "file"), ("x", "in/a.wav"), ("x", "in/b.wav")])
    assert command("list.csv --output out.csv") == command("list.csv --output out.csv") == [200, 300]


@pytest.mark.parametrize("output", [*OUTPUTS, "out --format textgrid"])
def test_long_names_and_names_that_are_not_utf8_are_done(command, output):
    for name, hertz in (("n" * 250 + "1", 500), ("n" * 250 + "2", 600), ("ẹ" * 83, 700), ("caf\udce9", 800)):
        write_tone(f"in/{name}.wav", hertz)
    write_tone("in/caf\udce8.wav", 900)
    assert len(command(f"in --output {output}")) == len(texts()) == 8
    write_tone(f"in/{'n' * 250}1.wav", 550)
    assert command(f"in --output {output}") == [550]


def test_a_name_that_is_not_utf8_is_printed(command, capsys):
    write_tone("other/caf\udce9.wav", 800)
    command("other/caf\udce9.wav in/a.wav")
    assert capsys.readouterr().out == "caf\\xe9\thz800\na\thz200\n"


def test_a_folder_is_searched_by_content_and_through_links_and_the_rest_is_named(command, capsys):
    for name, hertz in (("in/__raw/e", 500), ("elsewhere/f.rec", 600), ("in/.trash/g.wav", 700), ("beside/h.wav", 800)):
        write_tone(name, hertz)
    write_media(Path("in/video.MTS"), "mp2", [(0, sweep(16000, 0.5))], format="mpegts", video_seconds=1)
    for link, target in (("linked", "../elsewhere"), ("__again", "__raw"), ("up", ".."), ("linked/back", "../in")):
        Path("in", link).symlink_to(target)
    for name in ("report.pdf", *(f"{number}.txt" for number in range(7))):
        Path("in", name).write_text("words")
    os.mkfifo("in/pipe")
    command("in")
    printed = capsys.readouterr()
    assert [line.split()[0] for line in printed.out.splitlines()] == ["a", "b", "d", "video", "e", "f"]
    assert printed.err.splitlines() == [
        "Skipped 13 items in in:",
        "  a link to a folder above (1): up",
        "  already read under another name (2): __again, linked/back",
        "  hidden (1): .trash",
        "  not audio that can be read (1): pipe",
        "  not audio that can be read (1): report.pdf",
        "  not audio that can be read (7): 0.txt, 1.txt, 2.txt, 3.txt, 4.txt, …",
    ]


def test_half_a_recording_is_a_failure_whatever_its_name(command, capsys):
    Path("in/half.rec").write_bytes(Path("in/a.wav").read_bytes()[:9000])
    with pytest.raises(SystemExit, match="1 recording could not be read"):
        command("in")
    assert "half.rec: truncated audio. Copy it again." in capsys.readouterr().err


def test_gaps_count_from_the_start_of_the_file_and_are_not_called_silence(command, capsys):
    command.gaps, command.is_mute = (Gap(0.1, 0.2, "too quiet"),), True
    write_csv(Path("list.csv"), [("ID", "file", "start", "end"), ("late", "in/a.wav", 0.2, 0.5)])
    command("list.csv --format json")
    printed = capsys.readouterr()
    assert json.loads(printed.out)[0]["gaps"] == [{"start": 0.3, "end": 0.4, "reason": "too quiet"}]
    assert printed.err == "late: no words for 0:00.3 to 0:00.4, too quiet.\n"
    command.gaps = ()
    command("list.csv")
    assert capsys.readouterr().err == "late: no speech was found.\n"


def test_the_way_to_get_a_withheld_passage_is_told_once(command, capsys):
    command.gaps = (Gap(0.1, 0.2, FOREIGN),)
    command("in")
    lines = capsys.readouterr().err.splitlines()
    assert ["--language NAME" in line for line in lines] == [False, True, False, False]


def test_a_long_list_of_gaps_is_summed_up(command, capsys):
    command.gaps = tuple(Gap(3600 + second, 3600.5 + second, "music") for second in range(40))
    command("in")
    lines = capsys.readouterr().err.splitlines()
    assert lines[4:6] == ["a: no words for 1:00:04.0 to 1:00:04.5, music.", "a: no words for 35 more passages."]
    assert lines[18:] == [
        "In all, 120 passages of speech in 3 recordings got no words (60 s). Every format but txt lists them."
    ]
