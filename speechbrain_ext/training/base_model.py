"""What a Whisper keeps of its base model while it learns: its encoding of standard English, and its style."""

import copy
import random
import statistics
from collections.abc import Iterable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE, measure_audio, read_audio
from data_prep.clips import Clip
from speechbrain_ext.audio.pauses import quietest
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.tensors import reseed
from speechbrain_ext.models.whisper.calibration import VOICES
from speechbrain_ext.models.whisper.encoder import FoldedEncoder
from speechbrain_ext.scoring import mer
from speechbrain_ext.training.augmentation import ColouredNoise, SpeedChange

SECONDS = (4, 14)
EDGE = int(1.5 * SAMPLE_RATE)
LONGEST_SILENCE = SAMPLE_RATE // 2
REMEMBERED_CLIPS = 100_000
# Past this WER on so many clips, the base model does not know the language.
NEW_LANGUAGE_WER, SAMPLED_CLIPS = 70, 32


def capped_wer(clips: Sequence[Clip], texts: Sequence[str]) -> float:
    """Each clip counts for at most 100%, so that a loop cannot decide."""
    pairs = zip(clips, texts, strict=True)
    return statistics.fmean(min(100, mer(clip.text, text, "tone_insensitive")) for clip, text in pairs)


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
        self.vary = torch.nn.Sequential(SpeedChange(), ColouredNoise(0.7))

    def drift(self, seeds: Sequence[str]) -> Tensor:
        """For a random stretch from each seed, the squared change of its encoding as a share of the variance."""
        waves = list(map(self._stretch, seeds))
        with torch.no_grad():
            before = self.untuned.encode(waves).by_clip()
        pairs = zip(self.whisper.encode(waves).by_clip(), before, strict=True)
        states = ((now["states"].float(), first["states"].float()) for now, first in pairs)
        return torch.stack([(now - first).square().mean() / first.var() for now, first in states])

    def _stretch(self, seed: str) -> Tensor:
        reseed(seed)
        (file,) = random.choices(list(self.voices), list(self.voices.values()))
        length = int(random.uniform(*SECONDS) * SAMPLE_RATE)
        start = random.randrange(self.voices[file] - length)
        wave = torch.from_numpy(read_audio(Clip("", file, "", segment=(start, start + length))))
        # As a real clip does, it starts and ends in a pause.
        wave = wave[quietest(wave, 0, EDGE) : quietest(wave, length - EDGE, length)]
        wave = torch.nn.functional.pad(wave, [random.randrange(LONGEST_SILENCE) for _ in range(2)])
        return self.vary(wave[None])[0, : self.whisper.max_samples] * random.uniform(0.1, 1)


class UntunedTranscripts:
    """What the base model writes for a clip. That does not depend on the batch, so a resumed run gets the same."""

    def __init__(self, base_model: str, language: str, device: str, run: object) -> None:
        self.recognizer = Recognizer.from_hparams(base_model, {"device": device}, beam_size=1)
        self.language, self.texts = self.recognizer.nearest_language(language), dict[str, str]()

    def of(self, ids: Sequence[str], waves: Iterable[Tensor]) -> list[str]:
        if len(self.texts) > REMEMBERED_CLIPS:
            self.texts.clear()
        new = {id: wave for id, wave in zip(ids, waves, strict=True) if id not in self.texts}
        found = self.recognizer.transcribe(new.values(), language=self.language)
        self.texts.update((id, transcript.text) for id, transcript in zip(new, found, strict=True))
        return [self.texts[id] for id in ids]


untuned_transcripts = lru_cache(maxsize=1)(UntunedTranscripts)
"""Shared by the folds of one `run`, within which a clip's id is its own."""
