"""Score one or more systems, with intervals over speakers, overall and for each group."""

import argparse
import math
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.scoring import (
    Predictions,
    ScoringOptions,
    read_features,
    read_predictions,
    read_transcript_files,
    read_word_list,
    score,
)
from speechbrain_ext.scoring.bootstrap import METHODS
from speechbrain_ext.scoring.results import DEFAULTS, as_json, score_standard_english
from speechbrain_ext.scoring.runs import AS_IN_THE_RUN, Runs, is_run, read_runs
from speechbrain_ext.scoring.tagging import has_tagged_references
from speechbrain_ext.scoring.text_files import LINE_KINDS
from speechbrain_ext.text.equivalents import read_equivalents
from speechbrain_ext.text.normalizers import NORMALIZERS, TONE_NORMALIZERS

FORMATS = {"text": formats.as_text, "markdown": formats.as_markdown, "latex": formats.as_latex}


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run, format="text")
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table (CSV, TSV, JSON Lines, xlsx), a text file, or a run's folder")
    add("systems", type=Path, nargs="*", metavar="HYPOTHESES", help="a file for each system, or further runs")

    add = parser.add_argument_group("input").add_argument
    add("--reference", metavar="COLUMN", help="default: reference")
    add("--hypothesis", metavar="COLUMN", action="append", help="repeat it, the baseline first; default: each hyp_*")
    add("--speaker", metavar="COLUMN", help="default: spk_id or speaker")
    add("--id", metavar="COLUMN", help="default: ID")
    add("--utt2spk", type=Path, metavar="FILE", help="speakers for Kaldi text or trn; default: utt2spk beside FILE")
    add("--lines", choices=LINE_KINDS, help="whether text files' lines start with ids; default: judged from the files")
    add("--regression", type=Path, metavar="FILE", help="a table of the same systems on standard English")

    add = parser.add_argument_group("measures").add_argument
    add(
        "--normalizer",
        dest="normalizers",
        choices=NORMALIZERS,
        metavar="NAME",
        action="append",
        help=f"repeat it; {', '.join(NORMALIZERS)}; default: strict, or the two tone_* for tagged references",
    )
    add("--equivalents", type=Path, metavar="FILE", help="lines of spellings that count as the same: okay, ok")
    add("--letters", metavar="MARKS", help="marks that are letters, words that show them, or none; default: as found")
    add("--language", metavar="CODE", help="for the letters of its spelling, such as the dotless i of tr")
    add("--spoken_brackets", metavar="KINDS", help="those that hold spoken words: square,round,angle,curly,slash")
    add("--count_blank", action="store_true", help="blank references are silence: count words written there as errors")
    add("--group", metavar="COLUMN", action="append", help="repeat it; default: every other column")
    add("--cross", metavar="A,B", action="append", default=[], help="also group by two or more columns at once")
    add(
        "--bands",
        type=_bands,
        metavar="COLUMN[=13,18]",
        action="append",
        default=[],
        help="where to cut a numeric column; with no edges, at its quartiles",
    )
    add("--features", metavar="aae|FILE", help="dialect features to give recall and false alarms for")
    add("--word_list", type=Path, metavar="FILE", help="tagged training transcripts, for a baseline of language labels")
    add("--draws", type=int, help=f"of the bootstrap; default: {DEFAULTS.draws}")
    add("--seed", type=int)
    add("--interval", choices=METHODS, help="percentile is too narrow for few speakers")

    output = parser.add_argument_group("output")
    printed = output.add_mutually_exclusive_group()
    for name in ("json", "markdown", "latex"):
        printed.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=f"print as {name}")
    output.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    output.add_argument("--embed-audio", action="store_true", help="put the report's clips inside it, for all to hear")


def run(options: argparse.Namespace) -> None:
    if options.report and options.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, and would replace {options.report}. Give a name that ends in .html.")
    runs = _read(options)
    predictions = runs.predictions
    usual: dict[str, Any] = {
        "normalizers": TONE_NORMALIZERS if has_tagged_references(predictions) else DEFAULTS.normalizers
    }
    given = {name: value for name in AS_IN_THE_RUN if (value := getattr(options, name)) is not None}
    scoring = ScoringOptions(
        **(usual | runs.options | given),
        equivalents=read_equivalents(options.equivalents) if options.equivalents else (),
        groups=options.group,
        crossed=[columns.split(",") for columns in options.cross],
        bands=dict(options.bands),
        features=read_features(options.features) if options.features else (),
        word_list=read_word_list(options.word_list) if options.word_list else None,
        headline=runs.headline,
        count_blank=options.count_blank,
    )
    scored = score(predictions, scoring)
    results = scored.results
    results["notes"] += runs.unrepeated(bool(options.equivalents))
    if runs.differences:
        results["differences"] = runs.differences
    if options.regression:
        results["regression"] = score_standard_english(_read_table(options.regression, options), scoring)
    if options.report:
        from speechbrain_ext.reporting.report import write_report  # audio and templates are slow to import

        write_report(options.report, scored, options.embed_audio)
    print(
        as_json(results) if options.format == "json" else FORMATS[options.format](results, tables.all_tables(results))
    )


def _read(options: argparse.Namespace) -> Runs:
    """Files that are no run's come as a run with nothing but predictions."""
    paths = [options.file, *options.systems]
    has_own_columns = options.reference or options.speaker or options.id or options.utt2spk
    if (options.systems or options.file.is_dir()) and not has_own_columns and all(map(is_run, paths)):
        return read_runs(paths, options.hypothesis or ())
    return Runs(_read_files(options))


def _read_files(options: argparse.Namespace) -> Predictions:
    if options.systems:
        return read_transcript_files(
            options.file,
            options.systems,
            options.utt2spk,
            reference_column=options.reference,
            hypothesis_columns=options.hypothesis or (),
            speaker=options.speaker,
            id=options.id,
            lines=options.lines,
        )
    if options.utt2spk:
        raise InputError("--utt2spk goes with Kaldi text or trn files. In a table, name the column with --speaker.")
    return _read_table(options.file, options)


def _read_table(path: Path, options: argparse.Namespace) -> Predictions:
    return read_predictions(path, options.reference, options.hypothesis or (), options.speaker, options.id)


def _bands(text: str) -> tuple[str, list[float]]:
    if "=" not in text:
        return text, []
    column, _, cuts = text.rpartition("=")
    try:
        edges = [float(edge) for edge in cuts.split(",")]
    except ValueError:
        edges = [math.nan]
    if not column or not all(map(math.isfinite, edges)):
        raise argparse.ArgumentTypeError(f"write it as COLUMN=13,18, not '{text}'")
    return column, edges
