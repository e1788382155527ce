"""List the recipes with their YAML files, or copy one out to edit."""

import argparse
import shlex
from pathlib import Path

from data_prep.errors import InputError
from speechbrain_ext.recipes import SCRIPT, copy_recipe, find_recipe, recipe_folders


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help="only this one, such as CORAAL/whisper")
    parser.add_argument("--copy", type=Path, metavar="FOLDER", help="copy it to this new folder")


def run(options: argparse.Namespace) -> None:
    from speechbrain_ext.cli.usage import describe

    if not options.copy:
        folders = {options.recipe: find_recipe(options.recipe)} if options.recipe else recipe_folders()
        print(*(f"{name}: {describe(folder / SCRIPT)}" for name, folder in folders.items()), sep="\n\n")
        print("\nRun one with: manyvoices train RECIPE FILE [--key value ...]")
    elif options.recipe:
        copy_recipe(find_recipe(options.recipe), options.copy)
        print(f"Copied. Run it with: manyvoices train {shlex.quote(str(options.copy))} demo")
    else:
        raise InputError(f"Name the recipe to copy: {', '.join(recipe_folders())}.")
