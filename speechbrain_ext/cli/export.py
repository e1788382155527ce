"""Write a Whisper model as a plain transformers folder, or for CTranslate2 and faster-whisper."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import InputError
from speechbrain_ext.cli.options import require_extra

if TYPE_CHECKING:
    from speechbrain_ext.export.card_facts import CardFacts
    from speechbrain_ext.storage.folder import SavedModel


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    parser.add_argument("model", metavar="MODEL", help="a run's folder, its model/, or a name on the Hub")
    parser.add_argument("--format", choices=["hf", "ct2"], default="hf", help="default: hf")
    parser.add_argument("--output", type=Path, metavar="FOLDER", required=True, help="a new or empty folder")
    parser.add_argument("--accent", metavar="NAME", help="the accent that an accent model is fixed to")
    parser.add_argument(
        "--base_model", metavar="FOLDER", help="for an accent model that was trained on a local Whisper"
    )
    parser.add_argument(
        "--quantization", choices=["int8", "float16"], help="smaller ct2 weights; default: float32, as trained"
    )
    define_terms(parser)


def define_terms(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model card").add_argument
    add("--data", metavar="TEXT", help="what it was trained on; default: a public corpus's name")
    add("--data_license", metavar="TEXT", help="the corpus's licence")
    add("--license", metavar="ID", help="the weights' licence, as the Hub names it: apache-2.0, cc-by-nc-4.0")
    add("--group", metavar="COLUMN", action="append", help="name this column's groups; repeat it; default: none")


def chosen_facts(model: SavedModel, options: argparse.Namespace) -> CardFacts:
    """It prints what the card will and will not hold."""
    from speechbrain_ext.export.card import CARD, describe_card
    from speechbrain_ext.export.card_facts import CARD_FACTS, Terms, model_facts

    facts = model_facts(model, Terms(options.data, options.data_license, options.license, options.group))
    had_card = bool(model.facts) and (model.folder / CARD).is_file() and not (model.folder / CARD_FACTS).is_file()
    for line in describe_card(facts, had_card):
        print(line)
    return facts


def run(options: argparse.Namespace) -> None:
    from speechbrain_ext.export.runtimes import export_model
    from speechbrain_ext.storage.folder import find_model

    if options.format == "ct2":
        require_extra("ct2", "ctranslate2")
    elif options.quantization:
        raise InputError("--quantization is for --format ct2.")
    model = find_model(options.model)
    facts = chosen_facts(model, options)
    export_model(model, options.output, options.format, facts, options.accent, options.base_model, options.quantization)
    print(f"Wrote {options.output}. Its README.md shows how to run it.")
