"""The recipes as the benchmarks run them: their own Brains and their own settings."""

import inspect
from pathlib import Path

from data_prep.clips import Clip
from recipes.CORAAL.whisper.train import WhisperBrain
from speechbrain_ext.brain import RecipeBrain
from speechbrain_ext.hparams import parse_command_line
from speechbrain_ext.settings import load_settings

PLAIN_TRAINING = (
    "--train_decoder=true",
    "--keep_english=0",
    "--keep_style=false",
    "--augment=false",
    "--label_smoothing=0",
    "--batch_size=16",
    "--beam_size=1",
)
"""Every weight learns, from the clips as they are: the work that the peers do."""


def recipe_brain[Brain: RecipeBrain](kind: type[Brain], clips: list[Clip], *arguments: str) -> Brain:
    """Its `corpus` is the clips with the recipe's own labels."""
    hparams = load_settings(parse_command_line(arguments, Path(inspect.getfile(kind)).parent))
    return kind(hparams, kind.labelled(hparams, clips))


def whisper_brain(clips: list[Clip], *arguments: str) -> WhisperBrain:
    return recipe_brain(WhisperBrain, clips, *arguments)
