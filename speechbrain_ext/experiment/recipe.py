"""What a `train.py` hands to the experiment runner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from data_prep.clips import Clip
from speechbrain_ext.experiment.command_line import Settings
from speechbrain_ext.experiment.settings import build_parts, scoring_options
from speechbrain_ext.experiment.testing import Columns, Tester, decoding_options, transcripts
from speechbrain_ext.hardware import collection_paused
from speechbrain_ext.reporting.wording import AFTER
from speechbrain_ext.scoring.results import Results
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Datasets

Hparams = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    family: str
    """The kind of `model/` that it saves."""
    brain: type[RecipeBrain]
    dataio_prepare: Callable[[Hparams], Datasets]
    derive_settings: Callable[[Hparams, list[Clip]], Hparams] = lambda hparams, clips: {}
    """From a training's own clips, before the YAML's parts are built: each `!PLACEHOLDER`, and any `auto`."""
    variants: Callable[[Hparams], dict[str, Hparams]] = lambda hparams: {AFTER: {}}
    """The models to train on each fold, with the settings that set each apart. The last is the one saved."""
    label_clips: Callable[[Hparams, list[Clip], bool], list[Clip]] = lambda hparams, clips, for_training: clips
    """A corpus's clips with any group that the recipe derives, before they are split."""
    test: Callable[[Tester, list[Clip], str], Columns] = transcripts
    """What the predictions table gets from a saved model, which has the given name there."""
    conclusions: Callable[[Results], list[str]] = lambda results: []
    has_untuned_baseline: bool = True

    def prepare(self, settings: Settings, plain: Hparams, own: Hparams, clips: list[Clip], name: str) -> RecipeBrain:
        """A Brain with its data sets. `own` has this training's manifests and variant, and `clips` are its own."""
        conventions = scoring_options(plain | own).conventions([clip.text for clip in clips])
        own = own | {"corpus": None, "test_csv": None, "language": plain["language"], "languages": []}
        own |= {"letters": str(conventions.letters), "normalizer": conventions.normalizer(plain["normalizers"][0])}
        hparams = build_parts(settings, plain, own | self.derive_settings(plain | own, clips))
        with collection_paused():
            datasets = self.dataio_prepare(hparams)
        brain = self.brain(hparams, datasets, name)
        brain.letter_notes, decoding = conventions.letter_notes(), decoding_options(hparams)
        if self.family == "whisper":
            decoding.pop("beam_size", None)  # it is in generation_config.json, where `transformers` finds it too
        facts = {"family": self.family, "base_model": hparams["base_model"], "language": hparams["language"]}
        brain.facts = facts | conventions.options | {"decoding": decoding} | brain.facts
        return brain
