"""Names of speakers and groups, which people type in several ways."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

# Only marks that close a phrase. Others tell names apart, as in "65+", "A-", "north?" and "Ka'".
CLOSING_MARKS = ".,;:。、،؛۔।።፣ "
SHOWN_NAMES = 3


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, Unicode form, spacing or closing punctuation."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    visible = "".join(char for char in folded if unicodedata.category(char) != "Cf")
    spaced = " ".join(visible.split())
    return spaced.rstrip(CLOSING_MARKS) or spaced


def respellings(names: Iterable[str]) -> dict[str, str]:
    """For each rarer spelling of a name, its commonest one. In a tie, the first is kept."""
    commonest: dict[str, str] = {}
    return {
        name: usual
        for name, _ in Counter(names).most_common()
        if (usual := commonest.setdefault(name_key(name), name)) != name
    }


def describe_respellings(what: str, respelled: dict[str, str]) -> str:
    """`what` is "speaker" or a column's name."""
    rarer = defaultdict(list)
    for name, usual in respelled.items():
        rarer[usual].append(_shown(name, usual))
    cases = [f"{', '.join(names)} as {usual!r}" for usual, names in rarer.items()]
    more = f"; and {len(cases) - SHOWN_NAMES:,} more" * (len(cases) > SHOWN_NAMES)
    return (
        f"Spellings of one {what} are counted together: {'; '.join(cases[:SHOWN_NAMES])}{more}. "
        "If they are meant to differ, rename them."
    )


def _shown(name: str, usual: str) -> str:
    looks_alike = unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", usual)
    return f"{name!r} in another Unicode form" if looks_alike else repr(name)


def unify_names(names: Sequence[str], what: str) -> tuple[Sequence[str], list[str]]:
    """Each name in its commonest spelling, and a note for the user if that changed any."""
    if not (respelled := respellings(names)):
        return names, []
    return [respelled.get(name, name) for name in names], [describe_respellings(what, respelled)]
