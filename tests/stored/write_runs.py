"""Write a finished run, one that was stopped half way, and one with LoRA that was stopped in its second fold.

Run it in an empty directory, with a release's code on PYTHONPATH. All start from what 0.1.0 stored.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

from recipes.CORAAL.whisper.train import RECIPE, WhisperBrain
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.experiment.training import Experiment

FIRST = Path(__file__).parent / "0.1.0"
OPTIONS = (
    "demo --corpus prepared --base_model base/model --regression_corpus null --precision fp32 --epochs null "
    "--max_steps 4 --valid_every 2 --batch_size 2 --checkpoint_minutes 0 --max_new_tokens 8 --bootstrap_draws 1000"
)
FOLDS = ("--folds", "3", "--lora_rank", "2", "--lr", "0.01")


def lay_out_inputs():
    shutil.copytree(FIRST / "prepared", "prepared")
    shutil.unpack_archive(FIRST / "whisper.tar.xz", "base")


def run(folder, *options):
    recipe = Path(sys.modules[WhisperBrain.__module__].__file__).parent
    return Experiment(RECIPE, parse_command_line([*OPTIONS.split(), *options, "--output_folder", folder], recipe)).run()


def fit_two_batches(brain, batch, fit_batch=WhisperBrain.fit_batch):
    if brain.optimizer_step == 2 and brain.name != "Fold 1":
        raise SystemExit
    return fit_batch(brain, batch)


if __name__ == "__main__":
    lay_out_inputs()
    run("runs/finished")
    with mock.patch.object(WhisperBrain, "fit_batch", fit_two_batches), suppress(SystemExit):
        run("runs/stopped")
    with mock.patch.object(WhisperBrain, "fit_batch", fit_two_batches), suppress(SystemExit):
        run("runs/folds", *FOLDS)
    for file in [*Path("runs").rglob("*.csv"), *Path("runs").rglob("*.html")]:
        file.write_bytes(file.read_bytes().replace(f"{Path.cwd()}/".encode(), b"../../"))
    shutil.make_archive("runs", "xztar", ".", "runs")
    for name in ("runs", "base", "prepared"):
        shutil.rmtree(name)
