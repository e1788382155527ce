"""Does a model that was trained folded lose accuracy in a runtime that pads? One fold's unseen speakers."""

import argparse

from benchmarks.folding_accuracy import paired
from benchmarks.recipe import PLAIN_TRAINING, WHISPER, recipe_brain, saved, texts
from data_prep.corpus import read_corpus
from data_prep.splits import split_corpus
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.progress import console, quiet_libraries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    tune_cpu_memory()
    quiet_libraries()
    console.quiet = True
    (fold,) = split_corpus(read_corpus(options.corpus).clips, folds=1, seed=11).folds
    schedule = "--lr=2e-5", "--max_steps", str(options.steps), "--warmup_steps", str(options.steps // 10)
    found = {}
    for trained, folds in (("padded", "false"), ("folded", "true")):
        brain = recipe_brain(WHISPER, fold.train, "tiny", *PLAIN_TRAINING, *schedule, "--fold_padding", folds)
        brain.train()
        if brain.whisper.folding:
            found["folded throughout"] = texts(saved(brain), fold.test, language="en")
        found[f"trained {trained}, decoded padded"] = texts(saved(brain, fold_padding=False), fold.test, language="en")
    cells = paired([clip.text for clip in fold.test], [clip.speaker for clip in fold.test], found, "strict")
    print(f"| {' | '.join(found)} |\n{'| --- ' * len(found)}|\n| {cells} |")


if __name__ == "__main__":
    main()
