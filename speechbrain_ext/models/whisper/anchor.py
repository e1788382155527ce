"""Hold a learning encoder to what it first gave for standard English, so that it does not forget."""

import copy
import random

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE, measure_audio, read_audio
from data_prep.clips import Clip
from speechbrain_ext.decoding.pauses import quietest
from speechbrain_ext.models.whisper.folded_encoder import FoldedEncoder
from speechbrain_ext.models.whisper.synthetic_speech import VOICES
from speechbrain_ext.training.augmentation import vary_wave

SECONDS = (4, 14)
EDGE = int(1.5 * SAMPLE_RATE)
LONGEST_SILENCE = SAMPLE_RATE // 2
NOISY_SHARE = 0.7


class Anchor:
    """Its speech is synthetic and comes with the project. Speed, noise and level vary, so three voices are enough."""

    def __init__(self, whisper: FoldedEncoder) -> None:
        encoder = whisper.model.get_encoder()
        frozen = {id(weight): weight for weight in encoder.parameters() if not weight.requires_grad}
        self.whisper = whisper
        untuned = copy.deepcopy(encoder, frozen).requires_grad_(False)
        self.untuned = FoldedEncoder(untuned).to(whisper.model.device).eval()
        self.untuned.folding = whisper.folding
        self.voices = {file: measure_audio(file)[0] for file in VOICES}

    def drift(self, stretches: int) -> Tensor:
        """The squared change of the encoding, as a share of its variance, on some random stretches."""
        waves = [self._stretch() for _ in range(stretches)]
        with torch.no_grad():
            before = self.untuned.encode(waves)
        real = before.bias.isfinite()
        now, first = self.whisper.encode(waves, steady=True).states[real].float(), before.states[real].float()
        return (now - first).square().mean() / first.var()

    def _stretch(self) -> Tensor:
        (file,) = random.choices(list(self.voices), list(self.voices.values()))
        length = int(random.uniform(*SECONDS) * SAMPLE_RATE)
        start = random.randrange(self.voices[file] - length)
        wave = torch.from_numpy(read_audio(Clip("", file, "", segment=(start, start + length))))
        # As a real clip does, it starts and ends in a pause.
        wave = wave[quietest(wave, 0, EDGE) : quietest(wave, length - EDGE, length)]
        wave = torch.nn.functional.pad(wave, [random.randrange(LONGEST_SILENCE) for _ in range(2)])
        return vary_wave(wave, NOISY_SHARE, self.whisper.max_samples) * random.uniform(0.1, 1)
