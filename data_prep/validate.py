"""One pass that measures every clip and lists every problem."""

import hashlib
import json
import math
import os
import time
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from data_prep.audio import AudioError, measure_audio
from data_prep.clips import Clip
from data_prep.files import read_json, write_text
from data_prep.reading import Reading, cache_folder, stamp
from data_prep.splits import own_split_names

# Times that were rounded may end a little past their recording.
OVERSHOOT_SECONDS = 0.5
CUT_OUT_SECONDS = 0.1
# Fast speech has 25 characters a second.
MAX_CHARACTERS_PER_SECOND, SPARE_CHARACTERS = 40, 20
# Workers take a moment to start, so the first files are timed to see whether they would pay.
PARALLEL_FROM_FILES, PARALLEL_FROM_SECONDS, MOST_WORKERS = 500, 2.0, 8
REMEMBERED_FROM_FILES = 200_000
Fault = tuple[str, str]
"""What is wrong, and how to fix it."""


class Recording(NamedTuple):
    samples: int = 0
    rate: int = 0
    content: Hashable = None
    """Equal for files with the same bytes."""
    fault: Fault | None = None


def validate(clips: list[Clip], reading: Reading, needs_text: bool = True) -> list[Clip]:
    """The sound clips, with their durations. The faults of the others go to `reading.problems`."""
    paths = list(dict.fromkeys(str(clip.wav) for clip in clips))
    recordings = _measure_all(paths) if len(paths) < REMEMBERED_FROM_FILES else _remembered(sorted(paths))
    has_speakers = any(clip.speaker for clip in clips)
    ids, sounds = _FirstSeen(), _FirstSeen()
    sound = []
    for read in clips:
        recording = recordings[str(read.wav)]
        clip = read if recording.fault else in_recording(read, recording)
        faults = [*_text_faults(clip, has_speakers, needs_text), *_audio_faults(clip, recording)]
        if other := ids(clip.id, clip):
            faults.append(("repeated id", f"'{clip.id}' is also at {other.origin}. Rename or remove one."))
        if not recording.fault and (other := sounds((recording.content, clip.segment), clip)):
            faults.append(("repeated audio", f"{clip.wav.name} holds the same as {other.origin}. Keep one of them."))
        for fault in faults:
            reading.fault(clip.origin, clip.id, *fault)
        if not faults:
            sound.append(clip)
            facts = clip.id, clip.text, clip.speaker, clip.groups, clip.segment, recording.content
            reading.digest.update(repr(facts).encode())
    return _with_sound_split(clips, sound, reading) if reading.options.own_split else sound


class _FirstSeen(dict[Hashable, Clip]):
    def __call__(self, key: Hashable, clip: Clip) -> Clip | None:
        """The earlier clip with this key, if there is one."""
        return first if (first := self.setdefault(key, clip)) is not clip else None


def _remembered(paths: list[str]) -> dict[str, Recording]:
    """Opening so many files takes minutes, so `prepare`, a run and its resumptions do it once between them."""
    key = hashlib.sha256(repr((version("manyvoices"), paths, list(map(stamp, paths)))).encode()).hexdigest()
    file = cache_folder() / f"recordings-{key[:20]}.json"
    if file.exists():
        return dict(zip(paths, map(Recording._make, read_json(file)["recordings"]), strict=True))
    recordings = _measure_all(paths)
    write_text(file, json.dumps({"recordings": list(recordings.values())}))
    return recordings


def _measure_all(paths: list[str]) -> dict[str, Recording]:
    started, first, rest = time.monotonic(), paths[:PARALLEL_FROM_FILES], paths[PARALLEL_FROM_FILES:]
    measured = list(map(_measure, first))
    if (time.monotonic() - started) * len(rest) <= PARALLEL_FROM_SECONDS * len(first):
        measured += map(_measure, rest)
    else:
        # The standard library's workers run the main script again, which a notebook or an unguarded one cannot bear.
        from joblib.externals import loky

        with loky.ProcessPoolExecutor(min(MOST_WORKERS, loky.cpu_count())) as pool:
            measured += pool.map(_measure, rest, chunksize=len(first))
    recordings = dict(zip(paths, measured, strict=True))
    alike = Counter(recording.content for recording in recordings.values())
    for path, recording in recordings.items():
        if not recording.fault and alike[recording.content] > 1:
            with Path(path).open("rb") as file:
                recordings[path] = recording._replace(content=hashlib.file_digest(file, "sha256").hexdigest())
    return recordings


def _measure(path: str) -> Recording:
    try:
        samples, rate = measure_audio(path)
    except AudioError as error:
        return Recording(fault=(error.reason, error.detail))
    return Recording(samples, rate, content_sample(path))


def content_sample(path: Path | str) -> int:
    """The size and a piece from the middle, which tell nearly all files apart."""
    with open(path, "rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size // 2)
        return size << 32 | zlib.crc32(file.read(4096))


def in_recording(clip: Clip, recording: Recording) -> Clip:
    segment, (samples, rate, *_) = clip.segment, recording
    if clip.times:
        start, end = clip.times
        # A clip that was already cut out often keeps its times in the original recording.
        cut_out = start > CUT_OUT_SECONDS and abs(end - start - samples / rate) < CUT_OUT_SECONDS
        segment = None if cut_out else (round(start * rate), samples if end == math.inf else round(end * rate))
    first, last = segment or (0, samples)
    inside = first >= 0 and last <= samples + OVERSHOOT_SECONDS * rate
    last = min(last, samples)
    segment = None if (first, last) == (0, samples) else (first, last)
    duration = max(0, last - first) / rate if inside else 0.0
    speaker = unicodedata.normalize("NFC", clip.speaker)
    return Clip(clip.id, clip.wav, clip.text, speaker, clip.groups, segment, duration, clip.origin)


def _text_faults(clip: Clip, has_speakers: bool, needs_text: bool) -> Iterator[Fault]:
    if not clip.id:
        yield "empty id", "Give the clip one."
    if needs_text and not clip.text.strip():
        yield "empty transcript", "Write it or remove the row."
    if has_speakers and not clip.speaker:
        yield "no speaker", f"Other clips have one. Name the speaker of '{clip.id}'."


def _audio_faults(clip: Clip, recording: Recording) -> Iterator[Fault]:
    if recording.fault:
        yield recording.fault
    elif not clip.duration:
        seconds = recording.samples / recording.rate
        fix = "Correct the start and the end."
        if clip.segment and 10 * recording.samples < clip.segment[0] <= 1000 * recording.samples:
            fix += " If a table gives them in milliseconds, name its columns 'start_ms' and 'end_ms'."
        yield "segment outside its recording", f"{clip.wav.name} lasts {seconds:.1f} s. {fix}"
    elif len(clip.text) > SPARE_CHARACTERS + MAX_CHARACTERS_PER_SECOND * clip.duration:
        yield (
            "transcript too long for its clip",
            f"{len(clip.text)} characters in {clip.duration:.1f} s. Check that they match.",
        )


def _with_sound_split(clips: list[Clip], sound: list[Clip], reading: Reading) -> list[Clip]:
    part_of: Callable[[Clip], str | None] | None = own_split_names(clips)
    if part_of is None:
        return sound
    fix, kept = "Correct the split, or have a new one made with --folds.", []
    for clip in sound:
        if part_of(clip) is None:
            reading.fault(
                clip.origin,
                clip.id,
                "unknown split",
                f"'{clip.groups.get('split', '')}' is not train, valid or test. {fix}",
            )
        else:
            kept.append(clip)
    return kept
