#!/usr/bin/env python3
"""Search for a recipe's learning rate and batch size with Optuna, on validation speakers alone.

python recipes/sweep.py FOLDER TRIALS RECIPE FILE [--key value ...]

The same command goes on with more trials. Edit `suggest` to search other keys.
"""

import json
import subprocess
import sys
from pathlib import Path

import optuna


def suggest(trial: optuna.Trial) -> dict[str, float]:
    return {
        "lr": trial.suggest_float("lr", 2e-5, 2e-3, log=True),
        "batch_size": trial.suggest_int("batch_size", 4, 16, step=4),
    }


def main(folder: str, trials: str, *recipe: str) -> None:
    def validation_wer(trial: optuna.Trial) -> float:
        output = Path(folder, f"trial{trial.number}")
        options = [f"--{key}={value}" for key, value in {**suggest(trial), "output_folder": output}.items()]
        subprocess.run([Path(sys.executable).with_name("manyvoices"), "train", *recipe, *options], check=True)
        training = json.loads((output / "results.json").read_bytes())["training"]
        chosen = (check for run in training for check in run["checks"] if check["step"] == run["chosen_step"])
        rates = [check["valid_wer"] for check in chosen if check["valid_wer"] is not None]
        return sum(rates) / len(rates)

    Path(folder).mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(storage=f"sqlite:///{folder}/study.db", study_name="sweep", load_if_exists=True)
    study.optimize(validation_wer, int(trials), catch=subprocess.CalledProcessError)  # a rate may be too high
    print(f"The best is {folder}/trial{study.best_trial.number}, with {study.best_params}.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 4 else sys.exit(__doc__)
