"""The `manyvoices` command. Each of `COMMANDS` has a docstring, `define` and `run`, and imports nothing slow."""

import argparse
import gc
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from data_prep.errors import exit_on_user_errors

COMMANDS = ("prepare", "adapt", "recipes", "train", "score", "transcribe", "export", "serve", "push")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("manyvoices", description="Speech recognition for people whom stock models fail.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('manyvoices')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        summary = str(module.__doc__).partition("\n")[0]
        module.define(commands.add_parser(name, help=summary, description=module.__doc__))
    return parser


def collect_garbage_seldom() -> None:
    """torch and transformers make a million lasting objects, which Python would search again and again."""
    gc.set_threshold(100_000)


def main(arguments: Sequence[str] | None = None) -> None:
    options = make_parser().parse_args(arguments)
    collect_garbage_seldom()
    with exit_on_user_errors():
        options.run(options)
