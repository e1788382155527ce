"""The `manyvoices` command."""

import argparse
from collections.abc import Sequence

from data_prep.errors import exit_on_user_errors
from speechbrain_ext.commands import prepare, score


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("manyvoices", description="Speech recognition for people whom stock models fail.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    prepare.define(
        commands.add_parser("prepare", help="turn a corpus into checked manifests", description=prepare.__doc__)
    )
    score.define(commands.add_parser("score", help="score and compare systems' transcripts", description=score.__doc__))
    options = parser.parse_args(arguments)
    with exit_on_user_errors():
        options.run(options)
