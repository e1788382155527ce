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
from speechbrain_ext.models.whisper.decoder import DecoderPass, layer_norms
from speechbrain_ext.models.whisper.encoder import Encoding, Heard
from speechbrain_ext.models.whisper.folding import speech_positions
from speechbrain_ext.models.whisper.network import Whisper

CHOICES = ("mixed", "neutral", "hard")
SURE_ABOVE = 0.8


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

    def train(self, mode: bool = True) -> AccentWhisper:
        super().train(mode)
        self.whisper.eval()
        return self

    @torch.no_grad()
    def hear(self, waves: list[Tensor]) -> list[Heard]:
        """Each clip's first 30 s."""
        waves, layers = [wave[: self.whisper.max_samples] for wave in waves], list[list[Tensor]]()
        heard = self.whisper.encode(waves, layers).by_clip()
        for wave, clip, *own in zip(waves, heard, *layers, strict=True):
            speech = torch.stack([layer[: speech_positions(len(wave))] for layer in own], dim=1)
            whole = len(speech) // self.stride * self.stride
            pooled = speech[:whole].unflatten(0, (-1, self.stride)).mean(1) if whole and self.stride > 1 else speech
            # Later layers are a hundred times larger than the first, and would drown it.
            clip["layers"] = layer_norm(pooled, pooled.shape[-1:]).to(clip["states"].dtype)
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

    def choose(self, heard: list[Heard]) -> tuple[Tensor, list[str]]:
        """The embeddings' shares, and the name of each clip's likeliest accent."""
        probabilities = self.identify(heard).float().softmax(-1)
        names = [self.accents[best] if self.has_classifier else "" for best in probabilities.argmax(-1).tolist()]
        return self.shares_for(probabilities), names

    def shares_of(self, accents: Sequence[str | None]) -> Tensor:
        """An accent that the model does not know gets the neutral embedding."""
        known = {name.casefold(): index for index, name in enumerate(self.accents)}
        indices = [known.get((name or "").casefold(), len(self.accents)) for name in accents]
        return one_hot(torch.tensor(indices), len(self.accents) + 1)

    def start_decoding(self, heard: list[Heard], shares: Tensor) -> DecoderPass:
        encoding = Encoding.of(heard, self.whisper.model.device)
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
            shares, names = self.choose(heard)
        else:
            shares = self.shares_of(names := [self.known(accent)] * len(waves))
        return list(zip(self.decode(waves, heard, shares, Transcriber(), language), names, strict=True))

    @torch.no_grad()
    def save_plain(self, folder: Path, accent: str, language: str = "en") -> None:
        """One accent's modulation is constant, so it is an ordinary Whisper checkpoint."""
        plain, (norms,) = copy.deepcopy(self.whisper), self.modulator(self.shares_of([self.known(accent)]))
        for norm, (scale, shift) in zip(layer_norms(plain.model.model.decoder), norms, strict=True):
            norm.weight.copy_(scale)
            norm.bias.copy_(shift)
        plain.save(folder, language)

    def known(self, accent: str) -> str:
        for name in self.accents:
            if name.casefold() == accent.strip().casefold():
                return name
        raise InputError(f"The model has no accent '{accent}'. It has: {'; '.join(self.accents)}.")
