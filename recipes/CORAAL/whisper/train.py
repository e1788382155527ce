#!/usr/bin/env python3
"""Fine-tune Whisper on a dialect corpus, and score it on speakers that it has not heard.

python recipes/CORAAL/whisper/train.py hparams/tiny.yaml [--corpus PATH] [--key value ...]
"""

import math
from pathlib import Path

from speechbrain_ext.cli.usage import check_command_line

if __name__ == "__main__":
    check_command_line(__file__)  # before the slow imports, so that --help answers at once

import speechbrain as sb
import torch
from torch import Tensor

from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.errors import InputError
from speechbrain_ext.experiment.recipe import Hparams, Recipe
from speechbrain_ext.experiment.training import run_recipe
from speechbrain_ext.text.targets import borrowed_style
from speechbrain_ext.training import distributed
from speechbrain_ext.training.augmentation import augment_waves, join_clips
from speechbrain_ext.training.base_model import NEW_LANGUAGE_WER, SAMPLED_CLIPS, Anchor, capped_wer, untuned_transcripts
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.data import Batch, Datasets, audio_pipeline, column, load_manifests, why_too_long
from speechbrain_ext.training.losses import token_loss

STEPS_FOR_ONE_CLIP = 12
"""The steps grow with the root of the number of clips."""
CLIPS_PER_ANCHOR = 5


class WhisperBrain(RecipeBrain):
    def __init__(self, hparams: Hparams, datasets: Datasets, name: str = "Training") -> None:
        super().__init__(hparams, datasets, name)
        self.whisper, self.vocabulary = hparams["whisper"], hparams["whisper"].vocabulary
        self.prefix = self.vocabulary.prefix(hparams["language"])
        if not hparams["train_decoder"]:
            self.whisper.model.model.decoder.requires_grad_(False)
        if hparams["max_steps"] == "auto":
            has_epochs = hparams["epochs"] or hparams["epoch_counter"]
            self.hparams.max_steps = (
                None if has_epochs else round(STEPS_FOR_ONE_CLIP * math.sqrt(hparams["corpus_size"]))
            )
        self.anchor = Anchor(self.whisper) if hparams["keep_english"] else None
        transcripts = column(datasets["train"], "wrd")
        self.style = hparams["keep_style"] and borrowed_style(transcripts, hparams["language"], hparams["letters"])
        if not self.style:
            untuned_transcripts.cache_clear()  # it holds a second model
        new = "The base model gets most words wrong, so it is taught a new language, and standard English may suffer."
        self.notes += [new] * hparams["is_new_language"] + self.vocabulary.caveats(hparams["language"])

    def augment(self, batch: Batch) -> Batch:
        hparams, max_tokens = self.hparams, self.whisper.max_tokens - len(self.prefix)
        if self.style:  # where a corpus has no case or punctuation, the base model's own stay
            untuned = untuned_transcripts(hparams.base_model, hparams.language, self.device, hparams.output_folder)
            texts = list(map(self.style, batch.text, untuned.of(batch.id, batch.sig), strict=True))
            pairs = zip(map(self.vocabulary.encode, texts), batch.tokens, strict=True)
            batch = batch.with_items(text=texts, tokens=[new if len(new) <= max_tokens else old for new, old in pairs])
        batch = join_clips(batch, self.vocabulary.encode, max_tokens)
        return augment_waves(batch, hparams.wav_augment, self.whisper.max_samples)

    def compute_forward(self, batch: Batch, stage: sb.Stage) -> Tensor:
        """Each clip's seed draws its `fea_augment`."""
        return self.modules.whisper(batch.sig, self.prefix, batch.tokens, batch.seed)

    def compute_objectives(self, predictions: Tensor, batch: Batch, stage: sb.Stage) -> Tensor:
        return token_loss(predictions, batch.tokens, self.hparams.label_smoothing)

    def compute_penalty(self, seed: str) -> Tensor | None:
        """Hold the encoder to what it first gave for standard English, so that it does not forget."""
        count = max(1, round(self.clips_per_step / CLIPS_PER_ANCHOR))
        if not self.anchor or not (seeds := distributed.shard([f"{seed} anchor {n}" for n in range(count)])):
            return None
        return self.hparams.keep_english * self.anchor.drift(seeds).sum() / count

    def seconds_of_work(self, duration: float) -> float:
        return duration if self.whisper.folding else self.whisper.max_samples / SAMPLE_RATE

    def validate_batch(self, batch: Batch) -> list[tuple[str, float | None]]:
        return [(text, None) for text in self.hparams.transcriber(self.whisper, batch.sig, self.hparams.language)]

    def save_model(self, folder: Path) -> None:
        self.whisper.model.generation_config.num_beams = self.hparams.transcriber.beam_size
        self.whisper.save(folder, self.hparams.language)


def derive_settings(hparams: Hparams, clips: list[Clip]) -> Hparams:
    """For a new language the decoder must learn too, and holding on to the base model would hurt."""
    choice, is_new = str(hparams["train_decoder"]).lower(), False
    if choice not in ("auto", "true", "false"):
        raise InputError(f"--train_decoder is auto, true or false, not '{choice}'.")
    if choice == "auto" or hparams["keep_english"] or hparams["keep_style"]:
        sample = clips[:: max(1, len(clips) // SAMPLED_CLIPS)][:SAMPLED_CLIPS]
        untuned = untuned_transcripts(*(hparams[key] for key in ("base_model", "language", "device", "output_folder")))
        texts = untuned.of([clip.id for clip in sample], (torch.from_numpy(read_audio(clip)) for clip in sample))
        is_new = capped_wer(sample, texts) > NEW_LANGUAGE_WER
    derived = {"is_new_language": is_new, "train_decoder": is_new if choice == "auto" else choice == "true"}
    return derived | ({"keep_english": False, "keep_style": False} if is_new else {})


def dataio_prepare(hparams: Hparams) -> Datasets:
    datasets, whisper = load_manifests(hparams), hparams["whisper"]
    as_target = hparams["targets"](column(datasets["train"], "wrd"))
    prefix = whisper.vocabulary.prefix(hparams["language"])

    @sb.utils.data_pipeline.takes("wrd", "duration")
    @sb.utils.data_pipeline.provides("text", "tokens", "unfit")
    def text_pipeline(wrd: str, duration: float) -> tuple[str, list[int], str | None]:
        tokens = whisper.vocabulary.encode(text := as_target(wrd))
        return text, tokens, why_too_long(whisper, duration, len(prefix + tokens))

    for pipeline in (audio_pipeline, text_pipeline):
        sb.dataio.dataset.add_dynamic_item(datasets.values(), pipeline)
    sb.dataio.dataset.set_output_keys(datasets.values(), ["id", "sig", "text", "tokens"])
    return datasets


RECIPE = Recipe("whisper", WhisperBrain, dataio_prepare, derive_settings)

if __name__ == "__main__":
    run_recipe(RECIPE, __file__)
