"""One way to open any recipe's model, or a stock Whisper, and transcribe with it."""

import warnings
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from data_prep.audio import stream_audio
from data_prep.errors import InputError
from speechbrain_ext.decoding.transcriber import Transcriber, Window
from speechbrain_ext.decoding.voice import has_speech, load_detector
from speechbrain_ext.hardware import choose_device, choose_precision
from speechbrain_ext.inference.coverage import decode_covering
from speechbrain_ext.inference.draft import Draft
from speechbrain_ext.inference.gaps import gap_in_words
from speechbrain_ext.inference.listener import Listener, Piece
from speechbrain_ext.inference.model_folder import SavedModel, find_model
from speechbrain_ext.inference.transcript import Transcript
from speechbrain_ext.inference.windows import Windowing
from speechbrain_ext.inference.workers import divide, workers_for

Wave = np.ndarray | Tensor
Recording = str | Path | Wave | Iterable[Wave]
"""An audio file, or 16 kHz mono samples from -1 to 1, whole or in blocks."""
MOST_WINDOWS = 64
HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Recognizer:
    """Use it from one thread at a time."""

    def __init__(
        self,
        saved: SavedModel,
        listener: Listener,
        device: str,
        precision: str,
        language: str | None,
        accent: str | None,
    ) -> None:
        self.name, self.family, self.device, self.precision = saved.name, saved.family, device, precision
        self.listener, self.accents = listener, list(listener.accents)
        self.language, self.accent = language or saved.language or "en", accent
        self.assumes_english, self.named_language = not (language or saved.language), language
        self.windowing = Windowing.of(saved, listener.max_samples)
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
        base_model: str | None = None,
        beam_size: int | None = None,
        precision: str = "auto",
        fold_padding: bool = True,
    ) -> Recognizer:
        """`source` is a folder or a name on the Hub, and `run_opts` may hold a `device`. No code is run from it."""
        device, saved = choose_device((run_opts or {}).get("device", "auto")), find_model(source)
        precision = precision if precision == "auto" else choose_precision(precision, device)
        transcriber = Transcriber(beam_size or 1, batch_size=MOST_WINDOWS, skip_silence=False)
        listener: Listener
        try:
            # Each family's libraries take seconds to import.
            if saved.family == "ctc":
                from speechbrain_ext.inference.ctc import CTCListener

                listener = CTCListener(saved, device, beam_size, fold_padding)
            elif saved.family == "llm":
                from speechbrain_ext.inference.llm import LLMListener

                listener = LLMListener(saved, device, transcriber, fold_padding)
            else:
                from speechbrain_ext.inference.whisper import WhisperListener

                listener = WhisperListener(saved, base_model, device, precision, transcriber, beam_size, fold_padding)
        except (SafetensorError, KeyError, ValueError, FileNotFoundError) as error:
            raise InputError(f"The model in {saved.folder} is damaged ({error}). Copy it again.") from error
        return cls(saved, listener, device, precision, language, accent)

    def check_language(self, language: str) -> None:
        self.listener.voice(language, self.accent)

    def transcribe_file(self, path: str | Path) -> str:
        """The text alone, with a warning if some speech has no words."""
        return _text_of(next(self.transcribe([path])), str(path))

    def transcribe_batch(
        self, wavs: Tensor | Sequence[Wave], wav_lens: Tensor | None = None
    ) -> tuple[list[str], list[Transcript]]:
        """The texts, and the details. As in SpeechBrain, `wav_lens` is each row's share of the padded length."""
        shares = [1.0] * len(wavs) if wav_lens is None else wav_lens.tolist()
        found = list(
            self.transcribe(wave[: round(len(wave) * share)] for wave, share in zip(wavs, shares, strict=True))
        )
        return [_text_of(transcript, f"Wave {index}") for index, transcript in enumerate(found)], found

    def transcribe(
        self, recordings: Iterable[Recording], words: bool = False, language: str | None = None
    ) -> Iterator[Transcript]:
        """In order, each as soon as it is done. Only one batch's audio is held at a time."""
        drafts, listener = deque[Draft](), self.listener
        batch: list[tuple[Window, Draft]] = []
        for recording in recordings:
            drafts.append(draft := Draft(listener.voice(language or self.named_language, self.accent)))
            for wave in self.windowing.windows(_blocks(recording)):
                room = listener.samples_at_once - sum(len(window.wave) for window, _ in batch)
                if len(batch) == MOST_WINDOWS or len(wave) > room:
                    self._listen(batch, words)
                    while drafts[0] is not draft:
                        yield self._finished(drafts.popleft())
                batch.append((Window(wave, len(batch), draft.samples), draft))
                draft.samples += len(wave)
        self._listen(batch, words)
        yield from map(self._finished, drafts)

    def _listen(self, batch: list[tuple[Window, Draft]], words: bool) -> None:
        """It empties the batch into the drafts."""
        if not batch:
            return
        windows, voices = [window for window, _ in batch], [draft.voice for _, draft in batch]
        half = HALF.get(self.precision)

        def listen(part: Sequence[int]) -> dict[int, list[Piece]]:
            if not (part := [index for index in part if has_speech(windows[index].wave)]):
                return {}
            own = [replace(windows[index], clip=number) for number, index in enumerate(part)]
            once = partial(self.listener.listen, voices=[voices[index] for index in part], words=words)
            with torch.inference_mode(), torch.autocast(torch.device(self.device).type, half, enabled=bool(half)):
                return dict(zip(part, decode_covering(once, own), strict=True))

        if self.listener.shares_threads and len(batch) > 1:
            pool, count = workers_for(torch.get_num_threads())
            # What is still to be learned about a voice comes from its first window.
            keys = [id(v) if not v.language or (self.accents and v.shares is None) else i for i, v in enumerate(voices)]
            found = ChainMap(*pool.map(listen, divide([len(window.wave) for window in windows], keys, count)))
        else:
            found = ChainMap(listen(range(len(batch))))
        for index, (_, draft) in enumerate(batch):
            for piece in found.get(index, []):
                draft.add(piece)
        batch.clear()

    def _finished(self, draft: Draft) -> Transcript:
        return draft.finished(self.listener.languages, bool(self.accents))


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
