"""The Corpus of Regional African American Language: its official release, and its clips' names on the Hub."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_prep.archives import unpack
from data_prep.audio import has_media_suffix
from data_prep.clip_markup import note_remarks
from data_prep.clips import Clip, Omission
from data_prep.errors import InputError
from data_prep.files import files_under, read_text
from data_prep.markup import Markup
from data_prep.reading import Reading
from data_prep.tables import read_table, unquoted

# Socioeconomic group 0 means that the speaker was not grouped.
SPEAKER = r"(?P<site>[A-Z]{3})_se(?:0|(?P<socioeconomic_group>\d))_ag(?P<age_group>\d)_(?P<gender>[fmn])_\d+"
HUB_CLIP = re.compile(rf"utt_\d+_(?P<speaker>{SPEAKER})_\d+")
TRANSCRIPT = re.compile(rf"{SPEAKER}_\d+\.txt")
ARCHIVE = re.compile(r"[A-Z]{3}_(audio_part\d+|textfiles)_.+\.tar\.gz")
METADATA = re.compile(r"[A-Z]{3}_metadata_.+\.txt")
METADATA_COLUMNS = {
    "age": "Age",
    "age_range": "Age.Group",
    "socioeconomic_class": "CORAAL.SEC.Group",
    "primary_speaker": "Primary.Spkr",
}
# Square brackets mark overlapping speech, and slashes a guess.
MARKUP = Markup(spoken_brackets=("square", "slash"), only_short=False)
LONGEST_CLIP_SECONDS, LONGEST_PAUSE_SECONDS = 20, 1


def describe_hub_clip(row: dict[str, Any]) -> dict[str, Any]:
    match = HUB_CLIP.search(row["file"])
    if match is None:
        raise InputError(f"The CORAAL clip '{row['file']}' is not named like utt_651_ROC_se0_ag2_f_04_1.")
    return {"ID": match[0], "transcription": row["label"], **match.groupdict("")}


def is_release_file(file: Path) -> bool:
    return bool(TRANSCRIPT.fullmatch(file.name) or ARCHIVE.fullmatch(file.name))


def read_release(files: list[Path], reading: Reading) -> list[Clip]:
    unpacked = [
        file for archive in files if ARCHIVE.fullmatch(archive.name) for file in files_under(unpack(archive, reading))
    ]
    named = {file.name: file for file in unpacked + files}
    audio = {file.stem: file for file in named.values() if has_media_suffix(file)}
    metadata = {key: row for name, file in named.items() if METADATA.fullmatch(name) for key, row in _metadata(file)}
    clips, remarks = [], Counter[str]()
    for name, file in sorted(named.items()):
        if not TRANSCRIPT.fullmatch(name):
            continue
        if file.stem not in audio:
            reading.fault(
                str(file), file.stem, "missing audio", f"Add {file.stem}.wav, or the audio archive that holds it."
            )
            continue
        for clip in read_transcript(file, audio[file.stem], reading, remarks):
            known = metadata.get((clip.speaker, file.stem)) or metadata.get((clip.speaker, ""), {})
            clips.append(replace(clip, groups=clip.groups | known))
    note_remarks(remarks, MARKUP, reading)
    return clips


def _metadata(file: Path) -> Iterator[tuple[tuple[str, str], dict[str, str]]]:
    """Each row under its speaker and file, and under its speaker alone."""
    table = read_table(file, ["CORAAL.Spkr"])
    speakers, files = (table.columns[table.require([name], name)] for name in ("CORAAL.Spkr", "CORAAL.File"))
    for row, (speaker, recording) in enumerate(zip(speakers, files, strict=True)):
        traits = {
            name: table.columns[column][row] for name, column in METADATA_COLUMNS.items() if column in table.columns
        }
        yield from (((speaker, recording), traits), ((speaker, ""), traits))


def read_transcript(file: Path, wav: Path, reading: Reading, remarks: Counter[str]) -> list[Clip]:
    """A speaker's lines are merged up to a long pause, another voice, or a line that is left out."""
    clips: list[Clip] = []
    joinable = False
    for origin, id, speaker, content, times in _lines(file, reading):
        cleaned = MARKUP.clean(content)
        remarks.update(cleaned.remarks)
        if not (cleaned.has_words or cleaned.gap):
            continue
        traits = re.fullmatch(SPEAKER, speaker)
        text, reason = cleaned.text, cleaned.gap
        if not traits or reason:
            outsider = "interviewer" if "_int_" in speaker.lower() else "not a CORAAL speaker"
            reading.left_out.append(Omission(origin, id, reason if traits and reason else outsider))
        elif joinable and (merged := _merged(clips[-1], speaker, text, times)):
            clips[-1] = merged
        else:
            clips.append(Clip(id, wav, text, speaker, traits.groupdict(""), origin=origin, times=times))
        joinable = bool(traits and not reason)
    return clips


def _merged(clip: Clip, speaker: str, text: str, times: tuple[float, float]) -> Clip | None:
    assert clip.times
    near = times[0] - clip.times[1] <= LONGEST_PAUSE_SECONDS and times[1] - clip.times[0] <= LONGEST_CLIP_SECONDS
    if speaker != clip.speaker or not near:
        return None
    return replace(clip, text=f"{clip.text} {text}", times=(clip.times[0], max(clip.times[1], times[1])))


def _lines(file: Path, reading: Reading) -> Iterator[tuple[str, str, str, str, tuple[float, float]]]:
    for number, line in enumerate(read_text(file).split("\n"), 1):
        # The release quotes nothing, so only a line whose number is quoted was saved with quotes.
        cells = [(unquoted(cell) if line.startswith('"') else cell).strip() for cell in line.strip().split("\t")]
        if any(cells) and cells[0].lower() != "line":
            origin = f"{file}, line {number}"
            try:
                index, speaker, start, content, end = cells[:5]
                times = float(start), float(end)
            except ValueError:
                reading.fault(
                    origin, "", "unreadable line", "Write Line, Spkr, StTime, Content and EnTime with tabs between."
                )
                continue
            yield origin, f"{file.stem}_{index}", speaker, content, times
