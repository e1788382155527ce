"""The summary's sentences after the first: for whom the result holds, and what it cost.

Each is true of every row of the tables. A group too small for a verdict is never passed over for that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from data_prep.counting import counted
from speechbrain_ext.reporting.wording import (
    MEASURE_NAMES,
    change_in_words,
    claim,
    comparison_of,
    excludes_zero,
    further_title,
    interval_in_words,
    leading_pair,
    leading_rate,
    listed,
    named_pair,
)
from speechbrain_ext.scoring.groups import FOLD
from speechbrain_ext.scoring.results import Results

DETAILED_GROUPS = 3
NAMED_TIES = 3
ROUNDING = 1e-9


@dataclass(frozen=True)
class Group:
    column: str
    level: Mapping[str, Any]

    @property
    def name(self) -> str:
        return f"{self.column} {self.level['name']}"

    @property
    def size(self) -> str:
        speakers, clips = self.level["speakers"], self.level["clips"]
        count = counted(speakers, "speaker") if speakers else counted(clips, "clip")
        return f"a small group of {count}" if self.level["too_small"] else count

    def rate(self, system: str) -> float:
        return self.level["scores"][system]["rate"]

    def rate_in_words(self, system: str) -> str:
        return f"{self.rate(system):.1f}%{interval_in_words(self.level['scores'][system]['ci'])}"

    def change(self, system: str) -> dict[str, Any]:
        return self.level["comparisons"][system]


def findings(results: Results) -> list[str]:
    pair = leading_pair(results)
    return [
        *_group_findings(results),
        *_blank_references(results),
        *_other_normalizers(results, pair),
        *_seen_sentences(results, pair),
        *_long_recordings(results),
        *_other_tests(results),
        *_language_findings(results, pair["system"] if pair else next(iter(results["scores"]))),
    ]


def against_rivals(results: Results) -> tuple[list[str], list[str]]:
    """A sentence for each other model that makes fewer errors than the tuned one, and one for each of the rest."""
    stronger, weaker, measure = [], [], MEASURE_NAMES[results["measure"]]
    for rival in results.get("rivals", ()):
        tuned = (named_pair(results) or ())[-1]
        pair = reversed_comparison(comparison_of(results, {tuned, rival}) or {})
        own, other = (leading_rate(results, system)["rate"] for system in (tuned, rival))
        rates = f"{tuned} has a {measure} of {own:.1f}% against {other:.1f}%: {change_in_words(pair, results)}."
        if other < own:
            stronger.append(f"{rival} makes fewer errors than the tuned model. {rates}")
        else:
            fewer = f"{100 * (1 - own / other):.0f}% fewer errors than" if own < other else "as many errors as"
            weaker.append(f"The tuned model makes {fewer} {rival}. {rates}")
    return stronger, weaker


def reversed_comparison(pair: Mapping[str, Any]) -> dict[str, Any]:
    verdict = {"better": "worse", "worse": "better"}.get(pair["verdict"], pair["verdict"])
    return {
        "difference": -pair["difference"],
        "ci": pair["ci"] and [-end for end in pair["ci"][::-1]],
        "verdict": verdict,
    }


def groups_of(columns: Mapping[str, Any]) -> list[Group]:
    """Folds are no groups of people. Earlier releases gave a rate to a group with no words."""
    groups = (Group(name, level) for name, column in columns.items() if name != FOLD for level in column["levels"])
    return [group for group in groups if group.level["words"]]


def systems_of_interest(results: Results) -> list[str]:
    """With none named, the reader is choosing among them all."""
    pair = leading_pair(results)
    return [pair["system"]] if pair and named_pair(results) else list(results["scores"])


def harmed(groups: Sequence[Group], system: str) -> list[Group]:
    """Those with more errors than under the baseline: first where the interval says so too, and by how much."""
    return sorted(
        (group for group in groups if group.change(system)["difference"] > ROUNDING),
        key=lambda group: (not excludes_zero(group.change(system)["ci"]), -group.change(system)["difference"]),
    )


def _group_findings(results: Results) -> list[str]:
    if not (groups := groups_of(results["groups"])):
        return []
    baseline, systems = next(iter(results["scores"])), systems_of_interest(results)
    scope = f"By {listed(list(dict.fromkeys(group.column for group in groups)))},"
    measure, compared = MEASURE_NAMES[results["measure"]], [system for system in systems if system != baseline]
    lines, unharmed = _losses_within_pair(groups, results), []
    for system in compared:
        if losses := harmed(groups, system):
            lines += _losses(losses, DETAILED_GROUPS if len(compared) == 1 else 1, system, baseline, results)
        else:
            unharmed.append(system)
    lines += [f"{scope} {_worst(groups, system, measure)}" for system in systems]
    if unharmed:
        lines.append(f"{scope} no group has more errors with {listed(unharmed, 'or')} than with {baseline}.")
    return lines


def _losses_within_pair(groups: list[Group], results: Results) -> list[str]:
    """Groups are compared with the first system, and the first sentence may be about two others.

    Then these are the groups that are an exception to it, or with a named pair, those that its system harms.
    """
    pair = leading_pair(results)
    if not pair or next(iter(results["scores"])) in (pair["baseline"], pair["system"]):
        return []
    other, system = named_pair(results) or (pair["baseline"], pair["system"])[:: 1 if pair["difference"] <= 0 else -1]
    if not (losses := [group for group in groups if group.rate(system) - group.rate(other) > ROUNDING]):
        return []
    group = max(losses, key=lambda group: group.rate(system) - group.rate(other))
    after, before = (group.rate_in_words(name) for name in (system, other))
    return [
        f"{system} has more errors than {other} in {counted(len(losses), 'group')}. The largest difference is for "
        f"{group.name} ({group.size}), at {after} against {before}."
    ]


def loss_in_words(group: Group, system: str, baseline: str, results: Results) -> str:
    return (
        f"{system} has a {MEASURE_NAMES[results['measure']]} of {group.rate(system):.1f}% against "
        f"{group.rate(baseline):.1f}% for {baseline}: {change_in_words(group.change(system), results)}"
    )


def _losses(losses: list[Group], detailed: int, system: str, baseline: str, results: Results) -> list[str]:
    lines = [
        f"For {group.name} ({group.size}), {loss_in_words(group, system, baseline, results)}."
        for group in losses[:detailed]
    ]
    if rest := losses[detailed:]:
        # A group of one speaker has no interval, and so can come late however much it lost.
        most = max(rest, key=lambda group: group.change(system)["difference"])
        line = (
            f"{system} has more errors than {baseline} in {counted(len(rest), 'more group')}, by up to "
            f"{most.change(system)['difference']:.1f} points, for {most.name} ({most.size})."
        )
        likely = [f"{group.name} ({group.size})" for group in rest if excludes_zero(group.change(system)["ci"])]
        lines.append(f"{line} The interval is above zero for: {'; '.join(likely)}." if likely else line)
    return lines


def _worst(groups: list[Group], system: str, measure: str) -> str:
    highest = max(group.rate(system) for group in groups)
    worst = [group for group in groups if group.rate(system) >= highest - ROUNDING]
    if len(worst) == len(groups):
        return f"{system} has a {measure} of {highest:.1f}% in every group."
    if len(worst) > 1:
        names = [f"{group.name} ({group.size})" for group in worst[:NAMED_TIES]]
        names += [f"{len(worst) - NAMED_TIES} more"] * (len(worst) > NAMED_TIES)
        return f"the worst groups for {system}, each at {highest:.1f}%, are {listed(names)}."
    (group,) = worst
    small = f", {group.size}" * group.level["too_small"]
    return f"the worst group for {system} is {group.name}, at {group.rate_in_words(system)}{small}."


def _blank_references(results: Results) -> list[str]:
    if not (blank := results.get("blank_references")):
        return []
    written = listed([f"{s} wrote {counted(found['insertions'], 'word')}" for s, found in blank["systems"].items()])
    opening = f"The reference is blank in {counted(blank['clips'], 'clip')}, where {written}."
    if blank["counted"]:
        return [f"{opening} The rates count those words as errors."]
    return [f"{opening} Every other figure leaves those clips out. If they are silent, score with --count_blank."]


def _other_normalizers(results: Results, pair: dict[str, Any] | None) -> list[str]:
    """The first sentence is about the first normaliser, and another may not bear it out."""
    return [
        f"Under {entry['normalizer']}, the change from {entry['baseline']} to {entry['system']} is "
        f"{change_in_words(entry, results)}."
        for entry in results["comparisons"]
        if pair and (entry["baseline"], entry["system"]) == (pair["baseline"], pair["system"])
        if entry["verdict"] != pair["verdict"]
    ]


def _seen_sentences(results: Results, pair: dict[str, Any] | None) -> list[str]:
    if not (seen := results.get("sentences_in_training")):
        return []
    if not seen["clips"]:
        return ["No test sentence occurs in training."]
    if not (without := seen["without"]):
        return ["Every test sentence also occurs in training, so the scores say nothing about new sentences."]
    rest = claim(without, pair and comparison_of(without, {pair["baseline"], pair["system"]}))
    count = f"In {counted(seen['clips'], 'test clip')} ({seen['share']:.1f}%) the sentence also occurs in training."
    return [f"{count} Without those: {rest}"]


def _long_recordings(results: Results) -> list[str]:
    return [
        f"With test clips joined into {counted(own['clips'], 'long recording')}, {system} has a "
        f"{MEASURE_NAMES[own['measure']]} of {leading_rate(own, 'joined')['rate']:.1f}% against "
        f"{leading_rate(own, 'apart')['rate']:.1f}% for the same clips apart: {change_in_words(own['comparisons'][0])}."
        for system, own in results.get("long_recordings", {}).items()
    ]


def _other_tests(results: Results) -> list[str]:
    """About the same two systems as the first sentence, where they were tested there too."""
    pair = leading_pair(results)
    tests = {further_title(name): test for name, test in results.get("tests", {}).items()}
    if standard := results.get("regression"):
        tests = {"On standard English": standard, **tests}
    systems = {pair["baseline"], pair["system"]} if pair else set()
    return [
        f"{opening}: {claim(test, comparison_of(test, systems) or leading_pair(test))}"
        for opening, test in tests.items()
    ]


def _language_findings(results: Results, system: str) -> list[str]:
    if not (switching := results.get("code_switching")) or not switching["labels"]:
        return []
    system = system if system in switching["labels"] else next(iter(switching["labels"]))
    accuracy, coverage, majority = (
        switching["labels"][system][name]["rate"] for name in ("accuracy", "coverage", "majority_accuracy")
    )
    if accuracy is None:
        return []
    lines = [
        f"{system} recognises {coverage:.1f}% of the words and gives {accuracy:.1f}% of those the right language; "
        f"calling them all {switching['languages'][0]} would give {majority:.1f}%."
    ]
    changes = [f"{e['f1']} {change_in_words(e, results)}" for e in switching["comparisons"] if e["system"] == system]
    return [*lines, f"Its F1 against the word list's: {'; '.join(changes)}."] if changes else lines
