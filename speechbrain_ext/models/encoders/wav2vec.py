"""HuBERT, wav2vec2, WavLM and MMS."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from speechbrain_ext.models.encoders.encoder import SpeechEncoder
from speechbrain_ext.models.tensors import Seeds, augment_features, seeded

# The convolutions' first frame takes this many samples.
SHORTEST = 400
BY_HEAD = "manyvoices_by_head"
# Past 30 s, a clip's attention weights would take gigabytes until the backward pass.
KEEP_WEIGHTS_UP_TO = 1500


class Wav2VecEncoder(SpeechEncoder):
    has_feature_extractor = True

    def __init__(self, model: Any, extractor: Any, freeze: str, fea_augment: nn.Module | None, recompute: bool) -> None:
        super().__init__(model, extractor, freeze)
        self.width, self.fea_augment = model.config.hidden_size, fea_augment
        model.feature_extractor._requires_grad = False  # or it would ask for the wave's own gradient
        if freeze == "feature_extractor":  # the positions' convolution too: its gradient is an eighth of a step
            model.encoder.pos_conv_embed.requires_grad_(False)
        if recompute:
            model.activation_checkpointing_enable()

    def count_frames(self, samples: int) -> int:
        frames = max(samples, SHORTEST)
        for kernel, stride in zip(self.model.config.conv_kernel, self.model.config.conv_stride, strict=True):
            frames = (frames - kernel) // stride + 1
        return frames

    def extract(self, waves: list[Tensor]) -> list[Tensor]:
        """Clip by clip: the first convolution is normalised over time, so padding would change it."""
        return [self._convolve(wave.to(self.model.device)) for wave in waves]

    def _convolve(self, wave: Tensor) -> Tensor:
        wave = layer_norm(wave, wave.shape, eps=1e-7) if self.extractor.do_normalize else wave
        return self.model.feature_extractor(pad(wave, (0, max(0, SHORTEST - len(wave))))[None])[0].T.contiguous()

    def contextualize(self, features: list[Tensor], seeds: Seeds = None) -> list[Tensor]:
        """One batch on a GPU. A CPU is as busy with one clip, and is spared the padding."""
        if features[0].is_cpu:
            return [self.attend([clip], bool(seeds))[0] for clip in seeded(features, seeds, "features")]
        return self.attend(features, bool(seeds))

    def attend(self, features: list[Tensor], augment: bool = False) -> list[Tensor]:
        lengths = [len(clip) for clip in features]
        projected = self.model.feature_projection(pad_sequence(features, batch_first=True))
        states = projected[0] if isinstance(projected, tuple) else projected
        if augment:
            clips = [augment_features(self.fea_augment, clip[:n]) for clip, n in zip(states, lengths, strict=True)]
            states = pad_sequence(clips, batch_first=True)
        mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(states.device)
        states = self.model.encoder(states, attention_mask=mask if len(features) > 1 else None).last_hidden_state
        return [clip[:length] for clip, length in zip(states, lengths, strict=True)]


def attend_by_head(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    """For a CPU with bf16 instructions, which torch's fused kernel leaves idle. One head's scores fit in the cache."""

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = query @ key.mT
        return (scores if mask is None else scores + mask[:, 0]).softmax(-1) @ value

    heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True)
    recompute = torch.is_grad_enabled() and key.shape[2] > KEEP_WEIGHTS_UP_TO
    outputs = [checkpoint(attend, *head, use_reentrant=False) if recompute else attend(*head) for head in heads]
    return torch.stack(outputs, dim=2), None


AttentionInterface.register(BY_HEAD, attend_by_head)
AttentionMaskInterface.register(BY_HEAD, eager_mask)
