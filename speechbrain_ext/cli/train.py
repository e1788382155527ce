"""Run a recipe: train, test and write a report.

`manyvoices recipes` lists them, and `manyvoices train RECIPE --help` lists one's settings.
"""

import argparse
import runpy
import sys

from speechbrain_ext.recipes import SCRIPT, find_recipe


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.usage = "%(prog)s RECIPE FILE [--key value ...]"
    parser.add_argument("recipe", metavar="RECIPE", help="a name such as CORAAL/whisper, or a copied recipe's folder")
    settings = parser.add_argument(
        "settings", nargs=argparse.REMAINDER, metavar="FILE", help="one of its YAML files, such as tiny, or your own"
    )
    settings.required = False


def run(options: argparse.Namespace) -> None:
    """As `python train.py` would, so that the two cannot differ."""
    folder = find_recipe(options.recipe)
    sys.argv[1:] = options.settings
    sys.path.insert(0, str(folder))
    runpy.run_path(str(folder / SCRIPT), run_name="__main__")
