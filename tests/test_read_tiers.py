"""ELAN's tiers at any depth, and each form of TextGrid."""

import struct
import unicodedata

import pytest
from conftest import problems, read, write_files, write_noise

from data_prep.corpus import read_corpus
from data_prep.errors import InputError

TYPES = {"phrase": "", "timed": "Time_Subdivision", "inside": "Included_In"}
TYPES |= {"part": "Symbolic_Subdivision", "note": "Symbolic_Association"}
SLOTS = {"t1": 1000, "t2": 2000, "t3": 3000, "loose": None}


def aligned(id, start, end, text):
    return "ALIGNABLE_ANNOTATION", f'ANNOTATION_ID="{id}" TIME_SLOT_REF1="{start}" TIME_SLOT_REF2="{end}"', text


def ref(id, parent, text, after=None):
    previous = f' PREVIOUS_ANNOTATION="{after}"' if after else ""
    return "REF_ANNOTATION", f'ANNOTATION_ID="{id}" ANNOTATION_REF="{parent}"{previous}', text


def tier(name, type, parent, *annotations, who=""):
    entries = "".join(
        f"<ANNOTATION><{tag} {links}><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{tag}></ANNOTATION>"
        for tag, links, text in annotations
    )
    under = f' PARENT_REF="{parent}"' if parent else ""
    return f'<TIER TIER_ID="{name}" LINGUISTIC_TYPE_REF="{type}" PARTICIPANT="{who}"{under}>{entries}</TIER>'


@pytest.fixture
def elan(tmp_path):
    """With no schema location."""

    def write(*tiers, link="a.wav", audio="a.wav"):
        write_noise(tmp_path / audio, seconds=4)
        times = {id: f' TIME_VALUE="{time}"' if time else "" for id, time in SLOTS.items()}
        parts = [
            f'<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///D:/gone/{link}" RELATIVE_MEDIA_URL="./{link}"/></HEADER>',
            "<TIME_ORDER>",
            *(f'<TIME_SLOT TIME_SLOT_ID="{id}"{time}/>' for id, time in times.items()),
            "</TIME_ORDER>",
            *tiers,
            *(f'<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="{id}" CONSTRAINTS="{kind}"/>' for id, kind in TYPES.items()),
        ]
        return write_files(tmp_path, {"story.eaf": f"<ANNOTATION_DOCUMENT>{''.join(parts)}</ANNOTATION_DOCUMENT>"})

    return write


def spoken(source, *tiers):
    return [(c.speaker, c.text, c.segment[0] / 16000, c.duration) for c in read(source, tiers=tiers)]


def test_an_interlinear_text_is_read_at_the_tier_that_its_words_come_from(elan):
    folder = elan(
        tier("gloss", "note", "word", ref("g", "w1", "1SG")),
        tier("interlinear-text-title-en", "phrase", None, aligned("t", "t1", "t3", "A story")),
        tier("text", "phrase", None, aligned("p", "t1", "t3", "Mo fẹ́ omi."), who="s1"),
        tier("free", "note", "text", ref("f", "p", "I want water")),
        tier("word", "inside", "text", aligned("w1", "t1", "t2", "mo"), who="***"),
    )
    assert spoken(folder) == [("s1", "Mo fẹ́ omi.", 1, 2)]
    assert "Tiers: 'text' (speaker 's1')." in read_corpus(folder).notes
    assert spoken(folder, "gloss") == [("s1", "1SG", 1, 1)]


def test_subdivisions_are_joined_in_their_own_order(elan):
    folder = elan(
        tier("number", "phrase", None, aligned("p", "t1", "t3", "1"), who="s1"),
        tier("word", "part", "number", ref("w2", "p", "cd", after="w1"), ref("w1", "p", "ab")),
        tier("morph", "part", "word", ref("m3", "w2", "cd"), ref("m2", "w1", "b", after="m1"), ref("m1", "w1", "a")),
    )
    with pytest.raises(InputError, match=r"'word' of type 'part' \(ab cd.*type:NAME"):
        read(folder)
    assert spoken(folder, "morph") == [("s1", "a b cd", 1, 2)]


def test_words_that_meet_at_an_untimed_slot_are_one_clip(elan):
    words = aligned("b", "loose", "t2", "two"), aligned("a", "t1", "loose", "one"), aligned("c", "t2", "t3", "three")
    folder = elan(
        tier("phrase", "phrase", None, aligned("p", "t1", "t3", ""), who="s1"),
        tier("word", "timed", "phrase", *words),
        tier("ipa", "note", "word", ref("y", "b", "tu"), ref("x", "a", "wʌn")),
    )
    assert spoken(folder, "type:timed") == [("s1", "one two", 1, 1), ("s1", "three", 2, 1)]
    assert spoken(folder, "TYPE", "type:no*=ann") == [("ann", "wʌn tu", 1, 1)]


def test_tiers_go_to_any_depth_and_a_loop_is_a_fault(elan):
    chain = [tier(f"n{n}", "note", f"n{n - 1}", ref(f"a{n}", f"a{n - 1}", f"x{n}")) for n in range(1, 30)]
    top = tier("n0", "phrase", None, aligned("a0", "t1", "t2", ""), who="s1")
    assert spoken(elan(top, *chain), "n29") == [("s1", "x29", 1, 1)]
    looped = elan(tier("n0", "note", "n29", ref("a0", "a29", "x")), *chain)
    assert problems(looped, tiers=["n0"]) == [("story.eaf, tier 'n0', entry 1", "unaligned text")]


def test_two_tiers_that_are_both_divided_into_words_are_a_question(elan):
    folder = elan(
        tier("a", "phrase", None, aligned("p", "t1", "t3", "mo")),
        tier("b", "note", "a", ref("f", "p", "me")),
        tier("a words", "part", "a", ref("w", "p", "mo")),
        tier("b words", "part", "b", ref("v", "f", "me")),
    )
    with pytest.raises(InputError, match="Which hold the speech"):
        read(folder)


@pytest.mark.parametrize(
    ("link", "audio"),
    [("100%25.wav",) * 2, ("%C3%8Ct%C3%A0n%201.wav", "Ìtàn 1.wav"), (unicodedata.normalize("NFD", "é.wav"), "é.wav")],
)
def test_links_as_each_program_writes_them(elan, link, audio):
    speech = tier("text", "phrase", None, aligned("p", "t1", "t2", "hi"))
    gaps = tier("untranscribed", "phrase", None, aligned("q", "t2", "t3", "music"))
    assert [clip.text for clip in read(elan(speech, gaps, link=link, audio=audio))] == ["hi"]


LABEL = 'ọ "a" ! 𞤀'
CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 4   ! Time domain.
2   ! Number of tiers.
"TextTier" "beeps" 0 4
"IntervalTier" "speech" 0 4

! speech:
2 0 1
""
1 0.5 "beep"
2 1 2.5
"ọ ""a"" ! 𞤀"
"""


def binary_textgrid():
    def string(text):
        if text.isascii():
            return struct.pack(">H", len(text)) + text.encode()
        return struct.pack(">HH", 0xFFFF, len(text)) + text.encode("utf-16-be")

    points = b"\x08TextTier" + string("beeps") + struct.pack(">ddid", 0, 4, 1, 0.5) + string("beep")
    speech = b"\x0cIntervalTier" + string("speech") + struct.pack(">ddi", 0, 4, 2)
    speech += struct.pack(">dd", 0, 1) + string("") + struct.pack(">dd", 1, 2.5) + string(LABEL)
    return b"ooBinaryFile\x08TextGrid" + struct.pack(">dd?i", 0, 4, True, 2) + points + speech


@pytest.mark.parametrize(
    "content",
    [binary_textgrid(), CHRONOLOGICAL.encode(), f"\ufeff{CHRONOLOGICAL}".encode("utf-16-be")],
    ids=["binary", "chronological", "chronological in UTF-16"],
)
def test_each_form_of_textgrid(tmp_path, content):
    write_noise(tmp_path / "a.wav", seconds=4)
    assert spoken(write_files(tmp_path, {"a.TextGrid": content})) == [("", LABEL, 1, 1.5)]
    with pytest.raises(InputError, match=r"cut short.* In Praat"):
        read(write_files(tmp_path, {"a.TextGrid": content[:-8]}))
