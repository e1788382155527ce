"""The Hub's 23 accents of English, drawn from VCTK, EdAcc and VoxPopuli."""

from dataclasses import replace

from data_prep.clip_markup import without_markup
from data_prep.clips import Clip, Omission
from data_prep.markup import Markup
from data_prep.readers.huggingface import HubCorpus, read_hub
from data_prep.reading import Reading

HUB_NAME = "westbrook/English_Accent_DataSet"
# EdAcc writes <overlap> and <laugh>. VCTK's and VoxPopuli's brackets are those of written sentences.
MARKUP = Markup(spoken_brackets=("round", "square"), only_short=False)
SAME_ACCENTS = {"British": "English"}


def read_english_accents(reading: Reading, option: str) -> list[Clip]:
    return cleaned(read_hub(HubCorpus(HUB_NAME), reading, option), reading)


def cleaned(read: list[Clip], reading: Reading) -> list[Clip]:
    """Without markup, and with one name for each accent."""
    clips = []
    for clip in without_markup(read, reading, MARKUP):
        accent = clip.groups["accent"]
        if any(map(str.isalnum, clip.text)):
            clips.append(replace(clip, groups={**clip.groups, "accent": SAME_ACCENTS.get(accent, accent)}))
        else:
            reading.left_out.append(Omission(clip.origin, clip.id, "no words"))
    return clips
