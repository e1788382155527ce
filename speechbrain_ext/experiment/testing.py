"""Every test opens a saved model with `Recognizer`, so that the report is about what users run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from data_prep.audio import stream_audio
from data_prep.clips import Clip
from speechbrain_ext.hardware import release_freed_memory
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.progress import progress
from speechbrain_ext.text.transcript import Transcript
from speechbrain_ext.training import distributed

Columns = dict[str, list[str]]
"""Transcripts by system, and other outputs by a name that starts with `info_`."""
RECORDING_SECONDS, FEWEST_RECORDINGS = 120, 10


class Tester:
    """The processes of distributed training each take a shard of the clips, and all get every transcript."""

    def __init__(
        self, model: str | Path, hparams: Mapping[str, Any], title: str, language: str | None = None, **options: Any
    ) -> None:
        """With no `language` and no `options`, it decodes as `manyvoices transcribe` does."""
        release_freed_memory()
        is_usual = hparams["test_in_int8"] and hparams["eval_precision"] == "fp32"
        self.recognizer = Recognizer.from_hparams(
            model,
            {"device": hparams["device"]},
            precision="auto" if is_usual else hparams["eval_precision"],
            **{"base_model": hparams["base_model"], "batch_size": hparams["eval_batch_size"], **options},
        )
        self.backend: Any = self.recognizer.backend
        self.title, self.language = title, language and self.recognizer.nearest_language(language)

    def __call__(self, clips: Sequence[Clip], **options: Any) -> list[Transcript]:
        return self.joined([[clip] for clip in clips], **options)

    def joined(self, recordings: Sequence[Sequence[Clip]], **options: Any) -> list[Transcript]:
        """Each recording is its clips end to end."""
        own, found = distributed.shard(recordings), []
        audio = (chain.from_iterable(stream_audio(clip.wav, clip.segment) for clip in clips) for clips in own)
        with progress(self.title, len(own)) as advance:
            for transcript in self.recognizer.transcribe(audio, **{"language": self.language, **options}):
                found.append(transcript)
                advance(1)
        shards = distributed.gathered(found)
        return [shards[number % len(shards)][number // len(shards)] for number in range(len(recordings))]


def decoding_options(hparams: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the YAML's `transcriber`, as `Recognizer` takes them."""
    options = asdict(hparams["transcriber"]) if hparams.get("transcriber") else {}
    options |= {"batch_size": None, "fold_padding": hparams.get("fold_padding")}
    return {name: value for name, value in options.items() if value is not None}


def transcripts(tester: Tester, clips: list[Clip], system: str) -> Columns:
    """With their tags, if the model writes them."""
    return {system: [transcript.tagged or transcript.text for transcript in tester(clips)]}


def into_recordings(clips: Sequence[Clip], minutes: float) -> list[list[Clip]]:
    """Runs of clips in their order, which keeps a speaker's together. Past `minutes`, an even sample of those runs."""
    total = sum(clip.duration for clip in clips)
    length = min(RECORDING_SECONDS, min(total, 60 * minutes) / FEWEST_RECORDINGS)
    recordings, seconds = list[list[Clip]](), 0.0
    for clip in clips if minutes else ():
        if not recordings or (seconds >= length and len(recordings[-1]) > 1):
            recordings.append([])
            seconds = 0.0
        recordings[-1].append(clip)
        seconds += clip.duration
    count = math.ceil(len(recordings) * min(1, 60 * minutes / (total or 1)))
    return [own for number in range(count) if len(own := recordings[number * len(recordings) // count]) > 1]
