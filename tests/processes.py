"""Recipes in real processes, forked from one that has already imported the libraries."""

import json
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import socket
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import huggingface_hub.constants
from conftest import ROOT

PRELOADED = [
    "conftest",
    "silero_vad",
    "sklearn.model_selection",
    "speechbrain_ext.experiment.training",
    "speechbrain_ext.models.ctc.backend",
    "speechbrain_ext.models.accent.backend",
    "speechbrain.utils.train_logger",
    *(f"transformers.models.{name}.modeling_{name}" for name in ("hubert", "llama", "whisper")),
]
TIME_LIMIT = 600


@dataclass
class Ended:
    code: int
    output: str


@cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with mock.patch.dict(os.environ, PYTHONPATH=f"{ROOT}{os.pathsep}{ROOT / 'tests'}", OMP_NUM_THREADS="1"):
        multiprocessing.forkserver.ensure_running()
    return context


def command(recipe, options):
    return [str(ROOT / "recipes" / recipe / "train.py"), "demo", *(f"--{k}={v}" for k, v in options.items())]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _main(arguments, environment, log, prepare):
    os.environ.update(environment)
    if environment.get("HF_HUB_OFFLINE"):  # it is read on import
        huggingface_hub.constants.HF_HUB_OFFLINE = True
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)
    if prepare:
        prepare()
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def run_ranks(recipe, options, count, prepare=None, environment=None):
    """With torchrun's variables, and nothing to end one process when another dies. `prepare` runs first in each."""
    shared = {"WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    places = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} if count > 1 else {} for rank in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, str(rank)) for rank in range(count)]
        processes = [
            _forks().Process(target=_main, args=(command(recipe, options), place | (environment or {}), log, prepare))
            for place, log in zip(places, logs, strict=True)
        ]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(TIME_LIMIT)
            assert not any(process.is_alive() for process in processes), "A process hangs."
        finally:
            for process in filter(multiprocessing.Process.is_alive, processes):
                process.kill()
        return [Ended(process.exitcode, log.read_text()) for process, log in zip(processes, logs, strict=True)]


def run(recipe, options, prepare=None, environment=None):
    return run_ranks(recipe, options, 1, prepare, environment)[0]


def succeed(recipe, options, count=1, prepare=None, environment=None):
    ended = run_ranks(recipe, options, count, prepare, environment)
    assert not any(process.code for process in ended), "\n".join(process.output for process in ended)
    return ended[0].output


def before(owner, name, action):
    """Run `action` with the arguments of each call."""
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, wrapped)


def signal_at(method, call, number, rank=0):
    """One process gets a signal as it enters a Brain's method for the `call`th time."""
    from speechbrain_ext.training.brain import RecipeBrain

    calls = []

    def count(*arguments):
        calls.append(method)
        if len(calls) == call and int(os.environ.get("RANK", 0)) == rank:
            os.kill(os.getpid(), number)

    before(RecipeBrain, method, count)


def outcome(folder):
    """All that a run leaves, bit for bit, but for its place and its times."""
    results = json.loads((folder / "results.json").read_text())
    for training in results["training"]:
        training.pop("test_seconds", None)
    timed = ("results.json", "run.json", "report.html", "hyperparams.yaml", ".lock")
    files = [file for file in folder.rglob("*") if file.is_file() and file.name not in timed]
    return {**{str(file.relative_to(folder)): file.read_bytes() for file in files}, **results, "run": None}


def differences(first, second):
    first, second = outcome(first), outcome(second)
    return [name for name in first | second if first.get(name) != second.get(name)]
