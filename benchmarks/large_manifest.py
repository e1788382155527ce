"""Time a recipe from its command to the end of its first step, on manifests of several sizes, and watch its memory.

The audio is noise. Each clip is a second of a longer recording, or with `--clips_per_file 1`, a file of its own.
The second start finds what the first learned of the files, as one does after `manyvoices prepare`.
"""

import argparse
import os
import resource
import runpy
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import in_another_process, result_of
from data_prep.tables import write_table

RATE = 4000  # the lowest that is read, so that a million seconds fit on any disk
WORDS = ["we", "went", "down", "to", "the", "river", "and", "they", "had", "been", "there", "all", "day"]


class Enough(Exception):
    """Ends the run before its first validation."""


def make_corpus(folder: Path, clips: int, per_file: int) -> None:
    generator = np.random.default_rng(0)
    files = [f"{file % 1000}/{file}.wav" for file in range(-(-clips // per_file))]
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / file, generator.integers(-999, 999, RATE * per_file, dtype=np.int16), RATE)
    rows = range(clips)
    columns = {
        "ID": [f"clip{row}" for row in rows],
        "duration": ["1.0"] * clips,
        "wav": [files[row // per_file] for row in rows],
        "spk_id": [f"s{row // per_file % 1000}" for row in rows],
        "wrd": [
            " ".join(words) for words in np.array(WORDS)[generator.integers(len(WORDS), size=(clips, 10))].tolist()
        ],
    }
    times = {"start": [row % per_file * RATE for row in rows], "stop": [(row % per_file + 1) * RATE for row in rows]}
    write_table(folder / "manifest.csv", {**columns, **(times if per_file > 1 else {})})


def measure(script: str, arguments: list[str], steps: int, started: float) -> list[tuple[float, float]]:
    """After each step: the seconds since the command, and the peak memory in GB."""
    from speechbrain_ext.training.brain import RecipeBrain

    found = []

    def note(*_: object) -> None:
        found.append((time.time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9))
        if len(found) == steps:
            raise Enough

    RecipeBrain.on_fit_batch_end = note
    sys.argv = [script, *arguments]
    with suppress(Enough):
        runpy.run_path(script, run_name="__main__")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the recipe.")
    parser.add_argument("--clips", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--clips_per_file", type=int, default=100)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--recipe", default="CORAAL/whisper")
    options, others = parser.parse_known_args()
    script = str(Path(__file__).parent.parent / "recipes" / options.recipe / "train.py")
    marks = sorted({1, max(1, options.steps // 2), options.steps})
    print(f"| Clips | To the first step (s) | Again (s) | Peak GB after steps {marks} |\n{'| --- ' * 4}|")
    for clips in options.clips:
        with tempfile.TemporaryDirectory() as folder:
            in_another_process(make_corpus, Path(folder), clips, options.clips_per_file)
            os.sync()
            os.environ["MANYVOICES_CACHE"] = f"{folder}/cache"
            arguments = ["demo", "--corpus", f"{folder}/manifest.csv", "--output_folder", f"{folder}/out", *others]
            arguments += ["--max_steps", str(options.steps), "--valid_every", str(options.steps)]
            first, again = (result_of(measure, script, arguments, steps, time.time()) for steps in (1, options.steps))
        memory = ", ".join(f"{again[step - 1][1]:.2f}" for step in marks)
        print(f"| {clips:,} | {first[0][0]:.1f} | {again[0][0]:.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
