"""A model's card, for a run's `model/`, an export and the Hub alike. It is written from `CardFacts` alone."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from data_prep.counting import counted
from data_prep.files import write_text
from speechbrain_ext.export.card_facts import CARD_FACTS, FORMAT_VERSION, CardFacts, named_columns, run_facts
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.findings import Group, loss_in_words
from speechbrain_ext.reporting.formats import markdown
from speechbrain_ext.reporting.wording import MEASURE_NAMES
from speechbrain_ext.scoring.results import Results, as_json

CARD = "README.md"
KNOWN_LICENCES = {
    "coraal": "CC BY-NC-SA 4.0, which forbids commercial use",
    "yecs": "NOODL-1.0",
    "orange/ssa-hubert-base-60k": "CC BY-NC, which forbids commercial use",
}
LIMIT_OF_RESULTS = (
    "The results hold for speech like the test clips. Other speakers, microphones and topics may fare worse."
)
LIMITS = [
    "It can write words that nobody said. Have a person check any transcript on which a decision about someone rests.",
    "Its weights can retain phrases of its training text.",
]


def card_files(facts: CardFacts, base_model: str, library: str, use: str, limits: Sequence[str] = ()) -> dict[str, str]:
    """The card, and its facts for whoever passes the model on again. `use` and `limits` are Markdown."""
    facts = replace(facts, limits=list(dict.fromkeys([*facts.limits, *limits])))
    metadata = {"library_name": library, "pipeline_tag": "automatic-speech-recognition", "license": facts.license}
    title = (
        f"{base_model}, fine-tuned on {facts.data}"
        if facts.data
        else base_model + ", fine-tuned" * bool(facts.training)
    )
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in metadata.items() if value), "---"]),
        f"# {markdown(title)}",
        "## Data and licences",
        _listed(map(markdown, _licences(facts, base_model))),
        "## Use",
        use,
        "## Limits",
        _listed([*facts.limits, *[LIMIT_OF_RESULTS] * bool(facts.results), *LIMITS]),
        "## Results",
        *(_results(facts, facts.results) if facts.results else ["None come with this model."]),
    ]
    return {CARD: "\n\n".join(parts) + "\n", CARD_FACTS: as_json({"format_version": FORMAT_VERSION, **asdict(facts)})}


def transcribe_command(model: str) -> str:
    return f"```sh\nmanyvoices transcribe talk.wav --model {model}\n```"


def write_run_card(folder: Path, base_model: str, results: Results) -> None:
    """For a run's `model/`. Nobody has chosen any groups yet, so it names none."""
    library = "transformers" if (folder / "config.json").exists() else "manyvoices"
    for name, text in card_files(run_facts(results), base_model, library, transcribe_command("FOLDER")).items():
        write_text(folder / name, text)


def describe_card(facts: CardFacts, had_card: bool) -> list[str]:
    """What its owner should know before passing it on. `had_card` is for a card that has no facts beside it."""
    lines = []
    if had_card:
        lines.append("The model's earlier card is not used. Give its terms with --data, --data_license and --license.")
    if columns := named_columns(facts):
        lines.append(f"The card names the groups of: {', '.join(columns)}.")
    elif facts.unnamed_groups:
        lines.append("The card names no group. --group COLUMN names that column's groups, each with its results.")
    elif had_card and not facts.results:
        lines.append("The card has no results, since the model does not lie in its run's folder.")
    return lines


def _licences(facts: CardFacts, base_model: str) -> Iterator[str]:
    yield f"Base model: {base_model}. Licence: {KNOWN_LICENCES.get(base_model.lower(), 'see its own card')}."
    if facts.data or facts.data_license or facts.training:
        data = facts.data or "not stated"
        kind = " (synthetic speech)" if data.startswith("synthetic_") else ""
        licence = facts.data_license or KNOWN_LICENCES.get(data.lower(), "not stated")
        yield f"Training data: {data}{kind}. Licence: {licence}."
    yield f"These weights: {facts.license or 'no licence of their own is stated'}. The terms above apply too."


def _results(facts: CardFacts, results: Results) -> Iterator[str]:
    if facts.training:
        step, folds = facts.training["step"], facts.training["folds"]
        yield "Made with ManyVoices. " + (
            f"It was trained on all speakers, for the median of {folds} folds' best steps "
            f"({step}). The scores are those of the folds' models on their held-out clips: this model itself has no "
            "test set."
            if folds
            else f"It is the checkpoint of step {step}, and the scores are its own on the test split."
        )
    answer, *findings = formats.summary(results)
    unnamed = [line for entry in facts.unnamed_groups for line in _unnamed_groups(entry, results)]
    yield " ".join(map(markdown, [answer, *unnamed, *findings]))
    yield from map(formats.markdown_table, tables.main_tables(results))
    yield markdown(formats.small_print(results))


def _unnamed_groups(entry: dict[str, Any], results: Results) -> Iterator[str]:
    """Leaving a group's name out must not hide that it is served badly."""
    system, baseline, (lowest, highest) = entry["system"], next(iter(results["scores"])), entry["rates"]
    rates = " to ".join(dict.fromkeys([f"{lowest:.1f}%", f"{highest:.1f}%"]))
    yield (
        f"In {counted(entry['groups'], 'group')} that this card does not name, {system} has a "
        f"{MEASURE_NAMES[results['measure']]} of {rates}."
    )
    if level := entry["first_loss"]:
        group = Group("", level)
        yield f"It has more errors than {baseline} in {entry['losses']:,} of them."
        yield f"For one ({group.size}), {loss_in_words(group, system, baseline, results)}."
    elif entry["losses"] == 0:
        yield f"In none of them does it have more errors than {baseline}."


def _listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
