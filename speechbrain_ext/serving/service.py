"""From an upload to its transcript, within the limits. The API and the page share it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from data_prep.audio import SAMPLE_RATE, AudioError, stream_audio
from data_prep.errors import InputError
from speechbrain_ext.serving.batcher import Batcher, Job, Model
from speechbrain_ext.serving.settings import Settings
from speechbrain_ext.text.transcript import Transcript

HELD_SAMPLES = 60 * SAMPLE_RATE
RETRY_SOON = {"Retry-After": "1"}
UNREADABLE = "The audio cannot be read. Send an audio or video file, such as WAV, FLAC, MP3, Ogg, M4A or WebM."
REFUSALS = {
    "empty audio": "The audio is empty.",
    "truncated audio": "The audio is truncated: the file ends before its header says that it does. Copy it again.",
    "no audio track": "The file has no audio track.",
}


class Service:
    """Call it from the event loop alone."""

    def __init__(self, load: Callable[[], Model], settings: Settings) -> None:
        self.batcher, self.settings, self.requests = Batcher(load), settings, 0

    @property
    def model(self) -> Model:
        if not self.batcher.model:
            state = "could not be loaded" if self.batcher.failure else "is still loading"
            raise HTTPException(503, f"The model {state}.", RETRY_SOON)
        return self.batcher.model

    @contextmanager
    def place_in_queue(self) -> Iterator[None]:
        """Taken before an upload is read, so that a refusal costs nothing."""
        if self.model and self.requests >= self.settings.max_requests:
            raise HTTPException(503, f"The queue is full, at {self.requests} requests. Try again soon.", RETRY_SOON)
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def transcribe(
        self,
        file: BinaryIO,
        words: bool = False,
        language: str | None = None,
        hang_up: Callable[[], Awaitable[object]] | None = None,
    ) -> Transcript:
        """If `hang_up` returns while the job still waits, it is dropped."""
        try:
            if language:
                self.model.check_language(language)
            job = await run_in_threadpool(self._job, file, words, language or None)
            self.batcher.submit(job)
            return await _answer_to(job, hang_up or asyncio.Event().wait)
        except AudioError as error:  # its own advice is for a corpus
            raise HTTPException(422, REFUSALS.get(error.reason, UNREADABLE)) from error
        except InputError as error:
            raise HTTPException(422, str(error)) from error

    def _job(self, file: BinaryIO, words: bool, language: str | None) -> Job:
        """All of it is decoded first, to find faults. A long one is not held, but decoded again in its turn."""
        held, samples = [], 0
        for block in stream_audio(file):
            if (samples := samples + len(block)) > self.settings.max_seconds * SAMPLE_RATE:
                raise InputError(
                    f"The recording is longer than this server's limit of {self.settings.max_seconds:,} seconds. "
                    "Cut it, or use `manyvoices transcribe`."
                )
            if samples <= HELD_SAMPLES:
                held.append(block)
        if samples <= HELD_SAMPLES:
            wave = np.concatenate(held)
            return Job(lambda: wave, False, words, language)
        return Job(lambda: stream_audio(file), True, words, language)


async def _answer_to(job: Job, hang_up: Callable[[], Awaitable[object]]) -> Transcript:
    answer, gone = asyncio.wrap_future(job.answer), asyncio.ensure_future(hang_up())
    try:
        either: list[asyncio.Future[Any]] = [answer, gone]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
    if job.answer.cancel():  # which fails once the model has begun, and then the file must stay open
        raise HTTPException(499, "The client left.")
    return await answer
