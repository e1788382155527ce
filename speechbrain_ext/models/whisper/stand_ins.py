"""Choose the stand-ins for a Whisper's padding, from what its own attention does in one padded window."""

from typing import Any

import torch
from torch import Tensor

from speechbrain_ext.models.whisper.attention import split_heads
from speechbrain_ext.models.whisper.encoder import embed, run_layer
from speechbrain_ext.models.whisper.folding import MARGIN, Folding, speech_positions, unfolded

# Attention is averaged over every so many of the speech's queries, and of the padding's.
SPEECH_STRIDE, PADDING_STRIDE = 4, 16
MEDOID_ROUNDS = 4
ONLY_ITSELF = 1e4
"""A distance that keeps a sink from standing for its neighbours, which would multiply its attention."""


class PaddedWindow:
    """A short clip in a whole window: the states after the early layers, and how the padding's positions are used."""

    def __init__(self, encoder: Any, mel: Tensor, samples: int) -> None:
        self.encoder, self.mel, self.samples, self.total = encoder, mel, samples, encoder.max_source_positions
        speech = speech_positions(samples)
        self.first = speech + MARGIN
        queries = torch.arange(0, speech, SPEECH_STRIDE), torch.arange(speech, self.total, PADDING_STRIDE)
        states, packing = embed(encoder, mel, [unfolded(self.total)])
        self.states: list[Tensor] = []
        attention, distances = torch.zeros(()), torch.zeros(())
        for layer in encoder.layers:
            projections, normed = layer.self_attn, layer.self_attn_layer_norm(states[: self.total])
            keys = projections.k_proj(normed)
            drawn = torch.stack([_attention(projections, normed[rows], keys) for rows in queries])
            attention = attention + drawn[:, self.first :]
            distances = distances + _squared_distances(keys[self.first :]) / len(encoder.layers)
            states = run_layer(layer, states, packing)
            # In later layers the padding takes on the clip's content, and one clip's corrections would harm another.
            if len(self.states) < len(encoder.layers) / 2:
                self.states.append(states)
        # The decoder's keys are made from the output.
        self.distances = (distances + _squared_distances(encoder.layer_norm(states[self.first : self.total]))).cpu()
        self.attention = torch.nn.functional.normalize(attention, p=1).mean(0).cpu()

    def folding(self, sinks: int, clusters: int) -> Folding:
        """The `sinks` positions that draw the most attention are all kept, and the rest are clustered."""
        heaviest = self.attention.topk(sinks).indices
        with torch.autocast("cpu", enabled=False):
            medoids = _medoids(self.distances, self.attention.index_fill(0, heaviest, 0), clusters)
        chosen = torch.cat([heaviest, medoids]).unique()
        distances = self.distances[:, chosen] + ONLY_ITSELF * ~torch.isin(chosen, medoids)
        folding = Folding(self.first + chosen, distances, torch.zeros(0, len(chosen), 0))
        plan = folding.plan(self.samples, self.total)
        states, packing = embed(self.encoder, self.mel, [plan])
        rows, corrections = slice(len(plan.positions) - len(chosen), len(plan.positions)), []
        for layer, padded in zip(self.encoder.layers, self.states, strict=False):
            states = run_layer(layer, states, packing)
            corrections.append(padded[folding.stand_ins].float() - states[rows].float())
            states[rows] = padded[folding.stand_ins]
        return Folding(folding.stand_ins, folding.distances, torch.stack(corrections).cpu())


def _attention(projections: Any, normed: Tensor, keys: Tensor) -> Tensor:
    """Each key's mean weight, over these queries and all heads."""
    queries, keys = (split_heads(states, projections.num_heads) for states in (projections.q_proj(normed), keys))
    return ((queries @ keys.mT).float() * projections.scaling).softmax(-1).mean((0, 1))


def _squared_distances(rows: Tensor) -> Tensor:
    """In units of the rows' variance, so that every layer counts alike."""
    centred = rows.float() - rows.float().mean(0)
    products = (centred @ centred.T).float()
    squares = products.diagonal()
    return (squares[:, None] + squares - 2 * products).clamp_(min=0) / squares.mean().clamp(min=1e-12)


def _medoids(distances: Tensor, weights: Tensor, count: int) -> Tensor:
    """Weighted k-medoids from a greedy start."""
    nearest, chosen = torch.full((len(weights), 1), float(distances.max())), []
    for _ in range(count):
        chosen.append(best := (weights @ torch.minimum(distances, nearest)).argmin())
        nearest = torch.minimum(nearest, distances[:, best, None])
    medoids = torch.stack(chosen).unique()
    for _ in range(MEDOID_ROUNDS):
        members = torch.nn.functional.one_hot(distances[:, medoids].argmin(1), len(medoids)).T.bool()
        medoids = ((members * weights) @ distances).where(members, torch.inf).argmin(1).unique()
    return medoids
