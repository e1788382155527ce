"""The peers' training loops, as their own guides write them. Each calls `tick` after every step."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import speechbrain as sb
import torch
import transformers
from huggingface_hub import snapshot_download
from speechbrain.integrations.huggingface.whisper import Whisper
from torch.nn.utils.rnn import pad_sequence

from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from speechbrain_ext.text.targets import as_whisper_writes

BATCH_SIZE = 16
IGNORED = -100


@dataclass(frozen=True)
class PeerSettings:
    precision: str = "bf16"
    attention: str = "sdpa"
    checkpointing: bool = False
    compiled: bool = False


def _labels(tokenizer: Any, clips: list[Clip], length: int | None = None) -> torch.Tensor:
    target = as_whisper_writes([clip.text for clip in clips])
    rows = [torch.tensor(tokenizer(target(clip.text)).input_ids) for clip in clips]
    labels = pad_sequence(rows, batch_first=True, padding_value=IGNORED)
    return torch.nn.functional.pad(labels, (0, length - labels.shape[1]), value=IGNORED) if length else labels


def run_trainer(model_name: str, clips: list[Clip], settings: PeerSettings, tick: Callable[[], None]) -> None:
    processor = transformers.WhisperProcessor.from_pretrained(model_name, language="en", task="transcribe")
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
        model_name, attn_implementation=settings.attention, use_cache=False
    )
    # One shape for every batch, so that no step pays for compiling.
    length = _labels(processor.tokenizer, clips).shape[1] if settings.compiled else None

    def collate(batch: list[Clip]) -> dict[str, torch.Tensor]:
        waves = [read_audio(clip) for clip in batch]
        features = processor.feature_extractor(waves, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        return {"input_features": features, "labels": _labels(processor.tokenizer, batch, length)[:, 1:].contiguous()}

    class Ticker(transformers.TrainerCallback):
        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            tick()

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=BATCH_SIZE,
            num_train_epochs=1,
            learning_rate=1e-5,
            optim="adamw_torch_fused",
            bf16=settings.precision == "bf16",
            gradient_checkpointing=settings.checkpointing,
            torch_compile=settings.compiled,
            use_cpu=True,
            remove_unused_columns=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        dataset: Any = clips
        transformers.Seq2SeqTrainer(model, arguments, collate, dataset, callbacks=[Ticker()]).train()


def run_speechbrain(model_name: str, clips: list[Clip], settings: PeerSettings, tick: Callable[[], None]) -> None:
    class PeerBrain(sb.Brain):
        def compute_forward(self, batch: Any, stage: sb.Stage) -> torch.Tensor:
            waves, tokens = batch
            return self.modules.whisper(waves, tokens[:, :-1].clamp(min=0))[1]

        def compute_objectives(self, predictions: torch.Tensor, batch: Any, stage: sb.Stage) -> torch.Tensor:
            return torch.nn.functional.cross_entropy(predictions.flatten(0, 1), batch[1][:, 1:].flatten())

        def on_fit_batch_end(self, *args: Any) -> None:
            tick()

    def collate(batch: list[Clip]) -> tuple[torch.Tensor, torch.Tensor]:
        waves = [torch.from_numpy(read_audio(clip)) for clip in batch]
        return pad_sequence(waves, batch_first=True), _labels(whisper.tokenizer, batch)

    source = snapshot_download(model_name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as folder:
        whisper = Whisper(source, folder, language="en")
        whisper.model.set_attn_implementation(settings.attention)
        if settings.checkpointing:
            whisper.model.gradient_checkpointing_enable()
        options = {"device": "cpu", "precision": settings.precision, "max_grad_norm": 1.0}
        brain = PeerBrain({"whisper": whisper}, partial(torch.optim.AdamW, lr=1e-5, fused=True), run_opts=options)
        dataset: Any = clips
        brain.fit([1], torch.utils.data.DataLoader(dataset, BATCH_SIZE, collate_fn=collate), progressbar=False)
