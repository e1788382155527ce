"""A user's accepted spellings: each line of a file lists forms that count as the same."""

import re
from collections.abc import Sequence
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import read_text
from speechbrain_ext.text.normalizers import normalizer_named

Equivalents = Sequence[Sequence[str]]


def read_equivalents(path: Path) -> Equivalents:
    sets = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        forms = [form for cell in re.split(r"[,;\t|]", line) if (form := cell.strip(' "'))]
        if forms and not forms[0].startswith("#"):
            if len(forms) < 2:
                raise InputError(f"{path}, line {number}: list two or more spellings with commas between: okay, ok")
            sets.append(forms)
    return sets


def unify(texts: list[str], equivalents: Equivalents, normalizer: str) -> list[str]:
    """Write each form in normalised texts as the first of its set. Sets that share a form are one set."""
    normalize = normalizer_named(normalizer)
    standard: dict[str, str] = {}
    for written in equivalents:
        forms = [form for form in map(normalize, written) if form]
        joined = [standard[form] for form in forms if form in standard]
        members = forms + ([form for form, first in standard.items() if first in joined] if joined else [])
        standard.update(dict.fromkeys(members, (joined or forms)[0]))
    if not standard:
        return texts
    pattern = re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, sorted(standard, key=len, reverse=True)))})(?!\S)")
    return [pattern.sub(lambda match: standard[match[0]], text) for text in texts]
