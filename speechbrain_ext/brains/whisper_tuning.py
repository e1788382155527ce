"""What fine-tuning Whisper itself needs: a plan that suits the corpus, varied audio, and the anchor."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.batching import Batch
from speechbrain_ext.brains.whisper import WhisperBase
from speechbrain_ext.hparams import AUTO
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.int8 import cpu_has_int8
from speechbrain_ext.models.whisper.anchor import Anchor
from speechbrain_ext.models.whisper.calibration import recalibrate
from speechbrain_ext.models.whisper.compact import CompactWhisper
from speechbrain_ext.models.whisper.network import Whisper
from speechbrain_ext.scoring import mer
from speechbrain_ext.text.targets import borrowed_style
from speechbrain_ext.training.augmentation import vary_wave
from speechbrain_ext.training.history import History

STEPS_FOR_ONE_CLIP = 12
"""The steps grow with the root of the number of clips."""
SAMPLED_CLIPS = 32
# Past this, the base model does not know the language: its decoder must learn too, and holding on to it would hurt.
NEW_LANGUAGE_WER = 70
NOISY_SHARE = 0.4
CLIPS_PER_ANCHOR = 5
REMEMBERED_CLIPS = 100_000


class UntunedTranscripts:
    """What the base model writes for a clip. That does not depend on the batch, so a resumed run gets the same."""

    def __init__(self, base_model: str, language: str, device: str) -> None:
        self.recognizer = Recognizer.from_hparams(base_model, {"device": device}, language=language, beam_size=1)
        self.texts: dict[object, str] = {}

    def of(self, clips: Sequence[Clip], waves: Sequence[Tensor] | None = None) -> list[str]:
        if len(self.texts) > REMEMBERED_CLIPS:
            self.texts.clear()
        keys = [(clip.wav, clip.segment) for clip in clips]
        new = [index for index, key in enumerate(keys) if key not in self.texts]
        with torch.autocast(torch.device(self.recognizer.device).type, enabled=False):
            heard = self.recognizer.transcribe(waves[index] if waves else read_audio(clips[index]) for index in new)
            self.texts.update((keys[index], transcript.text) for index, transcript in zip(new, heard, strict=True))
        return [self.texts[key] for key in keys]


untuned_transcripts = lru_cache(maxsize=1)(UntunedTranscripts)


class WhisperTuning(WhisperBase):
    @property
    def untuned(self) -> UntunedTranscripts:
        language = self.whisper.vocabulary.language_code(self.hparams.language)
        with torch.random.fork_rng([]):  # a resumed run loads it at another step
            return untuned_transcripts(self.hparams.base_model, language, self.device)

    def __init__(self, hparams: dict[str, Any], corpus: Sequence[Clip], name: str = "Training") -> None:
        self.decoder_choice = str(hparams["train_decoder"]).lower()
        if self.decoder_choice not in (AUTO, "true", "false"):
            raise InputError(f"--train_decoder is auto, true or false, not '{self.decoder_choice}'.")
        if hparams["max_steps"] == AUTO:
            hparams["max_steps"] = None if hparams["epochs"] else round(STEPS_FOR_ONE_CLIP * math.sqrt(len(corpus)))
        super().__init__(hparams, corpus, name)
        self.whisper.varies_spectrum = hparams["augment"]
        self.history.margin = hparams["later_wins_within"]
        self.anchor: Anchor | None = None
        self.styled: dict[str, list[int]] = {}
        self.compact: Whisper | None = None

    @cached_property
    def is_new_language(self) -> bool:
        matters = self.decoder_choice == AUTO or self.hparams.keep_english or self.hparams.keep_style
        return bool(matters) and self._untuned_wer() > NEW_LANGUAGE_WER

    def _untuned_wer(self) -> float:
        """Each clip counts for at most 100%, so that a loop cannot decide."""
        sample = self.corpus[:: max(1, len(self.corpus) // SAMPLED_CLIPS)][:SAMPLED_CLIPS]
        pairs = zip(sample, self.untuned.of(sample), strict=True)
        return sum(min(100, mer(clip.text, text, "tone_insensitive")) for clip, text in pairs) / len(sample)

    def caveats(self) -> list[str]:
        new = "The base model gets most words wrong, so it is taught a new language, and standard English may suffer."
        return [new] * self.is_new_language + super().caveats()

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        if self.decoder_choice == "false" or (self.decoder_choice == AUTO and not self.is_new_language):
            self.whisper.model.model.decoder.requires_grad_(False)
            self.trained_weights = [weight for weight in self.trained_weights if weight.requires_grad]
        if self.hparams.keep_english and not self.is_new_language:
            self.anchor = Anchor(self.whisper)
        if not self.style:
            untuned_transcripts.cache_clear()  # it holds a second model
        history = super().train(clips, valid, steps)
        recalibrate(self.modules)
        return history

    @property
    def decoding_model(self) -> Whisper:
        return self.compact or self.whisper

    def predict(self, clips: Sequence[Clip], title: str, language: str | None = None) -> list[str]:
        """In the precision of `manyvoices transcribe`, so that the report is about what users will run."""
        hparams = self.hparams
        if (
            clips
            and hparams.test_in_int8
            and (self.device, hparams.eval_precision) == ("cpu", "fp32")
            and cpu_has_int8()
        ):
            shared = (self.whisper.processor, self.whisper.vocabulary)
            self.compact = CompactWhisper(copy.deepcopy(self.whisper, {id(part): part for part in shared}))
        texts, self.compact = super().predict(clips, title, language), None
        return texts

    def augmented(self, waves: list[Tensor]) -> list[Tensor]:
        if not self.hparams.augment:
            return waves
        return [vary_wave(wave, NOISY_SHARE, self.whisper.max_samples) for wave in waves]

    @cached_property
    def style(self) -> Callable[[str, str], str] | None:
        wanted = self.hparams.keep_style and not self.is_new_language
        return (
            borrowed_style([clip.text for clip in self.corpus], self.hparams.language, str(self.conventions.letters))
            if wanted
            else None
        )

    def styled_targets(self, batch: Batch) -> dict[str, list[int]]:
        """Where a corpus has no case or punctuation, the base model's own stay, so that it does not unlearn them."""
        if not self.style:
            return {}
        texts = map(
            self.style, (clip.text for clip in batch.clips), self.untuned.of(batch.clips, batch.waves), strict=True
        )
        targets = zip(batch.clips, map(self.whisper.vocabulary.encode, texts), strict=True)
        return {clip.id: tokens for clip, tokens in targets if len(self.prefix + tokens) <= self.whisper.max_tokens}

    def fit_batch(self, batch: Batch) -> Tensor:
        self.styled = self.styled_targets(batch)
        return super().fit_batch(batch)

    def target(self, clip: Clip) -> list[int]:
        return self.styled.get(clip.id) or super().target(clip)

    def forgetting(self, batch: Batch) -> Tensor | float:
        if not self.anchor:
            return 0.0
        return self.hparams.keep_english * self.anchor.drift(max(1, round(len(batch.clips) / CLIPS_PER_ANCHOR)))
