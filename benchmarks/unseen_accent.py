"""Which way of choosing the embedding serves a voice whose accent was never trained on?

Each accent is left out in turn. Its clips in the training and validation parts are decoded, and the other accents'
validation clips; the test part is not touched. Further options go to the recipe.
"""

import argparse
import tempfile

from benchmarks.recipe import recipe_brain
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.splits import make_folds, sample_across_speakers
from recipes.EnglishAccents.whisper_adaln.train import AdaLNBrain
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.models.accent.network import CHOICES
from speechbrain_ext.progress import console, quiet_libraries
from speechbrain_ext.reporting.wording import figure, sample
from speechbrain_ext.scoring import Predictions, score
from speechbrain_ext.scoring.accents import ACCENT

CLIPS = 150


def print_row(title: str, clips: list[Clip], texts: dict[str, list[str]]) -> None:
    results = score(Predictions([clip.text for clip in clips], texts, [clip.speaker for clip in clips])).results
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
    with tempfile.TemporaryDirectory() as folder:
        arguments = "tiny_en", "--output_folder", folder, *further
        untuned = recipe_brain(AdaLNBrain, clips, *arguments)
        fold = make_folds(list(untuned.corpus), folds=None, seed=untuned.hparams.seed)[0]
        for accent in untuned.model.accents:
            brain = recipe_brain(AdaLNBrain, clips, *arguments, "--leave_out", accent)
            brain.train([clip for clip in fold.train if not brain.why_untrainable(clip)])
            parts = {
                f"{accent}, left out": [clip for clip in fold.train + fold.valid if clip.groups[ACCENT] == accent],
                "The others": [clip for clip in fold.valid if clip.groups[ACCENT] != accent],
            }
            for title, part in parts.items():
                part = sample_across_speakers(part, CLIPS, 0)
                texts = {"untuned": untuned.predict(part, title)}
                for choice in CHOICES:
                    brain.model.choice = choice
                    texts[choice] = brain.predict(part, title)
                print_row(title, part, texts)


if __name__ == "__main__":
    main()
