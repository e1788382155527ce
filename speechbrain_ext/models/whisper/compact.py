"""Whisper at its fastest on a CPU, in ways that leave each clip's result independent of its batch."""

import torch
from torch import Tensor, nn

from speechbrain_ext.hardware import choose_precision
from speechbrain_ext.models.int8 import to_int8
from speechbrain_ext.models.lora import merge_lora
from speechbrain_ext.models.whisper.clipwise import ClipwisePass, memory_of
from speechbrain_ext.models.whisper.encoder import Encoding
from speechbrain_ext.models.whisper.network import Whisper


class CompactWhisper(Whisper):
    """The decoder works in int8. The encoder takes one clip at a time, in bf16 if the CPU has it and else in int8."""

    def __init__(self, whisper: Whisper) -> None:
        """It takes over the weights, for good."""
        super().__init__(whisper.model, whisper.processor)
        self.folding = whisper.folding
        self.vocabulary, self.in_bf16 = whisper.vocabulary, choose_precision("auto", "cpu") == "bf16"
        merge_lora(self.model)
        to_int8(self.model, ("model.decoder", "proj_out") if self.in_bf16 else ("",))
        for name, layer in self.model.named_modules():
            if isinstance(layer, nn.Linear | nn.Conv1d):
                layer.to(torch.bfloat16 if self.in_bf16 else torch.float32)
            elif name.endswith("embed_positions"):
                layer.float()
        self.eval()

    def encode(self, waves: list[Tensor], layers: list[list[Tensor]] | None = None, steady: bool = False) -> Encoding:
        with torch.autocast("cpu", torch.bfloat16, self.in_bf16):
            return super().encode(waves, layers)

    def start_decoding(self, waves: list[Tensor]) -> ClipwisePass:
        return ClipwisePass(self.model, [memory_of(self.model, *self.hear([wave])) for wave in waves])
