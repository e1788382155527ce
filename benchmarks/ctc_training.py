"""Time epochs of CTC training against the reference's loop on stock SpeechBrain modules, audio loading included.

Both have the same clips in batches of two, sorted by length, and the same encoder, head, optimisers and precision.
"""

import argparse
import random
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.commands import result_of
from data_prep.audio import read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from speechbrain_ext.progress import quiet_libraries

EPOCHS = 2
FREEZE = ("nothing", "feature_extractor", "encoder")


def time_ours(model: str, clips: list[Clip], freeze: str, precision: str) -> list[float]:
    from benchmarks.recipe import CTC, recipe_brain
    from speechbrain_ext.hardware import tune_cpu_memory

    tune_cpu_memory()
    quiet_libraries()
    options = {"base_model": model, "freeze": freeze, "precision": precision, "device": "cpu", "speeds": [100]}
    brain = recipe_brain(CTC, clips, "reference", f"--epochs={EPOCHS}", *(f"--{k}={v}" for k, v in options.items()))
    ticks = [time.perf_counter()]
    brain.on_check = lambda *_: ticks.append(time.perf_counter())
    brain.train()
    return np.diff(ticks).tolist()


def time_speechbrain(model: str, clips: list[Clip], freeze: str, precision: str) -> list[float]:
    import speechbrain as sb
    import torch
    import transformers
    from speechbrain.dataio.batch import PaddedBatch
    from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2
    from speechbrain.lobes.models.VanillaNN import VanillaNN

    from speechbrain_ext.models.encoders.loading import WAV2VEC_SETTINGS
    from speechbrain_ext.text.alphabet import Alphabet, speller

    spelled = speller()

    class PeerBrain(sb.Brain):
        def compute_forward(self, batch: Any, stage: sb.Stage) -> torch.Tensor:
            return self.modules.head(self.modules.encoder(*batch.wave)).log_softmax(-1)

        def compute_objectives(self, log_probs: torch.Tensor, batch: Any, stage: sb.Stage) -> torch.Tensor:
            labels, lengths = batch.labels
            return sb.nnet.losses.ctc_loss(log_probs, labels, batch.wave.lengths, lengths, blank_index=0)

        def init_optimizers(self) -> None:
            self.optimizers_dict = {"head": self.opt_class(self.modules.head.parameters())}
            if weights := [weight for weight in self.modules.encoder.parameters() if weight.requires_grad]:
                self.optimizers_dict["encoder"] = torch.optim.Adam(weights, 5e-6, fused=True)

        def on_stage_end(self, *args: Any) -> None:
            ticks.append(time.perf_counter())

    def collate(batch: list[Clip]) -> PaddedBatch:
        rows = [(torch.from_numpy(read_audio(c)), torch.tensor(alphabet.encode(spelled(c.text)))) for c in batch]
        return PaddedBatch([{"wave": wave, "labels": labels} for wave, labels in rows])

    quiet_libraries()
    alphabet = Alphabet.of(spelled(clip.text) for clip in clips)
    with tempfile.TemporaryDirectory(prefix="wav2vec2") as folder:
        transformers.AutoModel.from_pretrained(model, **WAV2VEC_SETTINGS).save_pretrained(folder)
        transformers.AutoFeatureExtractor.from_pretrained(model).save_pretrained(folder)
        frozen = {"freeze": freeze == "encoder", "freeze_feature_extractor": freeze == "feature_extractor"}
        encoder = Wav2Vec2(folder, folder, output_norm=True, **frozen)
    encoder.model.encoder.pos_conv_embed.requires_grad_(freeze == "nothing")  # as ours does
    encoder.model.set_attn_implementation("eager" if precision == "bf16" else "sdpa")  # the faster for each
    hidden = VanillaNN([None, None, encoder.model.config.hidden_size], torch.nn.LeakyReLU, 2, 1024)
    head = torch.nn.Sequential(hidden, torch.nn.Linear(1024, len(alphabet.labels)))
    optimizer = partial(torch.optim.Adadelta, lr=0.1, rho=0.95, eps=1e-8)
    brain = PeerBrain({"encoder": encoder, "head": head}, optimizer, run_opts={"device": "cpu", "precision": precision})
    ordered: Any = sorted(clips, key=lambda clip: clip.duration)
    ticks = [time.perf_counter()]
    brain.fit(range(EPOCHS), torch.utils.data.DataLoader(ordered, 2, collate_fn=collate), progressbar=False)
    return np.diff(ticks).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--batches", type=int, default=3, help="in each of two epochs")
    parser.add_argument("--precision", default="bf16", choices=("bf16", "fp32"))
    options = parser.parse_args()
    clips = random.Random(0).sample(
        [c for c in read_corpus(options.corpus).clips if c.duration < 30], 2 * options.batches
    )
    print(f"| Frozen | Epoch | Ours (s) | SpeechBrain (s) | Times ours |\n{'| --- ' * 5}|")
    for freeze in FREEZE:
        times = [result_of(f, options.model, clips, freeze, options.precision) for f in (time_ours, time_speechbrain)]
        for epoch, (ours, theirs) in enumerate(zip(*times, strict=True), 1):
            print(f"| {freeze} | {epoch} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
