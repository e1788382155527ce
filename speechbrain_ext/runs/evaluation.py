"""`--evaluate`: finished models beside their untuned bases, with no training."""

from functools import partial
from pathlib import Path
from typing import Any

from data_prep.clips import Clip
from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.files import read_json
from data_prep.tables import read_table
from speechbrain_ext.brain import Columns, RecipeBrain
from speechbrain_ext.inference.model_folder import FACTS
from speechbrain_ext.models.integrity import check_model
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.runs.base import TESTED_AGAIN, Outputs, Run, joined
from speechbrain_ext.scoring.results import Scored
from speechbrain_ext.settings import load_settings, system_names


class Evaluation(Run):
    trains = False

    def check_settings(self) -> None:
        models = system_names(self.hparams["evaluate"])
        self.models = {name: Path(folder).expanduser() for name, folder in models.items()}
        self.facts = {name: self._facts(folder) for name, folder in self.models.items()}
        output = Path(self.hparams["output_folder"]).expanduser()
        if any(output.resolve() == folder.resolve().parent for folder in self.models.values()):
            self.hparams["output_folder"] = str(output / "evaluation")

    def begin(self) -> None:
        self._check_other_models()
        self.bases: dict[str, dict[str, Any]] = {}
        for name in self.models:
            self._check_model(name)
        self._start()
        self.folder.write_left_out(self.data.left_out)
        self.folder.write_manifests({"test": self.data.tested})

    def work(self) -> Scored:
        untuned = [
            self._untuned(f"{BEFORE}_{name}" if number else BEFORE, **self.bases[base])
            for number, (name, base) in enumerate(system_names(list(self.bases)).items())
        ]
        tested = [self.folder.once(f"model {name}", partial(self._test, name)) for name in self.models]
        scored = self._score_all([*untuned, *tested, *self._other_models()])
        scored.results["notes"] += self.notes
        for name in self.data.further_tests:
            self._score_further(scored, name, joined(found[f"tests/{name}"] for found in tested))
        return scored

    def _facts(self, folder: Path) -> dict[str, Any]:
        if not (folder / FACTS).is_file():
            raise InputError(f"{folder} holds no finished model. Pass a finished run's model/ folder as --evaluate.")
        facts = read_json(folder / FACTS)
        if facts.get("family") != self.brain_class.family:
            raise InputError(
                f"{folder} holds a model of the family '{facts.get('family')}', and this recipe's is "
                f"'{self.brain_class.family}'. Evaluate it with the recipe that trained it."
            )
        check_model(folder)
        return facts

    def _opened(self, name: str) -> RecipeBrain:
        settings = partial(load_settings, self.yaml, language=self.facts[name]["language"])
        return self.brain_class.opened(settings, self.models[name], self.data.clips)

    def _check_model(self, name: str) -> None:
        brain = self._opened(name)
        self._refuse_learned(brain, self.models[name])
        if brain.has_untuned_baseline and (base := self._base_of(name)):
            language = self.facts[name]["language"]
            self.bases[base] = {**brain.untuned_settings(), "base_model": base, "language": language}

    def _base_of(self, name: str) -> str | None:
        """A base that lay in a folder is recorded by that folder's name alone."""
        base, given = self.facts[name]["base_model"], self.hparams["base_model"]
        if "/" in base:
            return base
        if Path(given).expanduser().resolve().name == base:
            return given
        self.notes.append(f"To compare {name} with its untuned base, pass the folder '{base}' as --base_model.")
        return None

    def _refuse_learned(self, brain: RecipeBrain, folder: Path) -> None:
        learned = _trained_on(folder.resolve().parent / "manifests")
        tested = self.data.tested + self.data.further_clips
        if heard := sum(brain.has_learned_from(clip) or _key(clip) in learned for clip in tested):
            raise InputError(f"{folder} was trained on {counted(heard, 'clip')} {TESTED_AGAIN}")

    def _test(self, name: str) -> Outputs:
        brain, system = self._opened(name), name if len(self.models) > 1 else AFTER

        def test(clips: list[Clip], title: str) -> Columns:
            """A recipe that names its own systems would give each model's the same names."""
            columns = brain.test(clips, title, system)
            return {key if system == AFTER or system in key else f"{system}_{key}": v for key, v in columns.items()}

        further = {f"tests/{title}": test(clips, title) for title, clips in self.data.further_tests.items()}
        return {"test": test(self.data.tested, name), "standard": {system: self._standard(brain, name)}, **further}


def _key(clip: Clip) -> tuple[str, str, str]:
    """The same wherever the corpus lies."""
    return clip.wav.name, str(clip.segment[0]) if clip.segment else "", clip.text


def _trained_on(manifests: Path) -> set[tuple[str, str, str]]:
    """By the manifests of the model's run, if it still lies there. After several folds, it has learned from all."""
    keys: set[tuple[str, str, str]] = set()
    for file in manifests.glob("fold1/*.csv" if (manifests / "fold2").exists() else "fold1/train.csv"):
        columns = read_table(file, ["wav"]).columns
        names = [Path(wav).name for wav in columns["wav"]]
        keys.update(zip(names, columns.get("start", [""] * len(names)), columns["wrd"], strict=True))
    return keys
