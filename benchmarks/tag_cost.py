"""What language tags add to Whisper's decoding time, with the words held equal: both decoders write the references."""

import argparse
import random
import time
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchmarks.recipe import recipe_brain
from data_prep.corpus import read_corpus
from speechbrain_ext.decoding.token_search import Stepper
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.progress import quiet_libraries
from speechbrain_ext.training.data import Batch, Reader, by_length

CLIPS = 128


class Dictated:
    """Does all of a decoder's work, and then takes each row's next token from a script."""

    def __init__(self, decoder: Stepper, scripts: list[list[int]]) -> None:
        self.decoder, self.scripts = decoder, list(map(iter, scripts))

    def step(self, tokens: list[list[int]]) -> Tensor:
        scores = self.decoder.step(tokens)
        scores[torch.arange(len(scores)), torch.tensor(list(map(next, self.scripts)))] = 1e4
        return scores

    def keep(self, clips: list[int], rows: list[int]) -> None:
        self.decoder.keep(clips, rows)
        self.scripts = [self.scripts[row] for row in rows]


def seconds_to_decode(brain: Any, batch: Batch) -> float:
    scripts, whisper, started = batch.tokens, brain.whisper, time.perf_counter()
    transcriber = replace(brain.hparams.transcriber, loop_guard=False)
    transcriber(whisper, batch.sig, "en", lambda _: Dictated(whisper.start_decoding(batch.sig), scripts))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    tune_cpu_memory()
    quiet_libraries()
    clips = [clip for clip in read_corpus(parser.parse_args().corpus).clips if clip.duration <= 30]
    sample = random.Random(0).sample(clips, min(CLIPS, len(clips)))
    print(f"| Targets | Tokens | Seconds |\n{'| --- ' * 3}|")
    for name in ("plain", "tagged"):
        brain = recipe_brain("YECS/whisper_tags", clips, "tiny", "--beam_size=1", "--systems", name, valid=sample)
        order = by_length(range(len(sample)), [clip.duration for clip in sample], brain.hparams.eval_batch_size)
        batches = list(Reader(brain.datasets["valid"]).batches_of(order))
        seconds = sum(min(seconds_to_decode(brain, batch) for _ in range(2)) for batch in batches)
        print(f"| {name} | {sum(sum(brain.count_targets(batch)) for batch in batches):,} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
