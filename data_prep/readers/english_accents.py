"""The Hub's 23 accents of English, drawn from VCTK, EdAcc and VoxPopuli."""

import re
from dataclasses import replace

from data_prep.clips import Clip, Omission
from data_prep.readers.huggingface import HubCorpus, read_hub
from data_prep.reading import Reading

HUB_NAME = "westbrook/English_Accent_DataSet"
# EdAcc's <overlap> and <laugh>, and what it writes for a stretch that nobody transcribed.
MARKUP = re.compile(r"<[^<>]*>|IGNORE_TIME_SEGMENT_IN_SCORING", re.IGNORECASE)
SAME_ACCENTS = {"British": "English"}


def read_english_accents(reading: Reading, option: str) -> list[Clip]:
    clips = []
    for clip in read_hub(HubCorpus(HUB_NAME), reading, option):
        text, accent = " ".join(MARKUP.sub(" ", clip.text).split()), clip.groups["accent"]
        if any(map(str.isalnum, text)):
            clips.append(replace(clip, text=text, groups={**clip.groups, "accent": SAME_ACCENTS.get(accent, accent)}))
        else:
            reading.left_out.append(Omission(clip.origin, clip.id, "no words"))
    return clips
