"""The wheel, in a new environment with its declared dependencies alone, used from outside the checkout."""

import json
import os
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from conftest import ROOT

from speechbrain_ext.recipes import recipe_folders

pytestmark = pytest.mark.slow
UV = os.environ.get("UV", "uv")
CLIP = ROOT / "data_prep" / "demo_corpus" / "audio" / "midlands_m1_0.opus"
# Two steps show that a recipe starts and ends. Its own tests show that it learns.
BRIEF = ["--max_steps", "2", "--batch_size", "2", "--bootstrap_draws", "100", "--max_test_clips", "12"]
BRIEFER = {
    "CORAAL/whisper": "--max_new_tokens 4",
    "EnglishAccents/whisper_adaln": "--max_new_tokens 4 --control false --classifier_steps 0 --classifier_epochs 1",
    "FLEURS/hubert_ctc": "--beam_size 2",
    "YECS/ctc_tags": "--beam_size 2 --systems tagged",
    "YECS/llm_tags": "--max_new_tokens 4 --systems tagged",
    "YECS/whisper_tags": "--max_new_tokens 4 --systems tagged",
}
ENVIRONMENT = {**{name: value for name, value in os.environ.items() if name != "PYTHONPATH"}, "OMP_NUM_THREADS": "1"}


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert not done.returncode, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(ROOT, UV, "build", "--python", sys.executable, "--out-dir", folder)  # by way of the source archive
    (wheel,) = folder.glob("*.whl")
    run(folder, UV, "venv", "--python", sys.executable, "venv")
    run(folder, UV, "pip", "install", "--python", "venv", f"{wheel}[serve,ct2]")
    return folder


def manyvoices(folder, *arguments):
    return run(folder, folder / "venv" / "bin" / "manyvoices", *arguments)


@pytest.fixture(scope="module")
def runs(folder):
    """Each recipe's demo, two at a time. One is run from a copy, which must bring the file that it extends."""
    manyvoices(folder, "recipes", "YECS/whisper_tags", "--copy", "copied")

    def train(name):
        options = [*BRIEF, *BRIEFER.get(name, "").split(), "--output_folder", f"runs/{name}"]
        manyvoices(folder, "train", "copied" if name == "YECS/whisper_tags" else name, "demo", *options)
        return folder / "runs" / name

    with ThreadPoolExecutor(2) as pool:
        return {name: pool.submit(train, name) for name in recipe_folders()}


def test_it_claims_only_its_own_names(folder):
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert tops == {"speechbrain_ext", "data_prep"}


@pytest.mark.parametrize("name", recipe_folders())
def test_each_demo_ends_with_a_model_and_a_report(name, runs):
    output = runs[name].result()
    assert json.loads((output / "results.json").read_text(encoding="utf-8"))["clips"] > 10
    assert (output / "report.html").is_file()
    assert (output / "model" / "manyvoices.json").is_file()


def test_a_result_transcribes_and_exports(folder, runs):
    model = runs["CORAAL/whisper"].result()
    with ThreadPoolExecutor(2) as pool:
        export = pool.submit(manyvoices, folder, "export", model, "--format", "ct2", "--output", "ct2")
        assert "the" in manyvoices(folder, "transcribe", CLIP, "--model", model).lower().split()
    export.result()
    assert (folder / "ct2" / "model.bin").stat().st_size > 10**7


def test_a_result_is_served(folder, runs):
    command = [folder / "venv" / "bin" / "manyvoices", "serve", "--model", runs["CORAAL/whisper"].result(), "--port=0"]
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=120) as client:
                while client.get("/health").json()["status"] == "loading":
                    time.sleep(0.2)
                answer = client.post("/transcribe", files={"audio": CLIP.read_bytes()})
                assert "the" in answer.json()["transcript"].lower().split()
                assert client.get("/", follow_redirects=True).is_success
        finally:
            server.terminate()
