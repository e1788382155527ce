"""What the accent recipe compares: its labels, its control, and the true and a random accent."""

import random
from bisect import bisect
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.reading import as_list
from data_prep.tables import column_key
from speechbrain_ext.experiment.testing import Columns, Tester
from speechbrain_ext.models.accent.model import AccentWhisper
from speechbrain_ext.reporting.wording import AFTER, change_in_words
from speechbrain_ext.scoring.accents import ACCENT, PREDICTED
from speechbrain_ext.scoring.groups import as_number
from speechbrain_ext.scoring.results import Results

CLASSIFIER, ADALN, CONTROL = "classifier", "adaln", "control"


def with_control(hparams: Mapping[str, Any], control: bool) -> dict[str, dict[str, Any]]:
    if not (stages := as_list(hparams["stages"])) or set(stages) - {CLASSIFIER, ADALN}:
        raise InputError(f"--stages takes {CLASSIFIER}, {ADALN} or both, not '{','.join(stages)}'.")
    if ADALN not in stages and hparams["test_corpora"]:
        raise InputError("Score a classifier on other corpora with --evaluate once it is trained, not --test_corpora.")
    if hparams["join_share"]:
        raise InputError("This recipe cannot join clips, since each has an accent of its own. Leave out --join_share.")
    controls = {CONTROL: {"stages": CONTROL}} if ADALN in stages and control else {}
    return {**controls, AFTER: {"stages": ",".join(dict.fromkeys(stages))}}


def describe(model: AccentWhisper, hparams: Mapping[str, Any]) -> list[str]:
    total, trained = (sum(w.numel() for w in model.parameters() if w.requires_grad >= only) for only in (False, True))
    notes = [f"Accents: {'; '.join(model.accents)}. {trained:,} of {total:,} parameters learn ({trained / total:.1%})."]
    if CLASSIFIER not in hparams["stages"] and not model.has_classifier:
        notes.append(f"There is no classifier, so {AFTER} uses the neutral embedding. --start_from can bring one.")
    return [*notes, *model.whisper.vocabulary.caveats(hparams["language"])] if model.accents else []


def compare_accents(tester: Tester, clips: list[Clip], system: str) -> Columns:
    """The predicted, the true and a random accent."""
    model, found, suffix = tester.backend.model, tester(clips), "" if system == AFTER else f"_{system}"
    info: Columns = {}
    if model.has_classifier:
        info[PREDICTED + suffix] = [transcript.accent or "" for transcript in found]
        info["info_confidence" + suffix] = [f"{t.accent_confidence:.3f}" if t.accent_confidence else "" for t in found]
    if not model.modulator.weight.any():  # only the classifier has learned
        return info

    def transcribe_as(accents: list[str]) -> list[str]:
        known, texts = {name.casefold(): name for name in model.accents}, dict[str, str]()
        for accent in dict.fromkeys(accents):
            own = [clip for clip, name in zip(clips, accents, strict=True) if name == accent]
            transcripts = tester(own, accent=known.get(accent.casefold(), ""))
            texts |= {clip.id: transcript.text for clip, transcript in zip(own, transcripts, strict=True)}
        return [texts[clip.id] for clip in clips]

    columns = {system: [transcript.text for transcript in found]}
    if model.accents and system == AFTER:
        if ACCENT in clips[0].groups:
            columns["true_accent"] = transcribe_as([clip.groups[ACCENT] for clip in clips])
        columns["random_accent"] = transcribe_as([random.Random(clip.id).choice(model.accents) for clip in clips])
    return columns | info


def against_control(results: Results) -> list[str]:
    comparisons = (c for c in results["comparisons"] if (c["baseline"], c["system"]) == (CONTROL, AFTER))
    claim = "Against the control, which has one embedding for all, knowing the accent changed WER by"
    return [f"{claim} {change_in_words(comparison)}." for comparison in islice(comparisons, 1)]


def with_accents(clips: list[Clip], required: bool, accent_column: Any, accent_bands: Any) -> list[Clip]:
    """Whatever the user conditions on, as the group `accent`: a column, bands of its numbers, or several crossed.

    A clip that lacks any of the values gets no label. A finished model finds the accent itself, so its test needs none.
    """
    columns, edges = as_list(accent_column), as_list(accent_bands)
    present = {column_key(name): name for name in dict.fromkeys(name for clip in clips for name in clip.groups)}
    names = [present[key] for key in map(column_key, columns) if key in present]
    if not names or len(names) < len(columns):
        if not required:
            return clips
        others = ", ".join(present.values()) or "none"
        raise InputError(f"The corpus has no column '{','.join(columns)}'. Pass --accent_column with one of: {others}.")
    bounds = sorted(_number(edge, "--accent_bands") for edge in edges)
    replaced = {ACCENT, *(names if len(names) == 1 and not edges else ())}
    spellings: dict[str, str] = {}

    def labelled(clip: Clip) -> Clip:
        values = [clip.groups.get(name, "").strip() for name in names]
        if bounds and values[0]:
            values[0] = _band(_number(values[0], f"{clip.origin}, column '{names[0]}'"), bounds)
        label = ", ".join(values) if all(values) else ""
        others = {name: value for name, value in clip.groups.items() if name not in replaced}
        return replace(clip, groups={ACCENT: spellings.setdefault(label.casefold(), label), **others})

    return list(map(labelled, clips))


def _band(value: float, bounds: list[float]) -> str:
    """Named by its edges, so that it is the same in any corpus."""
    index = bisect(bounds, value)
    if index in (0, len(bounds)):
        return f"{bounds[-1]:g} and over" if index else f"under {bounds[0]:g}"
    return f"{bounds[index - 1]:g} to under {bounds[index]:g}"


def _number(text: str, place: str) -> float:
    if (number := as_number(text)) is not None:
        return number
    raise InputError(f"{place}: '{text}' is not a number, so it makes no band. Correct it, or leave it empty.")
