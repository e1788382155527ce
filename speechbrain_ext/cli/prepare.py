"""Check a corpus, split it, and write its manifests. The corpus's own files are never changed."""

import argparse
import shlex
from pathlib import Path

from data_prep.reading import ReadOptions
from speechbrain_ext.cli.options import at_least, define_reading_options, define_split_options


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.add_argument("source", metavar="SOURCE", help="a table, a folder, a tar archive or a Hub data set's name")
    parser.add_argument("--output", type=Path, metavar="FOLDER", required=True)

    define_reading_options(parser)
    add = (splitting := parser.add_argument_group("splitting")).add_argument
    add("--folds", type=at_least(1), metavar="N", help="make new splits, even if the corpus has its own")
    add(
        "--stratify_by",
        metavar="COLUMN",
        default="auto",
        help="balance the parts on it; default: site, accent or dialect",
    )
    define_split_options(splitting)


def run(options: argparse.Namespace) -> None:
    from data_prep.prepare import SplitOptions, prepare

    split = SplitOptions(options.folds, options.seed, options.stratify_by, options.split_by)
    print("\n".join(prepare(options.source, options.output, ReadOptions.of(vars(options)), split)))
    command = ["manyvoices", "adapt", str(options.output), "--output", f"{options.output.resolve().name}_model"]
    command += ["--split_by", options.split_by] * (options.split_by != "auto")
    print(f"Next, make a model of it: {shlex.join(command)}")
