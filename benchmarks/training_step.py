"""Time a CPU training step against `Seq2SeqTrainer` and SpeechBrain's Whisper, audio loading included.

Each contender has a process of its own. A peer's step costs the same whatever the clips, so it gets the median of
a few. Ours depends on their length, so it gets the mean over an epoch.
"""

import argparse
import math
import random
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import result_of
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus

WARM_UP_STEPS = 2
BATCH_SIZE = 16


@dataclass(frozen=True)
class Peer:
    loop: str
    precision: str = "bf16"
    attention: str = "sdpa"
    checkpointing: bool = False
    compiled: bool = False
    our_allocator: bool = False


OURS = "ours"
PEERS = {
    "trainer": Peer("run_trainer"),
    "trainer-checkpointing": Peer("run_trainer", checkpointing=True),
    "trainer-compiled": Peer("run_trainer", compiled=True),
    "trainer-eager": Peer("run_trainer", attention="eager"),
    "trainer-fp32": Peer("run_trainer", precision="fp32"),
    "speechbrain": Peer("run_speechbrain"),
    "speechbrain-checkpointing": Peer("run_speechbrain", checkpointing=True),
    # Not settings of theirs: what they would gain from our tuning of the C library's allocator.
    "speechbrain-our-allocator": Peer("run_speechbrain", our_allocator=True),
    "speechbrain-eager-our-allocator": Peer("run_speechbrain", attention="eager", our_allocator=True),
}


def measure(name: str, model: str, clips: list[Clip], peer_steps: int) -> tuple[float, float]:
    """Seconds for a step, and the process's peak memory in GB."""
    from speechbrain_ext.progress import quiet_libraries

    quiet_libraries()
    ticks: list[float] = []
    if name == OURS:
        _run_ours(model, clips, lambda: ticks.append(time.perf_counter()))
    else:
        sample = random.Random(0).choices(clips, k=BATCH_SIZE * (WARM_UP_STEPS + peer_steps))
        _run_peer(PEERS[name], model, sample, lambda: ticks.append(time.perf_counter()))
    steps = np.diff(ticks[WARM_UP_STEPS - 1 :]).tolist()
    seconds = statistics.mean(steps) if name == OURS else statistics.median(steps)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _run_ours(model: str, clips: list[Clip], tick: Callable[[], None]) -> None:
    from benchmarks.recipe import PLAIN_TRAINING, WHISPER, recipe_brain
    from speechbrain_ext.hardware import tune_cpu_memory

    tune_cpu_memory()
    whole_batches = clips[: len(clips) // BATCH_SIZE * BATCH_SIZE]
    steps = WARM_UP_STEPS + len(whole_batches) // BATCH_SIZE
    options = "--base_model", model, "--device", "cpu", "--max_steps", str(steps), "--batch_size", str(BATCH_SIZE)
    brain = recipe_brain(WHISPER, whole_batches, "tiny", *PLAIN_TRAINING, *options)
    brain.on_fit_batch_end = lambda *_: tick()
    brain.train()


def _run_peer(peer: Peer, model: str, clips: list[Clip], tick: Callable[[], None]) -> None:
    from benchmarks import training_peers
    from speechbrain_ext.hardware import tune_cpu_memory

    if peer.our_allocator:
        tune_cpu_memory()
    settings = training_peers.PeerSettings(peer.precision, peer.attention, peer.checkpointing, peer.compiled)
    getattr(training_peers, peer.loop)(model, clips, settings, tick)


def full_windows(clips: list[Clip], count: int, folder: Path) -> list[Clip]:
    """Clips of exactly 30 s, joined from the corpus's. They serve for timing only: the last words are cut off."""
    joined, generator = [], random.Random(0)
    for index in range(count):
        parts: list[Clip] = []
        while sum(part.duration for part in parts) < 30:
            parts.append(generator.choice(clips))
        wav = folder / f"{index}.flac"
        soundfile.write(wav, np.concatenate([read_audio(part) for part in parts])[: 30 * SAMPLE_RATE], SAMPLE_RATE)
        joined.append(replace(parts[0], id=str(index), wav=wav, text=" ".join(p.text for p in parts), duration=30.0))
    return joined


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peer_steps", type=int, default=3)
    parser.add_argument("--full_windows", action="store_true", help="join the clips into ones of 30 s")
    options = parser.parse_args()
    clips = [clip for clip in read_corpus(options.corpus).clips if clip.duration <= 30]
    print(f"| Contender | Step (s) | Times ours | Peak memory (GB) |\n{'| --- ' * 4}|")
    with tempfile.TemporaryDirectory() as folder:
        if options.full_windows:
            clips = full_windows(clips, BATCH_SIZE * options.peer_steps, Path(folder))
        ours = math.nan
        for name in [OURS, *options.peers]:
            seconds, memory = result_of(measure, name, options.model, clips, options.peer_steps)
            ours = seconds if name == OURS else ours
            print(f"| {name} | {seconds:.2f} | {seconds / ours:.1f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
