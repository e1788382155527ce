"""The clips that a report shows, aligned word by word, with a way to hear them."""

import base64
import io
import os
import random
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from data_prep.audio import SAMPLE_RATE, measure_audio, read_audio
from data_prep.audio_paths import find_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.scoring.counts import TOKENIZERS, align
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.scoring.results import Scored

SHOWN_CLIPS = 10
SHOWN_WORDS = 150
EMBEDDED_SECONDS = 60
HOMES = {"home", "Users"}


@dataclass(frozen=True)
class Alignment:
    errors: int
    pairs: list[tuple[str, str]]
    """(said, written), with "" for nothing."""
    hidden: int
    languages: list[str | None]
    """For each pair, the language that the system gave the word."""


@dataclass(frozen=True)
class Example:
    id: str
    speaker: str
    reference: str
    systems: dict[str, Alignment]
    audio: str | None
    tagged_words: list[tuple[str, str | None]]
    """The reference's words with their languages, if it has any."""


def worst_rows(scored: Scored, system: str) -> list[int]:
    errors = scored.counts[system].errors
    return [row for row in np.argsort(-errors, kind="stable")[:SHOWN_CLIPS].tolist() if errors[row]]


def random_rows(scored: Scored) -> list[int]:
    return random.Random(0).sample(range(len(scored.references)), min(SHOWN_CLIPS, len(scored.references)))


def example(scored: Scored, row: int, folder: Path, embed_audio: bool) -> Example:
    """`folder` is where the report will lie."""
    predictions, tokenize = scored.predictions, TOKENIZERS[scored.results["measure"]]
    said, systems = tokenize(scored.references[row]), {}
    for system, texts in scored.hypotheses.items():
        written = tokenize(texts[row])
        positions = list(align(said, written))
        pairs = [("" if i is None else said[i], "" if j is None else written[j]) for i, j in positions]
        rows = scored.labelled.systems.get(system) if scored.labelled else None
        languages = [rows[row].languages[j] if rows and j is not None else None for _, j in positions[:SHOWN_WORDS]]
        systems[system] = Alignment(
            sum(a != b for a, b in pairs), pairs[:SHOWN_WORDS], max(0, len(pairs) - SHOWN_WORDS), languages
        )
    speaker = predictions.public_speakers[row] if len(predictions.speakers) else ""
    audio = _audio(predictions, row, folder, embed_audio)
    parsed = scored.tagging.references[row] if scored.tagging else None
    words = list(zip(parsed.words, parsed.languages, strict=True))[:SHOWN_WORDS] if parsed else []
    return Example(predictions.id(row), speaker, predictions.references[row], systems, audio, words)


def _audio(predictions: Predictions, row: int, folder: Path, embed: bool) -> str | None:
    """Always a local file or data, never an address: opening a report fetches nothing."""
    wav, start, stop = (
        predictions.columns[n][row] if n in predictions.columns else "" for n in ("wav", "start", "stop")
    )
    if not wav:
        return None
    path = find_audio(str(predictions.folder), wav)
    segment = (int(start), int(stop)) if start.isdecimal() and stop.isdecimal() else None
    if embed:
        return _embedded(Clip(predictions.id(row), path, "", segment=segment, origin=f"Clip {predictions.id(row)}"))
    try:
        link = _link(path.resolve(), folder.resolve())
        rate = measure_audio(path)[1] if segment else 0
    except InputError, ValueError:  # a segment cannot be placed without its file; no path leads to another drive
        return None
    return f"{link}#t={segment[0] / rate:.2f},{segment[1] / rate:.2f}" if segment and link else link


def _link(audio: Path, folder: Path) -> str | None:
    """None where the way from the report's folder leads through the root or into a home folder, and would name it."""
    shared, way = Path(os.path.commonpath([audio, folder])), Path(os.path.relpath(audio, folder))
    enters_home = audio.is_relative_to(home := Path.home().resolve()) and not shared.is_relative_to(home)
    if not audio.is_file() or shared == shared.parent or enters_home or HOMES & {shared.name, *way.parts[:-1]}:
        return None
    return quote(way.as_posix())


def _embedded(clip: Clip) -> str:
    encoded = io.BytesIO()
    soundfile.write(encoded, read_audio(clip)[: EMBEDDED_SECONDS * SAMPLE_RATE].clip(-1, 1), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
