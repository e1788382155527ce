"""What every CTC recipe needs around its method: the alphabet, annealing, validation and the language model."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import speechbrain as sb
import torch
from speechbrain.nnet.schedulers import NewBobScheduler, update_learning_rate

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.files import read_text
from data_prep.reading import as_list, stamps
from speechbrain_ext.batching import Batch
from speechbrain_ext.brain import Settings
from speechbrain_ext.brains.speech_encoder import SpeechEncoderBase
from speechbrain_ext.decoding.ctc import CTCDecoder, check_options, greedy
from speechbrain_ext.models.ctc import LONGEST_SECONDS, CTCModel, ctc_loss
from speechbrain_ext.progress import say
from speechbrain_ext.settings import conventions_of
from speechbrain_ext.text.alphabet import Alphabet, speller
from speechbrain_ext.text.normalizers import Normalizer, normalize_all

NEWBOB_THRESHOLD, NEWBOB_FACTORS = 0.0025, {"head": 0.8, "encoder": 0.9}
TUNING_CLIPS = 200


class CTCBase(SpeechEncoderBase):
    family = "ctc"
    checkpointed = (*SpeechEncoderBase.checkpointed, "annealing")
    decoder: CTCDecoder

    @classmethod
    def build_modules(cls, hparams: dict[str, Any], corpus: Sequence[Clip]) -> dict[str, torch.nn.Module]:
        words = list({word for clip in corpus for word in clip.text.split()})
        alphabet = Alphabet.of(_speller(hparams, corpus).column(words), cls.whole_labels(hparams, corpus))
        check_options(hparams["search"], alphabet.labels)
        return {"model": CTCModel(hparams["encoder"](), alphabet, hparams["downsampling"])}

    @classmethod
    def whole_labels(cls, hparams: dict[str, Any], corpus: Sequence[Clip]) -> list[str]:
        """Words that are one label each."""
        return []

    @classmethod
    def opened(cls, settings: Settings, folder: Path, corpus: Sequence[Clip]) -> Self:
        brain = super().opened(settings, folder, corpus)
        brain.decoder = CTCDecoder.load(folder)
        return brain

    def __init__(self, hparams: dict[str, Any], corpus: Sequence[Clip], name: str = "Training") -> None:
        files = tuple(Path(file).expanduser() for file in as_list(hparams["lm_text"]))
        self.extra_text = _lines(files, *stamps(files))
        self.spelled = _speller(hparams, corpus)
        super().__init__(hparams, corpus, name)

    @property
    def model(self) -> CTCModel:
        return self.modules.model

    def target_text(self, clip: Clip) -> str:
        return self.spelled(clip.text)

    def target(self, clip: Clip) -> list[int]:
        return self.model.alphabet.encode(self.target_text(clip))

    def count_targets(self, clip: Clip) -> int:
        return max(1, len(self.target(clip)))

    def speeds(self, stage: sb.Stage) -> list[int]:
        return [speed * self.model.downsampling for speed in super().speeds(stage)]

    def why_untrainable(self, clip: Clip) -> str | None:
        if clip.duration > LONGEST_SECONDS:
            return f"longer than {LONGEST_SECONDS} s"
        speeds = self.hparams.speeds if self.encoder.lasting_freeze != "encoder" else [100]
        fastest = max(speeds) * self.model.downsampling
        if not self.model.has_room_for(self.target(clip), clip.duration, fastest):
            return "written with more characters than its audio has frames"
        return None

    def caveats(self) -> list[str]:
        labels = self.model.alphabet.labels
        return [f"{len(labels)} labels: the blank, the space, {' '.join(labels[2:])}"]

    def make_schedules(self) -> list[Any]:
        return [] if self.hparams.newbob else super().make_schedules()

    @cached_property
    def annealers(self) -> dict[torch.optim.Optimizer, NewBobScheduler]:
        return {
            optimizer: NewBobScheduler(optimizer.param_groups[0]["lr"], NEWBOB_FACTORS[name], NEWBOB_THRESHOLD)
            for name, optimizer in self.optimizers_dict.items()
            if self.hparams.newbob
        }

    @property
    def annealing(self) -> list[dict[str, Any]]:
        return [vars(annealer) for annealer in self.annealers.values()]

    @annealing.setter
    def annealing(self, states: list[dict[str, Any]]) -> None:
        for annealer, state in zip(self.annealers.values(), states, strict=True):
            vars(annealer).update(state)

    def validate(self) -> dict[str, float]:
        """Greedy decoding, and the loss of the clips that could have been trained on."""

        def check(batch: Batch) -> list[tuple[str, float]]:
            pairs = zip(self._validation_posteriors(batch), map(self.target, batch.clips), strict=True)
            return [
                (
                    greedy(log_probs, self.model.alphabet.labels),
                    float(ctc_loss([torch.from_numpy(log_probs)], [target])),
                )
                for log_probs, target in pairs
            ]

        texts, losses = zip(*self.over_clips(self.valid_clips, check), strict=True)
        counts = [self.count_targets(clip) for clip in self.valid_clips]
        loss = float(np.ma.average(np.ma.masked_invalid(losses), weights=counts) or 0.0)
        for optimizer, annealer in self.annealers.items():
            update_learning_rate(optimizer, annealer(loss)[1])
        return {"valid_wer": self.validation_wer(list(texts)), "valid_loss": loss}

    def _validation_posteriors(self, batch: Batch) -> list[np.ndarray]:
        if max(clip.duration for clip in batch.clips) > LONGEST_SECONDS:
            return self.model.posteriors(batch.waves)
        return [clip.cpu().numpy() for clip in self.model(self.encoder_inputs(batch, sb.Stage.VALID))]

    def finish(self, clips: Sequence[Clip], held_out: Sequence[Clip]) -> None:
        labels, sample = self.model.alphabet.labels, (self.valid_clips or clips)
        sample = sample[:: max(1, len(sample) // TUNING_CLIPS)]
        posteriors = self.over_clips(sample, self._validation_posteriors)
        if not any(greedy(clip, labels) for clip in posteriors):
            raise InputError(
                f"After {self.optimizer_step} steps the model writes nothing: it emits only blanks. "
                "Train for more --epochs or --max_steps, or try another --lr and --lr_encoder."
            )
        sentences = self._sentences(clips, held_out)
        if not sentences and self.hparams.search.language_model == "auto":
            say("Every training sentence is also held out, so the language model knows only letters. Add --lm_text.")
            sentences = [label for label in labels[2:] if len(label) == 1]
        self.decoder = CTCDecoder.build(labels, self.hparams.search, sentences, self.spelled.letters)
        if self.valid_clips:
            self.decoder.tune(posteriors, [self.spelled(clip.text) for clip in sample])
            self.tuned = dict(self.decoder.weights)
        self.decoder.weights |= self.tuned

    def _sentences(self, clips: Sequence[Clip], held_out: Sequence[Clip]) -> list[str]:
        """The language model's text. A sentence that is validated or tested on is left out, however it is marked."""
        sentences = list(filter(None, self.spelled.column([*(clip.text for clip in clips), *self.extra_text])))
        unseen = set(normalize_all("tone_insensitive", self.spelled.column([clip.text for clip in held_out])))
        bare = normalize_all("tone_insensitive", sentences)
        return [sentence for sentence, key in zip(sentences, bare, strict=True) if key not in unseen]

    def save_model(self, folder: Path) -> None:
        self.model.save(folder)
        self.decoder.save(folder)


def _speller(hparams: dict[str, Any], corpus: Sequence[Clip]) -> Normalizer:
    return speller(conventions_of(hparams, corpus).normalizer(hparams["normalizers"][0]))


@lru_cache(maxsize=1)
def _lines(files: tuple[Path, ...], *versions: object) -> list[str]:
    """Read once for all the folds."""
    return [line for file in files for line in read_text(file).splitlines()]
