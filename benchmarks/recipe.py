"""The Whisper recipe as the benchmarks run it: its own Brain and its own settings."""

from pathlib import Path

from data_prep.clips import Clip
from recipes.CORAAL.whisper import train
from speechbrain_ext.hparams import parse_command_line
from speechbrain_ext.settings import load_settings


def whisper_brain(clips: list[Clip], *arguments: str) -> train.WhisperBrain:
    return train.WhisperBrain(load_settings(parse_command_line(arguments, Path(train.__file__).parent)), clips)
