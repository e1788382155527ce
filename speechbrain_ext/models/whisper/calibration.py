"""Find how a checkpoint may be folded, check that against its padded output, and keep the answer."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

import data_prep
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.files import atomically
from data_prep.reading import cache_folder
from speechbrain_ext.audio.pauses import quietest
from speechbrain_ext.decoding.token_search import Rules, greedy_search
from speechbrain_ext.hardware import choose_precision
from speechbrain_ext.models.whisper.compact import ClipwisePass, memory_of
from speechbrain_ext.models.whisper.encoder import EncoderOutput, FoldedEncoder, frames_needed
from speechbrain_ext.models.whisper.folding import Folding, speech_positions
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.models.whisper.stand_ins import PaddedWindow

METHOD_VERSION = 1
"""Part of the cache's key. Raise it with any change to how stand-ins are chosen or checked."""
STAND_IN_COUNTS = ((0, 32), (32, 32), (64, 64), (128, 96), (192, 192))
"""Of attention sinks and of clusters, in the order in which they are tried."""
# Voice and seconds. The checks have other voices and lengths than the clip that the stand-ins are chosen on.
CHOICE_CLIP, CHECK_CLIPS = (0, 2.5), ((1, 5), (2, 13))
MOST_DIVERGENCE = 0.03
"""The mean Kullback-Leibler divergence of a token's probabilities, in nats."""
MOST_ENCODING_ERROR = 0.25
"""As a share of the padded encoding's norm."""
CHECKED_TOKENS = 48
VOICES = sorted(Path(data_prep.__file__).with_name("anchor_speech").glob("*.opus"))
"""The synthetic standard English that comes with the project."""
ANNOUNCED_FROM_PARAMETERS = 500e6


def calibrate(network: FoldedEncoder) -> None:
    """Set its `folding`, which is None if no number of stand-ins is faithful. Weights are calibrated only once."""
    file = cache_folder() / "folding" / f"{_fingerprint(network)}.safetensors"
    try:
        tensors = load_file(file)
    except OSError, SafetensorError:
        if sum(map(torch.numel, network.parameters())) > ANNOUNCED_FROM_PARAMETERS:
            print("Measuring how this model uses its padding. That is done once.", file=sys.stderr)
        folding = faithful_folding(network)
        tensors = {field.name: getattr(folding, field.name).contiguous() for field in fields(Folding) if folding}
        # A cache that cannot be written costs only time.
        with suppress(OSError, SafetensorError), atomically(file) as partial:
            save_file(tensors, partial)
    network.folding = Folding(**tensors) if tensors else None


@torch.no_grad()
def faithful_folding(network: FoldedEncoder) -> Folding | None:
    """The one with the fewest stand-ins that passes the checks."""
    if network.max_samples < max(seconds for _, seconds in CHECK_CLIPS) * SAMPLE_RATE:
        return None  # its window is too short to check
    network.float()
    encoder, wave = network.model.get_encoder(), synthetic_clip(*CHOICE_CLIP)
    with _fastest_precision(network):
        mel = network.log_mel([wave], frames_needed(len(wave), encoder.max_source_positions))
        window = PaddedWindow(encoder, mel, len(wave))
    checks = [FidelityCheck(network, synthetic_clip(*clip)) for clip in CHECK_CLIPS]
    for counts in STAND_IN_COUNTS:
        with _fastest_precision(network):
            folding = window.folding(*counts)
        encoding, tokens = np.mean([check.errors(check.encode(folding)) for check in checks], axis=0)
        if encoding <= MOST_ENCODING_ERROR and tokens <= MOST_DIVERGENCE:
            return folding
    return None


class FidelityCheck:
    """What the padded network gives for one clip, to compare a folding with."""

    def __init__(self, network: FoldedEncoder, wave: Tensor) -> None:
        self.network, self.wave = network, wave
        self.padded = self.encode(None)
        self.read = _teacher_forcing(network, self.padded) if isinstance(network, Whisper) else None
        self.log_probs = self.read(self.padded) if self.read else None

    def errors(self, folded: EncoderOutput) -> tuple[float, float]:
        """The relative error of the speech's encoding, and the tokens' divergence, which is 0 with no decoder."""
        speech = speech_positions(len(self.wave))
        exact = self.padded["states"][:speech].float()
        error = float((folded["states"][:speech] - exact).norm() / exact.norm())
        if not self.read or self.log_probs is None:
            return error, 0.0
        return error, float(torch.kl_div(self.read(folded), self.log_probs, log_target=True).sum(-1).mean())

    def encode(self, folding: Folding | None) -> EncoderOutput:
        own, self.network.folding = self.network.folding, folding
        with _fastest_precision(self.network):
            (output,) = self.network.encode([self.wave]).by_clip()
        self.network.folding = own
        return output


def _teacher_forcing(whisper: Whisper, padded: EncoderOutput) -> Callable[[EncoderOutput], Tensor]:
    """From an encoding to the log-probabilities at each token of the padded model's own transcript."""
    vocabulary, prefix = whisper.vocabulary, whisper.vocabulary.prefix("en")
    limit = min(CHECKED_TOKENS, whisper.max_tokens - len(prefix))
    rules = Rules(
        prefix, vocabulary.end, vocabulary.never, vocabulary.never_first, lambda _, so_far: len(so_far) >= limit
    )

    def start(output: EncoderOutput) -> ClipwisePass:
        return ClipwisePass(whisper.model, [memory_of(whisper.model, output)])

    tokens = greedy_search(start(padded), 1, rules)
    return lambda output: whisper.read_targets(start(output), prefix, tokens).log_softmax(-1)


def _fastest_precision(network: FoldedEncoder) -> torch.autocast:
    device = network.model.device.type
    return torch.autocast(device, torch.bfloat16, choose_precision("auto", device) == "bf16")


def _fingerprint(network: FoldedEncoder) -> str:
    """Of a sample of every weight, whatever its precision: training changes all of a weight or none of it."""
    digest = hashlib.sha256(f"{METHOD_VERSION}".encode())
    for name, weight in sorted(network.model.named_parameters()):
        if name != "proj_out.weight":  # only some loaders list it apart from the embedding that it equals
            digest.update(weight.detach().flatten()[:256].float().cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


def synthetic_clip(voice: int, seconds: float) -> Tensor:
    """The opening of one voice's recording, up to a pause in the last second."""
    length = int(seconds * SAMPLE_RATE)
    wave = torch.from_numpy(read_audio(Clip("", VOICES[voice], "", segment=(0, length))))
    return wave[: quietest(wave, length - SAMPLE_RATE, length)]
