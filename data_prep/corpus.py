"""From a corpus's name or path to its checked clips."""

import re
from pathlib import Path

from data_prep.clips import Clip, Corpus, Omission
from data_prep.counting import counted
from data_prep.errors import InputError, listing
from data_prep.layouts import LAYOUTS, read_path
from data_prep.readers.huggingface import NAMED_CORPORA, HubCorpus, read_hub
from data_prep.reading import Reading, ReadOptions
from data_prep.validate import validate

DEMO_FOLDER = Path(__file__).parent / "demo_corpus"
# A few bad clips are left out and listed. More are a sign that something is wrong with the whole corpus.
STRAY_SHARE = 0.01
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class CorpusProblems(InputError):
    def __init__(self, source: str, problems: list[Omission]) -> None:
        self.problems = problems
        heading = f"{source} has {counted(len(problems), 'problem')}:"
        super().__init__(f"{listing(heading, problems)}\nFix them, or pass --skip_problems to leave those clips out.")


def read_corpus(source: str | Path, options: ReadOptions | None = None, option: str = "--corpus") -> Corpus:
    """`option` is what messages tell the user to change."""
    reading = Reading(options or ReadOptions())
    return check(read_unchecked(str(source), reading, option), reading, str(source))


def read_unchecked(source: str, reading: Reading, option: str) -> list[Clip]:
    path = DEMO_FOLDER if source == "synthetic_demo" else Path(source).expanduser()
    named = next(
        (corpus for key, corpus in NAMED_CORPORA.items() if source.lower() in (key, corpus.name.lower())), None
    )
    if source and path.exists():
        return read_path(path.resolve(), reading)
    if named or (HUB_NAME.fullmatch(source) and not path.parent.exists()):
        return read_hub(named or HubCorpus(source, reading.options.subset), reading, option)
    names = ", ".join([*NAMED_CORPORA, "synthetic_demo"])
    raise InputError(f"'{source}' does not exist. {option} takes {LAYOUTS}; a Hub data set's name; or one of {names}.")


def check(clips: list[Clip], reading: Reading, source: str) -> Corpus:
    # A reader's fault may stand for a whole recording, so only the validator's can count as a stray few.
    read_whole = not reading.problems
    sound = validate(clips, reading)
    if reading.problems:
        few = read_whole and len(clips) - len(sound) <= STRAY_SHARE * len(clips)
        if not sound or not (few or reading.options.skip_problems):
            raise CorpusProblems(source, reading.problems)
        reading.note(listing("Going on without the clips that have a problem:", reading.problems, shown=10))
    if not sound:
        raise InputError(f"{source} holds no clips with both audio and a transcript.")
    return Corpus(sound, reading.problems + reading.left_out, reading.notes)
