"""Where in a wave someone speaks, by Silero VAD. Given silence, noise or music, a recogniser invents words."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE

FRAME = 512
# Music often passes the detector's usual 0.5 for a moment. Even one word passes 0.8 for five frames.
MAYBE_SPEECH, SURELY_SPEECH = 0.3, 0.8
FEWEST_FRAMES, FEWEST_SURE_FRAMES = 3, 5
# Speech that is hard to detect, such as a whisper, still fills a good part of its window.
DOUBTFUL_SHARE = 0.2
GLANCE = 24 * FRAME
QUIETEST = 1e-4


@cache
def load_detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # its import sets them to one
    return load_silero_vad(sequence=True)


def speech_probabilities(wave: Tensor) -> np.ndarray:
    """For each `FRAME`, however softly it was recorded."""
    samples = wave.numpy() - wave.numpy().mean()
    peak = np.abs(samples).max(initial=QUIETEST)
    return load_detector().audio_forward(samples * np.float32(0.5 / peak))


def speech_frames(wave: Tensor) -> np.ndarray:
    """Whether each `FRAME` may hold speech."""
    return speech_probabilities(wave) > MAYBE_SPEECH


def sure_speech(wave: Tensor) -> np.ndarray:
    """The start, in seconds, of each frame that surely holds speech."""
    return np.flatnonzero(speech_probabilities(wave) > SURELY_SPEECH) * FRAME / SAMPLE_RATE


def has_speech(wave: Tensor) -> bool:
    """A glance at the loudest moment nearly always settles it."""
    if len(wave) < FRAME:
        return False
    start = max(0, int(wave.numpy().argmax()) - GLANCE // 2)
    if len(sure_speech(wave[start : start + GLANCE])) >= 2 * FEWEST_SURE_FRAMES:
        return True
    found = speech_probabilities(wave)
    is_sure = (found > SURELY_SPEECH).sum() >= FEWEST_SURE_FRAMES
    return bool(is_sure or (found > MAYBE_SPEECH).sum() >= max(FEWEST_FRAMES, DOUBTFUL_SHARE * len(found)))
