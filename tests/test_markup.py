from collections import Counter

import pytest
from conftest import read, write_csv, write_noise

from data_prep.clip_markup import list_remarks
from data_prep.clip_tags import read_tags
from data_prep.errors import InputError
from data_prep.markup import USUAL, Markup
from data_prep.readers import coraal
from data_prep.tables import read_table
from speechbrain_ext.cli import main


@pytest.mark.parametrize(
    ("text", "words", "gap"),
    [
        ("So [laughs] we (pause) went <breath> {NS} ((door slams shut in the hall)) home", "So we went home", None),
        ("[Music] Yes, <laugh>, it is (pause 0.5). Go[noise]on", "Yes, it is. Go on", None),
        ("好（笑）的【音乐】", "好 的", None),
        ("a (said with a long sigh [cough] of relief) b", "a (said with a long sigh of relief) b", None),
        ("a <unk> b", "a b", "unintelligible"),
        ("a xxx, b", "a, b", "unintelligible"),
        ("a [inaudible 00:01:02] b", "a b", "unintelligible"),
        ("a (( )) b ( ) c ??? d", "a b c d", "unintelligible"),
        ("a [speaking in a foreign language]", "a", "unintelligible"),
        ("ask /RD-NAME-2/.", "ask.", "bleeped"),
        ("ask RD-NAME-2", "ask", "bleeped"),
    ],
)
def test_markup_is_removed(text, words, gap):
    cleaned = USUAL.clean(text)
    assert (cleaned.text, cleaned.gap) == (words, gap)
    assert USUAL.removed(words) == words


@pytest.mark.parametrize(
    "text",
    [
        "<yo> mo fẹ́ </yo> <English> tea </English>", "<yo> mo <en> tea", "word(s) (be)cause", "1 < 2 and 3 > 2",
        "[tʰə kʰæt]", "and/or /a guess/", "Exxxtra XX what??", "the plan (which nobody had ever read) failed",
    ],
)  # fmt: skip
def test_words_and_language_tags_are_not_markup(text):
    cleaned = USUAL.clean(text)
    assert (cleaned.text, cleaned.remarks, cleaned.gap) == (text, [], None)


def test_spoken_brackets_keep_their_words():
    cleaned = Markup(["square"]).clean("[it is unclear] to [me <laugh>] wh[at] (pause) and] so")
    assert (cleaned.text, cleaned.remarks, cleaned.gap) == (
        "it is unclear to me what and so",
        ["<laugh>", "(pause)"],
        None,
    )
    assert Markup(["square"]).clean("a [inaudible]").gap == "unintelligible"
    with pytest.raises(InputError, match=r"square, round.*not 'sqare'"):
        Markup(["sqare"])


def test_coraal_has_no_language_tags_and_marks_gaps_within_overlaps():
    assert coraal.MARKUP.removed("<ts> [Well (while she is on the phone)] /I guess/") == "Well I guess"
    assert coraal.MARKUP.clean("[/unintelligible/.]").remarks == ["/unintelligible/"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [("<yo> mo </yo> [door slams] <en> tea </en>", ""), ("mo [door] (slams) tea", "yo en")],
)
def test_markup_needs_no_language(text, cell):
    assert read_tags(text, cell)[1] == ["yo", "yo", "yo", "en"]


def prepared(tmp_path, capsys, rows, *options):
    """What `prepare` prints, its manifests' rows by id, and the reasons for what it left out."""
    header = "ID", "file_name", "text", "language_tags"
    table = [(str(n), write_noise(tmp_path / f"{n}.wav", seconds=2).name, *row) for n, row in enumerate(rows)]
    write_csv(tmp_path / "metadata.csv", [header[: len(table[0])], *table])
    main(["prepare", str(tmp_path / "metadata.csv"), "--output", str(tmp_path / "out"), *options])
    parts = (read(tmp_path / "out" / f"{part}.csv") for part in ("train", "valid", "test"))
    left_out = tmp_path / "out" / "left_out.csv"
    reasons = read_table(left_out, ["reason"]).columns["reason"] if left_out.exists() else []
    return capsys.readouterr().out, {clip.id: clip for clips in parts for clip in clips}, list(reasons)


def test_prepare_lists_markup_and_leaves_out_clips_with_gaps(tmp_path, capsys):
    texts = ["so [laughs] yes", "a <unk> b", "(pause 1.5)", "go (pause 2) on", *(f"word {n}" for n in range(10))]
    printed, clips, reasons = prepared(tmp_path, capsys, [(text,) for text in texts])
    assert "(pause N) ×2, [laughs] ×1, <unk> ×1" in printed
    assert (clips["0"].text, clips["3"].text, len(clips)) == ("so yes", "go on", 12)
    assert reasons == ["unintelligible", "no words"]


def test_prepare_keeps_spoken_words_and_their_languages(tmp_path, capsys):
    rows = [("mo [fẹ́ tea] <laugh> (pause) now", "yo yo en en yo es"), *((f"word {n}", "en yo") for n in range(10))]
    _, clips, _ = prepared(tmp_path, capsys, rows, "--spoken_brackets", "square")
    assert (clips["0"].text, clips["0"].groups["language_tags"]) == ("mo fẹ́ tea now", "yo yo en es")


def test_the_option_is_not_offered_where_the_reader_decides():
    remarks = Counter(["(pause 0.3)", "(pause 1.2)"])
    assert list_remarks(remarks, coraal.MARKUP) == "(pause N) ×2."
    assert list_remarks(remarks, Markup()).endswith("--spoken_brackets.")
