"""A corpus's clips apart, and joined end to end into recordings, at one level or with every other clip quieter.

The last column is the share of the joined audio that is marked as having no words. For speech in the model's language
it should be none, and for another language all.
"""

import argparse
import random
from itertools import batched

import numpy as np

from benchmarks.folding_accuracy import paired
from data_prep.audio import read_audio
from data_prep.corpus import read_corpus
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.inference import Recognizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", help="or a run's manifests/fold1/test.csv; of a split corpus, the test part is used")
    parser.add_argument("--clips", type=int, help="a random sample of so many; default: all, in order")
    parser.add_argument("--per_recording", type=int, default=20, help="clips")
    parser.add_argument("--quieter", type=int, nargs="*", default=[], metavar="DB")
    parser.add_argument("--normalizer", default="strict")
    options = parser.parse_args()
    tune_cpu_memory()
    clips = [clip for clip in read_corpus(options.corpus).clips if clip.groups.get("split", "test") == "test"]
    clips = random.Random(15).sample(clips, options.clips) if options.clips else clips
    groups = list(batched(clips, options.per_recording, strict=False))
    waves = [list(map(read_audio, group)) for group in groups]
    recognizer = Recognizer.from_hparams(options.model)
    texts = {"apart": [" ".join(recognizer.transcribe_batch(group)[0]) for group in waves]}
    marked = []
    for decibels in (0, *options.quieter):
        gains = 1.0, 10 ** (-decibels / 20)
        joined = (np.concatenate([wave * gains[i % 2] for i, wave in enumerate(group)]) for group in waves)
        found = list(recognizer.transcribe(joined))
        texts[f"{decibels} dB down" if decibels else "joined"] = [transcript.text for transcript in found]
        marked.append(sum(gap.end - gap.start for one in found for gap in one.gaps) / sum(t.duration for t in found))
    references = [" ".join(clip.text for clip in group) for group in groups]
    cells = paired(references, list(map(str, range(len(groups)))), texts, options.normalizer)
    print(f"| Clips | {' | '.join(texts)} | Marked |\n{'| --- ' * (len(texts) + 2)}|")
    print(f"| {len(clips)} | {cells} | {', '.join(f'{share:.1%}' for share in marked)} |")


if __name__ == "__main__":
    main()
