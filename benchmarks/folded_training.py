"""Does a model that was trained folded lose accuracy in a runtime that pads? One fold's unseen speakers."""

import argparse

from benchmarks.folding_accuracy import paired
from benchmarks.recipe import PLAIN_TRAINING, whisper_brain
from data_prep.corpus import read_corpus
from data_prep.splits import make_folds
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
    (fold,) = make_folds(read_corpus(options.corpus).clips, folds=1, seed=11)
    schedule = "--lr=2e-5", "--max_steps", str(options.steps), "--warmup_steps", str(options.steps // 10)
    texts = {}
    for trained, folds in (("padded", "false"), ("folded", "true")):
        brain = whisper_brain(fold.train, "tiny", *PLAIN_TRAINING, *schedule, "--fold_padding", folds)
        brain.train(fold.train)
        if brain.whisper.folding:
            texts["folded throughout"] = brain.predict(fold.test, "Folded")
        brain.whisper.folding = None
        texts[f"trained {trained}, decoded padded"] = brain.predict(fold.test, "Padded")
    cells = paired([clip.text for clip in fold.test], [clip.speaker for clip in fold.test], texts, "strict")
    print(f"| {' | '.join(texts)} |\n{'| --- ' * len(texts)}|\n| {cells} |")


if __name__ == "__main__":
    main()
