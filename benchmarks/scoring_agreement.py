"""Compare our error counts on a predictions table with jiwer's and with NIST sclite's (Debian's `sctk`)."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import jiwer

from speechbrain_ext.scoring import read_predictions, score

KINDS = "substitutions", "deletions", "insertions"


def sclite(references: list[str], hypotheses: list[str]) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        for name, texts in (("ref", references), ("hyp", hypotheses)):
            Path(folder, name).write_text("".join(f"{text} (s_{i})\n" for i, text in enumerate(texts)), "utf-8")
        command = "sctk sclite -r ref trn -h hyp trn -i spu_id -e utf-8 -o rsum stdout"
        printed = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True, check=True).stdout
    return list(map(int, re.findall(r"\| Sum +\|.*\| *\d+ +(\d+) +(\d+) +(\d+)", printed)[0]))


def counts(path: Path) -> dict[str, dict[str, list[int]]]:
    """Substitutions, deletions and insertions under strict, by system and by tool."""
    scored, found = score(read_predictions(path)), {}
    for system, hypotheses in scored.hypotheses.items():
        theirs = jiwer.process_words(scored.references, hypotheses)
        found[system] = {
            "ours": [scored.results["scores"][system]["strict"][kind] for kind in KINDS],
            "jiwer": [getattr(theirs, kind) for kind in KINDS],
            "sclite": sclite(scored.references, hypotheses),
        }
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    print(f"| System | Tool | Sub | Del | Ins | Errors |\n{'| --- ' * 6}|")
    for system, tools in counts(parser.parse_args().file).items():
        for tool, numbers in tools.items():
            print(f"| {system} | {tool} | {' | '.join(map(str, [*numbers, sum(numbers)]))} |")
