"""A head that a YAML file built, as data from which it is built again without running code from a model's folder."""

import pydoc
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from data_prep.errors import InputError

# Others among SpeechBrain's lobes open files.
PACKAGES = (
    r"(torch\.nn|speechbrain\.nnet|speechbrain\.lobes\.models\.(VanillaNN|CRDNN|convolution|transformer))(\.\w+)*"
)


def build_layers(layout: Any) -> Any:
    """`layout` is JSON. A layer is a mapping with `class`, a YAML tag, and its arguments by name or as `args`."""
    if isinstance(layout, list):
        return list(map(build_layers, layout))
    if isinstance(layout, str) and not re.fullmatch(r"\w*", layout):
        raise InputError(f"A head's layers take numbers and plain words, and '{layout}' is neither.")
    if not isinstance(layout, dict):
        return layout
    options = {key: build_layers(value) for key, value in layout.items() if key != "class"}
    if "class" not in layout:
        return options
    tag, _, name = str(layout["class"]).partition(":")
    kind: Any = pydoc.locate(name) if re.fullmatch(PACKAGES, name) else None
    if not (isinstance(kind, type) and issubclass(kind, nn.Module) and re.fullmatch(PACKAGES, kind.__module__)):
        raise InputError(
            f"A model whose head has '{name}' could not be opened without running other code. "
            "Build the head from the layers of torch.nn and speechbrain.nnet."
        )
    layer = partial(kind, *options.pop("args", ()), **options)
    return layer if tag == "!name" else layer()


@torch.no_grad()
def carry_over(
    head: nn.Module, saved: Mapping[str, Tensor], saved_labels: Sequence[Any], labels: Sequence[Any]
) -> None:
    """Start from an earlier head's weights, where they fit. Its output layer's rows go to the same labels."""
    row_of = {label: row for row, label in enumerate(saved_labels)}
    shared = [(row, row_of[label]) for row, label in enumerate(labels) if label in row_of]
    rows, saved_rows = map(list, zip(*shared, strict=True))
    for name, weight in head.state_dict().items():
        if name not in saved or saved[name].shape[1:] != weight.shape[1:]:
            continue
        if (saved[name].shape[:1], weight.shape[:1]) == ((len(saved_labels),), (len(labels),)):
            weight[rows] = saved[name][saved_rows].to(weight)
        elif saved[name].shape == weight.shape:
            weight.copy_(saved[name])
