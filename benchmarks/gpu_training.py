"""Time a GPU training step against `Seq2SeqTrainer`, with random weights and synthetic clips. It needs no network.

Both train every weight, in the same precision and with the same optimiser. The peer is spared reading audio and
computing features, which ours includes. `--shapes toy --device cpu` tries the script without a GPU.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from benchmarks.commands import result_of
from benchmarks.recipe import WHISPER, recipe_brain
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.errors import exit_on_user_errors
from speechbrain_ext.hardware import choose_device, choose_precision
from speechbrain_ext.progress import quiet_libraries

SHAPES = {"toy": (64, 1, 80), "small": (768, 12, 80), "large-v3": (1280, 32, 128)}
"""Width, layers and mel bands."""
VOCABULARY, WARM_UP_STEPS, TOKENS_PER_CLIP = 51866, 5, 12
SPECIAL = [f"<|{name}|>" for name in ("startoftranscript", "en", "transcribe", "notimestamps")]
OURS = "ours"
PEERS = {
    "trainer": {},
    "trainer-compiled": {"torch_compile": True},
    "trainer-checkpointing": {"gradient_checkpointing": True},
}


@dataclass(frozen=True)
class Job:
    model: str
    device: str
    precision: str
    batch_size: int
    steps: int


def save_random_model(shape: str, folder: str) -> None:
    """Its tokenizer spells bytes, and its output layer has Whisper's size."""
    width, layers, bands = SHAPES[shape]
    letters = {token: id for id, token in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = transformers.WhisperTokenizer(letters, [], additional_special_tokens=SPECIAL)
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(bands), tokenizer).save_pretrained(folder)
    sizes = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(vocab_size=VOCABULARY, num_mel_bins=bands, d_model=width, **sizes)
    transformers.WhisperForConditionalGeneration(config).half().save_pretrained(folder)


def measure(name: str, job: Job, clips: list[Clip]) -> tuple[float, float] | None:
    """The mean seconds for a step and the GPU's peak memory in GB, unless it runs out."""
    quiet_libraries()
    on_gpu, ticks = job.device != "cpu", []

    def tick(*_: object, **__: object) -> None:
        torch.get_device_module(job.device).synchronize()
        ticks.append(time.perf_counter())

    try:
        _run_ours(job, clips, tick) if name == OURS else _run_trainer(job, clips, tick, PEERS[name])
    except torch.OutOfMemoryError:
        return None
    return statistics.mean(np.diff(ticks[-job.steps - 1 :])), torch.cuda.max_memory_allocated() / 1e9 if on_gpu else 0


def _run_ours(job: Job, clips: list[Clip], tick: Callable[..., None]) -> None:
    options = {"base_model": job.model, "device": job.device, "precision": job.precision, "batch_size": job.batch_size}
    options |= {"max_steps": WARM_UP_STEPS + job.steps, "valid_every": 10**6, "fold_padding": True, "length_pool": 20}
    options["gradient_checkpointing"] = False
    brain = recipe_brain(WHISPER, clips, "reference", *(f"--{key}={value}" for key, value in options.items()))
    brain.on_fit_batch_end = tick
    brain.train()


def _run_trainer(job: Job, clips: list[Clip], tick: Callable[..., None], settings: dict[str, Any]) -> None:
    processor = transformers.WhisperProcessor.from_pretrained(job.model)
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
        job.model, dtype=torch.float32, attn_implementation="sdpa", use_cache=False
    )
    waves = [read_audio(clip) for clip in clips[: job.batch_size]]
    features = processor.feature_extractor(waves, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    rows = [{"input_features": mel, "labels": torch.arange(TOKENS_PER_CLIP + len(SPECIAL))} for mel in features]
    ticker = transformers.TrainerCallback()
    ticker.on_step_end = tick
    with tempfile.TemporaryDirectory() as folder:
        fastest = {"optim": "adamw_torch_fused", "bf16": job.precision == "bf16", "fp16": job.precision == "fp16"}
        silent = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "logging_nan_inf_filter": False}
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=job.batch_size,
            use_cpu=job.device == "cpu",
            **fastest,
            **silent,
            **settings,
        )
        arguments.max_steps = WARM_UP_STEPS + job.steps
        dataset = rows * arguments.max_steps
        transformers.Seq2SeqTrainer(model, arguments, train_dataset=dataset, callbacks=[ticker]).train()


def short_clips(count: int) -> list[Clip]:
    demo = islice(cycle(read_corpus("synthetic_demo").clips), count)
    return [replace(clip, id=str(number), text="a" * TOKENS_PER_CLIP) for number, clip in enumerate(demo)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Show it one GPU: CUDA_VISIBLE_DEVICES=0.")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["small", "large-v3"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    with exit_on_user_errors():
        device = choose_device(options.device)
    clips, precision = (
        short_clips(options.batch_size * (WARM_UP_STEPS + options.steps)),
        choose_precision("auto", device),
    )
    name = "CPU" if device == "cpu" else torch.cuda.get_device_name()
    print(f"{name}, {precision}, clips of {statistics.mean(clip.duration for clip in clips):.1f} s on average")
    print(f"| Shape | Contender | Step (s) | Times ours | Peak GPU memory (GB) |\n{'| --- ' * 5}|")
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            save_random_model(shape, folder)
            job = Job(folder, device, precision, options.batch_size, options.steps)
            found = {name: result_of(measure, name, job, clips) for name in [OURS, *options.peers]}
        ours = found[OURS][0] if found[OURS] else float("nan")
        for name, own in found.items():
            cells = f"{own[0]:.3f} | {own[0] / ours:.1f} | {own[1]:.1f}" if own else "out of memory | |"
            print(f"| {shape} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
