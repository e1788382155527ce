"""Time `manyvoices prepare` against lhotse, as whole commands, on half-second FLAC clips of noise."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import MANYVOICES, in_another_process, timed
from data_prep.tables import write_table


def make_corpus(folder: Path, clips: int) -> None:
    generator, names = np.random.default_rng(0), [f"{clip % 100}/{clip}.flac" for clip in range(clips)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, generator.integers(-20, 20, 8000, dtype=np.int16), 16000)
    texts, speakers = [f"these are the words of clip {n}" for n in range(clips)], [f"s{n % 1000}" for n in range(clips)]
    write_table(folder / "metadata.csv", {"file_name": names, "transcription": texts, "speaker": speakers})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, nargs="+", default=[10_000, 100_000])
    print(f"| Clips | Command | Seconds | Times ours | Peak memory (GB) |\n{'| --- ' * 5}|")
    for clips in parser.parse_args().clips:
        with tempfile.TemporaryDirectory() as folder:
            corpus, jobs = f"{folder}/corpus", str(os.cpu_count())
            in_another_process(make_corpus, Path(corpus), clips)
            peer = [sys.executable, "-m", "benchmarks.prepare_peer", corpus]
            commands = {
                "ours": [MANYVOICES, "prepare", corpus, "--output", f"{folder}/ours"],
                "ours again, nothing changed": [MANYVOICES, "prepare", corpus, "--output", f"{folder}/ours"],
                "lhotse, same checks": [*peer, f"{folder}/a", jobs, "--read_data"],
                "lhotse, no check for truncation": [*peer, f"{folder}/b", jobs],
            }
            runs = {name: timed(command) for name, command in commands.items()}
            for name, run in runs.items():
                ratio = run.seconds / runs["ours"].seconds
                print(f"| {clips:,} | {name} | {run.seconds:.1f} | {ratio:.1f} | {run.gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
