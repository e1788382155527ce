"""Which way of choosing the embedding serves a voice whose accent was never trained on?

Each accent is left out in turn. Its clips in the training and validation parts are decoded, and the other accents'
validation clips; the test part is not touched. Further options go to the recipe.
"""

import argparse

from benchmarks.recipe import ACCENTS, recipe_brain, recipe_of, saved, texts
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.splits import sample_across_speakers, split_corpus
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.models.accent.model import CHOICES
from speechbrain_ext.progress import console, quiet_libraries
from speechbrain_ext.reporting.wording import figure, sample
from speechbrain_ext.scoring import Predictions, score
from speechbrain_ext.scoring.accents import ACCENT

CLIPS = 150


def print_row(title: str, clips: list[Clip], found: dict[str, list[str]]) -> None:
    results = score(Predictions([clip.text for clip in clips], found, [clip.speaker for clip in clips])).results
    changes = (figure(entry["difference"], entry["ci"], "+") for entry in results["comparisons"][: len(CHOICES)])
    untuned = figure(results["scores"]["untuned"]["strict"]["wer"])
    print(f"| {title}, {sample(results)} | {untuned} | {' | '.join(changes)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus")
    options, further = parser.parse_known_args()
    tune_cpu_memory()
    quiet_libraries()
    console.quiet = True
    clips = read_corpus(options.corpus).clips
    print(f"| Strict WER | Untuned | Change: {' | '.join(CHOICES)} |\n{'| --- ' * (2 + len(CHOICES))}|")
    untuned = recipe_brain(ACCENTS, clips, "tiny_en", *further)
    clips, base = recipe_of(ACCENTS).label_clips(vars(untuned.hparams), clips, True), saved(untuned)
    fold = split_corpus(clips, folds=None, seed=untuned.hparams.seed).folds[0]
    for accent in untuned.model.accents:
        brain = recipe_brain(ACCENTS, fold.train, "tiny_en", *further, "--leave_out", accent)
        brain.train()
        tester = saved(brain)
        parts = {
            f"{accent}, left out": [clip for clip in fold.train + fold.valid if clip.groups[ACCENT] == accent],
            "The others": [clip for clip in fold.valid if clip.groups[ACCENT] != accent],
        }
        for title, part in parts.items():
            part = sample_across_speakers(part, CLIPS, 0)
            found = {"untuned": texts(base, part)}
            for choice in CHOICES:
                tester.backend.model.choice = choice
                found[choice] = texts(tester, part)
            print_row(title, part, found)


if __name__ == "__main__":
    main()
