"""One pass that measures every clip and lists every problem."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from data_prep.audio import measure_audio
from data_prep.clips import Clip
from data_prep.errors import InputError, refuse

# Times that were rounded may end a little past their recording.
OVERSHOOT_SECONDS = 0.5


def validate(clips: list[Clip], source: str) -> list[Clip]:
    """The clips with their durations and absolute paths."""
    if not clips:
        raise InputError(f"{source} holds no clips.")
    measured, problems = [], []
    has_speakers = any(clip.speaker for clip in clips)
    for clip in clips:
        if not clip.id:
            problems.append(f"{clip.origin}: the id is empty. Give the clip one.")
        if not clip.text.strip():
            problems.append(f"{clip.origin}: the transcript is empty. Write it or remove the row.")
        if has_speakers and not clip.speaker:
            problems.append(f"{clip.origin}: '{clip.id}' has no speaker, though other clips do. Name its speaker.")
        try:
            measured.append(replace(clip, wav=clip.wav.resolve(), duration=_duration(clip)))
        except InputError as error:
            problems.append(f"{clip.origin}: {error}")
    problems += _repeats(clips, "id", lambda clip: clip.id)
    problems += _repeats(measured, "audio", lambda clip: (clip.wav, clip.segment))
    refuse(f"{source} cannot be used until these are fixed:", problems)
    return measured


def _duration(clip: Clip) -> float:
    samples, rate = measure_audio(clip.wav)
    start, stop = clip.segment or (0, samples)
    if not samples:
        raise InputError(f"{clip.wav} holds no sound. Replace it or remove the row.")
    if not 0 <= start < min(stop, samples) or stop > samples + OVERSHOOT_SECONDS * rate:
        raise InputError(
            f"the segment does not lie within the {samples / rate:.1f} s of {clip.wav}. Correct its times."
        )
    return (min(stop, samples) - start) / rate


def _repeats(clips: list[Clip], what: str, key: Callable[[Clip], Hashable]) -> Iterator[str]:
    first: dict[Hashable, Clip] = {}
    for clip in clips:
        if (earlier := first.setdefault(key(clip), clip)) is not clip:
            yield f"{clip.origin}: '{clip.id}' has the same {what} as {earlier.origin}. Keep one of them."
