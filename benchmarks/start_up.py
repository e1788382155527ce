"""What opening a Whisper without `transformers` saves `manyvoices transcribe`, on one short synthetic clip."""

import argparse
import statistics
import sys

from benchmarks.commands import timed
from data_prep.corpus import DEMO_FOLDER

COMMAND = "import sys; from speechbrain_ext.cli import main; main(sys.argv[1:])"
NEVER_PLAIN = "from speechbrain_ext.storage.folder import SavedModel; SavedModel.is_plain_whisper = False"
WAYS = {"Plain torch modules": COMMAND, "`transformers`": f"{NEVER_PLAIN}; {COMMAND}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny")
    arguments = ["transcribe", str(min(DEMO_FOLDER.glob("audio/*"))), "--model", parser.parse_args().model]
    print(f"| The weights are held by | Seconds |\n{'| --- ' * 2}|")
    for way, script in WAYS.items():
        seconds = statistics.median(timed([sys.executable, "-c", script, *arguments]).seconds for _ in range(3))
        print(f"| {way} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
