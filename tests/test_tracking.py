import json

import pytest
from conftest import WHISPER
from processes import succeed

from data_prep.errors import InputError
from speechbrain_ext.experiment import tracking
from speechbrain_ext.experiment.identity import revisions


def test_a_tracker_that_is_not_installed_is_named_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    tracking.check_trackers({"tensorboard": False, "wandb": None})
    with pytest.raises(InputError, match="--wandb needs the package wandb"):
        tracking.check_trackers({"tensorboard": False, "wandb": "mine"})


def test_a_model_is_known_by_its_commit_or_its_contents(random_whisper):
    found = revisions({"base_model": "openai/whisper-tiny", "start_from": random_whisper, "language_model": "auto"})
    assert [len(digest) for digest in found.values()] == [40, len("sha256:") + 64]


@pytest.mark.slow
def test_both_trackers_get_the_figures_and_no_transcript_with_no_connection(toy_options, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    out, trackers = tmp_path / "out", {"tensorboard": True, "wandb": "trial"}
    options = (
        toy_options[WHISPER] | trackers | {"output_folder": out, "base_model": "openai/whisper-tiny", "max_steps": 3}
    )
    offline = {"WANDB_MODE": "offline", "HF_HUB_OFFLINE": "1", "WANDB_ERROR_REPORTING": "false"}
    succeed(
        WHISPER, options, environment=offline | {f"WANDB_{k}_DIR": str(tmp_path) for k in ("CACHE", "CONFIG", "DATA")}
    )
    results, board = json.loads((out / "results.json").read_text()), EventAccumulator(str(out / "tensorboard")).Reload()
    logged = {event.step: event.value for event in board.Scalars("Training/train_loss")}
    assert logged == pytest.approx({check["step"]: check["train_loss"] for check in results["training"][0]["checks"]})
    assert board.Scalars("test/fine_tuned/strict_wer")[0].value == pytest.approx(
        results["scores"]["fine_tuned"]["strict"]["wer"]
    )
    (sent,) = (file.read_bytes() for file in out.glob("wandb/offline-run-*/*.wandb"))
    assert b"Training/valid_wer" in sent and b"test/fine_tuned/strict_wer" in sent and "fẹ́".encode() not in sent
    run = results["run"]
    assert (run["seed"], len(run["revisions"]["base_model"]), len(run["data_fingerprints"]["corpus"])) == (11, 40, 64)
