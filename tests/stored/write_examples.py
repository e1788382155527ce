"""Write one small example of each file format, into the working directory, which must be empty.

Run it with a release's code on PYTHONPATH. Tiny random models learn a few synthetic clips by heart.
"""

import csv
import json
import shutil
import sys
import tarfile
from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from data_prep.corpus import DEMO_FOLDERS, read_corpus
from data_prep.prepare import prepare
from recipes.CORAAL.whisper.train import WhisperBrain
from recipes.EnglishAccents.whisper_adaln.train import AdaLNBrain
from recipes.FLEURS.hubert_ctc.train import CTCBrain
from recipes.YECS.llm_tags.train import LLMTagsBrain
from speechbrain_ext.experiment.command_line import parse_command_line
from speechbrain_ext.experiment.training import Experiment

BYTES = {byte: id for id, byte in enumerate(sorted(ByteLevel.alphabet()))}
CONTROL = ["startoftranscript", "en", "translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"]
SHARED = "demo --corpus prepared --precision fp32 --epochs null --valid_every 1000 --bootstrap_draws 1000"
RUNS = {
    "whisper": (WhisperBrain, "--base_model random_whisper --max_steps 300 --lr 0.005 --time_masking 0"),
    "ctc": (CTCBrain, "--base_model random_whisper --max_steps 500 --lr 0.01 --lr_encoder 0.003 --time_masking 0"),
    "llm": (LLMTagsBrain, "--base_model random_hubert --llm random_llama --max_steps 600 --lr 0.01 --head_steps 300"),
    "adaln": (AdaLNBrain, "--base_model whisper/model --max_steps 30 --classifier_steps 30 --control false"),
}


def write_corpus():
    """As an archive, so that its audio is unpacked beside the manifests."""
    source = DEMO_FOLDERS["synthetic_switching"]
    with (source / "metadata.csv").open(encoding="utf-8") as file:
        firsts = list({row["speaker"]: row for row in csv.DictReader(file)}.values())[:6]
    for row, split, accent in zip(firsts, ["train"] * 3 + ["valid", "test", "test"], "ababab", strict=True):
        row |= {"split": split, "accent": accent}
    with open("metadata.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([firsts[0], *(row.values() for row in firsts)])
    with tarfile.open("corpus.tar", "w") as archive:
        archive.add("metadata.csv")
        for row in firsts:
            archive.add(source / row["file_name"], row["file_name"])
    prepare("corpus.tar", "prepared")


def write_random_models():
    torch.manual_seed(0)
    tokenizer = transformers.WhisperTokenizer(vocab=BYTES, merges=[], pad_token="<|endoftext|>")
    tokenizer.add_tokens([f"<|{name}|>" for name in CONTROL], special_tokens=True)
    end, ids = tokenizer.eos_token_id, tokenizer.get_added_vocab()
    ends = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    sizes = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()}
    start = {"decoder_start_token_id": ids["<|startoftranscript|>"], "begin_suppress_tokens": [end]}
    config = transformers.WhisperConfig(vocab_size=len(tokenizer), d_model=32, init_std=0.1, **sizes, **ends, **start)
    whisper = transformers.WhisperForConditionalGeneration(config)
    whisper.generation_config = transformers.GenerationConfig(
        no_timestamps_token_id=ids["<|notimestamps|>"], is_multilingual=False, **ends, **start
    )
    whisper.save_pretrained("random_whisper")
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained("random_whisper")

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    convolutions = {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
    transformers.HubertModel(transformers.HubertConfig(**sizes, **convolutions)).save_pretrained("random_hubert")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained("random_hubert")
    config = transformers.LlamaConfig(vocab_size=end + 1, initializer_range=0.3, **sizes, **ends)
    transformers.LlamaForCausalLM(config).save_pretrained("random_llama")
    transformers.GPT2Tokenizer(vocab=BYTES, merges=[]).save_pretrained("random_llama")


def thinned(brain_class):
    """The heads' widths are fixed. With most of their units held at zero, they pack small."""

    class Thinned(brain_class):
        def train(self, *arguments):
            for weight in (weight for weight in self.modules.parameters() if weight.requires_grad):
                mask = torch.zeros_like(weight)
                mask[tuple(slice(None, None, {256: 8, 768: 8, 1024: 16}.get(size, 1)) for size in weight.shape)] = 1
                weight.data *= mask
                weight.register_hook(mask.mul)
            return super().train(*arguments)

        def save_model(self, folder):
            super().save_model(folder)
            clips = read_corpus("prepared/train.csv").clips
            transcripts[self.family] = dict(zip((clip.id for clip in clips), self.predict(clips, ""), strict=True))

    return Thinned


def run(family, brain_class, options):
    recipe = Path(sys.modules[brain_class.__module__].__file__).parent
    yaml = parse_command_line(f"{SHARED} {options} --output_folder {family}".split(), recipe)
    Experiment(thinned(brain_class), yaml).run()
    shutil.make_archive(family, "xztar", family, "model")


if __name__ == "__main__":
    transcripts = {}
    write_corpus()
    write_random_models()
    for family, (brain_class, options) in RUNS.items():
        run(family, brain_class, options)
    Path("transcripts.json").write_text(json.dumps(transcripts, indent=1, ensure_ascii=False), encoding="utf-8")
    shutil.copy("llm/results.json", ".")
    predictions = Path("llm/predictions.csv").read_bytes()
    Path("predictions.csv").write_bytes(predictions.replace(f"{Path.cwd()}/".encode(), b""))
    for name in [*RUNS, "random_whisper", "random_hubert", "random_llama"]:
        shutil.rmtree(name)
    for name in ("metadata.csv", "corpus.tar"):
        Path(name).unlink()
