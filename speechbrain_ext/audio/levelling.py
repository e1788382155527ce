"""Raise a voice that is far from the microphone. Beside a louder one, a model takes it for background."""

import numpy as np
import torch
from torch import Tensor

from speechbrain_ext.audio.pauses import FRAME, decibels
from speechbrain_ext.audio.vad import sure_speech

PHRASE_FRAMES = 30
TURN_FRAMES = 70
"""A quiet stretch that is shorter is a soft syllable or a pause."""
QUIET_DECIBELS = 14
"""Below the level of the whole."""
LOWEST_LEVEL = -30
"""In dB of full scale. Speech corpora lie above it."""
HEADROOM = 4
"""A raised stretch stays so far below the rest, since it may be the soft part of a turn."""
MOST_GAIN = 50
FEWEST_SPEECH_FRAMES = 12
# Speech rises this far above its own pauses, and the noise of a room does not.
LEAST_RANGE = 10


def levelled(wave: Tensor) -> Tensor:
    """Speech at an even and usual level comes back unchanged, and pauses are not raised above it."""
    if len(wave) < TURN_FRAMES * FRAME:
        return wave
    frames = decibels(wave)
    target = _level(frames)
    gains = np.full(len(frames), np.clip(LOWEST_LEVEL - target, 0, MOST_GAIN))
    for start, stop in _quiet_stretches(frames, target - QUIET_DECIBELS):
        floor, level = np.percentile(frames[start:stop], 10), _level(frames[start:stop])
        if (
            level - floor >= LEAST_RANGE
            and len(sure_speech(wave[start * FRAME : stop * FRAME])) >= FEWEST_SPEECH_FRAMES
        ):
            gains[start:stop] += min(target - level - HEADROOM, MOST_GAIN)
    if not gains.any():
        return wave
    factors = np.interp(np.arange(len(wave)), (np.arange(len(gains)) + 0.5) * FRAME, 10 ** (gains / 20))
    return (wave - wave.mean()) * torch.from_numpy(factors).float()


def _level(frames: np.ndarray) -> float:
    """That of the loud frames, even where they are one phrase in a long silence."""
    return float(max(np.percentile(frames, 98), np.sort(frames)[-PHRASE_FRAMES:][0] - 6))


def _quiet_stretches(frames: np.ndarray, threshold: float) -> np.ndarray:
    """[stretch, start or stop]. Each is cut back to a pause, so that the louder voice's last sound is not raised."""
    edges = np.flatnonzero(np.diff(frames < threshold, prepend=False, append=False)).reshape(-1, 2)
    edges = edges[np.diff(edges)[:, 0] >= TURN_FRAMES]
    reach = TURN_FRAMES // 3
    for edge in edges:
        start, stop = edge
        edge[0] += frames[start : start + reach].argmin() if start else 0
        edge[1] -= frames[stop - reach : stop][::-1].argmin() if stop < len(frames) else 0
    return edges
