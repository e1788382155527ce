"""The short measurements of a corpus and a machine that `manyvoices adapt` plans by. They use training clips alone."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import psutil
import torch

from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.counting import counted
from data_prep.splits import sample_across_speakers
from speechbrain_ext.experiment.plan import BASES, CLIP_OVERHEAD, Machine
from speechbrain_ext.hardware import choose_device, choose_precision
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.inference.recognizer import HALF
from speechbrain_ext.text.languages import is_english
from speechbrain_ext.training.base_model import NEW_LANGUAGE_WER, SAMPLED_CLIPS, capped_wer

SAMPLED_SECONDS, FEWEST_SAMPLED = 90, 4
BEAM_SIZE = 5
ENGLISH_WORDS = {"the", "and", "of", "is", "it", "you", "that", "was", "she", "they", "have", "what", "this", "with"}
ENGLISH_SHARE = 0.06
"""Those are about a sixth of English text."""
PRODUCT, TIMED_SECONDS = (1024, 768, 3072), 0.5


@dataclass(frozen=True)
class Survey:
    machine: Machine
    language: str | None
    """As it was named or found. None is one that Whisper does not know."""
    is_new_language: bool
    reason: str


def survey(clips: list[Clip], language: str | None, device: str, seed: int) -> Survey:
    """whisper-tiny decodes a sample, which shows both how well it knows the speech and how fast the machine is."""
    sample, device = sample_across_speakers(clips, SAMPLED_CLIPS, seed), choose_device(device)
    ends = accumulate(clip.duration for clip in sample)
    sample = sample[: max(FEWEST_SAMPLED, sum(end <= SAMPLED_SECONDS for end in ends))]
    # Whisper's detector often takes a strong accent for the speaker's first language, so the text is asked first.
    language = language or ("en" if looks_english([clip.text for clip in clips]) else None)
    tiny = Recognizer.from_hparams(BASES[0].name, {"device": device}, beam_size=BEAM_SIZE)
    told, waves = tiny.nearest_language(language) if language else "auto", list(map(read_audio, sample))
    list(tiny.transcribe(waves[:2], language=told))  # the first call is slow
    started, found = time.perf_counter(), list(tiny.transcribe(waves, language=told))
    pace = (time.perf_counter() - started) / sum(clip.duration + CLIP_OVERHEAD for clip in sample)
    wer = capped_wer(sample, [transcript.text for transcript in found])
    is_new = wer > NEW_LANGUAGE_WER and not (language and is_english(language))
    if not (language or is_new):
        language = statistics.mode(own for transcript in found for own in transcript.languages)
    verdict = "so the language is new to it" if is_new else f"and the language is '{language}'"
    reason = f"whisper-tiny gets {wer:.0f}% of the words wrong in {len(sample)} training clips, {verdict}."
    return Survey(_machine(device, pace), language, is_new, reason)


def looks_english(texts: Sequence[str]) -> bool:
    words = [word.strip(".,?!") for text in texts[:: len(texts) // 5000 + 1] for word in text.lower().split()]
    return sum(word in ENGLISH_WORDS for word in words) >= ENGLISH_SHARE * len(words)


def _machine(device: str, tiny_pace: float) -> Machine:
    precision, has_gpu = choose_precision("auto", device), device.startswith("cuda")
    rows, inner, columns = PRODUCT
    left, right = (torch.randn(n, inner, device=device).to(HALF.get(precision, torch.float32)) for n in (rows, columns))
    times: list[float] = []
    while len(times) < 3 or sum(times) < TIMED_SECONDS:
        started = time.perf_counter()
        (left @ right.T)[0, 0].item()
        times.append(time.perf_counter() - started)
    memory = torch.cuda.mem_get_info(device)[0] if has_gpu else psutil.virtual_memory().available
    name = torch.cuda.get_device_name(device) if has_gpu else counted(torch.get_num_threads(), "CPU thread")
    gflops = 2 * rows * inner * columns / statistics.median(times) / 1e9
    return Machine(f"{name} in {precision}", gflops, memory / 1e9, tiny_pace, has_gpu)
