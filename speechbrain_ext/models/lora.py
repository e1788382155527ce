"""Low-rank adapters. SpeechBrain's can be neither merged nor put on GPT-2's layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

SCALE = 2


class LoRA(nn.Module):
    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        self.layer, self.is_transposed = layer, not isinstance(layer, nn.Linear)
        outputs, inputs = (layer.weight.T if self.is_transposed else layer.weight).shape
        self.lora_down, self.lora_up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.lora_up.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layer(inputs) + self.lora_up(SCALE * self.lora_down(inputs))

    @property
    def weight(self) -> Tensor:
        update = SCALE * self.lora_up.weight @ self.lora_down.weight
        return self.layer.weight + (update.T if self.is_transposed else update)

    @property
    def bias(self) -> Tensor | None:
        return self.layer.bias


def add_lora(model: Any, rank: int, endings: Sequence[str] = ("",)) -> None:
    """To the linear layers whose names end so, but for the output layer. Only the adapters are left to learn."""
    model.requires_grad_(False)
    for name, layer in list(model.named_modules()):
        is_linear = isinstance(layer, nn.Linear) or type(layer).__name__ == "Conv1D"
        if is_linear and name.endswith(tuple(endings)) and layer is not model.get_output_embeddings():
            model.set_submodule(name, LoRA(layer, rank))


@torch.no_grad()
def merge_lora(model: nn.Module) -> None:
    """In place and for good, so that it saves as a plain checkpoint."""
    for name, module in list(model.named_modules()):
        if isinstance(module, LoRA):
            module.layer.weight.copy_(module.weight)
            model.set_submodule(name, module.layer)
