"""ELAN's annotation files, as its schema has them: tiers depend on each other to any depth."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from data_prep.errors import InputError
from data_prep.readers.annotations import GAPS_TIER, Annotations, Span, Tier

SUBDIVISIONS = ("Time_Subdivision", "Symbolic_Subdivision", "Included_In")
# In FLEx's exports, these stand for no participant, and start the names of tiers about the whole text.
FLEX_NOBODY, FLEX_TITLES = "***", "interlinear-text"
FILE_URL = re.compile(r"^file:(?://)?(?:/(?=[A-Za-z]:))?")
SHARE_OF_WORDS = 0.8


class _Place(NamedTuple):
    start: float | None
    end: float | None
    anchor: str
    """The annotation that these times belong to. All that share it make one span."""
    order: tuple[int, ...]


def parse_elan(path: Path) -> Annotations:
    try:
        document = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"it is not well-formed XML ({error})") from error
    if document.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"it holds <{document.tag}>, and an ELAN file <ANNOTATION_DOCUMENT>")
    for header in document.iterfind("HEADER"):
        if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise InputError(f"its times are marked as {unit}, and only milliseconds are read")
    places, tree, tiers = _places(document), _TierTree(document), []
    for name, element in tree.elements.items():
        if spans := _spans(element, places):
            tiers.append(Tier(name, spans, tree.speaker(name), element.get("LINGUISTIC_TYPE_REF", "")))
    return Annotations(tiers, _speech(tiers, tree), _media(document))


def _id(annotation: Element) -> str:
    return annotation.get("ANNOTATION_ID", "")


def _places(document: Element) -> dict[str, _Place]:
    """By id. A reference annotation has the times of the aligned one that it leads up to."""
    slots = {
        slot.get("TIME_SLOT_ID", ""): float(value) / 1000
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    places: dict[str, _Place] = {}
    children = defaultdict(list)
    for tier in document.iterfind("TIER"):
        places.update(_aligned(tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION"), slots))
        for rank, annotation in enumerate(_in_sequence(tier.findall("ANNOTATION/REF_ANNOTATION"))):
            children[annotation.get("ANNOTATION_REF")].append((_id(annotation), rank))
    parents = list(places)
    while parents:
        parent = parents.pop()
        for child, rank in children.pop(parent, ()):
            places[child] = places[parent]._replace(order=(*places[parent].order, rank))
            parents.append(child)
    return places


def _aligned(annotations: list[Element], slots: dict[str, float]) -> Iterator[tuple[str, _Place]]:
    """The words of a subdivision may meet at slots that have no time. Such a run is timed as a whole."""
    bounds = {_id(entry): (entry.get("TIME_SLOT_REF1", ""), entry.get("TIME_SLOT_REF2", "")) for entry in annotations}
    loose_ends = {end for _, end in bounds.values() if end not in slots}
    starting = {start: id for id, (start, _) in bounds.items() if start in loose_ends}
    for first, (start, end) in bounds.items():
        if start not in loose_ends:
            run = [first]
            while end in starting:
                run.append(starting.pop(end))
                end = bounds[run[-1]][1]
            yield from ((id, _Place(slots.get(start), slots.get(end), first, (rank,))) for rank, id in enumerate(run))


def _in_sequence(annotations: list[Element]) -> list[Element]:
    """Each part of a subdivision names the one before it, wherever it stands in the file."""
    following = {entry.get("PREVIOUS_ANNOTATION"): entry for entry in annotations}
    ids, ordered = set(map(_id, annotations)), []
    for entry in annotations:
        if entry.get("PREVIOUS_ANNOTATION") not in ids:
            ordered.append(entry)
            while (after := following.pop(_id(ordered[-1]), None)) is not None:
                ordered.append(after)
    return list(dict.fromkeys([*ordered, *annotations]))


def _spans(tier: Element, places: dict[str, _Place]) -> list[Span]:
    """An annotation that leads to no times keeps none, and is a fault only if its tier is read."""
    parts = defaultdict(list)
    for annotation in tier.iterfind("ANNOTATION/*"):
        if text := annotation.findtext("ANNOTATION_VALUE", "").strip():
            place = places.get(_id(annotation)) or _Place(None, None, _id(annotation), ())
            parts[place.start, place.end, place.anchor].append((place.order, text))
    return [(start, end, " ".join(text for _, text in sorted(texts))) for (start, end, _), texts in parts.items()]


class _TierTree:
    def __init__(self, document: Element) -> None:
        self.elements = {tier.get("TIER_ID", ""): tier for tier in document.iterfind("TIER")}
        types = document.iterfind("LINGUISTIC_TYPE")
        self.subdividing = {kind.get("LINGUISTIC_TYPE_ID") for kind in types if kind.get("CONSTRAINTS") in SUBDIVISIONS}

    def lineage(self, name: str) -> list[str]:
        """The tier, its parent, and so on up."""
        names = [name]
        while (parent := self.elements[names[-1]].get("PARENT_REF", "")) in self.elements and parent not in names:
            names.append(parent)
        return names

    def speaker(self, name: str) -> str:
        named = (self.elements[tier].get("PARTICIPANT", "").strip() for tier in self.lineage(name))
        return next((speaker for speaker in named if speaker not in ("", FLEX_NOBODY)), "")

    def depth(self, name: str) -> int:
        """How many subdivisions lie between the top and this tier. A phrase's translation is as deep as the phrase."""
        return sum(self.elements[tier].get("LINGUISTIC_TYPE_REF") in self.subdividing for tier in self.lineage(name))


def _speech(tiers: list[Tier], tree: _TierTree) -> list[Tier]:
    """One tier for each participant: the only one in its family, or the only one that is divided into its words."""
    families = defaultdict(list)
    for tier in tiers:
        if tier.name != GAPS_TIER and not tier.name.startswith(FLEX_TITLES):
            families[tree.lineage(tier.name)[-1]].append(tier)
    speech = []
    for family in families.values():
        top = min(tree.depth(tier.name) for tier in family)
        phrases = [tier for tier in family if tree.depth(tier.name) == top]
        words = [tier for tier in family if tree.depth(tier.name) == top + 1]
        spoken = [tier for tier in phrases if len(family) == 1 or any(_is_made_of(tier, part) for part in words)]
        if len(spoken) != 1:
            return []
        speech += spoken
    return speech if len(speech) == 1 or len({tier.speaker for tier in speech} - {""}) == len(speech) else []


def _is_made_of(phrases: Tier, words: Tier) -> bool:
    whole, parts = (Counter(re.findall(r"\w+", " ".join(s[2] for s in t.spans).casefold())) for t in (phrases, words))
    return (whole & parts).total() > SHARE_OF_WORDS * parts.total() and any(map(str.isalpha, "".join(whole & parts)))


def _media(document: Element) -> dict[str, float]:
    """ELAN writes its links plainly, and other programs escape them as in a URL."""
    links = document.findall("HEADER/MEDIA_DESCRIPTOR")
    media: dict[str, float] = {}
    for link in sorted(links, key=lambda link: not link.get("MIME_TYPE", "").startswith("audio")):
        for url in filter(None, (link.get("RELATIVE_MEDIA_URL"), link.get("MEDIA_URL"))):
            for path in (FILE_URL.sub("", url), unquote(FILE_URL.sub("", url))):
                for form in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
                    media.setdefault(form, float(link.get("TIME_ORIGIN") or 0) / 1000)
    return media
