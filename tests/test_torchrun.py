import json
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import compress

import pytest
import torch
from conftest import RECIPES, WHISPER
from processes import TIME_LIMIT, before, command, differences, free_port, run_ranks, signal_at, succeed

from speechbrain_ext import scoring
from speechbrain_ext.experiment import data as run_data
from speechbrain_ext.experiment import testing
from speechbrain_ext.scoring import read_predictions
from speechbrain_ext.training.brain import RecipeBrain

pytestmark = pytest.mark.slow


def watch(folder):
    rank, gradients = os.environ.get("RANK", "alone"), []
    scoring.mer = lambda *_: 0  # so that the language is not new to a random Whisper, and its anchor is on

    def keep(brain):
        assert (rank != "alone") == isinstance(*brain.modules.values(), torch.nn.parallel.DistributedDataParallel)
        gradients.append([None if w.grad is None else w.grad.to_dense().cpu().clone() for w in brain.trained.weights])
        torch.save(gradients, folder / f"gradients_{rank}")

    def note(*words):
        with (folder / f"work_{rank}").open("a") as file:
            print(*words, file=file)

    before(RecipeBrain, "optimizers_step", keep)
    before(RecipeBrain, "fit_batch", lambda _, batch: note(*compress(batch.id, batch.weight)))
    before(RecipeBrain, "evaluate_batch", lambda _, batch: note(*batch.id))
    before(testing, "stream_audio", lambda wav, _: note(wav.stem))
    before(run_data, "read_corpus", lambda *_: note("corpus"))


def check_two_equal_one(recipe, options, folder):
    """With the recipe's own augmentation, joining, dropout and anchor."""
    for count in (1, 2):
        succeed(recipe, options | {"output_folder": folder / str(count)}, count, partial(watch, folder))
    alone, first, second = (torch.load(folder / f"gradients_{rank}") for rank in ("alone", 0, 1))
    for expected, *found in zip(alone, first, second, strict=True):
        assert [gradient is None for gradient in found[0]] == [gradient is None for gradient in expected]
        expected, ours, theirs = (torch.cat([g.flatten() for g in own if g is not None]) for own in (expected, *found))
        assert torch.equal(ours, theirs) and (ours - expected).norm() < 1e-3 * expected.norm()
    alone, first, second = ((folder / f"work_{rank}").read_text().split() for rank in ("alone", 0, 1))
    assert sorted(first + second) == sorted(alone) and "corpus" in first and {"11", "13"} <= {*second}
    one, two = (read_predictions(folder / count / "predictions.csv") for count in "12")
    assert (one.ids, one.hypotheses) == (two.ids, two.hypotheses) and len(two.ids) == 5
    one, two = (sorted(file.name for file in (folder / count).rglob("*")) for count in "12")
    assert one == two


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_processes_give_the_gradients_of_one_and_share_all_the_work(recipe, toy_options, tmp_path):
    check_two_equal_one(recipe, toy_options[recipe] | {"device": "cpu"}, tmp_path)


def test_a_signal_to_one_process_saves_for_both_and_they_stop_early_together(toy_options, tmp_path):
    options = toy_options[WHISPER] | {"max_steps": 20, "patience": 2, "device": "cpu"}
    succeed(WHISPER, options | {"output_folder": tmp_path / "whole"}, 2)
    options |= {"output_folder": tmp_path / "broken"}
    ended = run_ranks(WHISPER, options, 2, partial(signal_at, "fit_batch", 3, signal.SIGTERM, 1))
    assert all(process.code == 1 and "Stopped." in process.output for process in ended)
    assert "going on from step 3" in succeed(WHISPER, options, 2)
    assert not differences(tmp_path / "whole", tmp_path / "broken")
    assert json.loads((tmp_path / "whole/results.json").read_text())["training"][0]["checks"][-1]["step"] < 20


@pytest.mark.parametrize(("method", "dying"), [("fit_batch", 1), ("evaluate_batch", 0)])
def test_when_a_process_dies_the_other_ends_with_an_error_and_one_can_go_on(method, dying, toy_options, tmp_path):
    options = toy_options[WHISPER] | {"output_folder": tmp_path, "checkpoint_minutes": 0, "device": "cpu"}
    ended = run_ranks(WHISPER, options, 2, partial(signal_at, method, 2 - (not dying), signal.SIGKILL, dying))
    other = ended[1 - dying]
    assert other.code == 1 and "lost touch" in other.output and "Traceback" not in other.output
    assert "going on from step" in succeed(WHISPER, options)


def test_torchrun_on_two_nodes(toy_options, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    launch += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    recipe = command(WHISPER, toy_options[WHISPER] | {"output_folder": tmp_path, "device": "cpu"})
    nodes = [
        subprocess.Popen([*launch, f"--node_rank={node}", *recipe], stdout=subprocess.PIPE, text=True)
        for node in range(2)
    ]
    try:
        first, second = (node.communicate(timeout=TIME_LIMIT)[0] for node in nodes)
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0] and "in 2 processes" in first and not second
    assert json.loads((tmp_path / "results.json").read_text())["run"]["processes"] == 2
