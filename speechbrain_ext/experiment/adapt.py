"""From a corpus and a time to a recipe's command. The plan is kept, so that the same request resumes the same run."""

import json
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import is_offline_mode

from data_prep.clip_tags import has_tags
from data_prep.corpus import read_corpus
from data_prep.errors import InputError, listing
from data_prep.files import read_json, write_text
from data_prep.reading import ReadOptions
from data_prep.splits import split_corpus
from speechbrain_ext.experiment.folder import PLAN, RUN
from speechbrain_ext.experiment.plan import BASES, CTC, MOST_ENGLISH_CLIPS, WHISPER, Speech, check_amount, make_plan
from speechbrain_ext.experiment.survey import survey
from speechbrain_ext.progress import say
from speechbrain_ext.storage.folder import find_model
from speechbrain_ext.storage.hub import cached_revision

FILES = {WHISPER: "tiny", CTC: "whisper_encoder"}
METHODS = {WHISPER: "Tune {} on the corpus.", CTC: "Train the encoder of {} with CTC, on the corpus's own alphabet."}
STANDARD_ENGLISH = "librispeech"


def plan_run(request: Mapping[str, Any], folder: Path, device: str) -> list[str]:
    """Says the plan, and returns the arguments of `manyvoices train`. `request` has the command's other options."""
    earlier = read_json(folder / PLAN) if (folder / PLAN).is_file() else {}
    if not earlier and (folder.is_file() or any(folder.glob("*"))):
        raise InputError(f"{folder} already holds files. Pass another --output, or move it away.")
    plan = earlier if (folder / RUN).exists() else _new_plan(request, device)
    if changed := [f"{key} was {was}" for key, was in plan["request"].items() if request.get(key) != was]:
        heading = f"{folder} holds a run that differs from this one:"
        raise InputError(f"{listing(heading, changed)}\nUndo that, or pass another --output.")
    write_text(folder / PLAN, json.dumps(plan, indent=1))
    arguments = [*plan["arguments"], *[f"--device={device}"] * (device != "auto"), f"--output_folder={folder}"]
    say("\n".join(["", *plan["lines"], "", f"The same, as a recipe:\n  manyvoices train {shlex.join(arguments)}\n"]))
    return arguments


def _new_plan(request: Mapping[str, Any], device: str) -> dict[str, Any]:
    say(f"Reading {request['corpus']}, and measuring this machine.")
    corpus = read_corpus(request["corpus"], ReadOptions.of({**request, "folds": None}), "CORPUS")
    own = {key: value for key, value in request.items() if value and value != "auto" and key != "minutes"}
    fold, *further_folds = split_corpus(corpus.clips, None, request["seed"], split_by=request["split_by"]).folds
    if further_folds:
        own["folds"] = 1  # a single split is the first of the folds
    check_amount(WHISPER, durations := [clip.duration for clip in fold.train])
    find_model(BASES[0].name)  # a download does not count against the time
    started, found = time.monotonic(), survey(fold.train, request["language"], device, request["seed"])
    seconds, recipe = 60 * request["minutes"] - (time.monotonic() - started), CTC if found.is_new_language else WHISPER
    english, notes = _standard_english(request["regression_corpus"], recipe)
    bases = [base for base in BASES if cached_revision(base.name) or not is_offline_mode()]
    speech = Speech(recipe, durations, len(fold.valid), len(fold.test), english != "null")
    plan = make_plan(speech, found.machine, seconds, bases)
    if recipe == WHISPER and own.pop("lm_text", None):
        notes.append("--lm_text is not used: only a model for a new language has a language model.")
    if all(map(has_tags, corpus.clips)):
        notes.append("The corpus has language tags. For a model that writes them too, use a YECS recipe.")
    own |= {"seed": request["seed"], "regression_corpus": english} | (
        {"language": found.language} if found.language else {}
    )
    missing = [base for base in (plan.base, plan.rival) if base and not cached_revision(base.name)]
    stock = plan.rival or (plan.base if recipe == WHISPER else None)
    lines = {
        "Plan": METHODS[recipe].format(plan.base.name),
        "Reason": f"{found.reason} There are {sum(durations) / 60:,.0f} minutes to learn from. "
        f"This is the largest model that can learn enough in the time, on {found.machine.name} "
        f"with {found.machine.memory_gb:.0f} GB free.",
        "Test": f"{plan.options['max_test_clips']:,} of {len(fold.test):,} test clips, "
        + (f"against {stock.name}, the largest stock model that fits." if stock else "with no time for a stock model."),
        "Download": ", ".join(f"{base.name} ({base.download_gb} GB)" for base in missing) or "Nothing more.",
        "Time": f"It takes {plan.times_in_words()}.",
    }
    return {
        "format_version": 1,
        "request": dict(request),
        "arguments": [recipe, FILES[recipe], *(f"--{key}={value}" for key, value in (own | plan.options).items())],
        "lines": [f"{name + ':':10}{line}" for name, line in lines.items()] + notes,
    }


def _standard_english(named: str | None, recipe: str) -> tuple[str, list[str]]:
    """The regression corpus, and any note. Only one that the user named must be there."""
    if named or recipe == CTC:
        return named or "null", []
    try:
        read_corpus(STANDARD_ENGLISH, ReadOptions(own_split=False, sample=MOST_ENGLISH_CLIPS), "--regression_corpus")
    except InputError:
        return "null", [
            "LibriSpeech could not be fetched, so standard English is not checked. "
            "--regression_corpus takes any corpus of it."
        ]
    return STANDARD_ENGLISH, []
