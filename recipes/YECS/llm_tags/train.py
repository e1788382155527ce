#!/usr/bin/env python3
"""Feed a speech encoder to a causal language model that writes tagged text, beside a plain control.

python recipes/YECS/llm_tags/train.py hparams/smollm.yaml --corpus PATH [--key value ...]
"""

from pathlib import Path

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
from torch import Tensor

from data_prep.clips import Clip
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.tag_variants import compare_seeds, plain_and_tagged, tag_languages
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.models.speech_llm import LLMVocabulary
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.text.targets import with_tags
from speechbrain_ext.training.augmentation import join_clips
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Batch, Datasets, audio_pipeline, column, load_manifests, why_too_long
from speechbrain_ext.training.frozen_outputs import EncoderFeed
from speechbrain_ext.training.losses import ctc_loss, token_loss
from speechbrain_ext.training.schedulers import ScheduledOptimizer

Predictions = tuple[list[Tensor], Tensor | None]
"""The projector's log-probabilities for each clip, and the language model's logits."""


class LLMTagsBrain(RecipeBrain):
    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams, datasets, name)
        self.model = hparams["model"]
        if hparams["earlier_model"]:
            self.model.start_from(hparams["earlier_model"])

    def make_optimizers(self) -> list[ScheduledOptimizer]:
        """For its first steps the projector learns alone, which costs a small part of a whole step."""
        hparams, self.head_steps = self.hparams, min(self.hparams.head_steps, int(0.75 * self.total_steps))
        self.feed = EncoderFeed(self.model.encoder, hparams, hparams.cache_gb, hparams.speeds, self.head_steps)
        others, encoder = self.feed.divide(self.trained.weights)
        optimizers = [ScheduledOptimizer(self.opt_class(others), hparams.lr_annealing)]
        if encoder:
            optimizers.append(
                ScheduledOptimizer(hparams.encoder_opt_class(encoder), hparams.lr_annealing_encoder, self.head_steps)
            )
        return optimizers

    def needs_audio(self, clip_id: str) -> bool:
        return self.feed.needs_audio(clip_id, self.optimizer_step)

    def augment(self, batch: Batch) -> Batch:
        """`sig` becomes the output of the encoder's frozen part, which is cached."""
        with self.training_ctx:
            batch = self.feed.for_training(batch, self.optimizer_step)
        return join_clips(batch, self.model.vocabulary.encode, self.model.max_tokens - 1)

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> Predictions:
        return self.modules.model(
            batch.sig, batch.tokens if self.optimizer_step >= self.head_steps else None, batch.seed
        )

    def compute_objectives(self, predictions: Predictions, batch: Batch, stage: sb.Stage) -> Tensor:
        """The projector spots the spoken tokens by CTC. Both losses are means over all the tokens."""
        (spotted, logits), labels = predictions, self.model.projector.labels(batch.tokens)
        loss = ctc_loss(spotted, labels) * sum(max(1, len(row)) for row in labels) / sum(map(len, batch.tokens))
        return loss if logits is None else loss + token_loss(logits, batch.tokens)

    def validate_batch(self, batch: Batch) -> list[tuple[str, float | None]]:
        if self.optimizer_step <= self.head_steps:
            return []
        return [(text, None) for text in self.hparams.transcriber(self.model, batch.sig)]

    def save_model(self, folder: Path) -> None:
        self.model.save(folder)


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    """The projector can spot the tokens of the training text. An earlier model brings its own language model."""
    earlier = find_tuned_model(hparams["base_model"])
    folder = earlier.folder if earlier and earlier.family == "llm" else None
    llm, texts = str(folder / "llm") if folder else hparams["llm"], [clip.text for clip in clips]
    vocabulary = LLMVocabulary(llm, [])
    tokens = {token for text in map(hparams["targets"](texts), texts) for token in vocabulary.encode(text)[:-1]}
    return {"llm": llm, "earlier_model": folder, "tokens": sorted(tokens), "languages": tag_languages(hparams, clips)}


def dataio_prepare(hparams: Hparams) -> Datasets:
    datasets, model = load_manifests(hparams), hparams["model"]
    as_target = hparams["targets"](column(datasets["train"], "wrd"))

    @sb.utils.data_pipeline.takes("duration", "wrd", *["language_tags"] * bool(hparams["languages"]))
    @sb.utils.data_pipeline.provides("text", "tokens", "unfit")
    def text_pipeline(duration: float, wrd: str, language_tags: str = "") -> tuple[str, list[int], str | None]:
        text = with_tags(wrd, language_tags, as_target) if language_tags else as_target(wrd)
        tokens = model.vocabulary.encode(text)
        return text, tokens, why_too_long(model, duration, 1 + len(tokens))

    for pipeline in (audio_pipeline, text_pipeline):
        sb.dataio.dataset.add_dynamic_item(datasets.values(), pipeline)
    sb.dataio.dataset.set_output_keys(datasets.values(), ["id", "sig", "text", "tokens"])
    return datasets


RECIPE = Recipe(
    "llm",
    LLMTagsBrain,
    dataio_prepare,
    derive_settings,
    variants=lambda hparams: plain_and_tagged(hparams["systems"], hparams["seed"], hparams["seeds"]),
    conclusions=compare_seeds,
    has_untuned_baseline=False,
)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
