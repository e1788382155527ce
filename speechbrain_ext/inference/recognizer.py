"""One way to open any recipe's model, or a stock Whisper, and transcribe with it."""

import warnings
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from data_prep.audio import SAMPLE_RATE, stream_audio
from data_prep.errors import InputError
from speechbrain_ext.audio.vad import has_speech, load_detector
from speechbrain_ext.audio.windows import Window, Windowing, map_windows
from speechbrain_ext.hardware import choose_device, choose_precision
from speechbrain_ext.inference.coverage import decode_covering
from speechbrain_ext.inference.draft import Placed, assemble, placed
from speechbrain_ext.inference.gaps import gap_in_words
from speechbrain_ext.inference.workers import divide, workers_for
from speechbrain_ext.models.backend import Backend, DecodingOptions, ModelOptions, Piece
from speechbrain_ext.storage.folder import FACTS, FAMILIES, SavedModel, find_model
from speechbrain_ext.text.transcript import Transcript

Wave = np.ndarray | Tensor
Recording = str | Path | Wave | Iterable[Wave]
"""An audio file, or 16 kHz mono samples from -1 to 1, whole or in blocks."""
HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Recognizer:
    """Use it from one thread at a time."""

    def __init__(
        self, saved: SavedModel, options: ModelOptions, language: str | None = None, accent: str | None = None
    ) -> None:
        # Only this family's libraries are imported, since each takes seconds.
        family = import_module(f"speechbrain_ext.models.{FAMILIES[saved.family]}.backend")
        try:
            self.backend: Backend = family.BACKEND(saved, options)
        except (SafetensorError, KeyError, ValueError, FileNotFoundError) as error:
            raise InputError(f"The model in {saved.folder} is damaged ({error}). Copy it again.") from error
        self.name, self.family, self.options, self.device = saved.name, saved.family, options, options.device
        self.precision = self.backend.precision if options.precision == "auto" else options.precision
        self.language, self.accent, self.accents = (
            language or saved.language or "en",
            accent,
            list(self.backend.accents),
        )
        self.assumes_english, self.named_language = not (language or saved.language), language
        self.windowing = Windowing.of(saved.clip_seconds, self.backend.max_samples)
        if accent and not self.accents:
            raise InputError(f"{self.name} is not an accent model. Leave out the accent.")
        self.check_language(self.language)
        load_detector()  # before any worker needs it

    @classmethod
    def from_hparams(
        cls,
        source: str | Path,
        run_opts: Mapping[str, str] | None = None,
        *,
        language: str | None = None,
        accent: str | None = None,
        precision: str = "auto",
        **options: Any,
    ) -> Recognizer:
        """`source` is a folder or a name on the Hub, and `run_opts` may hold a `device`. No code is run from it.

        `options` are those of `ModelOptions`. One that is left out, or None, is as the model was tested.
        """
        device, saved = choose_device((run_opts or {}).get("device", "auto")), find_model(source)
        precision = precision if precision == "auto" else choose_precision(precision, device)
        chosen = _own_options(saved) | {name: value for name, value in options.items() if value is not None}
        return cls(saved, ModelOptions(device, precision, **chosen), language, accent or None)

    def check_language(self, language: str) -> None:
        self.backend.options(language, self.accent)

    def nearest_language(self, language: str) -> str:
        """English stands in for one that Whisper has no token for, as it does in training."""
        try:
            self.check_language(language)
        except InputError:
            return "en"
        return language

    def transcribe_file(self, path: str | Path) -> str:
        """The text alone, with a warning if some speech has no words."""
        return _text_of(next(self.transcribe([path])), str(path))

    def transcribe_batch(
        self, wavs: Tensor | Sequence[Wave], wav_lens: Tensor | None = None
    ) -> tuple[list[str], list[Transcript]]:
        """The texts, and the details. As in SpeechBrain, `wav_lens` is each row's share of the padded length."""
        rows = zip(wavs, [1.0] * len(wavs) if wav_lens is None else wav_lens.tolist(), strict=True)
        found = list(self.transcribe(wave[: round(len(wave) * length)] for wave, length in rows))
        return [_text_of(transcript, f"Wave {index}") for index, transcript in enumerate(found)], found

    def transcribe(
        self,
        recordings: Iterable[Recording],
        words: bool = False,
        language: str | None = None,
        *,
        accent: str | None = None,
        alternatives: bool = False,
    ) -> Iterator[Transcript]:
        """In order, each as soon as it is done. Only one batch's audio is held at a time."""
        backend, options = self.backend, dict[int, DecodingOptions]()
        usual = backend.options(language or self.named_language, self.accent if accent is None else accent)

        def windows(number: int, recording: Recording) -> Iterator[Tensor]:
            options[number] = own = replace(usual, words=words, alternatives=alternatives)
            for section in self.windowing.sections(_blocks(recording)):
                if self.accents and own.opening is None and len(section) > 1:
                    own.opening = torch.cat(section)[: backend.max_samples]
                yield from section

        def decode(batch: list[Window]) -> list[tuple[int, list[Placed]]]:
            found = self._decode(batch, options)
            return [(len(window.wave), list(map(placed, found.get(window, [])))) for window in batch]

        cut = starmap(windows, enumerate(recordings))
        for number, own in enumerate(map_windows(decode, cut, self.options.batch_size, backend.samples_at_once)):
            pieces = [piece for _, pieces in own for piece in pieces]
            yield assemble(pieces, sum(samples for samples, _ in own) / SAMPLE_RATE, options.pop(number), backend)

    def _decode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> Mapping[Window, list[Piece]]:
        decode, half = partial(self.backend.decode, options=options), HALF.get(self.precision)

        def decode_part(indices: Sequence[int]) -> dict[Window, list[Piece]]:
            part = [windows[index] for index in indices]
            with torch.inference_mode(), torch.autocast(torch.device(self.device).type, half, enabled=bool(half)):
                if not self.options.skip_silence:
                    return dict(zip(part, decode(part), strict=True))
                part = [window for window in part if has_speech(window.wave)]
                return dict(zip(part, decode_covering(decode, part), strict=True)) if part else {}

        if not self.backend.divides_threads or len(windows) == 1:
            return decode_part(range(len(windows)))
        pool, count = workers_for(torch.get_num_threads())
        # A language or an accent that is still unknown comes from the first window, so the others must follow it.
        waiting = {
            n for n, own in options.items() if not own.language or (self.accents and own.mixture_weights is None)
        }
        keys = [window.recording if window.recording in waiting else window for window in windows]
        return ChainMap(*pool.map(decode_part, divide([len(window.wave) for window in windows], keys, count)))


def _own_options(saved: SavedModel) -> dict[str, Any]:
    switches, numbers = ("fold_padding", "loop_guard", "skip_silence"), ("beam_size", "max_new_tokens")
    if isinstance(own := saved.facts.get("decoding", {}), dict) and all(
        isinstance(value, bool) if name in switches else name in numbers and type(value) is int and value >= 1
        for name, value in own.items()
    ):
        return own
    raise InputError(
        f"In {saved.folder / FACTS}, 'decoding' takes true or false for {', '.join(switches)}, "
        f"and a whole number from 1 for {', '.join(numbers)}."
    )


def _text_of(transcript: Transcript, name: str) -> str:
    for gap in transcript.gaps:
        warnings.warn(f"{name}: no words for {gap_in_words(gap)}.", stacklevel=3)
    return transcript.text


def _blocks(recording: Recording) -> Iterator[Tensor]:
    if isinstance(recording, str | Path):
        recording = stream_audio(Path(recording).expanduser())
    for block in [recording] if isinstance(recording, np.ndarray | Tensor) else recording:
        wave = torch.as_tensor(block).detach().cpu()
        if wave.dim() != 1 or not wave.is_floating_point() or not np.isfinite(wave.float().numpy()).all():
            raise InputError("Audio must be one row of finite samples from -1 to 1, at 16 kHz. Or pass a file's path.")
        yield wave.float()
