"""What a model's card may say. Each fact is picked from a run's results, so that nothing else can reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from data_prep.errors import InputError
from data_prep.files import read_json
from data_prep.own_split import AS_GIVEN
from data_prep.splits import MIN_SPEAKERS
from data_prep.tables import column_key
from speechbrain_ext.reporting.findings import groups_of, harmed, systems_of_interest
from speechbrain_ext.scoring.accents import ACCENT
from speechbrain_ext.scoring.bootstrap import sample_caveats
from speechbrain_ext.scoring.groups import FOLD
from speechbrain_ext.scoring.paths import last_part
from speechbrain_ext.scoring.results import Results
from speechbrain_ext.storage.folder import FACTS, SavedModel

CARD_FACTS, FORMAT_VERSION = "card.json", 1
# The name of any other corpus is that of a folder, which may be a person's.
PUBLIC_CORPORA = ("coraal", "english_accents", "fleurs", "librispeech", "yecs", "synthetic_demo", "synthetic_switching")
# The parts of the results that hold no group, id, transcript or free text.
FIGURES = (
    "scores", "comparisons", "headline", "clips", "speakers", "normalizers", "measure", "bootstrap",
    "letters", "spoken_brackets", "blank_references", "sentences_in_training", "code_switching", "rivals",
)  # fmt: skip
SHARED_VOICES = "The corpus names too few speakers to keep the tested voices out of training. Others may gain less."
OWN_SPLIT = "The test is the corpus's own split, whose speakers may be trained on too. Others may gain less."


@dataclass(frozen=True)
class Terms:
    """What only the model's owner knows or decides."""

    data: str | None = None
    data_license: str | None = None
    license: str | None = None
    groups: Sequence[str] | None = None
    """The columns whose groups the card names."""


@dataclass(frozen=True)
class CardFacts:
    data: str | None = None
    data_license: str | None = None
    license: str | None = None
    limits: Sequence[str] = ()
    training: dict[str, int] | None = None
    """The `step` whose weights were kept, and the number of `folds` that chose it, if any did."""
    results: Results | None = None
    unnamed_groups: list[dict[str, Any]] = field(default_factory=list)
    """For each system, how the groups that are not named fare: no more than it takes for the card to be honest."""


def run_facts(results: Results, columns: Sequence[str] = ()) -> CardFacts:
    chosen = [_column(results, name) for name in columns]
    picked = _figures(results) | {"groups": {c: g for c, g in results["groups"].items() if c in (FOLD, *chosen)}}
    if "regression" in results:
        picked["regression"] = _figures(results["regression"])
    if "accents" in results and ACCENT in chosen:
        picked["accents"] = results["accents"]
    *folds, last = [run for run in results["training"] if run["system"] == results["training"][-1]["system"]]
    settings = results["run"]["settings"]
    corpus = last_part(str(settings["corpus"]))
    speakers = results["run"].get("speakers", MIN_SPEAKERS if results["speakers"] else 0)
    return CardFacts(
        data=corpus if corpus.lower() in PUBLIC_CORPORA else None,
        limits=[SHARED_VOICES] * (speakers < MIN_SPEAKERS) + [OWN_SPLIT] * (settings.get("split_by") == AS_GIVEN),
        training={"step": last["chosen_step"], "folds": len(folds)},
        results=picked,
        unnamed_groups=_unnamed_groups(results, chosen),
    )


def model_facts(model: SavedModel, terms: Terms) -> CardFacts:
    """The facts that the model carries, with what its owner now adds. Older models have only their run's results."""
    facts = _stored_facts(model)
    if facts is None or (terms.groups is not None and not _names_just(facts, terms.groups)):
        if results := _run_results(model, facts):
            picked = run_facts(results, terms.groups or ())
            facts = replace(facts, results=picked.results, unnamed_groups=picked.unnamed_groups) if facts else picked
        elif terms.groups:
            raise InputError(
                f"--group needs the results.json of the run that made '{model.name}'. "
                "Pass that run's folder, with its model/ inside."
            )
    given = {name: value for name in ("data", "data_license", "license") if (value := getattr(terms, name))}
    return replace(facts or CardFacts(), **given)


def named_columns(facts: CardFacts) -> list[str]:
    return [column for column in (facts.results or {}).get("groups", ()) if column != FOLD]


def _names_just(facts: CardFacts, columns: Sequence[str]) -> bool:
    return set(map(column_key, named_columns(facts))) == set(map(column_key, columns))


def _stored_facts(model: SavedModel) -> CardFacts | None:
    if not all((model.folder / name).is_file() for name in (FACTS, CARD_FACTS)):
        return None
    stored, names = read_json(model.folder / CARD_FACTS), [each.name for each in fields(CardFacts)]
    if stored.get("format_version") != FORMAT_VERSION or not stored.keys() >= set(names):
        raise InputError(f"{model.folder / CARD_FACTS} is damaged or from a newer ManyVoices. Upgrade, or remove it.")
    return CardFacts(**{name: stored[name] for name in names})


def _run_results(model: SavedModel, facts: CardFacts | None) -> Results | None:
    """Those beside the model, if they are of the run that trained it."""
    file = model.folder.with_name("results.json")
    if model.folder.name != "model" or not model.facts or not file.is_file():
        return None
    results = read_json(file)
    if not results.get("training"):
        return None
    if facts and facts.results:
        return results if results["scores"] == facts.results["scores"] else None
    return results if last_part(results["run"]["settings"]["base_model"]) == last_part(model.base_model) else None


def _column(results: Results, name: str) -> str:
    columns = {column_key(column): column for column in results["groups"] if column != FOLD}
    if column_key(name) not in columns:
        raise InputError(f"The run has no groups by '{name}'. It has: {', '.join(columns.values()) or 'none'}.")
    return columns[column_key(name)]


def _figures(results: Results) -> Results:
    figures = {key: results[key] for key in FIGURES if key in results}
    return figures | {"groups": {}, "notes": sample_caveats(results["speakers"])}


def _unnamed_groups(results: Results, chosen: Sequence[str]) -> list[dict[str, Any]]:
    groups = groups_of({column: found for column, found in results["groups"].items() if column not in chosen})
    baseline, entries = next(iter(results["scores"])), []
    for system in systems_of_interest(results) if groups else ():
        losses, rates = harmed(groups, system) if system != baseline else [], [g.rate(system) for g in groups]
        entries.append({
            "system": system,
            "groups": len(groups),
            "rates": [min(rates), max(rates)],
            "losses": None if system == baseline else len(losses),
            "first_loss": {key: value for key, value in losses[0].level.items() if key != "name"} if losses else None,
        })  # fmt: skip
    return entries
