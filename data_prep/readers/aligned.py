"""Long recordings with time-aligned transcripts."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from data_prep.audio import choose_recording
from data_prep.audio_paths import find_audio
from data_prep.clips import Clip, Omission
from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.files import MAX_TEXT_BYTES, files_under, printable
from data_prep.readers.annotations import Annotations, Tier, parse_subtitles
from data_prep.readers.elan import parse_elan
from data_prep.readers.praat import parse_textgrid
from data_prep.reading import Reading

# The richest first: it is the one that is read where a recording has several.
PARSERS = {".eaf": parse_elan, ".textgrid": parse_textgrid, ".vtt": parse_subtitles, ".srt": parse_subtitles}
BY_TYPE = "type:"
SHOWN_TIERS = 8


def read_aligned(files: list[Path], root: Path, reading: Reading) -> list[Clip]:
    chosen: dict[Path, Path] = {}
    for file in sorted(files, key=lambda file: list(PARSERS).index(file.suffix.lower())):
        if (first := chosen.setdefault(file.with_suffix(""), file)) != file:
            reading.left_out.append(
                Omission(str(file), file.stem, "second transcript", f"{first.name} is read instead.")
            )
    audio_by_stem = defaultdict(list)
    for wav in files_under(root):
        if wav.suffix.lower() not in PARSERS:
            audio_by_stem[_folded(wav.stem)].append(wav)
    stems = Counter(_folded(stem.name) for stem in chosen)
    subtitled: dict[Path, Path] = {}
    clips: list[Clip] = []
    read: list[Tier] = []
    for stem, file in sorted(chosen.items()):
        if not (annotations := _parse(file, reading)):
            continue
        recording = printable(stem.relative_to(root).as_posix())
        # Where transcripts share a name, a recording in another folder may be another's.
        beside = stems[_folded(stem.name)] > 1
        if not (media := _linked(file, annotations) or _namesake(file, annotations, audio_by_stem, beside)):
            reading.fault(str(file), recording, "missing audio", f"Put its recording beside it, as {file.stem}.wav.")
        elif PARSERS[file.suffix.lower()] is parse_subtitles and subtitled.setdefault(media[0], file) != file:
            fix = f"{subtitled[media[0]].name} is for the same recording. Keep only the language that is spoken."
            reading.fault(str(file), recording, "second transcript", fix)
        else:
            for tier in _chosen_tiers(file, annotations, reading):
                clips += _clips(file, recording, tier, *media, reading)
                read.append(replace(tier, spans=[]))
    _describe(read, reading)
    return clips


def _parse(file: Path, reading: Reading) -> Annotations | None:
    try:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InputError("it is larger than the limit of 2 GB")
        return PARSERS[file.suffix.lower()](file)
    except Exception as error:  # the parsers' errors share no base class
        cause = str(error).rstrip(".")
        fix = f"{cause[:1].upper()}{cause[1:]}. Correct it and save it again."
        reading.fault(str(file), file.stem, "unreadable transcript", fix)
        return None


def _linked(file: Path, annotations: Annotations) -> tuple[Path, float] | None:
    links = ((find_audio(str(file.parent), link), offset) for link, offset in annotations.media.items())
    return next(((wav, offset) for wav, offset in links if wav.is_file()), None)


def _namesake(
    file: Path, annotations: Annotations, audio: Mapping[str, list[Path]], only_beside: bool
) -> tuple[Path, float] | None:
    """The recording of the same name: beside the transcript, or else in just one other folder."""
    stems = _folded(file.stem), _folded(Path(file.stem).stem)  # talk.en.srt goes with talk.wav
    offsets = {_folded(PurePosixPath(link).stem): offset for link, offset in reversed(annotations.media.items())}
    for stem in stems:
        by_folder = defaultdict(list)
        for wav in audio.get(stem, []):
            by_folder[wav.parent].append(wav)
        best = choose_recording(by_folder.pop(file.parent, []))
        found = [best] if best else [] if only_beside else list(filter(None, map(choose_recording, by_folder.values())))
        if len(found) == 1:
            return found[0], offsets.get(stem, 0.0)
    return None


def _chosen_tiers(file: Path, annotations: Annotations, reading: Reading) -> Sequence[Tier]:
    choices = [choice.partition("=") for choice in reading.options.tiers]
    shown = [f"{_titled(tier)} ({tier.spans[0][2][:30]}…)" for tier in annotations.tiers]
    if not choices and not annotations.speech and annotations.tiers:
        by_type = f", or by their type with --tiers {BY_TYPE}NAME" * any(tier.type for tier in annotations.tiers)
        question = f"Which hold the speech? Name them with --tiers NAME,NAME{by_type}."
        raise InputError(f"{file} has several tiers: {'; '.join(shown)}. {question}")
    tiers = []
    for tier in annotations.tiers:
        speakers = [who for pattern, _, who in choices if _matches(tier, pattern.strip())]
        if speakers or (not choices and tier in annotations.speech):
            named = next(iter(speakers), "").replace("{file}", file.stem).replace("{tier}", tier.name)
            tiers.append(replace(tier, speaker=named or tier.speaker))
        else:
            reading.left_out.append(Omission(str(file), tier.name, "tier not chosen"))
    if not tiers:
        fix = f"Its tiers are: {'; '.join(shown)}. Check --tiers." if shown else "No tier holds any text."
        reading.fault(str(file), file.stem, "no tier to read", fix)
    return tiers


def _titled(tier: Tier) -> str:
    return f"'{tier.name}' of type '{tier.type}'" if tier.type else f"'{tier.name}'"


def _matches(tier: Tier, pattern: str) -> bool:
    by_type = [(tier.type, pattern.removeprefix(BY_TYPE))] if tier.type and pattern.startswith(BY_TYPE) else []
    return any(
        _folded(name) == _folded(wanted) or fnmatchcase(_folded(name), _folded(wanted))
        for name, wanted in [(tier.name, pattern), *by_type]
    )


def _folded(name: str) -> str:
    """A Mac may store a name's accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def _describe(tiers: list[Tier], reading: Reading) -> None:
    """What was read as speech, and whose it was taken to be."""
    speakers = defaultdict(set)
    for tier in tiers:
        speakers[tier.name].add(tier.speaker.strip())
    shown = [f"'{name}' ({_whose(names - {''})})" for name, names in islice(speakers.items(), SHOWN_TIERS)]
    if shown:
        more = f" and {len(speakers) - len(shown):,} more" * (len(speakers) > len(shown))
        reading.note(f"Tiers: {', '.join(shown)}{more}.")
    for pattern, _, _ in (choice.partition("=") for choice in reading.options.tiers):
        if tiers and not any(_matches(tier, pattern.strip()) for tier in tiers):
            reading.note(f"No tier with text matches '{pattern}' of --tiers.")


def _whose(speakers: set[str]) -> str:
    if len(speakers) == 1:
        return f"speaker '{min(speakers)}'"
    return counted(len(speakers), "speaker") if speakers else "no speaker is named"


def _clips(file: Path, recording: str, tier: Tier, wav: Path, offset: float, reading: Reading) -> Iterator[Clip]:
    for number, (start, end, text) in enumerate(tier.spans, 1):
        id, origin = f"{recording}_{tier.name}_{number:04d}", f"{file}, tier '{tier.name}', entry {number}"
        if start is None or end is None:
            reading.fault(origin, id, "unaligned text", "Give it a start and an end.")
        else:
            times, origin = (start + offset, end + offset), f"{origin} at {start:.2f} s"
            yield Clip(
                id,
                wav,
                " ".join(text.split()),
                tier.speaker.strip(),
                {"recording": recording},
                origin=origin,
                times=times,
            )
