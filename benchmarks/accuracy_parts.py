"""What each part of the Whisper recipe's defaults is worth, on validation speakers alone.

Each variant trains on the first fold of a sample of the corpus. It is scored on all clips of that fold's validation
speakers, and on the half of the standard-English speakers with the lowest ids.
"""

import argparse
import time

from benchmarks.recipe import WHISPER, recipe_brain, saved, texts
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.splits import sample_across_speakers, split_corpus
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.progress import console, quiet_libraries
from speechbrain_ext.scoring import wer

SEED, CLIPS = 11, 800
UNTUNED = "untuned"
VARIANTS = ("", "--augment false", "--keep_english 0", "--keep_style false", "--label_smoothing 0", "--join_share 0")


def halves(clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
    """The clips of the speakers to tune on, and of those to report on."""
    speakers = sorted({clip.speaker for clip in clips}, key=int)
    low = set(speakers[: len(speakers) // 2])
    return [clip for clip in clips if clip.speaker in low], [clip for clip in clips if clip.speaker not in low]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("standard", help="standard English, with numbers as speaker ids")
    parser.add_argument("--variant", action="append", help=f"a YAML file and its overrides, or {UNTUNED}; repeatable")
    parser.add_argument("--max_steps", default="auto")
    options = parser.parse_args()
    tune_cpu_memory()
    quiet_libraries()
    console.quiet = True
    clips, (standard, _) = read_corpus(options.corpus).clips, halves(read_corpus(options.standard).clips)
    sample = sample_across_speakers(clips, CLIPS, SEED)
    fold = split_corpus(sample, 5, SEED).folds[0]
    speakers = {clip.speaker for clip in fold.valid}
    valid = [clip for clip in clips if clip.speaker in speakers]
    print(f"| Variant | WER | Greedy | Standard English | Commas in it | CPU seconds |\n{'| --- ' * 6}|")
    for variant in options.variant or [UNTUNED, *(f"tiny {changes}" for changes in VARIANTS)]:
        started = time.process_time()
        brain = recipe_brain(
            WHISPER, fold.train, *variant.replace(UNTUNED, "tiny").split(), f"--max_steps={options.max_steps}"
        )
        if not variant.startswith(UNTUNED):
            brain.train()
        seconds, tester = time.process_time() - started, saved(brain)
        own, english = texts(tester, valid), texts(tester, standard)
        pairs = (valid, own), (valid, texts(saved(brain, beam_size=1), valid)), (standard, english)
        rates = " | ".join(f"{wer([clip.text for clip in said], written):.2f}" for said, written in pairs)
        commas = sum(text.count(",") for text in english)
        print(f"| {variant} | {rates} | {commas} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
