"""A `transformers` Whisper's weights behind our own forward pass."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from speechbrain_ext.models.lora import merge_lora
from speechbrain_ext.models.whisper.decoder import DecoderPass
from speechbrain_ext.models.whisper.encoder import Heard
from speechbrain_ext.models.whisper.folded_encoder import FoldedEncoder
from speechbrain_ext.models.whisper.shapes import fill_up
from speechbrain_ext.models.whisper.vocabulary import Vocabulary


class Whisper(FoldedEncoder):
    def __init__(self, model: Any, processor: Any, time_masking: float = 0.0, recompute: bool = False) -> None:
        super().__init__(model, time_masking, recompute)
        self.processor = processor
        self.vocabulary = Vocabulary(processor.tokenizer.backend_tokenizer, model)
        self.max_tokens: int = model.config.max_target_positions

    def hear(self, waves: list[Tensor]) -> list[Heard]:
        return self.encode(waves).by_clip()

    def start_decoding(self, waves: list[Tensor]) -> DecoderPass:
        return DecoderPass(self.model, self.encode(waves), self.recompute and self.training)

    def forward(self, waves: list[Tensor], prefix: list[int], targets: list[list[int]]) -> Tensor:
        return self.read_targets(self.start_decoding(waves), prefix, targets)

    def read_targets(self, decoder: DecoderPass, prefix: list[int], targets: list[list[int]]) -> Tensor:
        """Logits for the target tokens alone, one clip's after another's."""
        tokens = pad_sequence([torch.tensor(prefix + target[:-1]) for target in targets], batch_first=True)
        states = decoder.read(fill_up(tokens, 4, dim=1)[:, : self.max_tokens].to(self.model.device))
        wanted = torch.cat([row[len(prefix) - 1 :][: len(target)] for row, target in zip(states, targets, strict=True)])
        return decoder.logits(fill_up(wanted, 16))[: len(wanted)]

    def save(self, folder: Path, language: str) -> None:
        """Write a plain `transformers` folder that decodes with the prefix of training. LoRA is merged for good."""
        merge_lora(self.model)
        if self.vocabulary.multilingual:
            generation = self.model.generation_config
            generation.language, generation.task = self.vocabulary.language_code(language), "transcribe"
            generation.forced_decoder_ids = None
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
