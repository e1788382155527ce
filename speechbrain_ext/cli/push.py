"""Upload a trained model and its card to the Hugging Face Hub, privately unless --public is given."""

import argparse
from pathlib import Path

from speechbrain_ext.cli.export import chosen_facts, define_terms


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run's folder, its model/, or an hf export")
    add("--repo", metavar="NAME", required=True, help="such as you/whisper-for-us")
    add("--public", action="store_true", help="make a new repository public, or allow one that is")
    add("--replace", action="store_true", help="replace all that the repository holds")
    add("--with_ngrams", action="store_true", help="include a CTC model's n-grams, which reveal its training text")
    add("--preview", type=Path, metavar="FOLDER", help="upload nothing, and write there what would be uploaded")
    define_terms(parser)


def run(options: argparse.Namespace) -> None:
    from speechbrain_ext.export import hub
    from speechbrain_ext.storage.folder import find_model

    model = find_model(options.model)
    files = hub.files_to_push(model, options.repo, chosen_facts(model, options), options.with_ngrams)
    if hub.has_ngrams(model) and not options.with_ngrams:
        print(f"{hub.NO_NGRAMS} If that text may be shared, pass --with_ngrams.")
    if options.preview:
        hub.write_preview(files, options.preview)
        print(f"Wrote {len(files)} files to {options.preview}. Nothing was uploaded.")
    else:
        print(f"Pushed {len(files)} files to {hub.push(files, options.repo, options.public, options.replace)}.")
