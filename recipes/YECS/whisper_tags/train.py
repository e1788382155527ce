#!/usr/bin/env python3
"""Teach Whisper to wrap each run of words in its language's tags, beside a control that writes plain text.

python recipes/YECS/whisper_tags/train.py hparams/tiny.yaml --corpus PATH [--key value ...]

Tags are only a way of writing the targets, so the Brain is that of CORAAL/whisper.
"""

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
from speechbrain_ext.recipes.CORAAL.whisper.train import RECIPE as PLAIN
from speechbrain_ext.recipes.CORAAL.whisper.train import WhisperBrain

from data_prep.clip_tags import has_tags, tagged_text
from data_prep.clips import Clip
from data_prep.tags import languages_in
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.tag_variants import compare_seeds, plain_and_tagged, tag_languages
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.text.targets import with_tags
from speechbrain_ext.training.data import Datasets, column, why_too_long


class WhisperTagsBrain(WhisperBrain):
    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams, datasets, name)
        spoken = f"Languages: {', '.join(hparams['spoken_languages']) or 'not marked'}."
        self.notes.insert(0, f"{spoken} Whisper's token for '{hparams['language']}' stands for them all.")


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    """The YAML's `whisper` gets a token for each tag of `languages`, and decodes under their grammar."""
    spoken, languages = languages_in(map(tagged_text, filter(has_tags, clips))), tag_languages(hparams, clips)
    derived: Hparams = {"spoken_languages": spoken, "languages": languages, "language": hparams["language"]}
    if hparams["language"] == "auto":
        vocabulary = load_whisper(hparams["base_model"], fold_padding=False).vocabulary
        derived["language"] = next(filter(vocabulary.has_token_for, spoken), "en")
    derived["keep_style"] = hparams["keep_style"] and not languages  # the base model writes no tags
    return derived | PLAIN.derive_settings(hparams | derived, clips)


def dataio_prepare(hparams: Hparams) -> Datasets:
    """The plain recipe's, with `<yo> mo fẹ́ </yo> <en> coffee </en>` as a clip's text."""
    datasets, whisper = PLAIN.dataio_prepare(hparams), hparams["whisper"]
    as_target = hparams["targets"](column(datasets["train"], "wrd"))
    prefix = whisper.vocabulary.prefix(hparams["language"])

    @sb.utils.data_pipeline.takes("wrd", "language_tags", "duration")
    @sb.utils.data_pipeline.provides("text", "tokens", "unfit")
    def tagged_pipeline(wrd: str, language_tags: str, duration: float) -> tuple[str, list[int], str | None]:
        tokens = whisper.vocabulary.encode(text := f" {with_tags(wrd, language_tags, as_target)}")
        return text, tokens, why_too_long(whisper, duration, len(prefix + tokens))

    if hparams["languages"]:
        sb.dataio.dataset.add_dynamic_item(datasets.values(), tagged_pipeline)
    return datasets


RECIPE = Recipe(
    "whisper",
    WhisperTagsBrain,
    dataio_prepare,
    derive_settings,
    variants=lambda hparams: plain_and_tagged(hparams["systems"], hparams["seed"], hparams["seeds"]),
    conclusions=compare_seeds,
    has_untuned_baseline=False,
)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
