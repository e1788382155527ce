import sys

import pytest
from ruamel.yaml import YAML

from speechbrain_ext.cli import main
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.recipes import recipe_folders


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["manyvoices"])
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_the_list_has_every_file(capsys):
    main(["recipes"])
    listed = dict(entry.split(":", 1) for entry in capsys.readouterr().out.split("\n\n"))
    assert len(recipe_folders()) >= 6
    for name, folder in recipe_folders().items():
        assert all(f"\n  {file.stem} " in listed[name] for file in folder.glob("hparams/*.yaml"))


@pytest.mark.parametrize("name", ["CORAAL/whisper", "YECS/ctc_tags"])  # the second extends another recipe's file
def test_a_copy_has_the_same_settings_and_results_of_its_own(name, tmp_path):
    main(["recipes", name, "--copy", "my #1"])
    ours, copy = (
        YAML().load(parse_command_line(["demo"], folder).yaml)
        for folder in (recipe_folders()[name], tmp_path / "my #1")
    )
    assert copy.pop("output_folder") == "results/my #1/demo" != ours.pop("output_folder")
    assert repr(copy) == repr(ours)  # tagged values have no equality


def test_a_copy_replaces_nothing(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "train.py").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["recipes", "CORAAL/whisper", "--copy", "mine"])
    assert (tmp_path / "mine" / "train.py").read_text() == "mine"


@pytest.mark.parametrize("recipe", ["mine", "./mine/", "mine/train.py"])
def test_a_folder_runs_as_a_script_with_its_own_modules(recipe, tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "my_layers.py").write_text("import sys")
    (tmp_path / "mine" / "train.py").write_text("from my_layers import sys; print(__name__, sys.argv[1:])")
    main(["train", recipe, "tiny", "--version", "--lr=1", "-h"])
    del sys.modules["my_layers"]
    assert capsys.readouterr().out == "__main__ ['tiny', '--version', '--lr=1', '-h']\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "coraal/whisper", "tiny", "--bach_size", "2"], "Did you mean --batch_size"),
        (["train", "CORAAL/wisper", "tiny"], "one of: CORAAL/whisper"),
        (["recipes", "--copy", "mine"], "Name the recipe"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments)
