"""One thread that owns the model, and transcribes together the requests that wait."""

import logging
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from speechbrain_ext.text.transcript import Transcript

MAX_BATCH = 32
GATHER_SECONDS = 0.015
"""Clients that were answered together come back together, and are worth this wait."""
Recording = np.ndarray | Iterable[np.ndarray]
log = logging.getLogger("uvicorn.error")


class Model(Protocol):
    """What the server needs of a `Recognizer`."""

    @property
    def name(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def language(self) -> str | None: ...
    def check_language(self, language: str) -> object: ...
    def transcribe(self, recordings: list[Recording], *, words: bool, language: str | None) -> Iterator[Transcript]: ...


@dataclass(frozen=True)
class Job:
    read: Callable[[], Recording]
    is_long: bool
    words: bool
    language: str | None
    answer: Future[Transcript] = field(default_factory=Future)


class Batcher:
    def __init__(self, load: Callable[[], Model]) -> None:
        self.model: Model | None = None
        self.failure: Exception | None = None
        self._load = load
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._stopping = False

    def start(self) -> None:
        threading.Thread(target=self._work, name="model", daemon=True).start()

    def stop(self) -> None:
        self._jobs.put(None)

    def submit(self, job: Job) -> None:
        self._jobs.put(job)

    def _work(self) -> None:
        try:
            self.model = model = self._load()
        except Exception as error:
            self.failure = error
            return
        log.info("%s is ready.", model.name)
        while not self._stopping:
            for batch in self._next_batches():
                _answer(model, [job for job in batch if job.answer.set_running_or_notify_cancel()])

    def _next_batches(self) -> list[list[Job]]:
        """Short clips with the same options go together, and before the long recordings, which go alone."""
        waiting = [self._jobs.get()]
        with suppress(queue.Empty):
            while len(waiting) < MAX_BATCH:
                waiting.append(self._jobs.get(timeout=GATHER_SECONDS))
        jobs = [job for job in waiting if job]
        self._stopping = len(jobs) < len(waiting)
        alike = defaultdict(list)
        for job in jobs:
            if not job.is_long:
                alike[job.words, job.language].append(job)
        return [*alike.values(), *([job] for job in jobs if job.is_long)]


def _answer(model: Model, batch: list[Job]) -> None:
    """If a batch fails, each job is tried alone, so that one client's fault is not another's."""
    if not batch:
        return
    try:
        found = model.transcribe([job.read() for job in batch], words=batch[0].words, language=batch[0].language)
        transcripts = [transcript for _, transcript in zip(batch, found, strict=True)]
    except Exception as error:
        if len(batch) == 1:
            batch[0].answer.set_exception(error)
            return
    else:
        for job, transcript in zip(batch, transcripts, strict=True):
            job.answer.set_result(transcript)
        return
    for job in batch:
        _answer(model, [job])
