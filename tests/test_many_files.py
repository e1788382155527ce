import os
import subprocess
import sys

import pytest
from conftest import ROOT, write_csv, write_noise

SCRIPT = """
from data_prep import validate
from data_prep.corpus import read_corpus

validate.PARALLEL_FROM_FILES, validate.PARALLEL_FROM_SECONDS, validate.MOST_WORKERS = 1, 0, 2
print(len(read_corpus("corpus").clips))
"""


@pytest.mark.parametrize("arguments", [["unguarded.py"], ["-"]])
def test_workers_need_no_main_guard_and_no_main_file(tmp_path, arguments):
    rows = [(write_noise(tmp_path / "corpus" / f"{number}.wav").name, "word") for number in range(3)]
    write_csv(tmp_path / "corpus" / "metadata.csv", [("file_name", "text"), *rows])
    (tmp_path / "unguarded.py").write_text(SCRIPT)
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, *arguments], input=SCRIPT, timeout=100, **settings)
    assert (done.stdout, done.stderr) == ("3\n", "")
