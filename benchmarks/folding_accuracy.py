"""Is folded decoding as accurate as padded? Paired comparisons for stock Whispers, as `transcribe` runs them."""

import argparse
import random
import statistics
from collections.abc import Sequence

import torch

from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.transcriber import Transcriber
from speechbrain_ext.hardware import tune_cpu_memory
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.whisper.backend import WhisperBackend
from speechbrain_ext.models.whisper.calibration import FidelityCheck
from speechbrain_ext.models.whisper.compact import ClipwisePass, memory_of
from speechbrain_ext.models.whisper.encoder import EncoderOutput
from speechbrain_ext.models.whisper.folding import Folding
from speechbrain_ext.models.whisper.model import Whisper
from speechbrain_ext.reporting.wording import figure
from speechbrain_ext.scoring import Predictions, ScoringOptions, score


def paired(references: Sequence[str], units: Sequence[str], texts: dict[str, list[str]], normalizer: str) -> str:
    """Table cells: the first system's WER, then each other's with its difference. `units` are what is resampled."""
    first, *others = texts
    cells = []
    for other in others:
        predictions = Predictions(list(references), {name: texts[name] for name in (first, other)}, list(units))
        results = score(predictions, ScoringOptions([normalizer])).results
        rates = {name: figure(entry[normalizer]["wer"]) for name, entry in results["scores"].items()}
        (change,) = results["comparisons"]
        cells.append(f"{rates[other]}, {figure(change['difference'], change['ci'], '+')}")
    return " | ".join([rates[first], *cells])


def transcript(whisper: Whisper, wave: torch.Tensor, output: EncoderOutput, folding: Folding | None) -> str:
    def start(windows: list[Window]) -> ClipwisePass:
        """The halves of a window that loops are encoded anew."""
        encoded = [
            output if len(window.wave) == len(wave) else whisper.encode([window.wave]).by_clip()[0]
            for window in windows
        ]
        return ClipwisePass(whisper.model, [memory_of(whisper.model, clip) for clip in encoded])

    whisper.folding = folding
    return Transcriber(skip_silence=False)(whisper, [wave], "en", start)[0]


@torch.inference_mode()
def compare(whisper: Whisper, folding: Folding | None, clips: list[Clip]) -> str:
    texts: dict[str, list[str]] = {"padded": [], "folded": []}
    divergences = []
    for clip in clips:
        check = FidelityCheck(whisper, wave := torch.from_numpy(read_audio(clip)))
        folded = check.encode(folding)
        divergences.append(check.errors(folded)[1])
        texts["padded"].append(transcript(whisper, wave, check.padded, None))
        texts["folded"].append(transcript(whisper, wave, folded, folding))
    rates = paired([clip.text for clip in clips], [clip.speaker for clip in clips], texts, "strict")
    return f"{rates} | {statistics.mean(divergences):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="of English, with speakers")
    parser.add_argument("--models", nargs="+", default=["tiny", "tiny.en", "base"], help="after openai/whisper-")
    parser.add_argument("--clips", type=int, default=150, help="of each corpus")
    options = parser.parse_args()
    tune_cpu_memory()
    print(f"| Model | Stand-ins | Clips | Padded | Folded, and the difference | Divergence |\n{'| --- ' * 6}|")
    for model in options.models:
        backend = Recognizer.from_hparams(f"openai/whisper-{model}", {"device": "cpu"}).backend
        assert isinstance(backend, WhisperBackend)
        whisper, folding = backend.whisper, backend.whisper.folding
        for corpus in options.corpora:
            fitting = [clip for clip in read_corpus(corpus).clips if clip.duration * SAMPLE_RATE < whisper.max_samples]
            clips = random.Random(15).sample(fitting, options.clips)
            size = f"{len(clips)} of {statistics.mean(clip.duration for clip in clips):.0f} s"
            stand_ins = len(folding.stand_ins) if folding else "all"
            print(f"| {model} | {stand_ins} | {size} | {compare(whisper, folding, clips)} |", flush=True)


if __name__ == "__main__":
    main()
