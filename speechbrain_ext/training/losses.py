"""Losses over clips that are not padded. Each is a mean over all the targets."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def token_loss(logits: Tensor, targets: list[list[int]], smoothing: float = 0.0) -> Tensor:
    """`logits` are for the target tokens alone, one clip's after another's."""
    tokens = torch.tensor([token for target in targets for token in target], device=logits.device)
    return torch.nn.functional.cross_entropy(logits, tokens, label_smoothing=smoothing)


def ctc_loss(log_probs: list[Tensor], targets: list[list[int]]) -> Tensor:
    """A target that does not fit its frames, as augmentation may leave one, adds nothing."""
    padded = pad_sequence(log_probs)
    labels = torch.tensor([label for target in targets for label in target], dtype=torch.long, device=padded.device)
    frames, lengths = (torch.tensor([len(row) for row in rows]) for rows in (log_probs, targets))
    total = torch.nn.functional.ctc_loss(padded, labels, frames, lengths, reduction="sum", zero_infinity=True)
    return total / lengths.clamp(min=1).sum()
