"""A frozen Whisper, the classifier that tells the accent, and the modulator that conditions the decoder on it."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, one_hot
from torch.nn.utils.rnn import pad_sequence

from data_prep.errors import InputError
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.models.whisper.encoder import EncoderOutput, Encoding
from speechbrain_ext.models.whisper.folding import speech_positions
from speechbrain_ext.models.whisper.model import DecoderPass, Whisper, layer_norms

CHOICES = ("mixed", "neutral", "hard")
SURE_ABOVE = 0.8
WIDTH, HEADS = 256, 8
"""Of the classifier."""


class AccentWhisper(nn.Module):
    """There is an embedding for each accent, and a last, neutral one. With no accents, that one serves every voice."""

    def __init__(self, whisper: Whisper, accents: Sequence[str], stride: int = 5, choice: str = "mixed") -> None:
        super().__init__()
        if choice not in CHOICES:
            raise InputError(f"--accent_choice is one of {', '.join(CHOICES)}, not '{choice}'.")
        self.whisper = whisper.requires_grad_(False)
        self.accents, self.stride, self.choice = list(accents), stride, choice
        config = whisper.model.config
        self.classifier = AccentClassifier(config.encoder_layers + 1, config.d_model, max(1, len(accents)))
        self.modulator = Modulator(whisper.model.model.decoder, len(accents) + 1)

    @torch.no_grad()
    def encode(self, waves: list[Tensor]) -> list[EncoderOutput]:
        """Each clip's first 30 s."""
        waves, layers = [wave[: self.whisper.max_samples] for wave in waves], list[list[Tensor]]()
        encoded = self.whisper.encode(waves, layers=layers).by_clip()
        for wave, clip, *own in zip(waves, encoded, *layers, strict=True):
            speech = torch.stack([layer[: speech_positions(len(wave))] for layer in own], dim=1)
            whole = len(speech) // self.stride * self.stride
            pooled = speech[:whole].unflatten(0, (-1, self.stride)).mean(1) if whole and self.stride > 1 else speech
            # Later layers are a hundred times larger than the first, and would drown it.
            clip["layers"] = layer_norm(pooled, pooled.shape[-1:]).to(clip["states"].dtype)
        return encoded

    @property
    def has_classifier(self) -> bool:
        return bool(self.classifier.output.weight.any())

    def choose(self, encoded: list[EncoderOutput]) -> tuple[Tensor, list[str], list[float]]:
        """The embeddings' mixture weights, and each clip's likeliest accent with its probability."""
        probabilities = self.classifier([clip["layers"] for clip in encoded]).softmax(-1)
        confidence, best = probabilities.max(-1)
        names, neutral = [self.accents[index] if self.has_classifier else "" for index in best], len(self.accents)
        if self.choice == "mixed" and self.has_classifier:
            return nn.functional.pad(probabilities, (0, 1)), names, confidence.tolist()
        is_sure = (confidence > SURE_ABOVE) | (self.choice == "hard")
        return one_hot(best.where(is_sure & self.has_classifier, neutral), neutral + 1), names, confidence.tolist()

    def mixture_weights(self, accents: Sequence[str | None]) -> Tensor:
        """An accent that the model does not know gets the neutral embedding."""
        known = {name.casefold(): index for index, name in enumerate(self.accents)}
        indices = [known.get((name or "").casefold(), len(self.accents)) for name in accents]
        return one_hot(torch.tensor(indices), len(self.accents) + 1)

    def start_decoding(self, encoded: list[EncoderOutput], modulation: Tensor) -> DecoderPass:
        encoding = Encoding.of(encoded, self.whisper.model.device)
        return DecoderPass(self.whisper.model, encoding, self.whisper.recompute and torch.is_grad_enabled(), modulation)

    @torch.no_grad()
    def transcribe(self, waves: list[Tensor], accent: str | None = None, language: str = "en") -> list[tuple[str, str]]:
        """Each 16 kHz mono wave's transcript and accent: the one named, or else the classifier's."""
        encoded = self.encode(waves)
        if accent is None:
            weights, names, _ = self.choose(encoded)
        else:
            weights = self.mixture_weights(names := [self.known(accent)] * len(waves))
        return list(zip(self.decode(waves, encoded, weights, Transcriber(), language), names, strict=True))

    def decode(
        self,
        waves: list[Tensor],
        encoded: list[EncoderOutput],
        weights: Tensor,
        transcriber: Transcriber,
        language: str,
    ) -> list[str]:
        """Only the pieces of a clip that is cut go through the encoder again."""

        def start(windows: list[Window]) -> DecoderPass:
            own = [
                encoded[w.recording] if len(w.wave) == len(waves[w.recording]) else self.encode([w.wave])[0]
                for w in windows
            ]
            return self.start_decoding(own, self.modulator(weights[[window.recording for window in windows]]))

        return transcriber(self.whisper, waves, language, start)

    @torch.no_grad()
    def save_plain(self, folder: Path, accent: str, language: str = "en") -> None:
        """One accent's modulation is constant, so it is an ordinary Whisper checkpoint."""
        plain, (norms,) = copy.deepcopy(self.whisper), self.modulator(self.mixture_weights([self.known(accent)]))
        for norm, (scale, shift) in zip(layer_norms(plain.model.model.decoder), norms, strict=True):
            norm.weight.copy_(scale)
            norm.bias.copy_(shift)
        plain.save(folder, language)

    def known(self, accent: str) -> str:
        for name in self.accents:
            if name.casefold() == accent.strip().casefold():
                return name
        raise InputError(f"The model has no accent '{accent}'. It has: {'; '.join(self.accents)}.")


class AccentClassifier(nn.Module):
    """It tells a clip's accent from all of the encoder's layers."""

    def __init__(self, layers: int, width: int, accents: int) -> None:
        super().__init__()
        self.layer_weights = nn.Parameter(torch.zeros(layers))
        self.project = nn.Linear(width, WIDTH)
        self.query = nn.Parameter(0.02 * torch.randn(1, 1, WIDTH))
        self.pool = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.output = nn.Linear(WIDTH, accents)
        # Until it is trained, it holds all accents equally likely.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, clips: list[Tensor]) -> Tensor:
        """Logits, from each clip's [frame, layer, width]. Pooling sees no padding."""
        sizes, weights = [len(clip) for clip in clips], self.layer_weights.softmax(0)
        frames = self.project(torch.einsum("flw,l->fw", torch.cat(clips).to(weights), weights))
        padded = pad_sequence(list(frames.split(sizes)), batch_first=True)
        padding = (torch.arange(max(sizes)) >= torch.tensor(sizes)[:, None]).to(padded.device)
        pooled, _ = self.pool(self.query.expand(len(clips), -1, -1), padded, padded, padding, need_weights=False)
        return self.output(pooled[:, 0]).float()


class Modulator(nn.Module):
    """Adaptive layer norm: [scale; shift] = W GELU(e) + b, for each of the decoder's norms.

    W starts at zero and b is Whisper's own, so a new one changes nothing.
    """

    pretrained: Tensor

    def __init__(self, decoder: Any, embeddings: int) -> None:
        super().__init__()
        pretrained = torch.stack([torch.stack([norm.weight, norm.bias]) for norm in layer_norms(decoder)]).detach()
        self.register_buffer("pretrained", pretrained, persistent=False)
        width = pretrained.shape[-1] // 2
        self.embeddings = nn.Parameter(0.02 * torch.randn(embeddings, width))
        self.weight = nn.Parameter(torch.zeros(pretrained.numel(), width))

    def forward(self, mixture_weights: Tensor) -> Tensor:
        """[clip, norm, scale or shift, width], from each clip's mixture weights."""
        with torch.autocast(self.weight.device.type, enabled=False):  # a small change to a scale near 1 would round off
            changes = mixture_weights.to(self.weight) @ gelu(self.embeddings) @ self.weight.T
        return self.pretrained + changes.view(-1, *self.pretrained.shape)
