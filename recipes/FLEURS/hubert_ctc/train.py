#!/usr/bin/env python3
"""Train a speech encoder with a CTC head on a language's own alphabet, and test it with beam search.

python recipes/FLEURS/hubert_ctc/train.py hparams/swahili.yaml [--language yo_ng] [--corpus PATH] [--key value ...]
"""

from itertools import batched
from pathlib import Path

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
from torch import Tensor

from data_prep.audio import SAMPLE_RATE
from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import read_text
from data_prep.tags import tags_of
from speechbrain_ext.decoding.ctc import CTCDecoder, check_options, greedy
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.testing import Columns, Tester
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.models.ctc import count_outputs
from speechbrain_ext.models.encoders.loading import encoder_config
from speechbrain_ext.storage.folder import find_tuned_model
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.normalizers import normalize_all
from speechbrain_ext.training.augmentation import join_clips
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Batch, Datasets, Reader, audio_pipeline, column, load_manifests
from speechbrain_ext.training.frozen_outputs import EncoderFeed
from speechbrain_ext.training.losses import ctc_loss
from speechbrain_ext.training.schedulers import ScheduledOptimizer

TUNING_CLIPS = 200


class CTCBrain(RecipeBrain):
    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams, datasets, name)
        self.model, self.labels, self.spell = hparams["model"], hparams["labels"], speller(hparams["normalizer"])
        self.model.check_head()
        check_options(hparams["search"], self.labels)
        if (earlier := find_tuned_model(hparams["base_model"])) and earlier.family == "ctc":
            self.model.start_from(earlier.folder)
        self.notes.append(f"{len(self.labels)} labels: the blank, the space, {' '.join(self.labels[2:])}")

    def make_optimizers(self) -> list[ScheduledOptimizer]:
        """The head starts alone: a random one's gradients would wreck the encoder before it learns anything."""
        hparams, head_steps = self.hparams, min(self.hparams.head_steps, self.total_steps // 2)
        self.feed = EncoderFeed(
            self.model.encoder, hparams, hparams.cache_gb, hparams.speeds, head_steps, hparams.downsampling
        )
        head, encoder = self.feed.divide(self.trained.weights)
        optimizers = [ScheduledOptimizer(self.opt_class(head), hparams.lr_annealing)]
        if encoder:
            optimizers.append(
                ScheduledOptimizer(hparams.encoder_opt_class(encoder), hparams.lr_annealing_encoder, head_steps)
            )
        return optimizers

    def needs_audio(self, clip_id: str) -> bool:
        return self.feed.needs_audio(clip_id, self.optimizer_step)

    def augment(self, batch: Batch) -> Batch:
        """`sig` becomes the output of the encoder's frozen part, which is cached."""
        with self.training_ctx:
            return join_clips(self.feed.for_training(batch, self.optimizer_step), self.model.alphabet.encode)

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> list[Tensor]:
        """Each clip's seed draws its `fea_augment` and its dropout."""
        return self.modules.model(batch.sig, batch.seed)

    def compute_objectives(self, predictions: list[Tensor], batch: Batch, stage: sb.Stage) -> Tensor:
        return ctc_loss(predictions, batch.tokens)

    def seconds_of_work(self, duration: float) -> float:
        """Attention's memory grows with the square of the length."""
        return duration * (1 + duration / 20)

    def validate_batch(self, batch: Batch) -> list[tuple[str, float | None]]:
        pairs = zip(self.model(self.feed.for_validation(batch, self.optimizer_step)), batch.tokens, strict=True)
        return [(greedy(clip.cpu().numpy(), self.labels), float(ctc_loss([clip], [tokens]))) for clip, tokens in pairs]

    def save_model(self, folder: Path) -> None:
        """With an n-gram model of the training text, whose weights are tuned on validation clips."""
        reader = Reader(self.datasets.get("valid") or self.datasets["train"])
        indices = range(0, len(reader.dataset), max(1, len(reader.dataset) // TUNING_CLIPS))
        posteriors, references = [], []
        for batch in reader.batches_of(batched(indices, self.hparams.eval_batch_size, strict=False)):
            with self.training_ctx:
                posteriors += self.model.posteriors(batch.sig)
            references += self.spell.column(batch.wrd)
        if not any(greedy(clip, self.labels) for clip in posteriors):
            raise InputError(
                f"After {self.optimizer_step} steps the model writes nothing: it emits only blanks. "
                "Train for more --epochs or --max_steps, or try another --lr and --lr_encoder."
            )
        decoder = CTCDecoder.build(self.labels, self.hparams.search, self.language_model_text(), self.spell.letters)
        if "valid" in self.datasets:
            decoder.tune(posteriors, references)
            self.tuned = dict(decoder.weights)
        decoder.weights |= self.tuned
        self.model.save(folder)
        decoder.save(folder)

    def language_model_text(self) -> list[str]:
        """A sentence that is validated on would flatter it. Where no other is left, it knows only letters."""
        further = [line for file in self.hparams.lm_text for line in read_text(Path(file)).splitlines()]
        sentences = self.spell.column([*column(self.datasets["train"], "wrd"), *further])
        valid = self.spell.column(column(self.datasets["valid"], "wrd") if "valid" in self.datasets else [])
        unseen, bare = {"", *normalize_all("tone_insensitive", valid)}, normalize_all("tone_insensitive", sentences)
        own = [sentence for sentence, key in zip(sentences, bare, strict=True) if key not in unseen]
        return own or [label for label in self.labels[2:] if len(label) == 1]


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    words = list({word for clip in clips for word in clip.text.split()})
    labels = Alphabet.of(speller(hparams["normalizer"]).column(words), tags_of(hparams["languages"])).labels
    outputs = count_outputs(len(labels), hparams["downsampling"])
    return {
        "labels": labels,
        "output_neurons": outputs,
        "encoder_dim": encoder_config(hparams["base_model"]).hidden_size,
    }


def dataio_prepare(hparams: Hparams) -> Datasets:
    datasets, spell = load_manifests(hparams), speller(hparams["normalizer"])

    @sb.utils.data_pipeline.takes("wrd", "duration")
    @sb.utils.data_pipeline.provides("text", "tokens", "unfit")
    def text_pipeline(wrd: str, duration: float) -> tuple[str, list[int], str | None]:
        return encode(hparams, spell(wrd), duration)

    for pipeline in (audio_pipeline, text_pipeline):
        sb.dataio.dataset.add_dynamic_item(datasets.values(), pipeline)
    sb.dataio.dataset.set_output_keys(datasets.values(), ["id", "sig", "text", "tokens"])
    return datasets


def encode(hparams: Hparams, text: str, duration: float) -> tuple[str, list[int], str | None]:
    """The text, its labels, and any reason why the clip cannot be trained on."""
    model, tokens = hparams["model"], hparams["model"].alphabet.encode(text)
    if duration * SAMPLE_RATE > model.max_samples:
        return text, tokens, f"longer than {model.max_samples // SAMPLE_RATE} s"
    has_room = model.has_room_for(tokens, duration, 100 if hparams["freeze"] == "encoder" else max(hparams["speeds"]))
    return text, tokens, None if has_room else "written with more characters than its audio has frames"


def compare_searches(tester: Tester, clips: list[Clip], system: str) -> Columns:
    """Greedy search, beam search and each language model are systems of their own, on the same posteriors."""
    *simpler, best = tester.backend.decoder.searches
    found = tester(clips, alternatives=True)
    columns = {name: [transcript.alternatives.get(name, "") for transcript in found] for name in simpler}
    return columns | {best: [transcript.text for transcript in found]}


RECIPE = Recipe("ctc", CTCBrain, dataio_prepare, derive_settings, test=compare_searches, has_untuned_baseline=False)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
