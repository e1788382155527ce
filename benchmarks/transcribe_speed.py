"""`manyvoices transcribe` against faster-whisper and `transformers`: whole commands, start-up included.

Then one short clip at a time, with the model loaded.
"""

import argparse
import csv
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import MANYVOICES, Run, result_of, timed
from benchmarks.transcribe_peers import ALLOCATOR, PEERS, Transcribe
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from speechbrain_ext.scoring import wer

OURS, FASTER = "ours", "faster-whisper"
SINGLE_CLIPS = 15


def as_files(clips: Sequence[Clip], folder: Path) -> dict[str, str]:
    """Each file's reference, by its id."""
    folder.mkdir()
    return {Path(shutil.copy(clip.wav, folder)).stem: clip.text for clip in clips}


def as_one_recording(clips: Sequence[Clip], folder: Path) -> dict[str, str]:
    folder.mkdir()
    with soundfile.SoundFile(folder / "long.flac", "w", SAMPLE_RATE, 1) as file:
        for clip in clips:
            file.write(read_audio(clip))
    return {"long": " ".join(clip.text for clip in clips)}


def run_command(name: str, model: str, folder: Path, references: dict[str, str]) -> tuple[Run, float]:
    """With its WER."""
    output = str(folder.with_suffix(".csv"))
    own = [MANYVOICES, "transcribe", str(folder), "--model", model, "--language", "en", "--output", output]
    peer = [sys.executable, "-m", "benchmarks.transcribe_peers", name, model, str(folder), output]
    run = timed(own if name == OURS else peer)
    csv.field_size_limit(2**30)
    texts = {row["ID"]: row["text"] for row in csv.DictReader(Path(output).read_text("utf-8").splitlines())}
    os.remove(output)
    return run, wer(list(references.values()), [texts[id] for id in references], "strict")


def ours(source: str) -> Transcribe:
    from speechbrain_ext.inference import Recognizer

    recognizer = Recognizer.from_hparams(source, {"device": "cpu"}, language="en")
    return lambda waves: recognizer.transcribe_batch(waves)[0]


def one_at_a_time(name: str, model: str, clips: Sequence[Clip]) -> float:
    """The mean seconds for a clip, after one to warm up."""
    transcribe, seconds = {OURS: ours, **PEERS}[name](model), []
    for wave in map(read_audio, clips):
        started = time.perf_counter()
        transcribe([np.asarray(wave)])
        seconds.append(time.perf_counter() - started)
    return statistics.mean(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("short", help="a corpus of short English clips, each a 16 kHz mono file")
    parser.add_argument("longer", help="the same, of longer ones; they are also joined into one recording")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--clips", type=int, default=200)
    parser.add_argument("--short_only", action="store_true")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))
    os.environ.update(ALLOCATOR)
    short, longer = (
        random.Random(8).sample(read_corpus(c).clips, options.clips) for c in (options.short, options.longer)
    )
    with tempfile.TemporaryDirectory() as scratch:
        models = {OURS: options.model, FASTER: f"{scratch}/ct2", "transformers": options.model}
        timed([MANYVOICES, "export", options.model, "--format", "ct2", "--output", models[FASTER]])
        jobs = {
            "Short clips": (as_files, short, list(models)),
            "Longer clips": (as_files, longer, [OURS, FASTER]),
            "One recording": (as_one_recording, longer[: options.clips // 2], [OURS, FASTER]),
        }
        print(f"| Input | Command | Seconds | Ratio | WER | Peak memory (GB) |\n{'| --- ' * 6}|")
        for title, (lay_out, clips, names) in list(jobs.items())[: 1 if options.short_only else None]:
            references = lay_out(clips, folder := Path(scratch, title))
            runs = {name: run_command(name, models[name], folder, references) for name in names}
            for name, (run, rate) in runs.items():
                ratio, minutes = run.seconds / runs[OURS][0].seconds, sum(clip.duration for clip in clips) / 60
                cells = f"{run.seconds:.1f} | {ratio:.1f} | {rate:.1f} | {run.gigabytes:.2f}"
                print(f"| {title}, {minutes:.0f} min | {name} | {cells} |", flush=True)
        waits = {
            name: result_of(one_at_a_time, name, models[name], short[: SINGLE_CLIPS + 1]) for name in (OURS, FASTER)
        }
        for name, seconds in waits.items():
            print(f"| One short clip, loaded | {name} | {seconds:.3f} | {seconds / waits[OURS]:.1f} | | |")


if __name__ == "__main__":
    main()
