"""A `transformers` Whisper's weights behind our own forward pass."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from speechbrain_ext.models.whisper.decoder import DecoderPass
from speechbrain_ext.models.whisper.encoder import Encoding, encode, frames_needed
from speechbrain_ext.models.whisper.features import LogMel, mask_time
from speechbrain_ext.models.whisper.folding import SAMPLES_PER_POSITION, Folding, unfolded
from speechbrain_ext.models.whisper.shapes import fill_up
from speechbrain_ext.models.whisper.vocabulary import Vocabulary


class Whisper(nn.Module):
    """With `folding=None` it computes all of the padding, and equals `transformers`."""

    def __init__(
        self, model: Any, processor: Any, folding: Folding | None, time_masking: float = 0.0, recompute: bool = False
    ) -> None:
        super().__init__()
        self.model = model
        self.processor = processor
        self.folding = folding
        self.time_masking = time_masking
        self.recompute = recompute
        self.log_mel = LogMel(processor.feature_extractor)
        self.vocabulary = Vocabulary(processor.tokenizer, model.config)
        self.max_samples: int = model.config.max_source_positions * SAMPLES_PER_POSITION
        self.max_tokens: int = model.config.max_target_positions

    def encode(self, waves: list[Tensor]) -> Encoding:
        lengths, total = [len(wave) for wave in waves], self.model.config.max_source_positions
        if max(lengths) > self.max_samples:
            raise ValueError(f"Whisper hears {self.max_samples} samples at most, and was given {max(lengths)}.")
        mel = self.log_mel(waves, frames_needed(max(lengths), total))
        if self.training and self.time_masking:
            mel = mask_time(mel, [length // self.log_mel.hop for length in lengths], self.time_masking)
        plans = [self.folding.choose(n, total, self.training) if self.folding else unfolded(total) for n in lengths]
        return encode(self.model.model.encoder, mel, plans, self.recompute and self.training)

    def start_decoding(self, waves: list[Tensor]) -> DecoderPass:
        return DecoderPass(self.model, self.encode(waves), self.recompute and self.training)

    def forward(self, waves: list[Tensor], prefix: list[int], targets: list[list[int]]) -> Tensor:
        """Logits for the target tokens alone, one clip's after another's."""
        decoder = self.start_decoding(waves)
        tokens = pad_sequence([torch.tensor(prefix + target[:-1]) for target in targets], batch_first=True)
        states = decoder.read(fill_up(tokens, 4, dim=1)[:, : self.max_tokens].to(self.model.device))
        wanted = torch.cat([row[len(prefix) - 1 :][: len(target)] for row, target in zip(states, targets, strict=True)])
        return decoder.logits(fill_up(wanted, 16))[: len(wanted)]

    def save(self, folder: Path, language: str) -> None:
        """Write a plain `transformers` folder that decodes with the prefix of training. LoRA is merged for good."""
        for name, module in list(self.model.named_modules()):
            if hasattr(module, "lora_A"):
                module.merge()
                self.model.set_submodule(name, module.get_base_layer())
        if self.vocabulary.multilingual:
            generation = self.model.generation_config
            generation.language, generation.task = self.vocabulary.language_code(language), "transcribe"
            generation.forced_decoder_ids = None
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
