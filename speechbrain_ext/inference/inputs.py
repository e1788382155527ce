"""The recordings that files, folders and manifests name, and their transcripts."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from data_prep.audio import SAMPLE_RATE, AudioError, has_media_suffix, measure_audio, stream_audio
from data_prep.clips import Clip
from data_prep.counting import counted
from data_prep.errors import InputError, listing
from data_prep.files import files_under, printable
from data_prep.reading import Reading, ReadOptions
from data_prep.tables import TABLE_SUFFIXES
from data_prep.validate import Recording, in_recording
from speechbrain_ext.inference.gaps import GapLog
from speechbrain_ext.inference.phrases import one_line
from speechbrain_ext.text.transcript import Gap, Transcript, Word

if TYPE_CHECKING:
    from speechbrain_ext.inference import Recognizer

MANIFEST_SUFFIXES = (*TABLE_SUFFIXES, ".scp")
SHORT_SECONDS, CLIPS_AHEAD = 20, 200
NAMED_OF_A_KIND = 5
Report = Callable[[str], None]
Measure = Callable[[Path], tuple[int, int] | AudioError]


def find_recordings(inputs: Sequence[Path], audio_column: str | None, report: Report) -> list[Clip]:
    """Each with its duration, and its `times` in its file. Those that cannot be read are reported."""
    files: list[Path] = []
    clips: list[Clip] = []
    measure = cache(_size_or_error)
    for path in map(Path.expanduser, inputs):
        if path.is_dir():
            files += _recordings_under(path, measure)
        elif path.suffix.lower() in MANIFEST_SUFFIXES:
            clips += _listed(path, audio_column, report)
        else:
            files.append(path)
    files = list({os.path.abspath(file): file for file in files}.values())
    named = [Clip(id, file, "") for id, file in zip(_ids(files), files, strict=True)]
    return list(_measured(named + clips, measure, report))


def _size_or_error(path: Path) -> tuple[int, int] | AudioError:
    try:
        return measure_audio(path)
    except AudioError as error:
        return AudioError(path, error.reason)  # without the traceback, which holds FFmpeg's buffers


def _recordings_under(folder: Path, measure: Measure) -> list[Path]:
    """Those that are broken too, so that they are reported. All else is counted and named."""
    skipped: dict[tuple[str, str], list[str]] = {}

    def skip(path: Path, reason: str, kind: str = "") -> None:
        skipped.setdefault((reason, kind), []).append(os.path.relpath(path, folder))

    found = []
    for file in files_under(folder, skip):
        size = measure(file)
        if not isinstance(size, AudioError) or size.reason == "truncated audio" or has_media_suffix(file):
            found.append(file)
        else:  # by suffix, or one recording in a form that we cannot read would be lost among a thousand notes
            skip(file, "not audio that can be read", file.suffix.lower())
    kinds = [
        f"{reason} ({len(names):,}): {', '.join(names[:NAMED_OF_A_KIND])}{', …' * (len(names) > NAMED_OF_A_KIND)}"
        for (reason, _), names in sorted(skipped.items())
    ]
    if skipped:
        heading = f"Skipped {counted(sum(map(len, skipped.values())), 'item')} in {folder}:"
        print(listing(_shown(heading), list(map(_shown, kinds))), file=sys.stderr)
    if not found:
        raise InputError(f"{folder} holds no audio files. Pass a folder of recordings, or a manifest.")
    return found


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


def _measured(clips: list[Clip], measure: Measure, report: Report) -> Iterator[Clip]:
    for clip in clips:
        if isinstance(size := measure(clip.wav), AudioError):
            report(_problem(clip, size))
            continue
        samples, rate = size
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
) -> Iterator[tuple[Clip, Transcript]]:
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

    gaps = GapLog(lambda message: bar.write(message, sys.stderr))
    with bar:
        transcripts = recognizer.transcribe(starmap(blocks, enumerate(clips)), words)
        for index, (clip, transcript) in enumerate(zip(clips, transcripts, strict=True)):
            if index not in failed:
                transcript = _shifted(transcript, (clip.times or [0.0])[0])
                if not transcript.text and not transcript.gaps:
                    bar.write(f"{_shown(clip.id)}: no speech was found.", sys.stderr)
                gaps.add(_shown(clip.id), transcript)
                yield clip, transcript
    gaps.sum_up()


def _shifted(transcript: Transcript, start: float) -> Transcript:
    def later[Timed: (Word, Gap)](spans: tuple[Timed, ...]) -> tuple[Timed, ...]:
        return tuple(replace(span, start=start + span.start, end=start + span.end) for span in spans)

    return replace(transcript, words=later(transcript.words), gaps=later(transcript.gaps), start=start)


def _problem(clip: Clip, error: AudioError) -> str:
    return _shown(f"{clip.origin}: {error}" if clip.origin else f"{clip.wav}: {error.reason}. {error.fix}.")


def _shown(text: str) -> str:
    return one_line(printable(text))
