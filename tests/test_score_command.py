import csv
import json
import random
import shutil
import subprocess
import sys

import pytest
from conftest import write_csv, write_noise

from speechbrain_ext.cli import main
from speechbrain_ext.scoring import Predictions, read_predictions

SCRIPT = "<script>document.title = 'run'</script> <img src=x onerror=alert(1)>"


@pytest.fixture
def run(capsys):
    def command(*arguments):
        main(["score", *map(str, arguments)])
        return capsys.readouterr().out

    return command


@pytest.fixture
def errors(run):
    def by_system(*arguments):
        return {
            name: entry["strict"]["errors"] for name, entry in json.loads(run(*arguments, "--json"))["scores"].items()
        }

    return by_system


@pytest.fixture
def table(tmp_path):
    wav = write_noise(tmp_path / "my audio #1" / "a.wav", seconds=3).relative_to(tmp_path)
    rows = [("ID", "spk_id", "reference", "hyp_old", "hyp_new_1", "site", "wav", "start", "stop")]
    rows += [
        (n, n % 12, "we ain't there", "we in their", "we ain't their", "ab"[n % 2], wav, 16000, 32000)
        for n in range(24)
    ]
    rows += [(SCRIPT, 0, SCRIPT + " " + "long" * 200, "=1+1", "", "<b>x|y & 5%</b>", wav, "", "")]
    return write_csv(tmp_path / "predictions.csv", rows)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "reference,hyp_x\nNA,NA\nnull,None\n007,7\n"),
        ("a.csv", "Results\r\n\r\nReference ;HYP_x\r\nNA;NA\r\n;\r\nnull;None\r\n007;7\r\n"),
        ("a.tsv", 'reference\thyp_x\n"NA\tNA\nnull\tNone\n007\t7\n'),
        (
            "a.jsonl",
            '{"reference":"NA","hyp_x":"NA"}\n\n{"reference":"null","hyp_x":"None"}\n{"hyp_x":7,"reference":"007"}',
        ),
    ],
)
def test_every_table_keeps_its_text(errors, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert errors(tmp_path / name) == {"x": 2}


def test_options_name_the_columns(run, tmp_path):
    path = write_csv(
        tmp_path / "a.csv", [("gold", "acme", "zen", "who"), ("a b", "a", "a b", "p"), ("c", "d", "c", "q")]
    )
    found = json.loads(
        run(path, "--reference=gold", "--hypothesis=zen", "--hypothesis=acme", "--speaker=who", "--json")
    )
    assert found["speakers"] == 2 and found["comparisons"][0]["baseline"] == "zen"


def test_kaldi_text_and_trn_in_any_order(run, errors, tmp_path):
    for name, text in {
        "text": "s-1 a b\nt-1 c\n",
        "one.txt": "t-1\ns-1 a b\n",
        "two.trn": "x (t-1)\na (s-1)\n",
    }.items():
        (tmp_path / name).write_text(text)
    assert errors(tmp_path / "text", tmp_path / "one.txt", tmp_path / "two.trn") == {"one": 1, "two": 2}
    assert "2 speakers" in run(tmp_path / "two.trn", tmp_path / "one.txt")
    assert "no speaker ids" in run(tmp_path / "text", tmp_path / "one.txt")
    (tmp_path / "utt2spk").write_text("s-1 p\nt-1 p\n")
    assert "one speaker" in run(tmp_path / "text", tmp_path / "one.txt")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ref": "u1 a\nu2 b\nu3 c\n", "hyp": "u2 b\n"}, r"(?s)hyp lacks.*u1\n  u3"),
        ({"ref": "u1 a\n", "hyp": "u1 a\nu9 b\n"}, r"(?s)ref lacks.*u9"),
        ({"ref.trn": "a (u1)\nb\n", "hyp": "u1 a\n"}, "line 2"),
        (
            {"a": '{"ID":"u1","ref":"a","hyp_x":"a","hyp_y":"a"}\n{"ID":"u2","ref":"a","hyp_x":""}'},
            "line 2: u2 has no 'y'",
        ),
        ({"a": "ID,ref,hyp\nu1,a,a\nu1,b,b\n"}, "line 3: the id 'u1' repeats"),
        ({"a": "ref,hyp,speaker\na,a,s\nb,b,\n"}, "line 3: name the speaker"),
        ({"a": "reference,output\na,a\n"}, "--hypothesis"),
    ],
)
def test_faulty_input_is_named(run, tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match=message):
        run(*(tmp_path / name for name in files))


def test_a_report_never_replaces_the_table(run, table):
    with pytest.raises(SystemExit, match=r"\.html"):
        run(table, "--report", table)


def test_formulas_stay_text_in_a_spreadsheet_and_score_unchanged(tmp_path):
    texts = ["=1+1", "+cmd|x", "- well", "@home", " =a", "'=b", "-5", "'tis"]
    Predictions(texts, {"x": texts}, ["s"] * 8, ids=list("abcdefgh")).write(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        assert [row["reference"] for row in csv.DictReader(file)] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert read_predictions(tmp_path / "a.csv").references == texts


def test_each_format_shows_the_figures_and_escapes_text(run, table):
    text = run(table, "--features", "aae", "--regression", table)
    assert "new_1 has a WER of" in text and "a clear gain" in text and "On standard English" in text and "ain't" in text
    assert r"| \<b\>x\|y \& 5%\</b\> |" in run(table, "--markdown")
    latex = run(table, "--latex")
    assert r"x\textbar{}y \& 5\%" in latex and r"new\_1" in latex


def test_scoring_and_preparing_import_no_torch(table, tmp_path):
    code = f"""import sys, data_prep.corpus, data_prep.splits, speechbrain_ext.cli as commands
commands.main(["score", {str(table)!r}, "--normalizer", "lenient", "--report", {str(tmp_path / "a.html")!r}])
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_report_is_small_and_holds_no_audio_or_local_path(run, tmp_path, table):
    run(table, "--report", tmp_path / "out" / "a.html")
    page = (tmp_path / "out" / "a.html").read_text()
    assert 'src="../my%20audio%20%231/a.wav#t=1.00,2.00"' in page
    assert "data:audio" not in page and str(tmp_path) not in page and "<script" not in page
    rows = [("reference", "hyp_a", "hyp_b", "spk_id"), *(("a b c " * 3, f"a {n}", "c", n % 500) for n in range(20_000))]
    run(
        write_csv(tmp_path / "big.csv", [*rows, ("a b " * 5000, "c " * 5000, "", 0)]), "--report", tmp_path / "big.html"
    )
    assert (tmp_path / "big.html").stat().st_size < 60_000


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(("width", "options"), [(1200, []), (360, ["--embed-audio"])])
def test_the_report_in_chromium(run, table, tmp_path, width, options):
    from playwright.sync_api import sync_playwright

    run(table, "--report", tmp_path / "a.html", "--features", "aae", *options)
    if options:
        shutil.rmtree(tmp_path / "my audio #1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=not options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "a.html").as_uri())
        assert page.title() == "Speech recognition report" and SCRIPT in page.inner_text("main")
        assert page.locator("script, img, main b b").count() == 0 and len(requests) == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.click("h1")
        played = "async (audio) => { await audio.play(); return [audio.currentTime, audio.duration] }"
        start, duration = page.locator("audio").last.evaluate(played)
        assert (start, duration) == pytest.approx((0, 1) if options else (1, 3), abs=0.3)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's SCTK")
def test_totals_agree_with_sclite(tmp_path):
    from benchmarks.scoring_agreement import counts

    generator = random.Random(0)
    said = [[f"w{generator.randrange(500)}" for _ in range(12)] for _ in range(200)]
    heard = [[generator.choice([word] * 9 + ["", "x", f"{word} y"]) for word in words] for words in said]
    rows = [("reference", "hyp_x"), *zip(map(" ".join, said), map(" ".join, heard), strict=True)]
    found = counts(write_csv(tmp_path / "a.csv", rows))["x"]
    assert found["ours"] == found["jiwer"] and sum(found["ours"]) == sum(found["sclite"]) > 400
