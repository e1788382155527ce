"""A Whisper checkpoint's weights in plain torch modules, for inference.

Our forward pass uses `transformers` only to hold the weights, and importing it takes seconds.
`python -m benchmarks.start_up` measures what this saves.
"""

from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn

from data_prep.counting import counted
from data_prep.files import read_json
from speechbrain_ext.models.whisper.calibration import calibrate
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.storage.folder import PLAIN_WHISPER

STRIDES = {"conv1": 1, "conv2": 2}
ATTENTION_PARTS = (".q_proj", ".k_proj", ".v_proj", ".out_proj", "_layer_norm")


def open_lean(folder: Path, fold_padding: bool = True) -> Whisper:
    """It cannot be trained or saved. Its weights stay on disk, in the file's precision, until they are used."""
    config, generation, tokenizer, weights = (folder / name for name in PLAIN_WHISPER)
    settings = {"suppress_tokens": None, "begin_suppress_tokens": None, **read_json(generation)}
    model = _Weights(load_file(weights), SimpleNamespace(**read_json(config)), SimpleNamespace(**settings))
    holder = SimpleNamespace(backend_tokenizer=Tokenizer.from_buffer(tokenizer.read_bytes()))
    whisper = Whisper(model, SimpleNamespace(tokenizer=holder)).eval()
    if fold_padding:
        calibrate(whisper)
    return whisper


class _Node(nn.Module):
    """Its children are named, or numbered like a list's."""

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, index: int) -> Any:
        return self._modules[str(index)]


class _Weights(nn.Module):
    """Under the names that `WhisperForConditionalGeneration` gives them."""

    model: Any

    def __init__(self, tensors: dict[str, Tensor], config: Any, generation_config: Any) -> None:
        super().__init__()
        self.config, self.generation_config = config, generation_config
        if missing := sorted(_weight_names(config) - set(tensors)):
            raise ValueError(f"it lacks {counted(len(missing), 'weight')}, such as {missing[0]}")
        tensors.setdefault("proj_out.weight", tensors["model.decoder.embed_tokens.weight"])
        layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            path, _, name = key.rpartition(".")
            layers[path][name] = tensor
        for path, weights in layers.items():
            *parents, name = path.split(".")
            node: nn.Module = self
            for parent in parents:
                if not hasattr(node, parent):
                    node.add_module(parent, _Node())
                node = node.get_submodule(parent)
            node.add_module(name, _layer(name, weights))
        self.model.encoder.max_source_positions = config.max_source_positions
        for part in ("encoder", "decoder"):
            heads = getattr(config, f"{part}_attention_heads")
            for layer in getattr(self.model, part).layers:
                layer.activation_fn = nn.functional.gelu
                for attention in (child for name, child in layer.named_children() if name.endswith("_attn")):
                    attention.num_heads, attention.scaling = heads, (config.d_model // heads) ** -0.5

    @property
    def device(self) -> torch.device:
        return self.model.decoder.layer_norm.weight.device

    def get_encoder(self) -> Any:
        return self.model.encoder


def _weight_names(config: Any) -> set[str]:
    layers = ["encoder.conv1", "encoder.conv2", "encoder.layer_norm", "decoder.layer_norm"]
    for part, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        names = [name + end for name in attentions for end in ATTENTION_PARTS] + ["fc1", "fc2", "final_layer_norm"]
        layers += [f"{part}.layers.{i}.{name}" for i in range(getattr(config, f"{part}_layers")) for name in names]
    embeddings = ["encoder.embed_positions", "decoder.embed_positions", "decoder.embed_tokens"]
    biases = {f"model.{layer}.bias" for layer in layers if not layer.endswith("k_proj")}
    return {f"model.{layer}.weight" for layer in layers + embeddings} | biases


def _layer(name: str, weights: dict[str, Tensor]) -> nn.Module:
    """Built at the smallest size, since random weights of the real one would only be thrown away."""
    layer: nn.Module
    if name in STRIDES:
        layer = nn.Conv1d(1, 1, kernel_size=3, stride=STRIDES[name], padding=1)
    elif name.endswith("layer_norm"):
        layer, weights = nn.LayerNorm(len(weights["weight"])), {key: value.float() for key, value in weights.items()}
    else:
        layer = nn.Embedding(1, 1) if name.startswith("embed_") else nn.Linear(1, 1, bias=False)
    for key, tensor in weights.items():
        setattr(layer, key, nn.Parameter(tensor, requires_grad=False))
    return layer
