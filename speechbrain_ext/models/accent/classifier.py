"""Tell a clip's accent from all of the encoder's layers."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

WIDTH, HEADS = 256, 8


class AccentClassifier(nn.Module):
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
