"""Make the synthetic English-Spanish corpus with eSpeak NG: `python -m tools.make_switching_corpus FOLDER`.

Each split has voices and sentences of its own, from one stock of phrases. No person speaks in it.
"""

import itertools
import random
import sys
from operator import itemgetter
from pathlib import Path

import numpy as np

from data_prep.clip_tags import TAGS
from tools.make_demo_corpus import VOICES, speak, write_clip, write_metadata

LANGUAGES = ("en", "es")
CLIPS_PER_SPEAKER = {"train": 24, "valid": 8, "test": 8}
PAUSE_SAMPLES = 800
# "a", "come", "pan" and "pie" are words of both languages, so a word list cannot label every word.
SUBJECTS = [
    ("my cousin", "mi prima"), ("the baker", "el panadero"), ("our teacher", "la maestra"), ("a boy", "un niño"),
    ("her brother", "su hermano"), ("the nurse", "la doctora"), ("your uncle", "tu tío"), ("my friend", "mi amigo"),
]  # fmt: skip
ACTIONS = [
    ("eats a pie", "come pan"), ("will come", "va a pie"), ("wants a pan", "quiere agua"),
    ("drinks coffee", "bebe leche"), ("reads a book", "lee un libro"), ("sells fish", "vende fruta"),
    ("works hard", "trabaja mucho"), ("sings well", "canta bien"),
]  # fmt: skip
SETTINGS = [
    ("at home", "en casa"), ("at night", "de noche"), ("today", "hoy"), ("on Sunday", "el lunes"),
    ("in town", "en la calle"), ("again", "otra vez"), ("with me", "conmigo"), ("at noon", "a veces"),
]  # fmt: skip
Run = tuple[str, str]
"""A language, and the words that are spoken in it."""


def runs_of(meaning: tuple[tuple[str, str], ...], generator: random.Random) -> list[Run]:
    """Each phrase is in either language."""
    phrases = [generator.choice(list(zip(LANGUAGES, phrase, strict=True))) for phrase in meaning]
    return [(code, " ".join(map(itemgetter(1), run))) for code, run in itertools.groupby(phrases, itemgetter(0))]


def speak_runs(runs: list[Run], variant: str, speed: int, pitch: int) -> np.ndarray:
    waves = (np.trim_zeros(speak(text, f"{code}+{variant}", speed, pitch).round(3)) for code, text in runs)
    return np.concatenate([np.pad(wave, PAUSE_SAMPLES) for wave in waves])


def make_corpus(folder: Path) -> None:
    generator = random.Random(0)
    meanings = list(itertools.product(SUBJECTS, ACTIONS, SETTINGS))
    generator.shuffle(meanings)
    rows = []
    for split, variants in VOICES.items():
        for variant in variants:
            speed, pitch = generator.randint(160, 195), generator.randint(35, 65)
            for index in range(CLIPS_PER_SPEAKER[split]):
                runs = runs_of(meanings.pop(), generator)
                name = write_clip(folder, f"{variant}_{index}", speak_runs(runs, variant, speed, pitch))
                text = " ".join(words for _, words in runs)
                labels = " ".join(code for code, words in runs for _ in words.split())
                rows.append((name, f"{text[0].upper()}{text[1:]}.", variant, labels, split))
    write_metadata(folder, TAGS, rows)


if __name__ == "__main__":
    make_corpus(Path(sys.argv[1]))
