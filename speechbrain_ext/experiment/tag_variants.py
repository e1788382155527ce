"""What the code-switching recipes compare: a model that writes language tags, and its plain control."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from data_prep.clip_tags import tagged_text
from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.reading import as_list
from data_prep.tags import languages_in
from speechbrain_ext.scoring.results import Results

PLAIN, TAGGED = "plain", "tagged"


def tag_languages(hparams: Mapping[str, Any], clips: Sequence[Clip]) -> list[str]:
    """The languages that this model marks, the most frequent first. The plain control has none."""
    return languages_in(map(tagged_text, clips)) if hparams["systems"] == TAGGED else []


def plain_and_tagged(systems: str | list[str], first_seed: int, seeds: int) -> dict[str, dict[str, Any]]:
    if not (wanted := as_list(systems)) or set(wanted) - {PLAIN, TAGGED}:
        raise InputError(f"--systems takes {PLAIN}, {TAGGED} or both, not '{','.join(wanted)}'.")
    *control, saved = [system for system in (PLAIN, TAGGED) if system in wanted]
    repeats = {
        f"{system}_seed{seed}": {"systems": system, "seed": seed}
        for seed in range(first_seed + 1, first_seed + seeds)
        for system in (*control, saved)
    }
    return {**{system: {"systems": system} for system in control}, **repeats, saved: {"systems": saved}}


def compare_seeds(results: Results) -> list[str]:
    """Intervals over speakers do not show how much a result owes to its seed."""
    rates = {system: entry[results["normalizers"][0]]["wer"] for system, entry in results["scores"].items()}
    pairs = [(system, system.replace(PLAIN, TAGGED)) for system in rates if system.startswith(PLAIN)]
    changes = [rates[system] - rates[control] for control, system in pairs if system in rates]
    if len(changes) < 2:
        return []
    each, mean = ", ".join(f"{change:+.2f}" for change in changes), statistics.mean(changes)
    return [f"Over {len(changes)} seeds, tags changed WER by {each}: {mean:+.2f} points on average."]
