"""Transcribe files, folders and manifests.

A recording may be of any length. One that cannot be read is reported, and the rest are done.
What --output already holds from the same model, options and audio is skipped.
"""

import argparse
import os
import sys
from pathlib import Path

from data_prep.counting import counted
from data_prep.errors import InputError
from speechbrain_ext.cli.options import define_model_options, open_recognizer

FORMAT_NAMES = ("txt", "csv", "json", "srt", "vtt", "textgrid", "eaf")
NOT_OF_THE_MODEL = ("run", "inputs", "output", "format", "audio_column")


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an audio file, a folder of them, or a manifest")
    add("--output", help="a file whose suffix names the format, or a folder for a file per recording")
    add("--format", type=str.lower, choices=FORMAT_NAMES, help="for a folder, or for what is printed; default: txt")
    add("--audio_column", metavar="NAME", help="a manifest's, if it does not have a usual name")
    define_model_options(parser)


def run(options: argparse.Namespace) -> None:
    os.environ.setdefault("TQDM_DELAY", "5")  # the libraries' progress bars show only for what takes a while
    from speechbrain_ext.inference.destination import Destination
    from speechbrain_ext.inference.inputs import find_recordings, read_ahead, transcribe_clips
    from speechbrain_ext.inference.receipts import model_key

    failures: list[str] = []

    def report(problem: str) -> None:
        failures.append(problem)
        print(problem, file=sys.stderr)

    if clips := find_recordings(options.inputs, options.audio_column, report):
        choices = {name: value for name, value in vars(options).items() if name not in NOT_OF_THE_MODEL}
        destination = Destination(options.output, options.format, clips, options.inputs, lambda: model_key(choices))
        if pending := destination.pending:
            audio = read_ahead(pending)
            recognizer = open_recognizer(options)
            if recognizer.assumes_english:
                print("Transcribing as English. For another language, pass --language NAME or auto.", file=sys.stderr)
            destination.write(transcribe_clips(recognizer, pending, audio, destination.needs_words, report))
        else:
            destination.write([])
    if failures:
        raise InputError(
            f"{counted(len(failures), 'recording')} could not be read." + " The rest are done." * bool(clips)
        )
