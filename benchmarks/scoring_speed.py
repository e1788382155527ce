"""Time `manyvoices score` against jiwer with numpy and SpeechBrain's `ErrorRateStats`, as whole commands.

The tables are synthetic: two systems, 1,000 speakers, two group columns, and sentences of 4 to 20 words.
"""

import argparse
import json
import random
import string
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

from benchmarks.commands import MANYVOICES, in_another_process, timed
from benchmarks.scoring_peers import PEERS
from data_prep.tables import write_table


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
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
            in_another_process(make_table, path, clips, lengths)
            runs = {"ours": timed([MANYVOICES, "score", "--json", str(path)])}
            errors = [entry["strict"]["errors"] for entry in json.loads(runs["ours"].printed)["scores"].values()]
            for peer in peers:
                runs[peer] = timed([sys.executable, "-m", "benchmarks.scoring_peers", peer, str(path)])
                assert json.loads(runs[peer].printed)["errors"] == errors
            for command, run in runs.items():
                ratio = run.seconds / runs["ours"].seconds
                print(f"| {name} | {command} | {run.seconds:.2f} | {ratio:.1f} | {run.gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
