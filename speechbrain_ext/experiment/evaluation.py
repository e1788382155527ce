"""`--evaluate`: finished models beside their untuned bases, with no training."""

from functools import partial
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.summary import describe_omissions
from speechbrain_ext.experiment.folder import LEFT_OUT
from speechbrain_ext.experiment.run import Outputs, Run, stacked
from speechbrain_ext.experiment.settings import system_names
from speechbrain_ext.experiment.testing import Columns, Tester, decoding_options
from speechbrain_ext.reporting.wording import AFTER, BEFORE
from speechbrain_ext.scoring.results import Scored
from speechbrain_ext.storage.folder import SavedModel, find_tuned_model

SAVED_WITH_A_MODEL = ("min_logp", "searcher", "search", "language_model", "lm_text", "rescorer")


class Evaluation(Run):
    trains = False

    def check_settings(self) -> None:
        self.models = {name: self._find(source) for name, source in system_names(self.hparams["evaluate"]).items()}
        output = Path(self.hparams["output_folder"])
        if any(output.resolve() == model.folder.parent for model in self.models.values()):
            self.hparams["output_folder"] = str(output / "evaluation")
        # A model decodes as it was saved, unless the user says otherwise.
        chosen = {"beam_size": self.hparams.get("beam_size"), **decoding_options(self.hparams)}
        self.options = {key: value for key, value in chosen.items() if self.settings.is_given(key)}

    def _find(self, source: str) -> SavedModel:
        if not (model := find_tuned_model(source)):
            raise InputError(f"{source} holds no finished model. Pass a finished run's model/ folder as --evaluate.")
        if model.family != self.recipe.family:
            raise InputError(
                f"{source} holds a model of the family '{model.family}', and this recipe's is "
                f"'{self.recipe.family}'. Evaluate it with the recipe that trained it."
            )
        return model

    def work(self) -> Scored:
        self.as_tested |= {key: "as saved" for key in SAVED_WITH_A_MODEL if key in self.hparams}
        if unused := list(filter(self.settings.is_given, SAVED_WITH_A_MODEL)):
            self.notes.append(f"A model searches as its decoder.json says, so these are not used: {', '.join(unused)}.")
        self.folder.write_left_out(self.data.left_out)
        self.folder.write_manifest("test", self.data.tested)
        tested = {name: self.folder.once(f"model {name}", partial(self._test, name)) for name in self.models}
        bases = {base: name for name in self.models if self.recipe.has_untuned_baseline and (base := self._base(name))}
        untuned = [
            self.test_untuned(
                f"{BEFORE}_{own}" if number else BEFORE, base, *self._like(bases[base], tested), "untuned"
            )
            for number, (own, base) in enumerate(system_names(list(bases)).items())
        ]
        others = self.test_other_models(*self._like(next(iter(self.models)), tested))
        scored = self.score_all([*untuned, *tested.values(), *others])
        scored.results["notes"] += [*self.notes, *describe_omissions(self.data.left_out, LEFT_OUT)]
        for name, outputs in tested.items():
            system, prefix = (name, f"joined_{name}_") if len(tested) > 1 else (outputs.get("system", AFTER), "joined_")
            self.score_joined(scored, system, [outputs], prefix)
        for name in self.data.further_tests:
            self.score_further(scored, name, stacked(found[f"tests/{name}"] for found in tested.values()))
        return scored

    def _like(self, name: str, tested: dict[str, Outputs]) -> tuple[str, dict[str, Any]]:
        """The language and the options that a model was decoded with."""
        return str(self.models[name].language), tested[name].get("options", {})

    def _base(self, name: str) -> str | None:
        """A base that lay in a folder is recorded by that folder's name alone."""
        base, given = self.models[name].base_model, self.hparams["base_model"]
        if "/" in base:
            return base
        if Path(given).expanduser().resolve().name == base:
            return given
        self.notes.append(f"To compare {name} with its untuned base, pass the folder '{base}' as --base_model.")
        return None

    def _test(self, name: str) -> Outputs:
        tester = Tester(self.models[name].folder, self.hparams, name, **self.options)
        system = name if len(self.models) > 1 else AFTER

        def named(columns: Columns) -> Columns:
            """A recipe that names its own systems would give each model's the same names."""
            return {key if system == AFTER or system in key else f"{system}_{key}": v for key, v in columns.items()}

        further = self.data.further_tests.items()
        outputs = {f"tests/{title}": named(self.recipe.test(tester, clips, system)) for title, clips in further}
        own = self.test(tester, self.data.tested, system, self.hparams["joined_minutes"])
        used = {"transcriber": getattr(tester.backend, "transcriber", None)}
        options = decoding_options(used | {"fold_padding": tester.recognizer.options.fold_padding})
        return outputs | own | {"test": named(own["test"]), "options": options}
