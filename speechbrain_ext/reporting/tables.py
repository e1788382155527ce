"""Results as tables of text, made once for the terminal, Markdown, LaTeX and the report."""

import json
from dataclasses import dataclass, replace
from typing import Any

from speechbrain_ext.reporting.wording import (
    MEASURE_NAMES,
    figure,
    further_title,
    leading_rate,
    named_pair,
    probability,
    sample,
)
from speechbrain_ext.scoring.accents import PREDICTED
from speechbrain_ext.scoring.comparisons import TOO_SMALL
from speechbrain_ext.scoring.groups import FOLD, UNKNOWN
from speechbrain_ext.scoring.results import Results
from speechbrain_ext.scoring.switching import AT_SWITCHES

SHOWN_CONFUSIONS = 10
SHOWN_LOOPS = 5
UNSEEN = "Sentences not in training"


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many columns at the left hold names; the rest hold figures."""
    notes: tuple[str, ...] = ()


def main_tables(results: Results) -> list[Grid]:
    """What a recipe prints."""
    groups = [group_table(results, column) for column in results["groups"]]
    return _filled(
        [
            settings_table(results),
            rates_table(results),
            comparisons_table(results),
            *unseen_tables(results),
            *switching_tables(results),
            *accent_tables(results),
            *groups,
            long_recordings_table(results),
            *regression_tables(results),
            *further_tables(results),
        ]
    )


def all_tables(results: Results) -> list[Grid]:
    return main_tables(results) + detail_tables(results)


def detail_tables(results: Results) -> list[Grid]:
    return _filled([_features_table(results), _confusions_table(results), _loops_table(results)])


def _filled(grids: list[Grid]) -> list[Grid]:
    return [grid for grid in grids if grid.rows]


def rates_table(results: Results, title: str = "Error rates") -> Grid:
    mixed = results["measure"] == "mer"
    rows = [
        [
            normalizer,
            system,
            figure(entry["wer"], entry["ci"]),
            figure(entry["cer"]),
            *[figure(entry["mer"], entry["mixed"]["ci"])] * mixed,
            *(f"{entry[name]:,}" for name in ("substitutions", "deletions", "insertions", "words")),
        ]
        for normalizer in results["normalizers"]
        for system, entry in ((system, entries[normalizer]) for system, entries in results["scores"].items())
    ]
    header = ["Normaliser", "System", "WER", "CER", *["Mixed"] * mixed, "Sub", "Del", "Ins", "Words"]
    return Grid(f"{title} (%), {sample(results)}", header, rows, labels=2)


def comparisons_table(results: Results, title: str = "Change") -> Grid:
    several = len(results["scores"]) > 2
    rows = [
        [
            entry["normalizer"],
            *[f"{entry['system']} against {entry['baseline']}"] * several,
            figure(entry["difference"], entry["ci"], "+"),
            figure(entry["relative"], entry["relative_ci"], "+"),
            probability(entry["p_value"]),
            entry["verdict"],
        ]
        for entry in results["comparisons"]
    ]
    header = ["Normaliser", *["Systems"] * several, "Points", "Relative (%)", "p of no gain", "Verdict"]
    which = "" if several else ", " + " against ".join(reversed(results["scores"]))
    return Grid(f"{title} in {MEASURE_NAMES[results['measure']]}{which}", header, rows, labels=1 + several)


def settings_table(results: Results) -> Grid:
    differences = results.get("differences", {})
    runs = list(next(iter(differences.values()), ()))
    rows = [[key, *map(_setting, values.values())] for key, values in differences.items()]
    return Grid("Settings in which the runs differ", ["Setting", *runs], rows, labels=1 + len(runs))


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def unseen_tables(results: Results) -> list[Grid]:
    if not (without := results.get("sentences_in_training", {}).get("without")):
        return []
    return _filled([rates_table(without, UNSEEN), comparisons_table(without, f"{UNSEEN}: change")])


def group_table(results: Results, column: str) -> Grid:
    scored, (_, *others) = results["groups"][column], results["scores"]
    header = [column, "Speakers", "Clips", *_level_header(results)]
    rows = []
    for level in scored["levels"]:
        name = f"{level['name']} ({TOO_SMALL})" if level["too_small"] and not others else level["name"]
        rows.append([name, str(level["speakers"] or "-"), f"{level['clips']:,}", *_level_cells(results, level)])
    if column == FOLD:
        notes = [f"{s}: mean {v['mean']:.2f}, deviation {v['deviation']:.2f}." for s, v in scored["spread"].items()]
    else:
        notes = _gap_notes(scored)
    return Grid(_level_title(results, column), header, rows, notes=tuple(notes))


def _gap_notes(scored: dict[str, Any]) -> list[str]:
    """Gaps are measured between named groups that can be judged. Where there are others, it says so."""
    is_whole = not any(level["too_small"] or level["name"] == UNKNOWN for level in scored["levels"])
    among = "" if is_whole else ", among the named groups that are large enough to judge"
    return [
        f"{system}{among}: worst {gap['worst']}, best {gap['best']}, gap {figure(gap['gap'], gap['ci'])}."
        for system, gap in scored["gaps"].items()
        if gap["gap"] > 1e-9
    ]


def _level_title(results: Results, by: str) -> str:
    title = f"{MEASURE_NAMES[results['measure']]} by {by} ({results['normalizers'][0]})"
    return title[0].upper() + title[1:]


def _compared(results: Results) -> list[str]:
    """The systems whose change is shown. Where one answers the reader's question, the others' would only widen it."""
    others = list(results["scores"])[1:]
    pair = named_pair(results) or ()
    return [system for system in others if system in pair] or others


def _level_header(results: Results) -> list[str]:
    header = list(results["scores"])
    for system in _compared(results):
        header += ["Change" if len(results["scores"]) == 2 else f"Change, {system}", "Verdict"]
    return header


def _level_cells(results: Results, level: dict[str, Any]) -> list[str]:
    cells = [figure(entry["rate"], entry["ci"]) for entry in level["scores"].values()]
    for entry in map(level["comparisons"].get, _compared(results)):
        cells += [figure(entry["difference"], entry["ci"], "+"), entry["verdict"]]
    return cells


def switching_tables(results: Results) -> list[Grid]:
    if not (switching := results.get("code_switching")):
        return []
    rows = [[level["name"], f"{level['words']:,}", *_level_cells(results, level)] for level in switching["error_rates"]]
    note = "Switch points are the words just before and after a change of language."
    rates = Grid(
        _level_title(results, "language of the word"), ["Language", "Words", *_level_header(results)], rows, 1, (note,)
    )
    return _filled([rates, _labels_table(switching), _word_list_table(switching)])


def _labels_table(switching: dict[str, Any]) -> Grid:
    entries = dict(switching["labels"])
    if listed := switching["word_list"]:
        entries[f"word list on {listed['transcript']}"] = listed
    if not entries or not switching["languages"]:
        return Grid("", [], [])
    columns = [
        {
            "Accuracy on recognised words": entry["accuracy"],
            f"Majority class ({switching['languages'][0]}) on them": entry["majority_accuracy"],
            "Share of words recognised": entry["coverage"],
            **{f"F1, {language}": f1 for language, f1 in entry["f1"].items()},
            f"F1, {AT_SWITCHES}": entry["switch_f1"],
            "Clips with malformed tags": entry["malformed"],
        }
        for entry in entries.values()
    ]
    rows = [[name, *(figure(column[name]["rate"], column[name]["ci"]) for column in columns)] for name in columns[0]]
    note = "F1 is over all words: a misspelt word counts by its label, and a missed or added word counts against."
    return Grid("Language labels (%)", ["Measure", *entries], rows, notes=(note,))


def _word_list_table(switching: dict[str, Any]) -> Grid:
    rows = [
        [entry["system"], entry["f1"], figure(entry["difference"], entry["ci"], "+"), entry["verdict"]]
        for entry in switching["comparisons"]
    ]
    return Grid("Change in F1 against the word list", ["System", "F1 of", "Points", "Verdict"], rows, labels=2)


def accent_tables(results: Results) -> list[Grid]:
    grids = []
    for column, entry in results.get("accents", {}).items():
        confusions, model = entry["confusions"], column.removeprefix(PREDICTED).replace("_", ", ", 1)
        predicted = sorted({*confusions, *(name for row in confusions.values() for name in row)})
        rows = [[true, *(str(row.get(name, 0)) for name in predicted)] for true, row in confusions.items()]
        note = (
            f"Accuracy {figure(entry['accuracy'], entry['ci'])}, balanced {figure(entry['balanced'])}; "
            f"the majority class gets {figure(entry['majority'])}, and chance {figure(entry['chance'])}."
        )
        grids.append(Grid(f"Clips by true and predicted accent{model}", ["True", *predicted], rows, notes=(note,)))
    return grids


def further_tables(results: Results) -> list[Grid]:
    tests = results.get("tests", {}).items()
    return [replace(rates_table(test, further_title(name)), notes=tuple(test["notes"])) for name, test in tests]


def long_recordings_table(results: Results) -> Grid:
    rows = [
        [
            system,
            str(own["clips"]),
            *(figure(leading_rate(own, way)["rate"]) for way in own["scores"]),
            figure(own["comparisons"][0]["difference"], own["comparisons"][0]["ci"], "+"),
        ]
        for system, own in results.get("long_recordings", {}).items()
    ]
    header = ["System", "Recordings", "Clips apart", "Joined", "Change"]
    note = "Test clips were joined end to end, and cut again as any long recording is. Intervals are over recordings."
    return Grid(f"{MEASURE_NAMES[results['measure']]} on long recordings", header, rows, notes=(note,))


def regression_tables(results: Results) -> list[Grid]:
    if not (standard := results.get("regression")):
        return []
    rates = replace(rates_table(standard, "Standard English"), notes=tuple(standard["notes"]))
    return _filled([rates, comparisons_table(standard, "Standard English: change")])


def _features_table(results: Results) -> Grid:
    rows = [
        [name, system, str(feature["said"]), figure(entry["recall"], entry["ci"]), str(entry["false_alarms"])]
        for name, feature in results.get("features", {}).items()
        if feature["said"] or any(entry["false_alarms"] for entry in feature["systems"].values())
        for system, entry in feature["systems"].items()
    ]
    return Grid("Dialect features", ["Feature", "System", "Said", "Recall (%)", "False alarms"], rows, labels=2)


def _confusions_table(results: Results) -> Grid:
    rows = [
        [system, entry["reference"] or "(nothing)", entry["hypothesis"] or "(nothing)", f"{entry['count']:,}"]
        for system, entries in results["confusions"].items()
        for entry in entries[:SHOWN_CONFUSIONS]
    ]
    return Grid("Most frequent confusions", ["System", "Said", "Written", "Times"], rows, labels=3)


def _loops_table(results: Results) -> Grid:
    rows = [
        [system, ", ".join(entry["ids"][:SHOWN_LOOPS]), f"{entry['clips']:,}"]
        for system, entry in results["loops"].items()
        if entry["clips"]
    ]
    return Grid("Clips with loops", ["System", "For example", "Clips"], rows, labels=2)
