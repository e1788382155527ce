"""What gets passed on names only the groups that its owner chose, and holds no path."""

import json
import shutil

import pytest
from conftest import ROOT, write_csv, write_files, write_noise
from huggingface_hub import ModelCard

from speechbrain_ext.cli import main
from speechbrain_ext.export.card import write_run_card
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.scoring import Predictions, score
from speechbrain_ext.scoring.paths import public_settings, without_paths

PRIVATE = ("Okafor", "María", "marias", "informant", "secret")
TOWNS = ("Ede", "Iwo")


@pytest.fixture
def results():
    """No speaker ids, so nothing but a column's meaning shows that it holds people. Iwo is harmed."""
    columns = {"informant": ["J. Okafor", "María"] * 20, "town": ["Ede"] * 36 + ["Iwo"] * 4}
    systems = {"zero_shot": ["a secret"] * 40, "fine_tuned": ["a b"] * 36 + [""] * 4}
    found = score(Predictions(["a b"] * 40, systems, (), columns, [f"marias_{n}" for n in range(40)])).results
    found["notes"].append("Left out: María's second tape.")
    found["tests"] = {"marias_radio": score(Predictions(["a"], {"fine_tuned": ["a"]})).results}
    found["training"] = [{"system": "fine_tuned", "chosen_step": 7}]
    found["run"] = {"settings": {"corpus": "/home/marias/marias_tapes", "base_model": "/models/random_whisper"}}
    return found


@pytest.fixture(params=["0.2.0", "today"])
def run(request, results, tmp_path):
    folder = tmp_path / "run"
    shutil.unpack_archive(ROOT / "tests/stored/0.1.0/whisper.tar.xz", folder, filter="data")
    old_card = f"# base, fine-tuned on marias_tapes\n\n{formats.as_markdown(results, tables.main_tables(results))}"
    write_files(folder, {"results.json": json.dumps(results), "model/README.md": old_card})
    if request.param == "today":
        write_run_card(folder / "model", "random_whisper", results)
        assert not found_in(folder / "model", *PRIVATE, *TOWNS)
    return folder


def found_in(folder, *names):
    files = [folder / "README.md", folder / "card.json", *folder.glob("manyvoices.json")]
    return [name for name in names if any(name in file.read_text(encoding="utf-8") for file in files)]


def preview(model, output, *options):
    main(["push", str(model), "--repo", "us/model", "--preview", str(output), *options])
    return ModelCard((output / "README.md").read_text(encoding="utf-8"))


def test_no_group_is_named_unasked_and_harm_is_still_told(run, tmp_path):
    card = preview(run, tmp_path / "out").text
    assert not found_in(tmp_path / "out", *PRIVATE, *TOWNS)
    assert "Fine-tuning took WER from 50.0% to 10.0%" in card and "step 7" in card
    assert "In 4 groups that this card does not name, fine_tuned has a WER of 0.0% to 100.0%" in card
    assert "For one (a small group of 4 clips), fine_tuned has a WER of 100.0% against 50.0%" in card


def test_chosen_groups_and_terms_are_given_and_outlast_a_second_passing_on(run, tmp_path):
    terms = "--data", "<i>Radio</i> news", "--data_license", "CC BY 4.0", "--license", "apache-2.0"
    card = preview(run, tmp_path / "out", "--group", "Town", *terms)
    assert (card.data.license, card.data.library_name) == ("apache-2.0", "transformers")
    assert r"Training data: \<i\>Radio\</i\> news. Licence: CC BY 4.0." in card.text
    assert "For town Iwo (a small group of 4 clips)" in card.text and "| Ede |" in card.text
    assert not found_in(tmp_path / "out", *PRIVATE)
    assert preview(tmp_path / "out", tmp_path / "again").content == card.content
    with pytest.raises(SystemExit, match=r"needs the results\.json"):
        preview(tmp_path / "out", tmp_path / "more", "--group", "informant")
    with pytest.raises(SystemExit, match=r"no groups by 'age'\. It has: informant, town"):
        preview(run, tmp_path / "more", "--group", "age")


def test_a_test_whose_speakers_may_be_trained_on_is_called_so(results, tmp_path):
    for speakers, split_by, wanted in ((9, "auto", False), (9, "own", True), (2, "auto", True)):
        results["run"] |= {"speakers": speakers, "settings": {"corpus": "coraal", "split_by": split_by}}
        write_run_card(tmp_path, "base", results)
        assert bool(found_in(tmp_path, "Others may gain less")) == wanted and found_in(tmp_path, "CC BY-NC-SA")


def test_an_export_has_the_same_card(run, tmp_path):
    main(["export", str(run), "--output", str(tmp_path / "hf"), "--group", "town"])
    exported = (tmp_path / "hf" / "README.md").read_text(encoding="utf-8")
    pushed = preview(run, tmp_path / "out", "--group", "town").text
    assert exported.partition("## Results")[2] == pushed.partition("## Results")[2]
    assert found_in(tmp_path / "hf", *PRIVATE, *TOWNS) == list(TOWNS)


def test_a_model_beside_another_runs_results_does_not_take_them(run, results, tmp_path):
    results["run"]["settings"]["base_model"], results["scores"] = "openai/whisper-tiny", {}
    write_files(run, {"results.json": json.dumps(results)})
    with pytest.raises(SystemExit, match=r"needs the results\.json"):
        preview(run, tmp_path / "out", "--group", "town")


def test_a_model_away_from_its_run_passes_on_no_name(run, tmp_path, capsys):
    card = preview(moved := shutil.move(run / "model", tmp_path / "moved"), tmp_path / "out").text
    assert not found_in(tmp_path / "out", *PRIVATE, *TOWNS)
    is_old = not (moved / "card.json").exists()
    assert ("None come with this model" in card) == ("earlier card is not used" in capsys.readouterr().out) == is_old


@pytest.mark.parametrize("home", ["/home/marias/tapes/", "C:\\Users\\marias\\tapes\\", "~/marias/", "s3://marias/"])
def test_paths_in_a_table_reach_neither_the_report_nor_the_results(home, tmp_path, capsys):
    rows = [
        (f"{home}{n % 2}/{n // 2}.wav", "a b", "x " * 30, f"{home}s{n % 6}", f"{home}{n % 2}/all") for n in range(12)
    ]
    gold = write_csv(tmp_path / "gold.csv", [("wav", "reference", "speaker", "source"), *(r[:2] + r[3:] for r in rows)])
    outputs = [("file", "text"), *((row[0].replace(".wav", ".mp3"), row[2]) for row in rows)]
    text = "\n".join(map(",".join, outputs))
    systems = [write_files(tmp_path / folder, {"x/out.csv": text}) / "x/out.csv" for folder in "ab"]
    main(["score", *map(str, [gold, *systems]), "--json", "--report", str(tmp_path / "report.html")])
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not [secret for secret in ("marias", str(tmp_path)) if secret in printed + page]
    found = json.loads(printed)
    assert found["speakers"] == 6 and len(found["groups"]["source"]["levels"]) == 2
    assert len(set(found["loops"]["a"]["ids"])) == 12 and "0.wav (#1)" in page


def test_a_player_never_spells_out_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "marias"))
    table = write_csv(tmp_path / "a.csv", [("wav", "ref", "hyp"), (write_noise(home / "tapes" / "1.wav"), "a", "b")])
    for folder in (tmp_path, home / "results"):
        main(["score", str(table), "--report", str(folder / "report.html")])
        page = (folder / "report.html").read_text(encoding="utf-8")
        assert "marias" not in page
        assert ('src="../tapes/1.wav"' in page) == ("--embed-audio" not in page) == (folder != tmp_path)


def test_settings_keep_hub_names_and_lose_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"marias/a, b.csv": ""}))
    settings = {
        "base_model": "openai/whisper-tiny", "corpus": "marias/a, b.csv", "language": "en,es", "lr": 0.1,
        "evaluate": ["~/one/model"], "other_models": {"two": "/gone/marias/two"}, "test_corpora": "/a/b/c,d/e/f",
    }  # fmt: skip
    paths = {"corpus": "a, b.csv", "evaluate": ["model"], "other_models": {"two": "two"}, "test_corpora": "c,f"}
    assert public_settings(settings) == settings | paths
    assert without_paths(names := ["n/a", "/a/", "/tʃ/", "spk1/001", "and/or"]) == names
