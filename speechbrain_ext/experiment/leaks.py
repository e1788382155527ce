"""What a model has learned from. It carries that with it, so that it is never tested on it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from data_prep.clips import Clip
from data_prep.files import read_json, write_text
from data_prep.splits import MIN_SPEAKERS, count_speakers
from data_prep.tables import read_table
from data_prep.validate import content_sample
from speechbrain_ext.storage.folder import SavedModel, find_tuned_model
from speechbrain_ext.storage.integrity import LEARNED_FROM
from speechbrain_ext.text.normalizers import normalize_all

STARTING_POINTS = ("base_model", "start_from", "llm", "rescorer", "language_model")
"""The settings that may name a tuned model, or a part of one, that a new model is built on."""


@dataclass(frozen=True)
class Learned:
    """Short hashes. A clip is known by its audio under any name, or by its speaker, name, length and text."""

    audio: set[str] = field(default_factory=set)
    clips: set[str] = field(default_factory=set)
    speakers: set[str] = field(default_factory=set)
    sentences: set[str] = field(default_factory=set)

    @classmethod
    def of_clips(cls, clips: Sequence[Clip], by_speaker: bool) -> Learned:
        """Without `by_speaker`, the corpus's own test part has the same speakers, and must stay usable."""
        return cls({*_audio(clips)}, {*map(_name, clips)}, _speakers(clips if by_speaker else ()), {*_sentences(clips)})

    @classmethod
    def of_models(cls, sources: Iterable[str | None]) -> tuple[Learned, list[str]]:
        """With a note for each tuned model that cannot tell."""
        learned, notes = cls(), []
        for model in filter(None, map(find_tuned_model, sources)):
            file = model.folder / LEARNED_FROM
            own = (
                cls(**{kind: set(found) for kind, found in read_json(file).items()})
                if file.exists()
                else _of_older(model)
            )
            learned |= own
            if not own:
                notes.append(f"{model.name} does not record what it learned from, so it may know some test clips.")
        return learned, notes

    def __or__(self, other: Learned) -> Learned:
        return Learned(*map(set.union, vars(self).values(), vars(other).values(), strict=False))

    def __bool__(self) -> bool:
        return bool(self.audio or self.clips)

    def save(self, folder: Path) -> None:
        write_text(folder / LEARNED_FROM, json.dumps({kind: sorted(found) for kind, found in vars(self).items()}))

    def known(self, clips: Sequence[Clip], by_speaker: bool, by_speaker_name: bool = True) -> set[str]:
        """The ids of the clips that it has learned, and of all other clips by their speakers."""
        if not self:
            return set()
        pairs = zip(clips, _audio(clips), strict=True)
        same = [c for c, audio in pairs if audio in self.audio or self.clips & {_name(c), _name(c, speaker=False)}]
        speakers = _speakers(same if count_speakers(clips) >= MIN_SPEAKERS else ())
        speakers |= self.speakers if by_speaker_name else set()
        return {clip.id for clip in same} | {clip.id for clip in clips if by_speaker and _speakers([clip]) & speakers}

    def knows_sentences(self, clips: Sequence[Clip]) -> list[bool]:
        return (
            [sentence in self.sentences for sentence in _sentences(clips)] if self.sentences else [False] * len(clips)
        )


def _of_older(model: SavedModel) -> Learned:
    """Before 0.4.0, only an accent model knew its clips. Another's manifests may lie beside it."""
    manifests, clips = model.folder.with_name("manifests"), []
    for file in manifests.glob("fold1/*.csv" if (manifests / "fold2").exists() else "fold1/train.csv"):
        columns = read_table(file, ["wav"]).columns
        rows = zip(*(columns[name] for name in ("wav", "wrd", "spk_id", "duration")), strict=True)
        clips += [Clip("", Path(wav), text, speaker, duration=float(seconds)) for wav, text, speaker, seconds in rows]
    own = read_json(model.folder / "accents.json").get("clips", ()) if model.family == "adaln" else ()
    speakers = _speakers(clips if count_speakers(clips) >= MIN_SPEAKERS else ())
    return Learned(set(), {*own, *map(_name, clips)}, speakers, {*_sentences(clips)})


def _audio(clips: Sequence[Clip]) -> list[str]:
    content = cache(content_sample)
    return [_hashed(f"{content(clip.wav)} {clip.segment}") for clip in clips]


def _name(clip: Clip, speaker: bool = True) -> str:
    """Speakers often read the same prompts into files of the same names. Older accent models left the speaker out."""
    return _hashed(f"{clip.speaker}/" * speaker + f"{clip.wav.name} {clip.duration:.1f} {clip.text}")


def _speakers(clips: Iterable[Clip]) -> set[str]:
    return {_hashed(speaker.casefold()) for speaker in {clip.speaker for clip in clips} - {""}}


def _sentences(clips: Sequence[Clip]) -> list[str]:
    return list(map(_hashed, normalize_all("basic", [clip.text for clip in clips])))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]
