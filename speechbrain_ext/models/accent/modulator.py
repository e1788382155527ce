"""Adaptive layer norm: an accent's own scale and shift for each of the decoder's norms."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from speechbrain_ext.models.whisper.decoder import layer_norms


class Modulator(nn.Module):
    """[scale; shift] = W GELU(e) + b. W starts at zero and b is Whisper's own, so a new one changes nothing."""

    pretrained: Tensor

    def __init__(self, decoder: Any, embeddings: int) -> None:
        super().__init__()
        pretrained = torch.stack([torch.stack([norm.weight, norm.bias]) for norm in layer_norms(decoder)]).detach()
        self.register_buffer("pretrained", pretrained, persistent=False)
        width = pretrained.shape[-1] // 2
        self.embeddings = nn.Parameter(0.02 * torch.randn(embeddings, width))
        self.weight = nn.Parameter(torch.zeros(pretrained.numel(), width))

    def forward(self, shares: Tensor) -> Tensor:
        """[clip, norm, scale or shift, width], from each embedding's share in each clip."""
        with torch.autocast(self.weight.device.type, enabled=False):  # a small change to a scale near 1 would round off
            changes = shares.to(self.weight) @ gelu(self.embeddings) @ self.weight.T
        return self.pretrained + changes.view(-1, *self.pretrained.shape)
