"""A speech encoder with a CTC head."""

import json
import math
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from data_prep.audio import SAMPLE_RATE
from data_prep.files import read_json, write_text
from speechbrain_ext.decoding.pauses import cut_at_pauses
from speechbrain_ext.models.integrity import check_model
from speechbrain_ext.models.speech.encoder import SpeechEncoder, at_speed
from speechbrain_ext.models.speech.loading import load_encoder
from speechbrain_ext.models.whisper.shapes import fill_up
from speechbrain_ext.text.alphabet import Alphabet

HEAD_WIDTH = 1024
# Attention's cost grows with the square of the length.
LONGEST_SECONDS = 60


class CTCModel(nn.Module):
    """With `downsampling`, the encoder hears the audio that many times faster."""

    def __init__(self, encoder: SpeechEncoder, alphabet: Alphabet, downsampling: int = 1) -> None:
        super().__init__()
        self.encoder, self.alphabet, self.downsampling = encoder, alphabet, downsampling
        self.outputs_per_frame = math.ceil(downsampling / 2)  # speech needs 25 labels a second
        self.head = nn.Sequential(
            nn.LayerNorm(encoder.width, elementwise_affine=False),
            nn.Linear(encoder.width, HEAD_WIDTH),
            nn.LeakyReLU(),
            nn.Linear(HEAD_WIDTH, HEAD_WIDTH),
            nn.LeakyReLU(),
            nn.Linear(HEAD_WIDTH, self.outputs_per_frame * len(alphabet.labels)),
        )

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        """Each clip's log-probabilities, [frame, label], from what the encoder's frozen part gives."""
        clips = self.encoder(inputs)
        sizes = [len(clip) for clip in clips]
        logits = self.head(fill_up(torch.cat(clips), 128))[: sum(sizes)].float()
        log_probs = logits.view(-1, len(self.alphabet.labels)).log_softmax(-1)
        return list(log_probs.split([self.outputs_per_frame * size for size in sizes]))

    def has_room_for(self, target: list[int], seconds: float, speed: int) -> bool:
        """Each label takes a frame, and a doubled one takes a blank between."""
        frames = self.encoder.count_frames(int(seconds * SAMPLE_RATE * 100 / speed))
        return len(target) + sum(a == b for a, b in pairwise(target)) <= frames * self.outputs_per_frame

    @torch.no_grad()
    def posteriors(self, waves: list[Tensor]) -> list[np.ndarray]:
        """For 16 kHz waves of any length."""
        clips = [cut_at_pauses(wave, LONGEST_SECONDS * SAMPLE_RATE) for wave in waves]
        pieces = (at_speed(piece, 100 * self.downsampling) for clip in clips for piece in clip)
        batches = iter(lambda: list(islice(pieces, len(waves))), [])
        outputs = (output for batch in batches for output in self(self.encoder.frozen_part(batch)))
        return [torch.cat(list(islice(outputs, len(clip)))).cpu().numpy() for clip in clips]

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        save_file(self.head.state_dict(), folder / "head.safetensors")
        settings = {"labels": self.alphabet.labels, "downsampling": self.downsampling}
        write_text(folder / "head.json", json.dumps(settings, ensure_ascii=False))

    @classmethod
    def load(cls, folder: Path, fold_padding: bool = True) -> CTCModel:
        check_model(folder)
        settings = read_json(folder / "head.json")
        model = cls(
            load_encoder(str(folder / "encoder"), fold_padding=fold_padding),
            Alphabet(settings["labels"]),
            settings["downsampling"],
        )
        model.head.load_state_dict(load_file(folder / "head.safetensors"))
        return model.eval()


def ctc_loss(log_probs: list[Tensor], targets: list[list[int]], zero_infinity: bool = False) -> Tensor:
    """The mean for a label. It is infinite for a target that does not fit its frames."""
    padded = pad_sequence(log_probs)
    labels = torch.tensor([label for target in targets for label in target], dtype=torch.long, device=padded.device)
    frames, lengths = (torch.tensor([len(row) for row in rows]) for rows in (log_probs, targets))
    total = nn.functional.ctc_loss(padded, labels, frames, lengths, reduction="sum", zero_infinity=zero_infinity)
    return total / lengths.clamp(min=1).sum()
