"""The recordings that files, folders and manifests name, and their transcripts."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from data_prep.audio import AUDIO_SUFFIXES, SAMPLE_RATE, AudioError, measure_audio, stream_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import files_under
from data_prep.reading import Reading, ReadOptions
from data_prep.tables import TABLE_SUFFIXES
from data_prep.validate import Recording, in_recording
from speechbrain_ext.inference.outputs import Item

if TYPE_CHECKING:
    from speechbrain_ext.inference import Recognizer

MANIFEST_SUFFIXES = (*TABLE_SUFFIXES, ".scp")
SHORT_SECONDS, CLIPS_AHEAD = 20, 200
Report = Callable[[str], None]


def find_recordings(inputs: Sequence[Path], audio_column: str | None, report: Report) -> list[Clip]:
    """Each with its duration, and its `times` in its file. Those that cannot be read are reported."""
    files: list[Path] = []
    clips: list[Clip] = []
    for path in map(Path.expanduser, inputs):
        if path.is_dir():
            if not (found := [file for file in files_under(path) if file.suffix.lower() in AUDIO_SUFFIXES]):
                raise InputError(f"{path} holds no audio files ({', '.join(AUDIO_SUFFIXES)}). Or pass a manifest.")
            files += found
        elif path.suffix.lower() in MANIFEST_SUFFIXES:
            clips += _listed(path, audio_column, report)
        else:
            files.append(path)
    files = list({os.path.abspath(file): file for file in files}.values())
    named = [Clip(id, file, "") for id, file in zip(_ids(files), files, strict=True)]
    return list(_measured(named + clips, report))


def _ids(files: list[Path]) -> list[str]:
    """The shortest names that tell the files apart."""
    if not files:
        return []
    root = os.path.commonpath([os.path.abspath(file.parent) for file in files])
    paths = [Path(os.path.relpath(file, root)).as_posix() for file in files]
    choices = [file.stem for file in files], [os.path.splitext(path)[0] for path in paths]
    return next((ids for ids in choices if len(set(map(str.casefold, ids))) == len(ids)), paths)


def _listed(manifest: Path, audio_column: str | None, report: Report) -> list[Clip]:
    from data_prep.layouts import read_file

    reading = Reading(ReadOptions(audio_column=audio_column))
    clips = read_file(manifest.resolve(), reading, is_test=True)
    for problem in reading.problems:
        report(str(problem))
    if not clips:
        raise InputError(f"{manifest} lists no recordings.")
    return clips


def _measured(clips: list[Clip], report: Report) -> Iterator[Clip]:
    sizes: dict[Path, tuple[int, int]] = {}
    for clip in clips:
        try:
            samples, rate = sizes[clip.wav] = sizes.get(clip.wav) or measure_audio(clip.wav)
        except AudioError as error:
            report(_problem(clip, error))
            continue
        placed = in_recording(clip, Recording(samples, rate))
        if not placed.duration:
            report(f"{clip.origin}: its start and end do not lie within {clip.wav}. Correct them.")
            continue
        start = (placed.segment or [0])[0] / rate
        yield replace(placed, times=(start, start + placed.duration))


def read_ahead(clips: Sequence[Clip]) -> Iterator[Iterable[np.ndarray]]:
    """Each clip's blocks. Short clips are read in the background, from now on: loading a model leaves a core idle."""
    reader = ThreadPoolExecutor(1)

    def start(clip: Clip) -> Iterator[np.ndarray]:
        blocks = stream_audio(clip.wav, clip.segment)
        if clip.duration > SHORT_SECONDS:
            return blocks
        read = reader.submit(list, blocks)
        return (block for done in [read] for block in done.result())

    started = map(start, clips)
    waiting = deque(islice(started, CLIPS_AHEAD))

    def take() -> Iterable[np.ndarray]:
        waiting.extend(islice(started, 1))
        return waiting.popleft()

    return (take() for _ in clips)


def transcribe_clips(
    recognizer: Recognizer, clips: list[Clip], audio: Iterator[Iterable[np.ndarray]], words: bool, report: Report
) -> Iterator[Item]:
    """Times count from the start of a clip's file. A clip that fails midway is reported, and left out."""
    failed: set[int] = set()
    minutes = sum(clip.duration for clip in clips) / 60
    layout = "{percentage:3.0f}% {bar} {n:.0f}/{total:.0f} min of audio, {remaining} left"
    bar = tqdm(total=minutes, bar_format=layout, disable=None, leave=False)

    def blocks(index: int, clip: Clip) -> Iterator[np.ndarray]:
        try:
            for block in next(audio):
                bar.update(min(len(block) / SAMPLE_RATE / 60, minutes - bar.n))
                yield block
        except AudioError as error:
            failed.add(index)
            report(_problem(clip, error))

    with bar:
        transcripts = recognizer.transcribe(starmap(blocks, enumerate(clips)), words)
        for index, (clip, transcript) in enumerate(zip(clips, transcripts, strict=True)):
            if index not in failed:
                if not transcript.text:
                    bar.write(f"{clip.id}: no speech was found.", sys.stderr)
                start = (clip.times or [0.0])[0]
                shifted = (replace(word, start=start + word.start, end=start + word.end) for word in transcript.words)
                yield clip.id, clip.wav, replace(transcript, words=tuple(shifted), start=start)


def _problem(clip: Clip, error: AudioError) -> str:
    return f"{clip.origin}: {error}" if clip.origin else f"{clip.wav}: {error.reason}. Check its path and its suffix."
