"""One way to open any recipe's model, or a stock Whisper, and transcribe with it."""

from collections import ChainMap, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from data_prep.audio import SAMPLE_RATE, measure_audio, stream_audio
from data_prep.errors import InputError
from data_prep.tags import untagged, well_formed
from speechbrain_ext.decoding.pauses import cut_stream
from speechbrain_ext.decoding.transcriber import Transcriber, Window
from speechbrain_ext.decoding.voice import has_speech, load_detector
from speechbrain_ext.hardware import choose_device, choose_precision
from speechbrain_ext.inference.listener import Listener, Piece, Voice
from speechbrain_ext.inference.model_folder import SavedModel, find_model
from speechbrain_ext.inference.transcript import Transcript, Word
from speechbrain_ext.inference.workers import divide, workers_for

Wave = np.ndarray | Tensor
Recording = str | Path | Wave | Iterable[Wave]
"""An audio file, or 16 kHz mono samples from -1 to 1, whole or in blocks."""
MOST_WINDOWS = 64
HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class _Draft:
    voice: Voice
    samples: int = 0
    texts: list[str] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)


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
        self.assumes_english = not (language or saved.language)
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

                listener = CTCListener(saved, device, beam_size)
            elif saved.family == "llm":
                from speechbrain_ext.inference.llm import LLMListener

                listener = LLMListener(saved, device, transcriber)
            else:
                from speechbrain_ext.inference.whisper import WhisperListener

                listener = WhisperListener(saved, base_model, device, precision, transcriber, beam_size)
        except (SafetensorError, KeyError, ValueError, FileNotFoundError) as error:
            raise InputError(f"The model in {saved.folder} is damaged ({error}). Copy it again.") from error
        return cls(saved, listener, device, precision, language, accent)

    def check_language(self, language: str) -> None:
        self.listener.voice(language, self.accent)

    def transcribe_file(self, path: str | Path) -> str:
        return next(self.transcribe([path])).text

    def transcribe_batch(
        self, wavs: Tensor | Sequence[Wave], wav_lens: Tensor | None = None
    ) -> tuple[list[str], list[Transcript]]:
        """The texts, and the details. As in SpeechBrain, `wav_lens` is each row's share of the padded length."""
        shares = [1.0] * len(wavs) if wav_lens is None else wav_lens.tolist()
        found = list(
            self.transcribe(wave[: round(len(wave) * share)] for wave, share in zip(wavs, shares, strict=True))
        )
        return [transcript.text for transcript in found], found

    def transcribe(
        self, recordings: Iterable[Recording], words: bool = False, language: str | None = None
    ) -> Iterator[Transcript]:
        """In order, each as soon as it is done. Only one batch's audio is held at a time."""
        drafts, listener = deque[_Draft](), self.listener
        batch: list[tuple[Window, _Draft]] = []
        for recording in recordings:
            drafts.append(draft := _Draft(listener.voice(language or self.language, self.accent)))
            for wave in cut_stream(_blocks(recording), listener.max_samples):
                room = listener.samples_at_once - sum(len(window.wave) for window, _ in batch)
                if len(batch) == MOST_WINDOWS or len(wave) > room:
                    self._listen(batch, words)
                    while drafts[0] is not draft:
                        yield self._finished(drafts.popleft())
                batch.append((Window(wave, len(batch), draft.samples), draft))
                draft.samples += len(wave)
        self._listen(batch, words)
        yield from map(self._finished, drafts)

    def _listen(self, batch: list[tuple[Window, _Draft]], words: bool) -> None:
        """It empties the batch into the drafts."""
        if not batch:
            return
        windows, voices = [window for window, _ in batch], [draft.voice for _, draft in batch]
        half = HALF.get(self.precision)

        def listen(part: Sequence[int]) -> dict[int, list[Piece]]:
            if not (part := [index for index in part if has_speech(windows[index].wave)]):
                return {}
            own = [replace(windows[index], clip=number) for number, index in enumerate(part)]
            with torch.inference_mode(), torch.autocast(torch.device(self.device).type, half, enabled=bool(half)):
                return dict(zip(part, self.listener.listen(own, [voices[index] for index in part], words), strict=True))

        if self.listener.shares_threads and len(batch) > 1:
            pool, count = workers_for(torch.get_num_threads())
            # What is still to be learned about a voice comes from its first window.
            keys = [id(v) if not v.language or (self.accents and v.shares is None) else i for i, v in enumerate(voices)]
            found = ChainMap(*pool.map(listen, divide([len(window.wave) for window in windows], keys, count)))
        else:
            found = ChainMap(listen(range(len(batch))))
        for index, (_, draft) in enumerate(batch):
            draft.texts += [piece.text for piece in found.get(index, []) if piece.text]
            draft.words += [word for piece in found.get(index, []) for word in piece.words]
        batch.clear()

    def _finished(self, draft: _Draft) -> Transcript:
        text, tagged, languages = " ".join(draft.texts), None, self.listener.languages
        if languages:
            closed = " ".join(well_formed(piece, languages[0], languages) for piece in draft.texts)
            text, tagged = untagged(closed, languages), well_formed(closed, languages[0], languages)
        accent = (draft.voice.accent or "") if self.accents else None
        return Transcript(text, draft.samples / SAMPLE_RATE, tuple(draft.words), tagged, accent)


def _blocks(recording: Recording) -> Iterator[Tensor]:
    if isinstance(recording, str | Path):
        measure_audio(path := Path(recording).expanduser())  # which refuses one that is cut short
        recording = stream_audio(path)
    for block in [recording] if isinstance(recording, np.ndarray | Tensor) else recording:
        wave = torch.as_tensor(block).detach().cpu()
        if wave.dim() != 1 or not wave.is_floating_point() or not np.isfinite(wave.float().numpy()).all():
            raise InputError("Audio must be one row of finite samples from -1 to 1, at 16 kHz. Or pass a file's path.")
        yield wave.float()
