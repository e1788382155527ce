"""What the accent recipe needs around its method: labels, two stages, the encoder's kept output, and controls."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR

from data_prep.clips import Clip
from data_prep.errors import InputError
from data_prep.reading import as_list
from speechbrain_ext.batching import Batch
from speechbrain_ext.brains.whisper import WhisperBase
from speechbrain_ext.frozen_outputs import outputs_of
from speechbrain_ext.history import History
from speechbrain_ext.models.accent.network import AccentWhisper, Heard
from speechbrain_ext.models.accent.storage import load_accent_model, save_accent_model
from speechbrain_ext.models.whisper.network import Whisper
from speechbrain_ext.reporting.wording import AFTER
from speechbrain_ext.scoring import Predictions
from speechbrain_ext.scoring.accents import ACCENT
from speechbrain_ext.scoring.groups import UNKNOWN, find_column, grouping

CLASSIFIER, ADALN, CONTROL = "classifier", "adaln", "control"
MAX_ACCENTS = 500


class AccentBase(WhisperBase):
    family = "adaln"

    @classmethod
    def labelled(cls, hparams: dict[str, Any], clips: list[Clip]) -> list[Clip]:
        """Whatever the user conditions on becomes the group `accent`: a column, bands of one, or several crossed."""
        names = dict.fromkeys(name for clip in clips for name in clip.groups)
        table = {name: [clip.groups.get(name, "") for clip in clips] for name in names}
        rows = Predictions([""] * len(clips), {"": [""] * len(clips)}, columns=table)
        try:
            columns = [find_column(rows, name) for name in as_list(hparams["accent_column"])]
            bands = {columns[0]: edges} if (edges := list(map(float, as_list(hparams["accent_bands"])))) else {}
        except (InputError, ValueError, IndexError) as error:
            if hparams["evaluate"]:  # a finished model hears the accent for itself
                return clips
            raise InputError(f"{error} Check --accent_column and --accent_bands.") from error
        groups = grouping(rows, columns, bands)
        labels = ("" if UNKNOWN in groups.names[code] else groups.names[code] for code in groups.of_clip)
        replaced = columns if len(columns) == 1 and not bands else []
        return [
            replace(
                clip, groups={ACCENT: label, **{k: v for k, v in clip.groups.items() if k not in (ACCENT, *replaced)}}
            )
            for clip, label in zip(clips, labels, strict=True)
        ]

    @classmethod
    def variants(cls, hparams: dict[str, Any]) -> dict[str, dict[str, Any]]:
        stages = as_list(hparams["stages"])
        if not stages or set(stages) - {CLASSIFIER, ADALN}:
            raise InputError(f"--stages takes {CLASSIFIER}, {ADALN} or both, not '{','.join(stages)}'.")
        control = {CONTROL: {"stages": CONTROL, "start_from": None}} if ADALN in stages and hparams["control"] else {}
        return {**control, AFTER: {}}

    @classmethod
    def build_modules(cls, hparams: dict[str, Any], corpus: Sequence[Clip]) -> dict[str, torch.nn.Module]:
        if hparams["start_from"]:
            return {"model": load_accent_model(hparams["start_from"], hparams["base_model"], hparams["whisper"])}
        present = {clip.groups.get(ACCENT, "") for clip in corpus} - {""}
        if hparams["leave_out"] not in (None, *present):
            raise InputError(f"--leave_out takes one of the accents: {'; '.join(sorted(present))}.")
        accents = sorted(present - {hparams["leave_out"]})
        if not 2 <= len(accents) <= MAX_ACCENTS and not hparams["evaluate"]:
            raise InputError(f"--accent_column gives {len(accents):,} labels to train on. It takes 2 to {MAX_ACCENTS}.")
        own = [] if hparams["stages"] == CONTROL else accents, hparams["classifier_stride"], hparams["accent_choice"]
        return {"model": AccentWhisper(hparams["whisper"](), *own)}

    def __init__(self, hparams: dict[str, Any], corpus: Sequence[Clip], name: str = "Training") -> None:
        super().__init__(hparams, corpus, name)
        self.stages = [ADALN] if hparams["stages"] == CONTROL else as_list(hparams["stages"])
        self.stage = ADALN
        self.class_weights: dict[str, float] = {}
        self.hparams.base_model = self.whisper.model.name_or_path  # a finished model names its own

    @property
    def model(self) -> AccentWhisper:
        return self.modules.model

    @property
    def whisper(self) -> Whisper:
        return self.model.whisper

    @property
    def has_classifier(self) -> bool:
        return bool(self.model.classifier.output.weight.any())

    def caveats(self) -> list[str]:
        trained, total = (sum(map(torch.numel, group)) for group in (self.trained_weights, self.modules.parameters()))
        share = f"{trained:,} of {total:,} parameters learn ({trained / total:.1%})."
        return [f"Accents: {'; '.join(self.model.accents)}. {share}", *super().caveats()]

    def why_untrainable(self, clip: Clip) -> str | None:
        if clip.groups.get(ACCENT) == (self.hparams.leave_out or object()):
            return "of the accent that is left out"
        return super().why_untrainable(clip) if ADALN in self.stages else None

    def count_targets(self, clip: Clip) -> int:
        return 1 if self.stage == CLASSIFIER else super().count_targets(clip)

    def heard(self, batch: Batch) -> list[Heard]:
        """Computed once in a run, for both stages, the control and every fold."""
        hparams, model = self.hparams, self.model
        network = hparams.base_model, model.whisper.folding, model.stride
        self.kept = outputs_of(network, Path(hparams.output_folder), hparams.cache_gb)
        keys = [
            (clip.wav, clip.segment, torch.is_autocast_enabled(self.whisper.model.device.type)) for clip in batch.clips
        ]
        return self.kept.get(keys, lambda missing: model.hear([batch.waves[index] for index in missing]))

    def needs_audio(self, clip: Clip) -> bool:
        return (clip.wav, clip.segment, self.hparams.precision != "fp32") not in getattr(self, "kept", ())

    def train(self, clips: Sequence[Clip], valid: Sequence[Clip] = (), steps: int | None = None) -> History:
        """The history is the last stage's."""
        hparams, name, epochs = self.hparams, self.name, self.hparams.epochs
        if CLASSIFIER in self.stages:
            labelled = [clip for clip in clips if clip.groups[ACCENT] in self.model.accents]
            if not labelled:
                raise InputError(f"No training clip has one of the accents {'; '.join(self.model.accents)}.")
            counts = Counter(clip.groups[ACCENT] for clip in labelled)
            self.class_weights = {accent: len(labelled) / (len(counts) * count) for accent, count in counts.items()}
            enough = math.ceil(hparams.classifier_steps / math.ceil(len(labelled) / hparams.batch_size))
            self._begin(CLASSIFIER, f"{name}, classifier", max(hparams.classifier_epochs, enough))
            between_checks, hparams.valid_every = hparams.valid_every, max(100, len(labelled) // hparams.batch_size)
            super().train(labelled)
            hparams.valid_every = between_checks
        if ADALN in self.stages:
            self._begin(ADALN, name, epochs)
            super().train(clips, [clip for clip in valid if clip.groups[ACCENT] != hparams.leave_out], steps)
        self.stage = ADALN
        return self.history

    def _begin(self, stage: str, name: str, epochs: int | None) -> None:
        self.stage, self.name, self.hparams.epochs = stage, name, epochs
        self.history, self.optimizer_step = History(), 0
        self.trained_weights = list(
            (self.model.classifier if stage == CLASSIFIER else self.model.modulator).parameters()
        )

    def make_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        hparams, modulator = self.hparams, self.model.modulator
        if self.stage == CLASSIFIER:
            return {CLASSIFIER: self.opt_class(self.trained_weights, lr=hparams.lr_classifier, weight_decay=0.01)}
        embeddings = self.opt_class([modulator.embeddings], lr=hparams.lr_embeddings)
        return {"weight": self.opt_class([modulator.weight]), "embeddings": embeddings}

    def make_schedules(self) -> list[LambdaLR]:
        warmup = int(self.hparams.warmup_share * self.total_steps)
        return [self.linear_schedule(optimizer, warmup) for optimizer in self.optimizers_dict.values()]

    def save_model(self, folder: Path) -> None:
        save_accent_model(self.model, folder, self.hparams.base_model)
