"""From a corpus's name or path to its checked clips."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from data_prep.clip_markup import without_markup
from data_prep.clip_tags import TAGS, with_tags
from data_prep.clips import Clip, Corpus, Omission
from data_prep.counting import counted
from data_prep.errors import InputError, listing
from data_prep.layouts import FILE_SUFFIXES, LAYOUTS, read_parts, read_path
from data_prep.markup import Markup
from data_prep.names import describe_respellings, respellings
from data_prep.readers import english_accents, fleurs
from data_prep.readers.huggingface import NAMED_CORPORA, HubCorpus, read_hub
from data_prep.reading import Reading, ReadOptions
from data_prep.splits import split_name
from data_prep.validate import validate

DEMO_FOLDER = Path(__file__).parent / "demo_corpus"
DEMO_FOLDERS = {"synthetic_demo": DEMO_FOLDER, "synthetic_switching": DEMO_FOLDER.with_name("switching_corpus")}
NAMED_READERS = {
    "fleurs": (fleurs.HUB_NAME, fleurs.read_fleurs_hub),
    "english_accents": (english_accents.HUB_NAME, english_accents.read_english_accents),
}
GETTING_YECS = (
    "YECS, the Yoruba-English code-switching corpus, cannot be fetched for you: request it from the Mozilla Data "
    "Collective (licence NOODL-1.0), and unpack its WAV files and each split's CSV file into one folder."
)
# A few bad clips are left out and listed. More are a sign that something is wrong with the whole corpus.
STRAY_SHARE = 0.01
FEW_VALUES = 12
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class CorpusProblems(InputError):
    def __init__(self, source: str, problems: list[Omission]) -> None:
        self.problems = problems
        heading = f"{source} has {counted(len(problems), 'problem')}:"
        super().__init__(f"{listing(heading, problems)}\nFix them, or pass --skip_problems to leave those clips out.")


def read_corpus(
    source: str | Path | Mapping[str, str], options: ReadOptions | None = None, option: str = "--corpus"
) -> Corpus:
    """`source` may give a file for each of train, valid and test. `option` is what messages tell the user to change."""
    reading = Reading(options or ReadOptions())
    if isinstance(source, Mapping):
        parts = {Path(file).expanduser().resolve(): part for part, file in source.items()}
        if len(parts) < len(source):
            raise InputError(f"Two of {', '.join(f'--{part}_csv' for part in source)} name one file. Leave one out.")
        return check(read_parts(parts, reading), reading, ", ".join(source.values()))
    return check(read_unchecked(source, reading, option), reading, str(source))


def read_unchecked(source: str | Path, reading: Reading, option: str) -> list[Clip]:
    """A corpus's name means that corpus, whatever lies in the working folder. `./name` means the folder."""
    name, path = str(source), Path(source).expanduser()
    if name in DEMO_FOLDERS:
        return read_path(DEMO_FOLDERS[name].resolve(), reading)
    if "yecs" in path.name.lower() and not (path.is_file() or any(path.glob("*"))):
        raise InputError(f"There is no corpus at '{source}'. {GETTING_YECS} Then pass that folder as {option}.")
    if name and path.exists():
        if not isinstance(source, str) or name not in NAMED_CORPORA | NAMED_READERS:
            return read_path(path.resolve(), reading)
        note = f"'{name}' means the corpus of that name on the Hub. For the folder here, pass {option} ./{name}."
        reading.note(note)
        try:
            return _read_from_hub(name, reading, option)
        except InputError as error:
            raise InputError(f"{error} {note}") from error
    return _read_from_hub(name, reading, option)


def _read_from_hub(name: str, reading: Reading, option: str) -> list[Clip]:
    for key, (hub_name, reader) in NAMED_READERS.items():
        if name.lower() in (key, hub_name.lower()):
            return reader(reading, option)
    for key, corpus in NAMED_CORPORA.items():
        if name.lower() in (key, corpus.name.lower()):
            return read_hub(corpus, reading, option)
    path = Path(name).expanduser()
    if name.lower().endswith(FILE_SUFFIXES):
        raise InputError(f"There is no such file as '{name}'.{_nearest(path)}")
    if HUB_NAME.fullmatch(name) and not path.parent.exists():
        try:
            return read_hub(HubCorpus(name, reading.options.subset), reading, option)
        except InputError as error:
            if not isinstance(error.__cause__, FileNotFoundError | ConnectionError):
                raise
            raise InputError(f"There is no such folder as '{name}'.{_nearest(path)} {error}") from error
    names = ", ".join([*NAMED_CORPORA, *NAMED_READERS, *DEMO_FOLDERS])
    raise InputError(
        f"'{name}' does not exist.{_nearest(path)} {option} takes {LAYOUTS}; a Hub data set's name; or one of {names}."
    )


def _nearest(path: Path) -> str:
    """A sentence that suggests the path that was meant, if one is near."""
    found = Path()
    for part in path.parts:
        if not (found / part).exists():
            near = difflib.get_close_matches(part, [entry.name for entry in found.glob("*")], 1, 0.75)
            if not near:
                return ""
            part = near[0]
        found /= part
    return f" Did you mean '{found}'?" if path.parts else ""


def check(clips: list[Clip], reading: Reading, source: str) -> Corpus:
    # A reader's fault may stand for a whole recording, so only the validator's can count as a stray few.
    read_whole = not reading.problems
    clips, untranscribed = _without_untranscribed(clips, reading)
    tagged, brackets = with_tags(clips, reading), reading.options.spoken_brackets
    spoken = without_markup(tagged, reading, Markup(brackets) if brackets else reading.markup)
    sound = validate(_with_one_spelling(spoken, reading), reading)
    decodable = validate(untranscribed, reading, needs_text=False)
    if reading.problems:
        total = len(clips) - (len(tagged) - len(spoken)) + len(untranscribed)  # markup is no fault
        few = read_whole and total - len(sound) - len(decodable) <= STRAY_SHARE * total
        if not sound or not (few or reading.options.skip_problems):
            raise CorpusProblems(source, reading.problems)
        reading.note(listing("Going on without the clips that have a problem:", reading.problems, shown=10))
    if not sound:
        raise InputError(" ".join([f"{source} holds no clips with both audio and a transcript.", *reading.notes]))
    return Corpus(sound, reading.problems + reading.left_out, reading.notes, decodable, reading.digest.hexdigest())


def _with_one_spelling(clips: list[Clip], reading: Reading) -> list[Clip]:
    """Of each speaker and each group, or one person could be both trained on and tested."""
    if speakers := respellings(clip.speaker for clip in clips if clip.speaker):
        reading.note(describe_respellings("speaker", speakers))
    groups = {}
    for column in dict.fromkeys(name for clip in clips for name in clip.groups if name not in (TAGS, "split")):
        values = [value for clip in clips if (value := clip.groups.get(column))]
        is_free_text = len(set(values)) > max(FEW_VALUES, len(values) / 2)
        if not is_free_text and (respelled := respellings(values)):
            groups[column] = respelled
            reading.note(describe_respellings(column, respelled))

    def respell(clip: Clip) -> Clip:
        own = {name: groups.get(name, {}).get(value, value) for name, value in clip.groups.items()}
        speaker = speakers.get(clip.speaker, clip.speaker)
        return clip if (speaker, own) == (clip.speaker, clip.groups) else replace(clip, speaker=speaker, groups=own)

    return list(map(respell, clips)) if speakers or groups else clips


def _without_untranscribed(clips: list[Clip], reading: Reading) -> tuple[list[Clip], list[Clip]]:
    """Set aside a test part with no transcript at all. A few empty ones are faults."""
    tests = {name for name in {clip.groups.get("split", "") for clip in clips} if split_name(name) == "test"}
    blind = tests - {clip.groups.get("split") for clip in clips if clip.text.strip()}
    untranscribed = [clip for clip in clips if clip.groups.get("split") in blind] + reading.untranscribed
    if untranscribed:
        reading.note(
            f"The corpus's test part ({counted(len(untranscribed), 'clip')}) has no transcripts, "
            "so other clips are held out and scored in its place."
        )
    return [clip for clip in clips if clip.groups.get("split") not in blind], untranscribed
