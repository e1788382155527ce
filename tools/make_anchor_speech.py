"""Make the synthetic speech that holds a tuned encoder to standard English. It needs `pip install piper-tts`.

python -m tools.make_anchor_speech data_prep/anchor_speech
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from data_prep.audio import SAMPLE_RATE

# Each voice's number of sentences. The last is slow to run.
VOICES = {"en_US-ljspeech-medium": 70, "en_US-john-medium": 100, "en_GB-cori-high": 20}
COMMON = (
    "the of and to a in he that was it his I with as had for you not be her on at by which have or from this him but "
    "all she they were my are me one their so an said them we who would been will no when there if more out up into "
    "do any your what has could"
)
WORD_PIECES = 600
"""The vocabulary's first entries are mostly parts of words."""
OPUS_COMPRESSION = 0.95


def sentences(generator: random.Random) -> Iterator[str]:
    """Random words, half of them common. They cover more sounds and words than as much real text would."""
    vocabulary = Tokenizer.from_pretrained("openai/whisper-tiny.en").get_vocab()
    starts = [token[1:] for token in sorted(vocabulary, key=vocabulary.__getitem__) if token[0] == "Ġ"]
    rare = [word for word in starts if word.isascii() and word.isalpha() and word.islower() and word[1:]][WORD_PIECES:]
    common = COMMON.split()
    weights = [1 / (rank + 3) for rank in range(len(common))]

    def word() -> str:
        chosen = generator.choices(common, weights)[0] if generator.random() < 0.5 else generator.choice(rare)
        return chosen + "," * (generator.random() < 0.08)

    while True:
        yield " ".join(word() for _ in range(generator.randint(10, 24))) + "."


def speak(name: str, texts: list[str], generator: random.Random) -> np.ndarray:
    from piper import PiperVoice, SynthesisConfig

    stem = f"en/{name.replace('-', '/')}/{name}.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in ("", ".json")))
    spoken = (voice.synthesize(text, SynthesisConfig(length_scale=generator.uniform(0.85, 1.1))) for text in texts)
    wave = np.concatenate([chunk.audio_float_array for chunks in spoken for chunk in chunks])
    return soxr.resample(wave, voice.config.sample_rate, SAMPLE_RATE)


def write_voice(path: Path, wave: np.ndarray) -> None:
    with soundfile.SoundFile(
        path, "w", SAMPLE_RATE, 1, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION
    ) as file:
        for part in np.array_split(0.8 * wave, 100):
            file.write(part)


if __name__ == "__main__":
    generator = random.Random(0)
    texts = sentences(generator)
    for name, count in VOICES.items():
        write_voice(Path(sys.argv[1], f"{name}.opus"), speak(name, [next(texts) for _ in range(count)], generator))
