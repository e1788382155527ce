"""The recipes as the benchmarks run them: their own Brains and their own settings, on any clips."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from data_prep.clips import Clip
from data_prep.manifest import write_manifest
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.experiment.folder import write_model
from speechbrain_ext.experiment.leaks import Learned
from speechbrain_ext.experiment.recipe import Recipe
from speechbrain_ext.experiment.settings import plain_settings
from speechbrain_ext.experiment.testing import Tester
from speechbrain_ext.recipes import RECIPES
from speechbrain_ext.storage.folder import usual_seconds
from speechbrain_ext.training.data import column

WHISPER, CTC, ACCENTS = "CORAAL/whisper", "FLEURS/hubert_ctc", "EnglishAccents/whisper_adaln"
PLAIN_TRAINING = (
    "--train_decoder=true",
    "--keep_english=0",
    "--keep_style=false",
    "--augment=false",
    "--join_share=0",
    "--label_smoothing=0",
    "--batch_size=16",
    "--beam_size=1",
)
"""Every weight learns, from the clips as they are: the work that the peers do."""


def recipe_of(name: str) -> Recipe:
    return import_module(f"speechbrain_ext.recipes.{name.replace('/', '.')}.train").RECIPE


def recipe_brain(name: str, clips: list[Clip], file: str, *options: str, valid: Sequence[Clip] = ()) -> Any:
    """The variant that the recipe saves, with its `datasets` and no checkpoints."""
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp()), ignore_errors=True)
    recipe, settings = (
        recipe_of(name),
        parse_command_line([file, f"--output_folder={folder}", *options], RECIPES / name),
    )
    hparams = plain_settings(settings)
    *_, own = recipe.variants(hparams).values()
    clips, valid = (recipe.label_clips(hparams, list(part), bool(part)) for part in (clips, valid))
    for part, rows in (("train", clips), ("valid", valid)):
        write_manifest(folder / f"{part}.csv", rows)
        own[f"{part}_csv"] = str(folder / f"{part}.csv") if rows else None
    return recipe.prepare(settings, hparams, own | {"corpus_size": len(clips), "checkpointer": None}, clips, "Training")


def saved(brain: Any, **options: Any) -> Tester:
    """Its model as `transcribe` would open it."""
    folder, seconds = Path(brain.hparams.output_folder) / "model", column(brain.datasets["train"], "duration")
    brain.facts["clip_seconds"] = usual_seconds(seconds)
    write_model(folder, brain, Learned())
    return Tester(folder, vars(brain.hparams), "Test", **options)


def texts(tester: Tester, clips: Sequence[Clip], **options: Any) -> list[str]:
    return [transcript.text for transcript in tester(clips, **options)]
