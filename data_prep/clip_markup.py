"""Take the markup out of a corpus's transcripts, and list it."""

import re
from collections import Counter
from dataclasses import replace

from data_prep.clip_tags import TAGS, has_tags
from data_prep.clips import Clip, Omission
from data_prep.markup import Markup
from data_prep.reading import Reading
from data_prep.tags import CLOSING_TAG

LISTED_REMARKS = 15


def without_markup(clips: list[Clip], reading: Reading, markup: Markup) -> list[Clip]:
    """A clip is left out if it has no words, or lacks some: it would teach a model to pass over speech."""
    marked = {clips[row].text for row in markup.rows_to_clean([clip.text for clip in clips])}
    if not marked:
        return clips
    markup = replace(markup, languages={label for text in marked for label in CLOSING_TAG.findall(text)})
    kept, remarks = [], Counter[str]()
    for clip in clips:
        cleaned = markup.clean(clip.text) if clip.text in marked else None
        if not cleaned or cleaned.words == clip.text.split():
            kept.append(clip)
            continue
        remarks.update(cleaned.remarks)
        if cleaned.gap or not cleaned.has_words:
            reading.left_out.append(Omission(clip.origin, clip.id, cleaned.gap or "no words", clip.text))
            continue
        labels = clip.groups[TAGS].split() if has_tags(clip) else []
        tags = {TAGS: " ".join(labels[place] for place in cleaned.places)} if labels else {}
        kept.append(replace(clip, text=cleaned.text, groups=clip.groups | tags))
    note_remarks(remarks, markup, reading)
    return kept


def note_remarks(remarks: Counter[str], markup: Markup, reading: Reading) -> None:
    if remarks:
        reading.note(f"Markup, which is neither taught nor scored: {list_remarks(remarks, markup)}")


def list_remarks(remarks: Counter[str], markup: Markup) -> str:
    """The commonest first. Those that differ only in their numbers, such as the lengths of pauses, are one."""
    kinds = Counter[str]()
    for remark, count in remarks.items():
        kinds[re.sub(r"\d+(?:[.,:]\d+)*", "N", remark)] += count
    listed = ", ".join(f"{remark} ×{count:,}" for remark, count in kinds.most_common(LISTED_REMARKS))
    more = f" and {len(kinds) - LISTED_REMARKS:,} more" * (len(kinds) > LISTED_REMARKS)
    hint = " If brackets hold words that were spoken, name their kind with --spoken_brackets."
    # A reader that knows its corpus's brackets has nothing to ask.
    may_be_speech = markup.only_short and any(remark[0] in "[(" for remark in kinds)
    return f"{listed}{more}.{hint * may_be_speech}"
