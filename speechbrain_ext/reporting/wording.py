"""Figures and verdicts in words, and the first sentence of a summary."""

from collections.abc import Sequence
from typing import Any

from data_prep.columns import describe_columns
from data_prep.counting import counted
from data_prep.own_split import SEEN_SPEAKERS
from speechbrain_ext.scoring.comparisons import TOO_SMALL, UNCLEAR
from speechbrain_ext.scoring.predictions import AFTER, BEFORE
from speechbrain_ext.scoring.results import Results

MEASURE_NAMES = {"wer": "WER", "cer": "CER", "mer": "mixed error rate"}
FINDINGS = {
    "better": "a clear gain",
    "worse": "a clear loss",
    UNCLEAR: "which could be chance",
    TOO_SMALL: "on too little speech to judge",
}


def figure(value: float | None, interval: Sequence[float] | None = None, sign: str = "") -> str:
    if value is None:
        return "-"
    bounds = f" [{interval[0]:{sign}.2f}, {interval[1]:{sign}.2f}]" if interval and is_interval(interval) else ""
    return f"{value:{sign}.2f}{bounds}"


def probability(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def sample(results: Results) -> str:
    speakers = f" from {counted(results['speakers'], 'speaker')}" if results["speakers"] else ""
    return counted(results["clips"], "clip") + speakers


def leading_rate(results: Results, system: str) -> dict[str, Any]:
    """The rate that comparisons and groups use, with its interval."""
    entry = results["scores"][system][results["normalizers"][0]]
    return {"rate": entry[results["measure"]], "ci": (entry if results["measure"] == "wer" else entry["mixed"])["ci"]}


def named_pair(results: Results) -> Sequence[str] | None:
    """The headline, or else before and after tuning."""
    return results.get("headline") or ((BEFORE, AFTER) if {BEFORE, AFTER} <= results["scores"].keys() else None)


def leading_pair(results: Results) -> dict[str, Any] | None:
    """The comparison that answers the reader's question: of the named pair, or else of the best two."""
    ranked = sorted(results["scores"], key=lambda system: leading_rate(results, system)["rate"])
    return comparison_of(results, set(named_pair(results) or ranked[:2]))


def comparison_of(results: Results, pair: set[str]) -> dict[str, Any] | None:
    return next((entry for entry in results["comparisons"] if {entry["baseline"], entry["system"]} == pair), None)


def answer(results: Results) -> str:
    return claim(results, leading_pair(results))


def claim(results: Results, pair: dict[str, Any] | None) -> str:
    measure = MEASURE_NAMES[results["measure"]]
    if pair is None:
        (system,) = results["scores"]
        rate = leading_rate(results, system)
        return f"{system} has a {measure} of {rate['rate']:.1f}%{interval_in_words(rate['ci'])} on {sample(results)}."
    before, after = (leading_rate(results, pair[role])["rate"] for role in ("baseline", "system"))
    if (pair["baseline"], pair["system"]) == (BEFORE, AFTER):
        rates = f"Fine-tuning took {measure} from {before:.1f}% to {after:.1f}%"
    else:
        rates = f"{pair['system']} has a {measure} of {after:.1f}% against {before:.1f}% for {pair['baseline']}"
    return f"{rates} on {sample(results)}: {change_in_words(pair, results)}."


def method(results: Results) -> str:
    bootstrap = results["bootstrap"]
    return (
        f"Brackets are 95% intervals from a paired bootstrap over {bootstrap['resampled']} "
        f"({bootstrap['draws']:,} draws, {bootstrap['method']}). "
        "Verdicts are two-sided, with Holm's correction for many comparisons."
    )


def further_title(name: str) -> str:
    is_own = name == SEEN_SPEAKERS
    return "The corpus's own test clips, by speakers who were trained on" if is_own else f"Further test, {name}"


def columns_used(results: Results) -> str:
    """Empty where the texts came from no table, or from an earlier release."""
    by_file: dict[str | None, dict[str, str | None]] = {}
    for source in results.get("columns", ()):
        role = f"system {source['system']}" if source["system"] else source["role"]
        by_file.setdefault(source["file"], {})[role] = source["column"]
    named = len(by_file) > 1
    return " ".join(
        describe_columns(roles).replace("Columns", f"Columns of {file}" if named else "Columns", 1)
        for file, roles in by_file.items()
    )


def change_in_words(comparison: dict[str, Any], results: Results | None = None) -> str:
    """With the `results` that it is part of, it also says what was resampled, where that limits the verdict."""
    verdict, finding = comparison["verdict"], FINDINGS[comparison["verdict"]]
    speakers = results["speakers"] if results else None
    if abs(comparison["difference"]) <= 1e-9 and not is_interval(comparison["ci"]):
        return "no change"
    if verdict == TOO_SMALL and speakers:
        finding = "on too few speakers to judge"
    elif verdict == UNCLEAR and excludes_zero(comparison["ci"]):
        finding = "which could still be chance, since it is one of several comparisons"
    elif verdict not in (TOO_SMALL, UNCLEAR) and speakers in (0, 1):
        finding += " for this one speaker" if speakers else " if each clip is from another speaker"
    return f"{comparison['difference']:+.1f} points{interval_in_words(comparison['ci'], '+')}, {finding}"


def is_interval(bounds: Sequence[float] | None) -> bool:
    """Draws that all agree show less doubt than there is, so an interval with no width is not shown."""
    return bounds is not None and bounds[1] - bounds[0] > 1e-6


def excludes_zero(bounds: Sequence[float] | None) -> bool:
    return bounds is not None and (bounds[0] > 1e-9 or bounds[1] < -1e-9)


def interval_in_words(bounds: Sequence[float] | None, sign: str = "") -> str:
    return f" (95% interval {bounds[0]:{sign}.1f} to {bounds[1]:{sign}.1f})" if bounds and is_interval(bounds) else ""


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]
