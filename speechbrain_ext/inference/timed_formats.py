"""One transcript as SRT, WebVTT, a Praat TextGrid or an ELAN file."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

from data_prep.files import printable
from data_prep.readers.annotations import GAPS_TIER
from speechbrain_ext.inference.gaps import gap_label
from speechbrain_ext.inference.phrases import one_line, phrases_of
from speechbrain_ext.text.transcript import Transcript, Word

READING_SECONDS = 1.0
Span = tuple[float, float, str]


def as_subtitles(transcript: Transcript, format: str) -> str:
    """`format` is srt or vtt. A brief cue stays up for a second, where the next one leaves room."""
    import webvtt

    cues = [(phrase.start, phrase.end, phrase.lines()) for phrase in phrases_of(transcript)]
    cues = sorted(cues + [(start, end, [label]) for start, end, label in _gaps(transcript)])
    limits = [*(start for start, *_ in cues[1:]), transcript.end]
    captions = [
        webvtt.Caption(start, max(end, min(start + READING_SECONDS, limit)), list(map(webvtt.escape, lines)))
        for (start, end, lines), limit in zip(cues, limits, strict=False)
    ]
    return webvtt.WebVTT(captions=captions).to_string(format)


def as_textgrid(transcript: Transcript) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    end, tiers = _tiers(transcript)
    whole = {"xmin": 0, "xmax": end}
    listed = [{"class": "IntervalTier", "name": name, "entries": spans, **whole} for name, spans in tiers.items()]
    return getTextgridAsStr({**whole, "tiers": listed}, "long_textgrid", includeBlankSpaces=True)


def as_elan(transcript: Transcript, audio: Path, folder: Path) -> str:
    """The audio is linked by its full path and from `folder`, so the two can move together.

    ELAN does not decode its links, so they are plain paths and not percent-encoded.
    """
    from pympi.Elan import Eaf, to_adocument

    eaf, audio = Eaf(author="ManyVoices"), audio.resolve()
    eaf.remove_tier("default")
    links = "file:///" + audio.as_posix().lstrip("/"), "./" + Path(os.path.relpath(audio, folder.resolve())).as_posix()
    eaf.add_linked_file(
        *(one_line(printable(link)) for link in links), Eaf.MIMES.get(audio.suffix.lower()[1:], "audio/*")
    )
    for name, spans in _tiers(transcript)[1].items():
        eaf.add_tier(name)
        for start, end, text in spans:
            eaf.add_annotation(name, round(start * 1000), round(end * 1000), text)
    eaf.properties = [("lastUsedAnnotationId", eaf.maxaid)]  # ELAN numbers new annotations from here
    return ElementTree.tostring(to_adocument(eaf), "UTF-8", xml_declaration=True).decode()


def _tiers(transcript: Transcript) -> tuple[float, dict[str, list[Span]]]:
    """Where the tiers end, and each one's spans."""
    phrases = phrases_of(transcript)
    words = [word for phrase in phrases for word in phrase.words]
    gaps = list(_gaps(transcript))
    end = max(transcript.end, words[-1].end if words else 0.001, *(end for _, end, _ in gaps))
    tiers = {
        "phrases": [(phrase.start, phrase.end, phrase.text) for phrase in phrases],
        "words": [(word.start, word.end, word.text) for word in words],
        "confidence": [(word.start, word.end, f"{word.confidence:.2f}") for word in words],
    }
    if transcript.tagged is not None or any(word.language for word in words):
        tiers["language"] = [span for phrase in phrases for span in _languages(list(phrase.words))]
    if transcript.accent:
        tiers["accent"] = [(0, end, one_line(transcript.accent))]
    if gaps:
        tiers[GAPS_TIER] = gaps
    return end, tiers


def _gaps(transcript: Transcript) -> Iterator[Span]:
    """In whole milliseconds, apart and with some length, as Praat and ELAN want them."""
    edge = 0.0
    for gap in transcript.gaps:
        if (start := max(edge, round(gap.start, 3))) < round(gap.end, 3):
            yield start, (edge := round(gap.end, 3)), gap_label(gap)


def _languages(words: list[Word]) -> Iterator[Span]:
    for language, group in groupby(words, lambda word: word.language):
        if language:
            run = list(group)
            yield run[0].start, run[-1].end, language
