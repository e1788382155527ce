"""Real CTC posteriors for the search benchmark, from a `transformers` model or from a file."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus


@dataclass(frozen=True)
class Posteriors:
    """Clips with their references, and text for a language model."""

    labels: list[str]
    clips: list[np.ndarray]
    references: list[str]
    sentences: list[str]

    def save(self, path: Path) -> None:
        clips = np.empty(len(self.clips), object)
        clips[:] = self.clips
        np.savez(path, labels=self.labels, valid=clips, valid_text=self.references, train_text=self.sentences)

    @classmethod
    def load(cls, path: Path) -> Posteriors:
        with np.load(path, allow_pickle=True) as file:
            labels, references, text = ([str(x) for x in file[key]] for key in ("labels", "valid_text", "train_text"))
            return cls(labels, list(file["valid"]), references, text)


def compute_posteriors(corpus: str, model_name: str, count: int) -> Posteriors:
    """Of `count` clips with different sentences. The corpus's other sentences are the text."""
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    processor, model = AutoProcessor.from_pretrained(model_name), AutoModelForCTC.from_pretrained(model_name).eval()
    tokenizer = processor.tokenizer
    letters = {token.lower(): index for token, index in sorted(tokenizer.get_vocab().items()) if len(token) == 1}
    letters[" "] = letters.pop(tokenizer.word_delimiter_token)

    def log_probs(clip: Clip) -> np.ndarray:
        with torch.inference_mode():
            logits = model(**processor(read_audio(clip), sampling_rate=16000, return_tensors="pt")).logits[0]
        return logits[:, [tokenizer.pad_token_id, *letters.values()]].log_softmax(-1).numpy()

    clips = {" ".join(clip.text.lower().split()): clip for clip in read_corpus(corpus).clips}
    texts = random.Random(0).sample(sorted(clips), len(clips))
    return Posteriors(["", *letters], [log_probs(clips[text]) for text in texts[:count]], texts[:count], texts[count:])
