"""Answers `--help`, and finds a mistyped command line, before a recipe imports torch."""

import ast
import sys
from itertools import takewhile
from pathlib import Path

from data_prep.errors import exit_on_user_errors
from data_prep.files import read_text
from speechbrain_ext.cli import collect_garbage_seldom
from speechbrain_ext.experiment.command_line import parse_command_line


def check_command_line(script: str) -> None:
    """Returns only if the recipe has something to run."""
    arguments, folder = sys.argv[1:], Path(script).parent
    with exit_on_user_errors():
        if {"-h", "--help"}.intersection(arguments) and arguments[0].startswith("-"):
            main = main_file(folder)
            print(f"{describe(Path(script))}\n\nThe keys below are those of {main}. Any can be overridden.\n")
            arguments = [main, "--help"]
        parse_command_line(arguments, folder)
    collect_garbage_seldom()


def describe(script: Path) -> str:
    """What a recipe does, and what each of its YAML files is for."""
    summary = (ast.get_docstring(ast.parse(read_text(script))) or "").partition("\n")[0]
    files = settings_files(script.parent)
    width = max(map(len, files), default=0)
    return "\n".join([summary, *(f"  {name:{width}}  {_first_sentence(text)}" for name, text in files.items())])


def settings_files(folder: Path) -> dict[str, str]:
    return {file.stem: read_text(file) for file in sorted(folder.glob("hparams/*.yaml"))}


def main_file(folder: Path) -> str:
    """The file that the others start from."""
    files = settings_files(folder)
    return min(files, key=lambda name: "\nparent:" in f"\n{files[name]}", default="hparams/*.yaml")


def _first_sentence(yaml: str) -> str:
    opening = takewhile(lambda line: line.startswith("#"), yaml.splitlines())
    return " ".join(line.lstrip("# ") for line in opening).partition(". ")[0].rstrip(".")
