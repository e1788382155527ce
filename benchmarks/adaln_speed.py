"""Time both stages of accent conditioning against the reference's loop in plain `transformers`, and its decoding.

Ours runs the published schedule whole: two epochs of each stage, in batches of 32. The peer pads every clip to 30 s,
so its steps cost the same whatever the clips: the best of a few is multiplied by the number of steps.
"""

import argparse
import random
import time
from collections.abc import Callable
from itertools import batched
from typing import Any

from benchmarks.commands import result_of
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from speechbrain_ext.progress import quiet_libraries

BATCH_SIZE, EPOCHS, PEER_STEPS = 32, 2, 2


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def time_ours(model: str, clips: list[Clip], column: str) -> tuple[float, float, float]:
    """Training; then decoding with the predicted accent, and with plain Whisper."""
    import torch

    from benchmarks.recipe import ACCENTS, recipe_brain
    from speechbrain_ext.decoding.transcriber import Transcriber
    from speechbrain_ext.hardware import tune_cpu_memory

    tune_cpu_memory()
    quiet_libraries()
    brain = recipe_brain(
        ACCENTS, clips, "small_en", "--base_model", model, "--accent_column", column, "--device", "cpu"
    )
    training = seconds_of(brain.train)
    torch.nn.init.zeros_(brain.model.eval().modulator.weight)  # so that both write the same tokens
    conditioned = plain = 0.0
    waves = sorted((torch.from_numpy(read_audio(clip)) for clip in clips[:96]), key=len, reverse=True)
    for batch in batched(waves, BATCH_SIZE, strict=False):
        # Each twice, since the first to meet a shape pays for its kernels.
        conditioned += min(seconds_of(brain.model.transcribe, batch) for _ in range(2))
        plain += min(seconds_of(Transcriber(), brain.model.whisper, batch) for _ in range(2))
    return training, conditioned, plain


def time_transformers(model_name: str, clips: list[Clip], precision: str, attention: str) -> float:
    """The seconds of one step of each stage, added up."""
    import torch
    import transformers

    from speechbrain_ext.models.accent.model import AccentClassifier, Modulator
    from speechbrain_ext.models.whisper.model import layer_norms

    quiet_libraries()
    processor = transformers.WhisperProcessor.from_pretrained(model_name)
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
        model_name, attn_implementation=attention
    ).requires_grad_(False)
    classifier = AccentClassifier(model.config.encoder_layers + 1, model.config.d_model, 2)
    modulator, accents = Modulator(model.model.decoder, 2), torch.arange(BATCH_SIZE) % 2
    optimizer = torch.optim.AdamW([*classifier.parameters(), *modulator.parameters()], fused=True)
    modulation: list[torch.Tensor] = []
    for number, norm in enumerate(layer_norms(model.model.decoder)):
        norm.weight, norm.bias = None, None
        norm.register_forward_hook(lambda _, __, h, n=number: h * modulation[n][:, :1] + modulation[n][:, 1:])

    def classify(features: torch.Tensor, batch: list[Clip]) -> torch.Tensor:
        layers = torch.stack(model.model.encoder(features, output_hidden_states=True).hidden_states, dim=2)
        return torch.nn.functional.cross_entropy(classifier(list(layers)), accents)

    def transcribe(features: torch.Tensor, batch: list[Clip]) -> torch.Tensor:
        modulation[:] = modulator(torch.nn.functional.one_hot(accents)).unbind(1)
        tokens = processor.tokenizer([clip.text.capitalize() for clip in batch], padding=True, return_tensors="pt")
        labels = tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)[:, 1:].contiguous()
        return model(features, labels=labels, use_cache=False).loss

    def step(loss_of: Callable[..., torch.Tensor]) -> None:
        batch = random.sample(clips, BATCH_SIZE)
        features = processor.feature_extractor(
            list(map(read_audio, batch)), sampling_rate=SAMPLE_RATE, return_tensors="pt"
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = loss_of(features.input_features, batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return sum(min(seconds_of(step, stage) for _ in range(PEER_STEPS)) for stage in (classify, transcribe))


def main() -> None:
    from speechbrain_ext.hardware import choose_precision

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--accent_column", default="accent")
    parser.add_argument("--model", default="openai/whisper-tiny.en")
    parser.add_argument("--batches", type=int, default=20, help="in an epoch")
    options = parser.parse_args()
    clips = [clip for clip in read_corpus(options.corpus).clips if clip.duration <= 30]
    clips = random.Random(0).sample(clips, BATCH_SIZE * options.batches)
    training, decoding, plain = result_of(time_ours, options.model, clips, options.accent_column)
    precision = choose_precision("auto", "cpu")
    steps = min(result_of(time_transformers, options.model, clips, precision, kind) for kind in ("sdpa", "eager"))
    peer = EPOCHS * options.batches * steps
    print(f"| Work | Ours (s) | Peer | Its time (s) | Times ours |\n{'| --- ' * 5}|")
    print(f"| Both stages | {training:.1f} | transformers, extrapolated | {peer:.1f} | {peer / training:.1f} |")
    print(f"| Decoding | {decoding:.1f} | our plain Whisper | {plain:.1f} | {plain / decoding:.2f} |")


if __name__ == "__main__":
    main()
