"""Make the best model for a corpus that this machine can in the time given, with a report.

It prints its plan and the recipe's command first. If it stops, the same command goes on where it was.
"""

import argparse
import gc
from pathlib import Path

from speechbrain_ext.cli import train
from speechbrain_ext.cli.options import at_least, define_reading_options, define_split_options


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("corpus", metavar="CORPUS", help="anything that `manyvoices prepare` reads or writes")
    add("--output", type=Path, metavar="FOLDER", required=True)
    add("--minutes", type=at_least(2), default=30, metavar="N", help="for all of it but downloads; default: 30")
    add("--language", help="a code or a name; default: found from the training clips")
    add("--lm_text", metavar="FILE", help="further text in a new language, one sentence to a line")
    add("--regression_corpus", metavar="CORPUS", help="standard English; default: librispeech, and null skips it")
    add("--device", default="auto", help="such as cpu or cuda:0")
    define_reading_options(parser)
    define_split_options(parser.add_argument_group("splitting"))


def run(options: argparse.Namespace) -> None:
    from speechbrain_ext.experiment.adapt import plan_run
    from speechbrain_ext.hardware import tune_cpu_memory

    tune_cpu_memory()
    request = {key: value for key, value in vars(options).items() if key not in ("run", "output", "device")}
    recipe, *settings = plan_run(request, options.output.expanduser(), options.device)
    gc.collect()
    train.run(argparse.Namespace(recipe=recipe, settings=settings))
