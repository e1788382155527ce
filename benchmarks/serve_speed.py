"""Requests per second with many clients on loopback: our decoder, then faster-whisper behind the same server.

Each clip is sent alone first, so an answer under load that is another clip's shows as mixed up.
"""

import argparse
import json
import multiprocessing
import os
import random
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from rapidfuzz.distance import Levenshtein

from benchmarks.commands import MANYVOICES, timed
from benchmarks.transcribe_peers import ALLOCATOR, faster_whisper
from data_prep.audio import SAMPLE_RATE
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from speechbrain_ext.cli import make_parser
from speechbrain_ext.cli.options import open_recognizer
from speechbrain_ext.scoring import Predictions, ScoringOptions, score
from speechbrain_ext.serving.app import Server
from speechbrain_ext.serving.batcher import Model, Recording
from speechbrain_ext.serving.settings import Settings
from speechbrain_ext.text.transcript import Transcript

COLUMNS = (
    "Requests/s",
    "Median, 95% wait (s)",
    "Errors",
    "Mixed up",
    "Worst /health (ms)",
    "Memory by round (MB)",
    "WER",
)


class FasterWhisper:
    """At its best on clips under 30 s: int8, greedy, no VAD, and the requests that wait in one batch."""

    name, device, language = "faster-whisper", "cpu", "en"

    def __init__(self, folder: str) -> None:
        self.peer = faster_whisper(folder)

    def check_language(self, language: str) -> None:
        pass

    def transcribe(self, recordings: list[Recording], *, words: bool, language: str | None) -> Iterator[Transcript]:
        waves = list(map(np.asarray, recordings))
        texts = self.peer(waves)
        return (Transcript(text.strip(), len(wave) / SAMPLE_RATE) for text, wave in zip(texts, waves, strict=True))


def ours(source: str) -> Model:
    return open_recognizer(make_parser().parse_args(["serve", "--model", source, "--device", "cpu"]))


def serve(load: Any, listener: socket.socket) -> None:
    Server(load, Settings(), page=False, log_level="warning").run([listener])


@contextmanager
def serving(load: Any) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=serve, args=(load, listener))
        process.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
            while not client.get("/health").json()["model_loaded"]:
                time.sleep(0.2)
            yield client, psutil.Process(process.pid)
    finally:
        process.terminate()
        process.join()


def ask(client: httpx.Client, clip: Clip) -> tuple[str | None, float]:
    started = time.perf_counter()
    answer = client.post("/transcribe", files={"audio": clip.wav.read_bytes()})
    return answer.json()["transcript"] if answer.is_success else None, time.perf_counter() - started


def slowest_health(client: httpx.Client, done: threading.Event) -> float:
    waits = [0.0]
    while not done.wait(0.25):
        waits.append(client.get("/health").raise_for_status().elapsed.total_seconds())
    return max(waits)


def mixed_up(texts: list[str], alone: list[str]) -> int:
    """int8 may change a word with the batch, so an answer counts only if it is another clip's, and far from its own."""
    pairs = zip(texts, alone * (len(texts) // len(alone)), strict=True)
    return sum(text in alone and Levenshtein.normalized_distance(text, own) > 0.5 for text, own in pairs)


def measure(load: Any, clips: list[Clip], clients: int, rounds: int) -> list[str]:
    with serving(load) as (client, process), ThreadPoolExecutor(clients) as pool, ThreadPoolExecutor(1) as watcher:
        alone = [ask(client, clip)[0] or "" for clip in clips]
        health = watcher.submit(slowest_health, client, done := threading.Event())
        answers, memory, started = [], [], time.perf_counter()
        try:
            for count, answer in enumerate(pool.map(partial(ask, client), clips * rounds), 1):
                answers.append(answer)
                if count % len(clips) == 0:
                    memory.append(process.memory_info().rss / 1e6)
            seconds = time.perf_counter() - started
        finally:
            done.set()
        slowest = health.result()
    texts, waits = [text or "" for text, _ in answers], [wait for _, wait in answers]
    predictions = Predictions([clip.text for clip in clips] * rounds, {"system": texts})
    wer = score(predictions, ScoringOptions(["strict"], draws=1000)).results["scores"]["system"]["strict"]["wer"]
    return [
        f"{len(answers) / seconds:.2f}",
        f"{statistics.median(waits):.2f}, {np.quantile(waits, 0.95):.2f}",
        str(sum(text is None for text, _ in answers)),
        str(mixed_up(texts, alone)),
        f"{slowest * 1000:.0f}",
        json.dumps(list(map(round, memory)))[1:-1],
        f"{wer:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="of English clips under 30 s, each in its own file")
    parser.add_argument("--model", default="openai/whisper-tiny")
    for name, default in {"clips": 64, "clients": 16, "rounds": 3, "threads": os.cpu_count()}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)  # for the servers' processes
    os.environ.update(ALLOCATOR)
    clips = random.Random(0).sample(read_corpus(options.corpus).clips, options.clips)
    with tempfile.TemporaryDirectory() as scratch:
        folder = str(Path(scratch, "ct2"))
        timed([MANYVOICES, "export", options.model, "--format", "ct2", "--output", folder])
        loaders = {
            "ours": partial(ours, options.model),
            "faster-whisper": partial(FasterWhisper, folder),
        }
        print(f"| Decoder | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 1)}|")
        for name, load in loaders.items():
            print(f"| {name} | {' | '.join(measure(load, clips, options.clients, options.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
