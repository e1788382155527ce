"""The frozen Whisper, its classifier and its modulator as one model."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, one_hot

from data_prep.errors import InputError
from speechbrain_ext.decoding.transcriber import Transcriber, Window
from speechbrain_ext.models.accent.classifier import AccentClassifier
from speechbrain_ext.models.accent.modulator import Modulator
from speechbrain_ext.models.whisper.attention import pad_clips
from speechbrain_ext.models.whisper.decoder import DecoderPass, layer_norms
from speechbrain_ext.models.whisper.encoder import Encoding
from speechbrain_ext.models.whisper.folding import speech_positions
from speechbrain_ext.models.whisper.network import Whisper

CHOICES = ("mixed", "neutral", "hard")
SURE_ABOVE = 0.8
Heard = dict[str, Tensor]
"""A clip's first 30 s: `states` and `bias` for the decoder, and `layers` for the classifier."""


class AccentWhisper(nn.Module):
    """There is an embedding for each accent, and a last, neutral one. With no accents, that one serves every voice."""

    revision: str | None = None
    """Of the base model, where a saved model has pinned it."""

    def __init__(self, whisper: Whisper, accents: Sequence[str], stride: int = 5, choice: str = "mixed") -> None:
        super().__init__()
        if choice not in CHOICES:
            raise InputError(f"--accent_choice is one of {', '.join(CHOICES)}, not '{choice}'.")
        self.whisper = whisper.requires_grad_(False)
        self.accents, self.stride, self.choice = list(accents), stride, choice
        self.learned_from: set[str] = set()
        config = whisper.model.config
        self.classifier = AccentClassifier(config.encoder_layers + 1, config.d_model, max(1, len(accents)))
        self.modulator = Modulator(whisper.model.model.decoder, len(accents) + 1)

    def train(self, mode: bool = True) -> "AccentWhisper":
        super().train(mode)
        self.whisper.eval()
        return self

    @torch.no_grad()
    def hear(self, waves: list[Tensor]) -> list[Heard]:
        waves, layers = [wave[: self.whisper.max_samples] for wave in waves], list[list[Tensor]]()
        encoding, heard = self.whisper.encode(waves, layers), []
        for wave, states, bias, *own in zip(waves, encoding.states, encoding.bias, *layers, strict=True):
            speech = torch.stack([layer[: speech_positions(len(wave))] for layer in own], dim=1)
            whole = len(speech) // self.stride * self.stride
            pooled = speech[:whole].unflatten(0, (-1, self.stride)).mean(1) if whole and self.stride > 1 else speech
            size = len(own[0])
            # Later layers are a hundred times larger than the first, and would drown it.
            frames = layer_norm(pooled, pooled.shape[-1:]).to(states.dtype)
            heard.append({"states": states[:size].clone(), "bias": bias[:size].clone(), "layers": frames})
        return heard

    @property
    def has_classifier(self) -> bool:
        return bool(self.classifier.output.weight.any())

    def identify(self, heard: list[Heard]) -> Tensor:
        """[clip, accent] logits."""
        return self.classifier([clip["layers"] for clip in heard])

    def shares_for(self, probabilities: Tensor) -> Tensor:
        """Each embedding's share, from the classifier's probabilities."""
        neutral = len(self.accents)
        if not self.has_classifier:
            return self.shares_of([None] * len(probabilities))
        if self.choice == "mixed":
            return nn.functional.pad(probabilities, (0, 1))
        confidence, best = probabilities.max(-1)
        return one_hot(best.where(confidence > SURE_ABOVE, neutral) if self.choice == "neutral" else best, neutral + 1)

    def shares_of(self, accents: Sequence[str | None]) -> Tensor:
        """An accent that the model does not know gets the neutral embedding."""
        known = {name.casefold(): index for index, name in enumerate(self.accents)}
        indices = [known.get((name or "").casefold(), len(self.accents)) for name in accents]
        return one_hot(torch.tensor(indices), len(self.accents) + 1)

    def start_decoding(self, heard: list[Heard], shares: Tensor) -> DecoderPass:
        def padded(name: str, value: float) -> Tensor:
            return pad_clips([clip[name] for clip in heard], value).to(self.whisper.model.device)

        encoding = Encoding(padded("states", 0.0), padded("bias", -torch.inf))
        return DecoderPass(
            self.whisper.model, encoding, self.whisper.recompute and self.training, self.modulator(shares)
        )

    def forward(self, heard: list[Heard], shares: Tensor, prefix: list[int], targets: list[list[int]]) -> Tensor:
        return self.whisper.read_targets(self.start_decoding(heard, shares), prefix, targets)

    def decode(
        self, waves: list[Tensor], heard: list[Heard], shares: Tensor, transcriber: Transcriber, language: str
    ) -> list[str]:
        """Only the pieces of a clip that is cut go through the encoder again."""

        def start(windows: list[Window]) -> DecoderPass:
            encoded = [heard[w.clip] if len(w.wave) == len(waves[w.clip]) else self.hear([w.wave])[0] for w in windows]
            return self.start_decoding(encoded, shares[[window.clip for window in windows]])

        return transcriber(self.whisper, waves, language, start)

    @torch.no_grad()
    def transcribe(self, waves: list[Tensor], accent: str | None = None, language: str = "en") -> list[tuple[str, str]]:
        """Each 16 kHz mono wave's transcript and accent: the one named, or else the one that it hears."""
        heard = self.hear(waves)
        if accent is None:
            probabilities = self.identify(heard).softmax(-1)
            best = probabilities.argmax(-1).tolist()
            shares, names = (
                self.shares_for(probabilities),
                [self.accents[i] if self.has_classifier else "" for i in best],
            )
        else:
            shares = self.shares_of(names := [self._known(accent)] * len(waves))
        return list(zip(self.decode(waves, heard, shares, Transcriber(), language), names, strict=True))

    @torch.no_grad()
    def save_plain(self, folder: Path, accent: str, language: str = "en") -> None:
        """One accent's modulation is constant, so it is an ordinary Whisper checkpoint."""
        plain, (norms,) = copy.deepcopy(self.whisper), self.modulator(self.shares_of([self._known(accent)]))
        for norm, (scale, shift) in zip(layer_norms(plain.model.model.decoder), norms, strict=True):
            norm.weight.copy_(scale)
            norm.bias.copy_(shift)
        plain.save(folder, language)

    def _known(self, accent: str) -> str:
        for name in self.accents:
            if name.casefold() == accent.strip().casefold():
                return name
        raise InputError(f"The model has no accent '{accent}'. It has: {'; '.join(self.accents)}.")
