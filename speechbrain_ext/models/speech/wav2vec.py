"""HuBERT, wav2vec2, WavLM and MMS."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, pad
from torch.nn.utils.rnn import pad_sequence

from speechbrain_ext.models.speech.encoder import SpeechEncoder
from speechbrain_ext.models.whisper.features import mask_time

# The convolutions' first frame takes this many samples.
SHORTEST = 400


class Wav2VecEncoder(SpeechEncoder):
    has_feature_extractor = True

    def __init__(self, model: Any, extractor: Any, freeze: str, time_masking: float, recompute: bool) -> None:
        super().__init__(model, extractor, freeze)
        self.width, self.time_masking = model.config.hidden_size, time_masking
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

    def contextualize(self, features: list[Tensor]) -> list[Tensor]:
        """One batch on a GPU. A CPU is as busy with one clip, and is spared the padding."""
        if features[0].is_cpu:
            return [self.attend([clip])[0] for clip in features]
        return self.attend(features)

    def attend(self, features: list[Tensor]) -> list[Tensor]:
        lengths = [len(clip) for clip in features]
        projected = self.model.feature_projection(pad_sequence(features, batch_first=True))
        states = projected[0] if isinstance(projected, tuple) else projected
        if self.training and self.time_masking:
            states = mask_time(states.mT, lengths, self.time_masking).mT
        mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(states.device)
        states = self.model.encoder(states, attention_mask=mask if len(features) > 1 else None).last_hidden_state
        return [clip[:length] for clip, length in zip(states, lengths, strict=True)]
