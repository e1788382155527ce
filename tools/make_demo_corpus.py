"""Make the synthetic demo corpus with eSpeak NG: `python -m tools.make_demo_corpus FOLDER`.

Each split has voices and sentences of its own. No person speaks in it.
"""

import io
import itertools
import random
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from data_prep.audio import SAMPLE_RATE
from data_prep.tables import write_table

ACCENTS = {
    "scottish": "en-gb-scotland",
    "caribbean": "en-029",
    "lancashire": "en-gb-x-gbclan",
    "midlands": "en-gb-x-gbcwmd",
}
# eSpeak's voice variants. Each speaks with every accent, and keeps to one split.
VOICES = {"train": ["m1", "m3", "m5", "m7", "f1", "f3"], "valid": ["m6", "f5"], "test": ["m2", "m4", "m8", "f2", "f4"]}
CLIPS_PER_SPEAKER = {"train": 8, "valid": 4, "test": 4}

SUBJECTS = [
    "My cousin", "The baker", "Our teacher", "A young farmer", "Her brother", "The old sailor", "That driver",
    "His daughter", "The nurse", "Your uncle", "A tall stranger", "The night guard", "Their mother", "The captain",
    "One small boy", "My best friend", "The new doctor", "A tired worker", "Our neighbor", "The village chief",
    "Her husband", "This girl", "The cook", "A famous singer", "His father", "The shop owner", "My sister",
    "Some children", "The judge", "Two women", "Your grandson", "The bus conductor",
]  # fmt: skip
ACTIONS = [
    "carried the water", "found a purple coat", "bought some pears", "painted the boat", "lost the house key",
    "cooked rice and beans", "sold three goats", "washed the floor", "read a short book", "fixed the broken chair",
    "caught a large fish", "poured the milk", "heard a loud bird", "wrote four letters", "pulled the cart",
    "opened every window", "planted yellow flowers", "dropped a glass", "told a funny story", "paid the bill",
    "climbed the hill", "made fresh bread", "fed the horses", "chose a green shirt", "built a stone wall",
    "drank hot coffee", "missed the train", "played the drum", "counted the money", "cut the long grass",
    "took a picture", "asked for help",
]  # fmt: skip
SETTINGS = [
    "before dawn", "near the church", "after work", "down by the shore", "last Thursday", "in the rain",
    "at the market", "behind the school", "this morning", "during the storm", "for the first time", "on the way home",
    "under the bridge", "in the garden", "late at night", "beside the river", "a week ago", "with great care",
    "on Sunday", "outside the station", "after lunch", "in the summer", "across the road", "without a word",
    "at the party", "once again", "in the city", "just before dark", "yesterday evening", "by the fire",
    "in a hurry", "all alone",
]  # fmt: skip
# Of every eight phrases, these are the split's own: the test shares not even a phrase with training.
PHRASES = {"train": range(5), "valid": [5], "test": [6, 7]}


def sentences_of(split: str) -> list[str]:
    own = (
        [phrase for i, phrase in enumerate(part) if i % 8 in PHRASES[split]] for part in (SUBJECTS, ACTIONS, SETTINGS)
    )
    return [f"{' '.join(phrases)}." for phrases in itertools.product(*own)]


def speak(text: str, voice: str, speed: int, pitch: int) -> np.ndarray:
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", str(speed), "-p", str(pitch), text]
    wave, rate = soundfile.read(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))
    return 0.8 * soxr.resample(wave, rate, SAMPLE_RATE)


def write_clip(folder: Path, stem: str, wave: np.ndarray) -> str:
    name = f"audio/{stem}.opus"
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / name, wave, SAMPLE_RATE, "OPUS", format="OGG", compression_level=0.96)
    return name


def write_metadata(folder: Path, group: str, rows: Sequence[Sequence[str]]) -> None:
    header = "file_name", "transcription", "speaker", group, "split"
    write_table(folder / "metadata.csv", dict(zip(header, zip(*rows, strict=True), strict=True)))


def make_corpus(folder: Path) -> None:
    generator = random.Random(0)
    rows = []
    for split, variants in VOICES.items():
        sentences = sentences_of(split)
        generator.shuffle(sentences)
        for variant, (accent, language) in itertools.product(variants, ACCENTS.items()):
            speaker, speed, pitch = f"{accent}_{variant}", generator.randint(160, 195), generator.randint(35, 65)
            for index in range(CLIPS_PER_SPEAKER[split]):
                text = sentences.pop()
                name = write_clip(folder, f"{speaker}_{index}", speak(text, f"{language}+{variant}", speed, pitch))
                rows.append((name, text, speaker, accent, split))
    write_metadata(folder, "accent", rows)


if __name__ == "__main__":
    make_corpus(Path(sys.argv[1]))
