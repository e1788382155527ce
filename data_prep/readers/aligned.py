"""Long recordings with time-aligned transcripts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from data_prep.audio import AUDIO_SUFFIXES
from data_prep.audio_paths import find_audio
from data_prep.clips import Clip, Omission
from data_prep.errors import InputError
from data_prep.files import MAX_TEXT_BYTES, files_under
from data_prep.readers.annotations import Annotations, Tier, parse_elan, parse_subtitles, parse_textgrid
from data_prep.reading import Reading

# The richest first: it is the one that is read where a recording has several.
PARSERS = {".eaf": parse_elan, ".textgrid": parse_textgrid, ".vtt": parse_subtitles, ".srt": parse_subtitles}


def read_aligned(files: list[Path], root: Path, reading: Reading) -> list[Clip]:
    chosen: dict[Path, Path] = {}
    for file in sorted(files, key=lambda file: list(PARSERS).index(file.suffix.lower())):
        if (first := chosen.setdefault(file.with_suffix(""), file)) != file:
            reading.left_out.append(
                Omission(str(file), file.stem, "second transcript", f"{first.name} is read instead.")
            )
    audio_by_stem = defaultdict(list)
    for wav in files_under(root):
        if wav.suffix.lower() in AUDIO_SUFFIXES:
            audio_by_stem[wav.stem.casefold()].append(wav)
    stems = Counter(stem.name.casefold() for stem in chosen)
    subtitled: dict[Path, Path] = {}
    clips: list[Clip] = []
    for stem, file in sorted(chosen.items()):
        if not (annotations := _parse(file, reading)):
            continue
        recording = stem.relative_to(root).as_posix()
        # Where transcripts share a name, a recording in another folder may be another's.
        beside = stems[stem.name.casefold()] > 1
        if not (media := _linked(file, annotations) or _namesake(file, audio_by_stem, beside)):
            reading.fault(str(file), recording, "missing audio", f"Put its recording beside it, as {file.stem}.wav.")
        elif PARSERS[file.suffix.lower()] is parse_subtitles and subtitled.setdefault(media[0], file) != file:
            fix = f"{subtitled[media[0]].name} is for the same recording. Keep only the language that is spoken."
            reading.fault(str(file), recording, "second transcript", fix)
        else:
            for tier in _chosen_tiers(file, annotations, reading):
                clips += _clips(file, recording, tier, *media, reading)
    return clips


def _parse(file: Path, reading: Reading) -> Annotations | None:
    try:
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise InputError("it is larger than the limit of 2 GB")
        return PARSERS[file.suffix.lower()](file)
    except Exception as error:  # pympi raises Exception itself
        reading.fault(
            str(file), file.stem, "unreadable transcript", f"{str(error).rstrip('.')}. Correct it and save it again."
        )
        return None


def _linked(file: Path, annotations: Annotations) -> tuple[Path, float] | None:
    links = ((find_audio(str(file.parent), link), offset) for link, offset in annotations.media.items())
    return next(((wav, offset) for wav, offset in links if wav.is_file()), None)


def _namesake(file: Path, audio: Mapping[str, list[Path]], only_beside: bool) -> tuple[Path, float] | None:
    """The recording of the same name: beside the transcript, or else in just one other folder."""
    stems = file.stem.casefold(), Path(file.stem).stem.casefold()  # talk.en.srt goes with talk.wav
    for stem in stems:
        named = audio.get(stem, [])
        named = [wav for wav in named if wav.parent == file.parent] or ([] if only_beside else named)
        if len({wav.parent for wav in named}) == 1:
            return min(named, key=lambda wav: AUDIO_SUFFIXES.index(wav.suffix.lower())), 0.0
    return None


def _chosen_tiers(file: Path, annotations: Annotations, reading: Reading) -> Sequence[Tier]:
    choices = [choice.partition("=") for choice in reading.options.tiers]
    shown = "; ".join(f"'{tier.name}' ({tier.spans[0][2][:30]}…)" for tier in annotations.tiers) or "none with text"
    if not choices and not annotations.all_speech and annotations.tiers:
        raise InputError(f"{file} has several tiers: {shown}. Name those that hold the speech with --tiers NAME,NAME.")
    tiers = []
    for tier in annotations.tiers:
        speakers = [
            who for name, _, who in choices if name == tier.name or fnmatchcase(tier.name.lower(), name.lower())
        ]
        if speakers or not choices:
            named = next(iter(speakers), "").replace("{file}", file.stem).replace("{tier}", tier.name)
            tiers.append(Tier(tier.name, tier.spans, named or tier.speaker))
        else:
            reading.left_out.append(Omission(str(file), tier.name, "tier not chosen"))
    if not tiers:
        reading.fault(str(file), file.stem, "no tier to read", f"Its tiers are: {shown}. Check --tiers.")
    return tiers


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
