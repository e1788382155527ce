"""Attention for `transformers` encoders on a CPU with bf16 instructions, which torch's fused kernel leaves idle."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

BY_HEAD = "manyvoices_by_head"
# Past 30 s, a clip's attention weights would take gigabytes until the backward pass.
KEEP_WEIGHTS_UP_TO = 1500


def attend_by_head(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    """One head's scores fit in the cache, and leave no large holes in the heap."""

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = query @ key.mT
        return (scores if mask is None else scores + mask[:, 0]).softmax(-1) @ value

    heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True)
    recompute = torch.is_grad_enabled() and key.shape[2] > KEEP_WEIGHTS_UP_TO
    outputs = [checkpoint(attend, *head, use_reentrant=False) if recompute else attend(*head) for head in heads]
    return torch.stack(outputs, dim=2), None


AttentionInterface.register(BY_HEAD, attend_by_head)
AttentionMaskInterface.register(BY_HEAD, eager_mask)
