import shutil
import subprocess
import sys
import sysconfig

import pytest
from conftest import ROOT

SCRIPTS = sorted(ROOT.glob("recipes/*/*/train.py"))


def start(script, *arguments):
    """The output, once it is clear that no slow library was imported."""
    done = subprocess.run([sys.executable, "-X", "importtime", script, *arguments], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "speechbrain_ext.cli.usage" in imported
    assert not imported & {"torch", "speechbrain", "transformers"}
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.parent.name)
def test_help_lists_the_files_and_the_keys(script):
    done = start(script, "--help")
    assert done.returncode == 0
    assert all(f"\n  {file.stem} " in done.stdout for file in script.parent.glob("hparams/*.yaml"))
    assert "\nbase_model: " in done.stdout
    assert "\nfolds: " in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tiny", "--max_stpes", "3"], "Did you mean --max_steps?"), (["tinny"], "tiny.yaml"), ([], "NAME is one of")],
)
def test_a_mistake_is_named_at_once(arguments, message):
    done = start(SCRIPTS[0], *arguments)
    assert done.returncode
    assert message in done.stderr


def test_the_command_starts_at_once_too():
    done = start(shutil.which("manyvoices", path=sysconfig.get_path("scripts")), "train", "YECS/llm_tags", "--help")
    assert "\nllm: " in done.stdout
