"""From a speech encoder's frames to a language model's input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from speechbrain_ext.models.tensors import Seeds, pad_to_multiple, seeded

WIDTH, DROPOUT = 1024, 0.2


class Projector(nn.Module):
    """It spots the language model's own tokens by CTC, and gives one vector for each that it finds.

    A vector is the likely tokens' mean embedding plus a learned term, so the language model can read it from the
    start. With the learned term alone, it takes far more than a few hours of speech to learn where to look.
    """

    def __init__(self, encoder_width: int, llm_width: int, stack: int, tokens: Sequence[int]) -> None:
        super().__init__()
        self.stack, self.tokens = stack, list(tokens)
        self.label_of = {token: label for label, token in enumerate(tokens, 1)}
        self.hidden = nn.Sequential(
            nn.LayerNorm(stack * encoder_width),
            nn.Dropout(DROPOUT),
            nn.Linear(stack * encoder_width, WIDTH),
            nn.GELU(),
            nn.Dropout(DROPOUT),
        )
        self.spot = nn.Linear(WIDTH, 1 + len(tokens))
        self.learned = nn.Linear(WIDTH, llm_width, bias=False)
        nn.init.zeros_(self.learned.weight)

    def forward(self, clips: list[Tensor], embeddings: Tensor, seeds: Seeds) -> tuple[list[Tensor], list[Tensor]]:
        """Each clip's vectors, and its log-probabilities of the blank and the tokens."""
        stacked = [pad_to_multiple(clip, self.stack).reshape(-1, self.stack * clip.shape[1]) for clip in clips]
        sizes = [len(clip) for clip in stacked]
        hidden = pad_to_multiple(torch.cat(stacked), 64)
        for number, layer in enumerate(self.hidden):
            if isinstance(layer, nn.Dropout) and seeds:
                own = seeded(hidden[: sum(sizes)].split(sizes), seeds, f"projector {number}")
                hidden = torch.cat([*map(layer, own), hidden[sum(sizes) :]])
            else:
                hidden = layer(hidden)
        log_probs = self.spot(hidden).float().log_softmax(-1)
        expected = log_probs[:, 1:].detach().softmax(-1) @ embeddings[self.tokens]
        vectors = (expected + self.learned(hidden) * WIDTH**-0.5).float()[: sum(sizes)].split(sizes)
        spotted = list(log_probs[: sum(sizes)].split(sizes))
        return [clip[_starts(found.argmax(-1))] for clip, found in zip(vectors, spotted, strict=True)], spotted

    def labels(self, targets: list[list[int]]) -> list[list[int]]:
        """What it is to spot. Tags are not spoken."""
        return [[self.label_of[token] for token in target if token in self.label_of] for target in targets]


def _starts(labels: Tensor) -> Tensor:
    """Whether each frame is the first of a token."""
    return (labels != 0) & (labels != nn.functional.pad(labels[:-1], (1, 0)))
