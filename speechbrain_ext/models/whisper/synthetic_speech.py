"""Clips of the synthetic standard English that comes with the project."""

from pathlib import Path

import torch
from torch import Tensor

import data_prep
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from speechbrain_ext.decoding.pauses import quietest

VOICES = sorted(Path(data_prep.__file__).with_name("anchor_speech").glob("*.opus"))


def synthetic_clip(voice: int, seconds: float) -> Tensor:
    """The opening of one voice's recording, up to a pause in the last second."""
    length = int(seconds * SAMPLE_RATE)
    wave = torch.from_numpy(read_audio(Clip("", VOICES[voice], "", segment=(0, length))))
    return wave[: quietest(wave, length - SAMPLE_RATE, length)]
