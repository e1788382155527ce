"""From waves to Whisper's encoding, for a whole Whisper or its encoder alone."""

from typing import Any

from torch import Tensor, nn

from speechbrain_ext.models.whisper.encoder import Encoding, encode, frames_needed
from speechbrain_ext.models.whisper.features import HOP, LogMel, mask_time
from speechbrain_ext.models.whisper.folding import SAMPLES_PER_POSITION, Folding, unfolded
from speechbrain_ext.training.augmentation import vary_spectrum


class FoldedEncoder(nn.Module):
    """Until `calibrate` gives it a `folding`, it computes all of the padding, and equals `transformers`."""

    folding: Folding | None = None
    varies_spectrum = False

    def __init__(self, model: Any, time_masking: float = 0.0, recompute: bool = False) -> None:
        super().__init__()
        self.model = model
        self.time_masking = time_masking
        self.recompute = recompute
        self.log_mel = LogMel(model.config.num_mel_bins)
        self.max_samples: int = model.config.max_source_positions * SAMPLES_PER_POSITION
        # Whisper's audio positions are fixed sinusoids, and loading does not always leave them frozen.
        model.get_encoder().embed_positions.requires_grad_(False)

    def encode(self, waves: list[Tensor], layers: list[list[Tensor]] | None = None, steady: bool = False) -> Encoding:
        """`steady` leaves out training's masks."""
        varied = self.training and not steady
        lengths, total = [len(wave) for wave in waves], self.model.config.max_source_positions
        if max(lengths) > self.max_samples:
            raise ValueError(f"Whisper hears {self.max_samples} samples at most, and was given {max(lengths)}.")
        mel = self.log_mel(waves, frames_needed(max(lengths), total))
        speech_frames = [length // HOP for length in lengths]
        if varied and self.varies_spectrum:
            mel = vary_spectrum(mel, speech_frames)
        if varied and self.time_masking:
            mel = mask_time(mel, speech_frames, self.time_masking)
        plans = [self.folding.plan(n, total) if self.folding else unfolded(total) for n in lengths]
        return encode(self.model.get_encoder(), mel, plans, self.recompute and self.training, layers)
