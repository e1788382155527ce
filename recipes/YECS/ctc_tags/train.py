#!/usr/bin/env python3
"""Train a CTC model with each language tag as one label, beside a control that writes plain text.

python recipes/YECS/ctc_tags/train.py hparams/whisper_encoder.yaml --corpus PATH [--key value ...]

Tags are only a way of writing the targets, so the Brain is that of FLEURS/hubert_ctc. The saved model's search finds
the words, and a second pass their best well-formed spans.
"""

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
from speechbrain_ext.recipes.FLEURS.hubert_ctc.train import RECIPE as PLAIN
from speechbrain_ext.recipes.FLEURS.hubert_ctc.train import CTCBrain, encode

from data_prep.clips import Clip
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.tag_variants import compare_seeds, plain_and_tagged, tag_languages
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.text.alphabet import speller
from speechbrain_ext.text.targets import with_tags
from speechbrain_ext.training.data import Datasets


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    """The alphabet ends in the tags of `languages`."""
    languages = {"languages": tag_languages(hparams, clips)}
    return languages | PLAIN.derive_settings(hparams | languages, clips)


def dataio_prepare(hparams: Hparams) -> Datasets:
    """The plain recipe's, with `<yo> mo fẹ́ </yo> <en> coffee </en>` as a clip's text."""
    datasets, spell = PLAIN.dataio_prepare(hparams), speller(hparams["normalizer"])

    @sb.utils.data_pipeline.takes("wrd", "language_tags", "duration")
    @sb.utils.data_pipeline.provides("text", "tokens", "unfit")
    def tagged_pipeline(wrd: str, language_tags: str, duration: float) -> tuple[str, list[int], str | None]:
        return encode(hparams, with_tags(wrd, language_tags, spell), duration)

    if hparams["languages"]:
        sb.dataio.dataset.add_dynamic_item(datasets.values(), tagged_pipeline)
    return datasets


RECIPE = Recipe(
    "ctc",
    CTCBrain,
    dataio_prepare,
    derive_settings,
    variants=lambda hparams: plain_and_tagged(hparams["systems"], hparams["seed"], hparams["seeds"]),
    conclusions=compare_seeds,
    has_untuned_baseline=False,
)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
