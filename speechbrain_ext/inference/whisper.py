"""Transcribe with a Whisper: stock, fine-tuned, with tags, or conditioned on an accent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import torch

from data_prep.audio import SAMPLE_RATE
from data_prep.errors import InputError
from data_prep.tags import languages_among
from speechbrain_ext.decoding.transcriber import Start, Transcriber, Window
from speechbrain_ext.inference.languages import MILD_DOUBT, SLIGHT_DOUBT, choose_language, doubt_of, foreignness
from speechbrain_ext.inference.listener import Piece, TokenTimes, Voice, needs_times, timed_words
from speechbrain_ext.inference.model_folder import SavedModel, find_model
from speechbrain_ext.models.accent.network import AccentWhisper
from speechbrain_ext.models.accent.storage import load_accent_model
from speechbrain_ext.models.int8 import cpu_has_int8
from speechbrain_ext.models.whisper.clipwise import ClipwisePass, memory_of
from speechbrain_ext.models.whisper.compact import CompactWhisper
from speechbrain_ext.models.whisper.decoder import DecoderPass
from speechbrain_ext.models.whisper.encoder import Encoding, Heard
from speechbrain_ext.models.whisper.files import is_plain
from speechbrain_ext.models.whisper.folding import SAMPLES_PER_POSITION, speech_positions
from speechbrain_ext.models.whisper.lean import open_lean
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.models.whisper.network import Whisper
from speechbrain_ext.models.whisper.timing import align_tokens

DETECT = "auto"
# What a batch's cross-attention keys and values may take on a CPU.
MEMORY_BYTES = 0.6e9
GPU_WINDOWS = 32
JUDGED_TOKENS = 64


class WhisperListener:
    def __init__(
        self,
        saved: SavedModel,
        base_model: str | None,
        device: str,
        precision: str,
        transcriber: Transcriber,
        beam_size: int | None,
        fold_padding: bool,
    ) -> None:
        self.conditioned: AccentWhisper | None = None
        if saved.family == "adaln":
            self.conditioned = load_accent_model(
                saved.folder, base_model, partial(_open_base, fold_padding=fold_padding)
            )
        self.whisper = self.conditioned.whisper if self.conditioned else _open(saved, fold_padding)
        own_beams = saved.language and getattr(self.whisper.model.generation_config, "num_beams", None)
        self.transcriber, self.on_cpu = replace(transcriber, beam_size=beam_size or own_beams or 1), device == "cpu"
        self.shares_threads = self.on_cpu
        self.own_language = saved.language
        is_compact = precision == "auto" and self.on_cpu and cpu_has_int8()
        self.whisper = CompactWhisper(self.whisper) if is_compact else self.whisper.float()
        if self.conditioned:
            self.conditioned.whisper = self.whisper
        (self.conditioned or self.whisper).to(device)
        self.accents: Sequence[str] = self.conditioned.accents if self.conditioned else []
        self.languages: Sequence[str] = languages_among(self.whisper.vocabulary.ids)
        own = self.own_language or "en"  # "en" may be the token for a language that has none, or for a mixture
        known = self.whisper.vocabulary.has_token_for(own) and not self.languages
        self.is_english = known and self.whisper.vocabulary.language_code(own) == "en"
        self.max_samples, config = self.whisper.max_samples, self.whisper.model.config
        fitting = int(MEMORY_BYTES / (8 * config.decoder_layers * config.d_model)) * SAMPLES_PER_POSITION
        self.samples_at_once = fitting if self.on_cpu else GPU_WINDOWS * self.max_samples

    def voice(self, language: str | None, accent: str | None) -> Voice:
        """With no `language`, the model's own is assumed."""
        vocabulary, own = self.whisper.vocabulary, self.own_language or "en"
        if language == DETECT and vocabulary.multilingual:
            voice = Voice(None, may_switch=True)
        elif language in (None, DETECT):
            voice = Voice(vocabulary.language_code(own), is_assumed=True)
        elif language == own or vocabulary.has_token_for(str(language)):
            voice = Voice(vocabulary.language_code(str(language)))
        else:
            raise InputError(f"Whisper has no language '{language}'. Pass a code such as sw, a name, or {DETECT}.")
        if accent and self.conditioned:
            voice.accent = self.conditioned.known(accent)
            voice.shares = self.conditioned.shares_of([voice.accent])
        return voice

    def listen(self, windows: list[Window], voices: list[Voice], words: bool) -> list[list[Piece]]:
        heard = dict(zip(windows, self._hear(windows, voices), strict=True))
        memory = cache(lambda window: memory_of(self.whisper.model, heard[window]))

        def start(batch: list[Window], clipwise: bool = self.on_cpu) -> DecoderPass:
            if new := [window for window in batch if window not in heard]:  # the halves of one that looped
                heard.update(zip(new, self._hear(new, voices), strict=True))
            modulation = None
            if self.conditioned:
                modulation = torch.cat([self.conditioned.modulator(voices[window.clip].shares) for window in batch])
            if clipwise:
                return ClipwisePass(self.whisper.model, list(map(memory, batch)), modulation)
            return DecoderPass(self.whisper.model, Encoding.of([heard[w] for w in batch]), modulation=modulation)

        languages, doubts = self._languages(windows, voices, start)
        pieces: dict[Window, list[Piece]] = {}
        for language in dict.fromkeys(languages.values()):
            own = [window for window in windows if languages[window] == language]
            written = self.transcriber.write(self.whisper, [[window] for window in own], language, start)
            for window, parts in zip(own, written, strict=True):
                pieces[window] = [
                    self._piece(part, tokens, language, doubts.get(window), words, partial(start, clipwise=True))
                    for part, tokens in parts
                ]
        return [pieces[window] for window in windows]

    def _languages(
        self, windows: list[Window], voices: list[Voice], start: Start
    ) -> tuple[dict[Window, str], dict[Window, float | None]]:
        """The language to decode each window in, and where that is assumed, the detector's doubt of it in nats."""
        languages = {window: str(voices[window.clip].language) for window in windows}
        doubts: dict[Window, float | None] = {}
        judged = [window for window in windows if voices[window.clip].may_switch or voices[window.clip].is_assumed]
        if not judged:
            return languages, doubts
        for window, log_probs in zip(judged, self._detect(start, judged), strict=True):
            voice = voices[window.clip]
            if voice.may_switch:
                languages[window] = choose_language(log_probs, voice.language)
                voice.language = voice.language or languages[window]
            else:
                doubts[window] = doubt_of(log_probs, self.is_english)
        return languages, doubts

    def _detect(self, start: Start, windows: list[Window]) -> list[dict[str, float]]:
        """Each language's log-probability. A model that knows only English gives none."""
        vocabulary = self.whisper.vocabulary
        if not vocabulary.multilingual:
            return [{}] * len(windows)
        first, last = vocabulary.ids["<|startoftranscript|>"], vocabulary.ids["<|translate|>"]
        codes = [str(vocabulary.tokenizer.id_to_token(token)).strip("<|>") for token in range(first + 1, last)]
        log_probs = start(windows).step([[first]] * len(windows))[:, first + 1 : last].float().log_softmax(-1)
        return [dict(zip(codes, row, strict=True)) for row in log_probs.tolist()]

    def _hear(self, windows: list[Window], voices: list[Voice]) -> list[Heard]:
        """A CPU takes one window at a time: that fits its cache, and no rounding depends on the batch."""
        network, heard = self.conditioned or self.whisper, []
        for batch in [[window] for window in windows] if self.on_cpu else [windows]:
            for window, own in zip(batch, network.hear([window.wave for window in batch]), strict=True):
                if self.conditioned and (voice := voices[window.clip]).shares is None:
                    own["layers"] = own["layers"].float()
                    voice.shares, (voice.accent,) = self.conditioned.choose([own])
                heard.append({"states": own["states"], "bias": own["bias"]})
        return heard

    def _piece(
        self, window: Window, tokens: list[int], language: str, doubt: float | None, words: bool, start: Start
    ) -> Piece:
        vocabulary = self.whisper.vocabulary
        text = vocabulary.decode(tokens)
        is_doubted = bool(text) and doubt is not None and doubt >= MILD_DOUBT
        if not (is_doubted or needs_times(window, text, words)):
            return Piece(window, text, language=language)
        tokens, times = self._aligned(window, tokens, language, start)
        timed = timed_words(window, tokens, times, vocabulary.decode, self.languages) if words else ()
        if doubt is None:
            return Piece(window, text, times, timed, language)
        judged = tokens, times
        # A beam finds likely words even in another language.
        if doubt >= SLIGHT_DOUBT and self.transcriber.beam_size > 1:
            greedy = replace(self.transcriber, beam_size=1, max_new_tokens=JUDGED_TOKENS)
            part, plain = greedy.write(self.whisper, [[window]], language, start)[0][0]
            judged = self._aligned(part, plain, language, start) if vocabulary.decode(plain) else judged
        return Piece(window, text, times, timed, language, foreignness(doubt, judged[0], judged[1].log_probs.tolist()))

    def _aligned(self, window: Window, tokens: list[int], language: str, start: Start) -> tuple[list[int], TokenTimes]:
        """The tokens less the end token, with their times."""
        vocabulary, decoder = self.whisper.vocabulary, start([window])
        assert isinstance(decoder, ClipwisePass)
        tokens, frames = [token for token in tokens if token != vocabulary.end], speech_positions(len(window.wave))
        spans, log_probs = align_tokens(self.whisper, decoder, vocabulary.prefix(language), tokens, frames)
        return tokens, TokenTimes(spans * SAMPLES_PER_POSITION / SAMPLE_RATE, log_probs)


def _open(saved: SavedModel, fold_padding: bool, revision: str | None = None) -> Whisper:
    if is_plain(saved.folder):
        return open_lean(saved.folder, fold_padding)
    return load_whisper(saved.source, fold_padding, revision=revision)


def _open_base(source: str, revision: str | None, fold_padding: bool) -> Whisper:
    return _open(find_model(source, revision), fold_padding, revision)
