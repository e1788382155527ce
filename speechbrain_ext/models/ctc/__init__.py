"""A speech encoder with a CTC head."""

import json
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, load_model, save_model
from torch import Tensor, nn

from data_prep.audio import SAMPLE_RATE
from data_prep.errors import InputError
from data_prep.files import read_json, write_text
from speechbrain_ext.audio.pauses import cut_at_pauses
from speechbrain_ext.audio.windows import Window, map_windows
from speechbrain_ext.models.encoders.encoder import SpeechEncoder, at_speed
from speechbrain_ext.models.encoders.loading import load_encoder
from speechbrain_ext.models.heads import build_layers, carry_over
from speechbrain_ext.models.tensors import Seeds, seeded
from speechbrain_ext.storage.integrity import check_model
from speechbrain_ext.text.alphabet import Alphabet

SETTINGS, WEIGHTS = "head.json", "head.safetensors"


class CTCModel(nn.Module):
    """The head maps [1, frame, width] to `count_outputs` logits. `downsampling` speeds the audio up."""

    max_samples = 60 * SAMPLE_RATE  # attention's cost grows with the square of the length

    def __init__(self, encoder: SpeechEncoder, head: nn.Module, labels: Sequence[str], downsampling: int = 1) -> None:
        super().__init__()
        self.encoder, self.head, self.alphabet, self.downsampling = encoder, head, Alphabet(labels), downsampling

    def forward(self, inputs: list[Tensor], seeds: Seeds = None) -> list[Tensor]:
        """Each clip's log-probabilities, [frame, label], from what the encoder's frozen part gives."""
        outputs = (self.head(clip[None]) for clip in seeded(self.encoder(inputs, seeds), seeds, "head"))
        logits = (output[0] if isinstance(output, tuple) else output for output in outputs)
        return [clip.float().reshape(-1, len(self.alphabet.labels)).log_softmax(-1) for clip in logits]

    def has_room_for(self, target: list[int], seconds: float, speed: int) -> bool:
        """Each label takes a frame, and a doubled one takes a blank between."""
        frames = self.encoder.count_frames(int(seconds * SAMPLE_RATE * 100 / speed / self.downsampling))
        return len(target) + sum(a == b for a, b in pairwise(target)) <= frames * count_outputs(1, self.downsampling)

    @torch.no_grad()
    def posteriors(self, waves: list[Tensor]) -> list[np.ndarray]:
        """For 16 kHz waves of any length."""

        def compute(windows: list[Window]) -> list[Tensor]:
            return self(self.encoder.frozen_part([at_speed(w.wave, 100 * self.downsampling) for w in windows]))

        clips = map_windows(compute, (cut_at_pauses(wave, self.max_samples) for wave in waves), len(waves))
        return [torch.cat(pieces).cpu().numpy() for pieces in clips]

    @torch.no_grad()
    def check_head(self) -> None:
        """Fail now on a head that could not be trained, or opened again."""
        if not hasattr(self.head, "layout"):
            raise InputError("The CTC head must be built in the YAML file, under a key of its own such as 'head'.")
        outputs = count_outputs(len(self.alphabet.labels), self.downsampling)
        advice = f"It must map encoder_dim, here {self.encoder.width}, to output_neurons, here {outputs}."
        try:
            logits = build_layers(self.head.layout).eval()(torch.zeros(1, 64, self.encoder.width))
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"The CTC head does not run: {error}. {advice}") from error
        if (logits[0] if isinstance(logits, tuple) else logits).shape[-1] != outputs:
            raise InputError(f"The CTC head has the wrong number of outputs. {advice}")

    def start_from(self, folder: Path) -> None:
        """An earlier model's head, as far as it fits."""
        carry_over(self.head, load_file(folder / WEIGHTS), read_json(folder / SETTINGS)["labels"], self.alphabet.labels)

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        save_model(self.head, str(folder / WEIGHTS))
        settings = {"labels": self.alphabet.labels, "downsampling": self.downsampling, "layers": self.head.layout}
        write_text(folder / SETTINGS, json.dumps(settings, ensure_ascii=False))

    @classmethod
    def load(cls, folder: Path, fold_padding: bool = True) -> CTCModel:
        check_model(folder)
        settings = read_json(folder / SETTINGS)
        encoder = load_encoder(str(folder / "encoder"), fold_padding=fold_padding)
        outputs = count_outputs(len(settings["labels"]), settings["downsampling"])
        head = build_layers(layout := settings.get("layers") or _unrecorded_head(encoder.width, outputs))
        load_model(head, folder / WEIGHTS)
        head.layout = layout
        return cls(encoder, head, settings["labels"], settings["downsampling"]).eval()


def count_outputs(labels: int, downsampling: int) -> int:
    """For each of the encoder's frames. Speech needs 25 labels a second."""
    return labels * math.ceil(downsampling / 2)


def _unrecorded_head(width: int, outputs: int) -> dict[str, Any]:
    """The only one that releases before 0.4.0 saved."""
    layers: list[Any] = [("LayerNorm", width, 1e-5, False), ("Linear", width, 1024), ("LeakyReLU",)]
    layers += [("Linear", 1024, 1024), ("LeakyReLU",), ("Linear", 1024, outputs)]
    own = [{"class": f"!new:torch.nn.{name}", "args": arguments} for name, *arguments in layers]
    return {"class": "!new:torch.nn.Sequential", "args": own}
