"""Downloads from a Hub on this machine."""

import json
import tarfile

import pyarrow
import pyarrow.parquet
import pytest
from conftest import write_files, write_noise
from mock_hub import NAME, MockHub

CLIPS = 120
READ = f"""
import json
import data_prep.downloads
data_prep.downloads.RANGE_BYTES = 2**16
from data_prep.corpus import read_corpus
from data_prep.errors import exit_on_user_errors
from data_prep.reading import ReadOptions
with exit_on_user_errors():
    clips = read_corpus("{NAME}", ReadOptions(sample=SAMPLE)).clips
print(json.dumps({{clip.text: [clip.speaker, clip.wav.read_bytes()[-8:].hex()] for clip in clips}}))
"""


@pytest.fixture
def hub(tmp_path):
    with MockHub(write_files(tmp_path / "hub", {"README.md": "A data set."})) as server:
        yield server


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    return [write_noise(folder / f"{n}.wav", 0.5).read_bytes() for n in range(CLIPS)]


def publish(hub, sounds, row_group_size):
    """Returns the size in bytes."""
    rows = [{"audio": {"bytes": wav, "path": None}, "text": f"n{n}", "speaker": n // 5} for n, wav in enumerate(sounds)]
    file = write_files(hub.folder, {"data/test-00000-of-00001.parquet": ""}) / "data" / "test-00000-of-00001.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size)
    return file.stat().st_size


def fetched(hub, sample=None):
    done = hub.run(READ.replace("SAMPLE", str(sample)))
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr


def expected(sounds):
    return {f"n{n}": [str(n // 5), wav[-8:].hex()] for n, wav in enumerate(sounds)}


def test_a_download_goes_on_where_it_broke_off_even_within_a_row_group(hub, sounds):
    size = publish(hub, sounds, CLIPS // 2)
    hub.breaks_after = 0.8 * size
    assert "The same command goes on" in fetched(hub)
    hub.breaks_after = None
    assert fetched(hub) == expected(sounds) and hub.sent < 0.3 * size


@pytest.mark.slow
def test_two_commits_of_a_data_set_are_never_mixed(hub, sounds):
    hub.breaks_after = 0.8 * publish(hub, sounds, 10)
    assert "Could not download" in fetched(hub)
    publish(hub, sounds[::-1], 10)
    hub.commit, hub.breaks_after = "b" * 40, None
    assert fetched(hub) == expected(sounds[::-1])


def test_a_sample_fetches_a_few_row_groups_from_all_over(hub, sounds):
    size = publish(hub, sounds, 5)
    assert {speaker for speaker, _ in fetched(hub, sample=4).values()} == {"2", "7", "12", "16", "21"}
    assert hub.sent < 0.3 * size


@pytest.mark.slow
def test_a_folder_of_audio_files_goes_on_too(hub, sounds):
    table = "file_name,text,speaker\n" + "".join(f"{n}.wav,n{n},{n // 5}\n" for n in range(20))
    write_files(hub.folder / "test", {"metadata.csv": table, **{f"{n}.wav": sounds[n] for n in range(20)}})
    size = sum(map(len, sounds[:20]))
    hub.breaks_after = 0.8 * size
    assert "Could not download" in fetched(hub)
    hub.breaks_after = None
    assert fetched(hub) == expected(sounds[:20]) and hub.sent < 0.3 * size


@pytest.mark.slow
def test_a_web_data_set(hub, sounds, tmp_path):
    (hub.folder / "test").mkdir()
    for shard in range(2):
        with tarfile.open(hub.folder / "test" / f"{shard}.tar", "w") as tar:
            for n in range(5 * shard, 5 * shard + 5):
                for name, content in {f"{n}.wav": sounds[n], f"{n}.text": f"n{n}"}.items():
                    tar.add(write_files(tmp_path, {name: content}) / name, name)
    assert fetched(hub) == {text: ["", end] for text, (_, end) in expected(sounds[:10]).items()}
