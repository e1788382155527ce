"""Choose a recipe, a base model and the size of each test, so that a run takes the time that was asked for."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from data_prep.errors import InputError

WHISPER, CTC = "CORAAL/whisper", "FLEURS/hubert_ctc"
LEAST_MINUTES_OF_SPEECH = {WHISPER: 2, CTC: 5}
# Unless the time allows training on so many hours, with repeats, the next smaller model is chosen.
ENOUGH_HOURS, ENOUGH_EPOCHS = {WHISPER: 0.6, CTC: 6.0}, {WHISPER: 2, CTC: 8}
MOST_EPOCHS = {WHISPER: 12, CTC: 30}
BATCH_SECONDS = {WHISPER: 36, CTC: 24}
# Shares of the whole time.
TESTS, RIVAL, VALIDATION = 0.2, 0.2, 0.05
CHECKS = 3
FEWEST_CLIPS, FEWEST_AGAINST_A_RIVAL, MOST_CLIPS = 20, 60, 2000
ENGLISH_CLIP_SECONDS, MOST_ENGLISH_CLIPS = 8, 100
JOINED_SHARE = 0.25
START_AND_REPORT_SECONDS = 30
CLIP_OVERHEAD = 1.5
"""A clip costs as much as so many seconds of audio more, for its folded padding and its first tokens."""
GPU_DECODING = 4
"""A GPU waits for each layer and not for its arithmetic, so no model takes more than this many times tiny's time."""


@dataclass(frozen=True)
class Base:
    name: str
    download_gb: float
    training_gb: float
    decoding_gb: float
    opening: float
    """The first time, with its calibration, in seconds of audio that whisper-tiny would decode meanwhile."""
    decoding: float
    """Its time with a beam, over whisper-tiny's."""
    training: dict[str, float]
    """For each recipe that takes it, the work on a second of audio, in billions of operations of a matrix product."""
    options: dict[str, dict[str, float | bool]]


BASES = (
    Base("openai/whisper-tiny", 0.15, 3, 1.5, 270, 1, {WHISPER: 20, CTC: 5}, {}),
    Base("openai/whisper-base", 0.29, 4, 2, 480, 1.8, {WHISPER: 45, CTC: 9.5}, {WHISPER: {"lr": 7e-5}}),
    Base("openai/whisper-small", 0.97, 9, 3, 1400, 6.3, {WHISPER: 140, CTC: 34}, {WHISPER: {"lr": 5e-5}}),
    Base(
        "openai/whisper-large-v3-turbo", 1.6, 16, 5, 6200, 27, {WHISPER: 750},
        {WHISPER: {"lr": 2e-4, "lora_rank": 16, "gradient_checkpointing": True}},
    ),
)  # fmt: skip


@dataclass(frozen=True)
class Machine:
    name: str
    gflops: float
    """Of a matrix product, in training's precision."""
    memory_gb: float
    tiny_pace: float
    """The seconds that whisper-tiny takes for one of this corpus's audio, counting `CLIP_OVERHEAD`."""
    has_gpu: bool = False

    def decoding_seconds(self, base: Base, clips: int, clip_seconds: float) -> float:
        slowness = min(base.decoding, GPU_DECODING) if self.has_gpu else base.decoding
        return clips * (clip_seconds + CLIP_OVERHEAD) * slowness * self.tiny_pace

    def opening_seconds(self, base: Base) -> float:
        return base.opening * self.tiny_pace / (GPU_DECODING if self.has_gpu else 1)


@dataclass(frozen=True)
class Speech:
    recipe: str
    training: Sequence[float]
    """Each clip's seconds."""
    valid_clips: int
    test_clips: int
    checks_english: bool


@dataclass(frozen=True)
class Plan:
    base: Base
    rival: Base | None
    """The strongest stock model that there is time to test, unless that is the untuned base."""
    options: dict[str, str | float | bool]
    epochs: float
    training_seconds: float
    other_seconds: float

    def times_in_words(self) -> str:
        whole, training = (f"{max(1, round(seconds / 60))} min" for seconds in self.seconds)
        return f"about {whole}, of which {training} for training (about {self.epochs:.1f} passes over the speech)"

    @property
    def seconds(self) -> tuple[float, float]:
        return self.training_seconds + self.other_seconds, self.training_seconds


def make_plan(speech: Speech, machine: Machine, seconds: float, bases: Sequence[Base] = BASES) -> Plan:
    """With the largest base that fits the memory and can learn enough in the time. `bases` start with the smallest."""
    check_amount(speech.recipe, speech.training)
    hours = sum(speech.training) / 3600
    enough = min(ENOUGH_EPOCHS[speech.recipe], ENOUGH_HOURS[speech.recipe] / hours)
    fitting = [base for base in bases[1:] if speech.recipe in base.training and base.training_gb <= machine.memory_gb]
    plans = [_plan_with(base, speech, machine, seconds, bases) for base in (bases[0], *fitting)]
    return next((plan for plan in reversed(plans) if plan.epochs >= enough and plan.seconds[0] <= seconds), plans[0])


def check_amount(recipe: str, durations: Sequence[float]) -> None:
    if (minutes := sum(durations) / 60) < LEAST_MINUTES_OF_SPEECH[recipe]:
        raise InputError(
            f"Once clips are set aside for validation and the test, {minutes:.1f} minutes of speech are left to learn "
            f"from. It takes at least {LEAST_MINUTES_OF_SPEECH[WHISPER]} for a language that Whisper knows, and "
            f"{LEAST_MINUTES_OF_SPEECH[CTC]} for a new one. Transcribe more: an hour in all is a good start."
        )


def _plan_with(base: Base, speech: Speech, machine: Machine, seconds: float, bases: Sequence[Base]) -> Plan:
    recipe, clip_seconds = speech.recipe, statistics.fmean(speech.training)
    is_whisper, own_pace = recipe == WHISPER, base.training[recipe] / machine.gflops
    own_pace *= 1 if is_whisper else 1 + clip_seconds / 20  # for attention, which Whisper's fixed costs outweigh
    # A CTC model decodes with one pass of its encoder, and has no untuned form to test.
    one_clip = machine.decoding_seconds(base, 1, clip_seconds) if is_whisper else own_pace * clip_seconds
    english = _clips_in(
        TESTS * seconds / 3, 2 * machine.decoding_seconds(base, 1, ENGLISH_CLIP_SECONDS), MOST_ENGLISH_CLIPS
    )
    english_seconds = 2 * machine.decoding_seconds(base, english, ENGLISH_CLIP_SECONDS) * speech.checks_english
    test_clip = one_clip * (1 + is_whisper + JOINED_SHARE)
    tested = _clips_in(TESTS * seconds, test_clip, min(speech.test_clips, MOST_CLIPS))
    validated = _clips_in(VALIDATION * seconds, CHECKS * one_clip, min(speech.valid_clips, MOST_CLIPS))

    rival, rival_seconds = None, 0.0
    for other in bases[bases.index(base) + 1 if is_whisper else 0 :]:
        opening, pace = machine.opening_seconds(other), machine.decoding_seconds(other, 1, clip_seconds)
        clips = min(tested, int((RIVAL * seconds - opening) / pace))
        if other.decoding_gb <= machine.memory_gb and clips >= min(tested, max(FEWEST_AGAINST_A_RIVAL, tested // 2)):
            rival, rival_clips, rival_seconds = other, clips, opening + clips * pace
    tested = rival_clips if rival else tested

    # The base is calibrated before training, and again after it.
    other_seconds = START_AND_REPORT_SECONDS + 2 * machine.opening_seconds(base)
    other_seconds += tested * test_clip + english_seconds + rival_seconds
    checks, epoch = CHECKS * validated * one_clip, own_pace * sum(speech.training)
    training = min(max(seconds - other_seconds, seconds / 4), MOST_EPOCHS[recipe] * epoch + checks)
    epochs = max(training - checks, training / 2) / epoch
    batch_size = min(max(round(BATCH_SECONDS[recipe] / clip_seconds), 2), 16)
    steps = epochs * len(speech.training) / batch_size
    options: dict[str, str | float | bool] = {"base_model": base.name, **base.options.get(recipe, {})}
    options |= {"max_minutes": round(training / 60, 1), "epochs": MOST_EPOCHS[recipe], "batch_size": batch_size}
    options |= {"valid_every": max(10, math.ceil(1.1 * steps / CHECKS)), "max_valid_clips": validated}
    options |= {"max_test_clips": tested, "joined_minutes": round(JOINED_SHARE * tested * clip_seconds / 60, 1)}
    options |= {"other_models": rival.name} if rival else {}
    options |= {"regression_clips": english} if speech.checks_english else {}
    options |= {} if is_whisper else {"head_steps": min(200, math.ceil(steps / 5)), "later_wins_within": 0.1}
    return Plan(base, rival, options, epochs, training, other_seconds)


def _clips_in(seconds: float, each: float, most: int) -> int:
    return min(most, max(FEWEST_CLIPS, int(seconds / each)))
