"""Transcribe with a Whisper: stock, fine-tuned, or with tags."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from data_prep.errors import InputError
from speechbrain_ext.audio.windows import Window
from speechbrain_ext.decoding.alignment import align
from speechbrain_ext.decoding.languages import MILD_DOUBT, SLIGHT_DOUBT, choose_language, doubt_of, foreignness
from speechbrain_ext.decoding.transcriber import Start
from speechbrain_ext.models.backend import (
    Backend,
    DecodingOptions,
    ModelOptions,
    Piece,
    TokenTimes,
    needs_times,
    timed_words,
)
from speechbrain_ext.models.int8 import cpu_has_int8
from speechbrain_ext.models.whisper.compact import ClipwisePass, CompactWhisper, memory_of
from speechbrain_ext.models.whisper.encoder import EncoderOutput, Encoding
from speechbrain_ext.models.whisper.folding import SAMPLES_PER_POSITION, speech_positions
from speechbrain_ext.models.whisper.lean import open_lean
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.models.whisper.model import DecoderPass, Whisper
from speechbrain_ext.storage.folder import SavedModel

DETECT = "auto"
# What a batch's cross-attention keys and values may take on a CPU.
MEMORY_BYTES = 0.6e9
GPU_WINDOWS = 32
JUDGED_TOKENS = 64
SMOOTHING = 7
"""In frames of cross-attention."""


class WhisperBackend(Backend):
    def __init__(self, saved: SavedModel, options: ModelOptions, whisper: Whisper | None = None) -> None:
        whisper = whisper or open_whisper(saved, options.fold_padding)
        self.on_cpu = self.divides_threads = options.device == "cpu"
        self.precision = "int8" if options.precision == "auto" and self.on_cpu and cpu_has_int8() else "fp32"
        self.whisper = (CompactWhisper(whisper) if self.precision == "int8" else whisper.float()).to(options.device)
        vocabulary, config = whisper.vocabulary, whisper.model.config
        self.transcriber = options.transcriber(getattr(vocabulary.generation, "num_beams", 1) if saved.language else 1)
        self.own_language, self.languages = saved.language or "en", vocabulary.languages
        # "en" may be the token for a language that has none, or for a mixture.
        has_token = vocabulary.has_token_for(self.own_language) and not self.languages
        self.is_english = has_token and vocabulary.language_code(self.own_language) == "en"
        self.max_samples = whisper.max_samples
        fitting = int(MEMORY_BYTES / (8 * config.decoder_layers * config.d_model)) * SAMPLES_PER_POSITION
        self.samples_at_once = fitting if self.on_cpu else GPU_WINDOWS * self.max_samples

    def options(self, language: str | None, accent: str | None) -> DecodingOptions:
        """With no `language`, the model's own is assumed."""
        vocabulary = self.whisper.vocabulary
        if language == DETECT and vocabulary.multilingual:
            return DecodingOptions(None, may_switch=True)
        if language is None or language == DETECT:
            return DecodingOptions(vocabulary.language_code(self.own_language), is_assumed=True)
        if language == self.own_language or vocabulary.has_token_for(language):
            return DecodingOptions(vocabulary.language_code(language))
        raise InputError(f"Whisper has no language '{language}'. Pass a code such as sw, a name, or {DETECT}.")

    def decode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[list[Piece]]:
        encoded: dict[Window, EncoderOutput] = {}
        memory = cache(lambda window: memory_of(self.whisper.model, encoded[window]))

        def start(batch: list[Window], clipwise: bool = self.on_cpu) -> DecoderPass:
            new = [window for window in batch if window not in encoded]
            # A CPU takes one window at a time: that fits its cache, and no rounding depends on the batch.
            for group in [[window] for window in new] if self.on_cpu else filter(None, [new]):
                encoded.update(zip(group, self.encode(group, options), strict=True))
            modulation = self.modulation([options[window.recording] for window in batch])
            if clipwise:
                return ClipwisePass(self.whisper.model, list(map(memory, batch)), modulation)
            return DecoderPass(self.whisper.model, Encoding.of([encoded[w] for w in batch]), modulation=modulation)

        languages, doubts = self._languages(windows, options, start)
        pieces: dict[Window, list[Piece]] = {}
        for language in dict.fromkeys(languages.values()):
            own = [window for window in windows if languages[window] == language]
            for window, parts in zip(own, self.transcriber.decode(self.whisper, own, language, start), strict=True):
                words = options[window.recording].words
                pieces[window] = [
                    self._piece(part, tokens, language, doubts.get(window), words, partial(start, clipwise=True))
                    for part, tokens in parts
                ]
        return [pieces[window] for window in windows]

    def encode(self, windows: list[Window], options: Mapping[int, DecodingOptions]) -> list[EncoderOutput]:
        return self.whisper.encode([window.wave for window in windows]).by_clip()

    def modulation(self, options: list[DecodingOptions]) -> Tensor | None:
        """What takes the place of the decoder's own layer norms."""
        return None

    def _languages(
        self, windows: list[Window], options: Mapping[int, DecodingOptions], start: Start
    ) -> tuple[dict[Window, str], dict[Window, float | None]]:
        """The language to decode each window in, and where that is assumed, the detector's doubt of it in nats."""
        languages = {window: str(options[window.recording].language) for window in windows}
        doubts: dict[Window, float | None] = {}
        judged = [w for w in windows if options[w.recording].may_switch or options[w.recording].is_assumed]
        for window, log_probs in zip(judged, self._detect(start, judged) if judged else (), strict=True):
            if (own := options[window.recording]).may_switch:
                languages[window] = choose_language(log_probs, own.language)
                own.language = own.language or languages[window]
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
            for part, plain in greedy.decode(self.whisper, [window], language, start)[0][:1]:
                judged = self._aligned(part, plain, language, start) if vocabulary.decode(plain) else judged
        return Piece(window, text, times, timed, language, foreignness(doubt, judged[0], judged[1].log_probs.tolist()))

    def _aligned(self, window: Window, tokens: list[int], language: str, start: Start) -> tuple[list[int], TokenTimes]:
        """The tokens less the end token, with their times."""
        vocabulary, decoder = self.whisper.vocabulary, start([window])
        assert isinstance(decoder, ClipwisePass)
        tokens, frames = [token for token in tokens if token != vocabulary.end], speech_positions(len(window.wave))
        spans, log_probs = align_tokens(self.whisper, decoder, vocabulary.prefix(language), tokens, frames)
        return tokens, TokenTimes(spans * SAMPLES_PER_POSITION / SAMPLE_RATE, log_probs)


BACKEND = WhisperBackend


def open_whisper(saved: SavedModel, fold_padding: bool, revision: str | None = None) -> Whisper:
    if saved.is_plain_whisper:
        return open_lean(saved.folder, fold_padding)
    return load_whisper(saved.source, fold_padding, revision=revision)


def align_tokens(
    whisper: Whisper, decoder: ClipwisePass, prefix: list[int], tokens: list[int], frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """For one clip: each token's first frame and end by cross-attention, as [token, 2], and its log-probability."""
    first, device = len(prefix) - 1, whisper.model.device
    states = decoder.read(torch.tensor([prefix + tokens], device=device))[0, first:]
    log_probs = decoder.logits(states).float().log_softmax(-1)[range(len(tokens)), tokens]
    weights = torch.stack([decoder.attention(layer, head)[first:, :frames] for layer, head in _heads(whisper)])
    weights = weights.softmax(-1)
    weights = (weights - weights.mean(1, keepdim=True)) / weights.std(1, correction=0, keepdim=True).clamp(min=1e-9)
    smooth = torch.nn.functional.avg_pool1d(weights.mean(0), SMOOTHING, 1, SMOOTHING // 2)
    edges = align(smooth.cpu().numpy())[:-1]  # the last row is the end token's, which takes what follows the speech
    return np.column_stack([edges[:-1], edges[1:]]), log_probs.cpu().numpy()


def _heads(whisper: Whisper) -> list[tuple[int, int]]:
    """Those that the checkpoint names, or else all of the decoder's later half."""
    layers, heads = whisper.model.config.decoder_layers, whisper.model.config.decoder_attention_heads
    named = getattr(whisper.model.generation_config, "alignment_heads", None) or []
    if named and all(layer < layers and head < heads for layer, head in named):  # a distilled one names its teacher's
        return named
    return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
