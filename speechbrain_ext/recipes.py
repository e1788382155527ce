"""Where the recipes are, and how one is copied out to be edited.

One recipe can build on another: `from speechbrain_ext.recipes.CORAAL.whisper.train import WhisperBrain`.
"""

import ast
import json
import re
from itertools import accumulate
from pathlib import Path

from data_prep.errors import InputError
from data_prep.files import atomically, read_text, write_text

PACKAGE = Path(__file__).parent
# A wheel carries them inside this package, so as not to claim the name `recipes`.
RECIPES = PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parent / "recipes"
__path__ = [str(RECIPES)]
SCRIPT = "train.py"
LINK = re.compile(r"(?m)^(parent|extends): *(\S+)")
INHERITED = "inherited"
IMPORTS = ast.Import, ast.ImportFrom


def recipe_folders() -> dict[str, Path]:
    folders = sorted(script.parent for script in RECIPES.glob(f"*/*/{SCRIPT}"))
    return {folder.relative_to(RECIPES).as_posix(): folder for folder in folders}


def find_recipe(name: str) -> Path:
    """A folder with a `train.py`, or else one of ours by its name."""
    path, known = Path(name).expanduser(), recipe_folders()
    folder = path.parent if path.name == SCRIPT else path
    if (folder / SCRIPT).is_file():
        return folder.resolve()
    for recipe, ours in known.items():
        if recipe.lower() == folder.as_posix().lower().removeprefix("recipes/"):
            return ours
    raise InputError(f"'{name}' is not a recipe. Give a folder with a {SCRIPT}, or one of: {', '.join(known)}.")


def recipe_code(folder: Path, yaml: str = "") -> dict[str, Path]:
    """Its `train.py`, and the modules beside it and the other recipes that it or its YAML uses, by name."""
    scripts, used = {}, ["train", *re.findall(r"!(?:new|name|apply|module):([\w.]+)", yaml)]
    for dotted in used:
        root, parts = RECIPES if dotted.startswith(__name__) else folder, dotted.removeprefix(f"{__name__}.").split(".")
        for name in (stem + end for stem in accumulate(parts, "{}/{}".format) for end in (".py", "/__init__.py")):
            if name not in scripts and (root / name).is_file():
                scripts[name] = root / name
                imports = (node for node in ast.walk(ast.parse(read_text(root / name))) if isinstance(node, IMPORTS))
                used += [f"{getattr(node, 'module', '')}.{n.name}".lstrip(".") for node in imports for n in node.names]
    return scripts


def copy_recipe(recipe: Path, target: Path) -> None:
    """The copy needs no other recipe's YAML, and writes its results under its own name."""
    target = target.expanduser().resolve()
    if target.exists():
        raise InputError(f"{target} already exists. Name a new folder.")
    with atomically(target) as copy:
        for script in recipe.glob("*.py"):
            write_text(copy / script.name, read_text(script))
        for file in recipe.glob("hparams/*.yaml"):
            text = _with_own_parents(file, recipe / "hparams", copy / "hparams")
            results = "output_folder: " + json.dumps(f"results/{target.name}/{file.stem}", ensure_ascii=False)
            write_text(copy / "hparams" / file.name, results.join(re.split(r"(?m)^output_folder:.*", text)))


def _with_own_parents(file: Path, own: Path, copy: Path) -> str:
    """The file's text. What it takes from another recipe's file is copied too."""

    def relink(link: re.Match[str]) -> str:
        parent = (file.parent / link[2]).resolve()
        if not parent.is_file() or parent.parent == own.resolve():
            return link[0]
        name = f"{INHERITED}/{parent.parent.parent.name}_{parent.name}"
        write_text(copy / name, _with_own_parents(parent, own, copy))
        return f"{link[1]}: {name}"

    return LINK.sub(relink, read_text(file))
