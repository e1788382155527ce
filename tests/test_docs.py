"""The docs' commands and links. Every command is parsed, and those of the pages in `RUN` are run."""

import contextlib
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from conftest import ROOT, write_csv, write_files

from data_prep.errors import InputError
from speechbrain_ext.cli import main, make_parser
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.recipes import copy_recipe, find_recipe

PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("recipes/**/README.md")])]
RUN = ("install.md", "recipes.md", "scoring.md", "transcribing.md", "your-own-speakers.md")
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
OURS = re.compile(r"(?:^|[\s/])manyvoices (?=[a-z-])|(\S*train\.py) ")


def name(page):
    return page.relative_to(ROOT).as_posix()


def steps(page):
    """Each command as arguments of `manyvoices`. A YAML block that starts with a file's name is written on the way."""
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "yaml" and (file := re.match(r"# (\S+\.yaml)\n", text)):
            write_files(Path(), {file[1]: text})
        elif language == "bash":
            for line in re.split(r"\n|&&", text.replace("\\\n", " ")):
                if not line.lstrip().startswith("docker") and (found := OURS.search(line.partition(" #")[0])):
                    rest = re.split(r" (?:[|>&]|\[--)", line[found.end() :])[0]
                    script = found[1] and (page.parent if found[1] == "train.py" else ROOT) / found[1]
                    yield [*(["train", str(script)] if script else []), *shlex.split(rest, comments=True)]


@contextlib.contextmanager
def succeeding(arguments):
    try:
        yield
    except (SystemExit, InputError) as error:  # --help exits with 0
        assert not getattr(error, "code", True), f"manyvoices {shlex.join(arguments)}: {error}"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["manyvoices"])
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_commands_parse(page):
    for arguments in steps(page):
        with succeeding(arguments):
            options = make_parser().parse_args(arguments)
            if arguments[0] == "recipes" and options.copy:
                copy_recipe(find_recipe(options.recipe), options.copy)
            elif arguments[0] == "train" and options.settings != ["--help"]:
                parse_command_line(options.settings, find_recipe(options.recipe))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_within_sentences_exist(page, capsys):
    for command, rest in re.findall(r"`manyvoices ([a-z]+)([^`]*)`", prose(page)):
        with succeeding([command]):
            make_parser().parse_args([command, "--help"])
        known = re.findall(r"--[\w-]+", capsys.readouterr().out)
        assert command == "train" or set(re.findall(r"--[\w-]+", rest)) <= set(known), command + rest


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def write_sheet(path, rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.fixture
def readers_files(tmp_path, demo_clips):
    """What the pages suppose their reader to have."""
    clips = demo_clips[::15]
    (tmp_path / "my_corpus").mkdir()
    for clip in clips:
        shutil.copy(clip.wav, tmp_path / "my_corpus")
    rows = [(c.wav.name, c.text, c.speaker, c.groups["accent"], 20 + 3 * n) for n, c in enumerate(clips)]
    write_sheet("my_corpus/clips.xlsx", [("file_name", "transcription", "speaker", "town", "age"), *rows])
    write_sheet("vendors.xlsx", [("gold", "acme", "zen", "who"), ("a b", "a", "a b", "s1")])
    write_csv(tmp_path / "gold.csv", [("file_name", "text", "speaker", "accent"), *(row[:4] for row in rows)])
    for vendor in ("acme", "kite"):
        write_csv(tmp_path / f"{vendor}.csv", [("file_name", "text"), *((row[0], "the") for row in rows)])
    write_files(tmp_path, {"zen.jsonl": "\n".join(f'{{"id": "{row[0]}", "text": "a"}}' for row in rows)})
    write_files(tmp_path, {f"{system}.trn": "a b (s-1)" for system in ("ref", "first", "second")})
    shutil.copytree(ROOT / "tests" / "stored" / "0.1.0", tmp_path, dirs_exist_ok=True)
    (tmp_path / "recordings").mkdir()
    for file in ("talk.m4a", "recordings/first.opus"):
        shutil.copy(clips[0].wav, file)


@pytest.mark.slow
@pytest.mark.usefixtures("readers_files")
@pytest.mark.parametrize("page", RUN)
def test_the_commands_run(page, random_whisper):
    """Training is cut to two steps of a tiny random model, with nothing to download."""
    brief = f"--max_steps 2 --batch_size 2 --max_new_tokens 3 --regression_corpus null --base_model {random_whisper}"
    brief += " --max_valid_clips 4 --max_test_clips 8"
    commands = 0
    for arguments in steps(ROOT / "docs" / page):
        if arguments[0] == "train":
            arguments += brief.split()
        if arguments[0] == "adapt":  # test_adapt.py runs it, on enough speech
            arguments = ["train", "CORAAL/whisper", "tiny", "--corpus", *arguments[1:], *brief.split()]
            arguments[arguments.index("--output")] = "--output_folder"
        if arguments[0] == "transcribe" and page == "transcribing.md":
            arguments += ["--model", "openai/whisper-tiny"]
        if arguments[0] not in ("serve", "push"):  # one never ends, and the other uploads
            with succeeding(arguments):
                main(arguments)
            commands += 1
    assert commands >= 3
