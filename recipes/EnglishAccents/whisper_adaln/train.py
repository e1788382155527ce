#!/usr/bin/env python3
"""Condition a frozen Whisper on the speaker's accent, and test whether knowing the accent helps.

python recipes/EnglishAccents/whisper_adaln/train.py hparams/tiny_en.yaml [--corpus PATH --accent_column NAME]
"""

import math
import random
from collections import Counter
from pathlib import Path

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
import torch
from speechbrain.utils.checkpoints import Checkpointer
from torch import Tensor

from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.experiment import accent_variants
from speechbrain_ext.experiment.accent_variants import ADALN, CLASSIFIER, CONTROL
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.models.accent.storage import load_weights, save_accent_model, settings_of
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.training.augmentation import augment_waves
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Batch, Datasets, audio_pipeline, column, load_manifests, why_too_long
from speechbrain_ext.training.frozen_outputs import cache_for
from speechbrain_ext.training.losses import token_loss
from speechbrain_ext.training.schedulers import ScheduledOptimizer

MAX_ACCENTS = 500
NEEDS = {CLASSIFIER: ("layers",), ADALN: ("states", "bias")}


class StageBrain(RecipeBrain):
    """One pass of the encoder serves both stages, the control and every fold. Each stage has half of the cache."""

    stage: str

    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams | {"modules": {self.stage: hparams["modules"][self.stage]}}, datasets, name)
        self.settings, self.model = hparams, hparams["model"].to(self.device)
        self.caches = {
            stage: cache_for(self.hparams, hparams["cache_gb"] / 2, self.model.stride, stage) for stage in NEEDS
        }

    def needs_audio(self, clip_id: str) -> bool:
        return clip_id not in self.caches[self.stage]

    def augment(self, batch: Batch) -> Batch:
        with self.training_ctx:
            return self.encoded(augment_waves(batch, self.hparams.wav_augment))

    def encoded(self, batch: Batch) -> Batch:
        def encode(missing: list[int]) -> list[dict[str, Tensor]]:
            outputs = self.model.encode([batch.sig[index] for index in missing])
            for stage, cache in self.caches.items():
                for index, output in zip(missing, outputs, strict=True):
                    cache.put(batch.id[index], {name: output[name] for name in NEEDS[stage]})
            return outputs

        return batch.with_items(encoded=self.caches[self.stage].get(batch.id, encode))


class ClassifierBrain(StageBrain):
    """The first stage tells the accent from the encoder's layers. Each accent counts alike, however rare."""

    stage = CLASSIFIER

    def train(self, steps: int | None = None) -> None:
        labelled = self.datasets["train"].filtered_sorted(key_test={"accent": self.model.accents.__contains__})
        if not (counts := Counter(column(labelled, "accent"))):
            raise InputError(f"No training clip has one of the accents {'; '.join(self.model.accents)}.")
        self.class_weights = {accent: len(labelled) / (len(counts) * count) for accent, count in counts.items()}
        hparams, batches = self.hparams, math.ceil(len(labelled) / self.hparams.batch_size)
        hparams.epochs = max(hparams.classifier_epochs, math.ceil(hparams.classifier_steps / batches))
        hparams.valid_every, hparams.epoch_counter = max(100, batches), None
        self.datasets = {"train": labelled}
        super().train()

    def make_optimizers(self) -> list[ScheduledOptimizer]:
        optimizer = self.opt_class(self.trained.weights, lr=self.hparams.lr_classifier, weight_decay=0.01)
        return [ScheduledOptimizer(optimizer, self.hparams.lr_annealing_classifier)]

    def count_targets(self, batch: Batch) -> list[int]:
        return [1] * len(batch)

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> Tensor:
        return self.modules.classifier([output["layers"] for output in batch.encoded])

    def compute_objectives(self, predictions: Tensor, batch: Batch, stage: sb.Stage) -> Tensor:
        true = self.model.mixture_weights(batch.accent).argmax(-1).to(predictions.device)
        weights = predictions.new_tensor([self.class_weights[accent] for accent in batch.accent])
        return (weights * torch.nn.functional.cross_entropy(predictions, true, reduction="none")).mean()


class AdaLNBrain(StageBrain):
    """The second stage gives each accent its own scale and shift in the decoder's layer norms."""

    stage = ADALN

    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams, datasets, name)
        self.prefix = self.model.whisper.vocabulary.prefix(hparams["language"])
        if hparams["start_from"] and hparams["stages"] != CONTROL:
            load_weights(self.model, Path(hparams["start_from"]))
        self.notes += accent_variants.describe(self.model, hparams)

    def train(self, steps: int | None = None) -> None:
        if CLASSIFIER in self.hparams.stages:
            checkpointer = self.checkpointer and Checkpointer(self.checkpointer.checkpoints_dir / CLASSIFIER)
            first = ClassifierBrain(
                self.settings | {"checkpointer": checkpointer}, self.datasets, f"{self.name}, classifier"
            )
            first.on_check = self.on_check
            first.train()
        if self.hparams.stages == CLASSIFIER:
            self.history = first.history
        else:
            super().train(steps)

    def make_optimizers(self) -> list[ScheduledOptimizer]:
        hparams, modulator = self.hparams, self.model.modulator
        return [
            ScheduledOptimizer(self.opt_class([modulator.weight]), hparams.lr_annealing),
            ScheduledOptimizer(
                self.opt_class([modulator.embeddings], lr=hparams.lr_embeddings), hparams.lr_annealing_embeddings
            ),
        ]

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> Tensor:
        """Some clips teach the neutral embedding, which serves voices of no known accent."""
        is_neutral = (random.Random(seed).random() < self.hparams.neutral_share for seed in batch.seed)
        accents = [None if neutral else accent for neutral, accent in zip(is_neutral, batch.accent, strict=True)]
        decoder = self.model.start_decoding(batch.encoded, self.modules.adaln(self.model.mixture_weights(accents)))
        return self.model.whisper.read_targets(decoder, self.prefix, batch.tokens)

    def compute_objectives(self, predictions: Tensor, batch: Batch, stage: sb.Stage) -> Tensor:
        return token_loss(predictions, batch.tokens)

    def validate_batch(self, batch: Batch) -> list[tuple[str, float | None]]:
        """With the true accent, so that the second stage is judged apart from the first."""
        weights, search = self.model.mixture_weights(batch.accent), (self.hparams.transcriber, self.hparams.language)
        return [(text, None) for text in self.model.decode(batch.sig, self.encoded(batch).encoded, weights, *search)]

    def save_model(self, folder: Path) -> None:
        save_accent_model(self.model, folder, self.hparams.base_model, self.hparams.revision)


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    """An earlier accent model brings its own accents and its base model. The control has one embedding for all."""
    present, earlier = {clip.groups["accent"] for clip in clips} - {""}, find_tuned_model(hparams["base_model"])
    derived: Hparams = {"accents": sorted(present - {hparams["leave_out"]}), "revision": None}
    if hparams["start_from"] or (earlier and earlier.family == ADALN):
        derived = settings_of(hparams["start_from"] or hparams["base_model"], hparams["base_model"])
    elif hparams["leave_out"] not in (None, *present):
        raise InputError(f"--leave_out takes one of the accents: {'; '.join(sorted(present))}.")
    elif not 2 <= len(derived["accents"]) <= MAX_ACCENTS:
        raise InputError(
            f"--accent_column gives {len(derived['accents']):,} labels to train on. It takes 2 to {MAX_ACCENTS}."
        )
    return derived | ({"accents": []} if hparams["stages"] == CONTROL else {})


def dataio_prepare(hparams: Hparams) -> Datasets:
    datasets, whisper = load_manifests(hparams), hparams["whisper"]
    as_target = hparams["targets"](column(datasets["train"], "wrd"))
    prefix = whisper.vocabulary.prefix(hparams["language"])

    @sb.utils.data_pipeline.takes("wrd", "duration", "accent")
    @sb.utils.data_pipeline.provides("tokens", "unfit")
    def text_pipeline(wrd: str, duration: float, accent: str) -> tuple[list[int], str | None]:
        tokens = whisper.vocabulary.encode(as_target(wrd))
        if accent == hparams["leave_out"]:
            return tokens, "of the accent that is left out"
        return tokens, None if hparams["stages"] == CLASSIFIER else why_too_long(
            whisper, duration, len(prefix + tokens)
        )

    for pipeline in (audio_pipeline, text_pipeline):
        sb.dataio.dataset.add_dynamic_item(datasets.values(), pipeline)
    sb.dataio.dataset.set_output_keys(datasets.values(), ["id", "sig", "accent", "tokens"])
    return datasets


RECIPE = Recipe(
    ADALN,
    AdaLNBrain,
    dataio_prepare,
    derive_settings,
    variants=lambda hparams: accent_variants.with_control(hparams, hparams["control"]),
    label_clips=lambda hparams, clips, for_training: accent_variants.with_accents(
        clips, for_training, hparams["accent_column"], hparams["accent_bands"]
    ),
    test=accent_variants.compare_accents,
    conclusions=accent_variants.against_control,
)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
