"""Check a corpus, split it, and write its manifests. The corpus's own files are never changed."""

import argparse
from pathlib import Path

from data_prep.reading import ReadOptions
from speechbrain_ext.cli.options import at_least


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.add_argument("source", metavar="SOURCE", help="a table, a folder, a tar archive or a Hub data set's name")
    parser.add_argument("--output", type=Path, metavar="FOLDER", required=True)

    add = parser.add_argument_group("reading").add_argument
    for name in ("audio", "text", "speaker", "id", "tags"):
        add(f"--{name}_column", metavar="NAME", help="if it does not have a usual name")
    add("--subset", metavar="NAME", help="the configuration of a Hub data set, or FLEURS languages: sw_ke,yo_ng")
    add(
        "--tiers",
        metavar="NAME[=SPEAKER],...",
        default="",
        help="the ELAN or TextGrid tiers that hold speech; * is any text, and type:NAME is an ELAN type",
    )
    add("--spoken_brackets", metavar="KINDS", help="brackets that hold spoken words: square,round,angle,curly,slash")
    add("--skip_problems", action="store_true", help="leave out the clips that have a problem, and list them")

    add = parser.add_argument_group("splitting").add_argument
    add("--folds", type=at_least(1), metavar="N", help="make new splits, even if the corpus has its own")
    add(
        "--split_by",
        metavar="COLUMN",
        default="auto",
        help="keep each of its values, as each speaker, in one part; 'own' keeps a corpus's split that shares speakers",
    )
    add(
        "--stratify_by",
        metavar="COLUMN",
        default="auto",
        help="balance the parts on it; default: site, accent or dialect",
    )
    add("--seed", type=at_least(0), default=11)


def run(options: argparse.Namespace) -> None:
    from data_prep.prepare import SplitOptions, prepare

    split = SplitOptions(options.folds, options.seed, options.stratify_by, options.split_by)
    print("\n".join(prepare(options.source, options.output, ReadOptions.of(vars(options)), split)))
