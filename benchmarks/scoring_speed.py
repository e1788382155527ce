"""Time `manyvoices score` against jiwer with numpy and SpeechBrain's `ErrorRateStats`, as whole commands.

The tables are synthetic: two systems, 1,000 speakers, two group columns, and sentences of 4 to 20 words.
"""

import argparse
import json
import multiprocessing
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from typing import Any

from data_prep.tables import write_table

OURS = [str(Path(sys.executable).with_name("manyvoices")), "score", "--json"]
PEERS = [sys.executable, "-m", "benchmarks.scoring_peers"]


def make_table(path: Path, clips: int, lengths: tuple[int, int] = (4, 20)) -> None:
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 7))) for _ in range(20_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def heard(word: str, error_rate: float) -> list[str]:
        if generator.random() > error_rate:
            return [word]
        other = generator.choices(words, cum_weights=zipf)
        return generator.choice([other, other, other, [], [word, *other]])

    rows = []
    for clip in range(clips):
        said, speaker = generator.choices(words, cum_weights=zipf, k=generator.randint(*lengths)), clip % 1000
        texts = [" ".join(w for word in said for w in heard(word, rate)).capitalize() + "." for rate in (0.25, 0.18)]
        rows.append(
            (f"clip{clip}", f"s{speaker}", f"site{speaker % 8}", "fm"[speaker // 8 % 2], " ".join(said), *texts)
        )
    header = "ID", "spk_id", "site", "gender", "reference", "hyp_a", "hyp_b"
    write_table(path, dict(zip(header, zip(*rows, strict=True), strict=True)))


def run(command: list[str]) -> tuple[float, float, Any]:
    """Wall seconds, peak memory in GB, and the JSON that the command printed."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, json.loads(printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=["jiwer", "speechbrain"], default=["jiwer", "speechbrain"])
    cases = {
        "100,000 clips": (100_000, (4, 20), parser.parse_args().peers),
        "200 clips": (200, (4, 20), []),
        "One clip of 20,000 words": (1, (20_000, 20_000), []),
        "1,000,000 clips": (1_000_000, (4, 20), []),
    }
    print(f"| Table | Command | Seconds | Times ours | Peak memory (GB) |\n{'| --- ' * 5}|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.csv"
        for name, (clips, lengths, peers) in cases.items():
            # A command starts with its parent's peak memory, so the table is made elsewhere.
            maker = multiprocessing.Process(target=make_table, args=(path, clips, lengths))
            maker.start()
            maker.join()
            ours, memory, results = run([*OURS, str(path)])
            print(f"| {name} | ours | {ours:.2f} | 1.0 | {memory:.2f} |", flush=True)
            for peer in peers:
                seconds, memory, theirs = run([*PEERS, peer, str(path)])
                assert theirs["errors"] == [entry["strict"]["errors"] for entry in results["scores"].values()]
                print(f"| {name} | {peer} | {seconds:.2f} | {seconds / ours:.1f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
