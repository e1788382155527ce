import csv
import gc
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import soundfile

from data_prep.audio import read_audio
from data_prep.corpus import DEMO_FOLDER, CorpusProblems, read_corpus
from data_prep.reading import ReadOptions
from data_prep.splits import split_corpus

ROOT = Path(__file__).parent.parent
WHISPER, CTC, ACCENTS = "CORAAL/whisper", "FLEURS/hubert_ctc", "EnglishAccents/whisper_adaln"
WHISPER_TAGS, CTC_TAGS, LLM_TAGS = (f"YECS/{family}_tags" for family in ("whisper", "ctc", "llm"))
RECIPE = ROOT / "recipes" / WHISPER
RECIPES = sorted(script.parent.relative_to(ROOT / "recipes").as_posix() for script in ROOT.glob("recipes/*/*/train.py"))

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems():
    """Hypothesis reads every module's `__file__`, which makes SpeechBrain's stand-ins import optional packages."""
    for module in list(sys.modules.values()):
        if type(module).__name__ == "DeprecatedModuleRedirect":
            module.__file__ = None


def pytest_unconfigure():
    """The commands freeze the garbage collector, and triton would report all that it froze as leaked."""
    gc.unfreeze()


def write_noise(path, seconds=1.0, rate=16000, channels=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list("".join(path.parts[-2:]).encode())).normal(
        0, 0.1, (int(seconds * rate), channels)
    )
    soundfile.write(path, noise, rate, **options)
    return path


def write_speech(path, number, seconds=1.0):
    """The start of a synthetic clip, for a decoder that would pass over noise."""
    samples, rate = soundfile.read(sorted(DEMO_FOLDER.glob("audio/*"))[number])
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples[: int(seconds * rate)], rate)
    return path


def make_folds(*arguments, **options):
    return split_corpus(*arguments, **options).folds


def write_csv(path, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def small_random_whisper(source, folder):
    """A real checkpoint's tokenizer and generation settings on a tiny network."""
    import torch
    import transformers

    sizes = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "init_std": 0.2}
    sizes |= {f"{part}_{size}": 2 for part in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    torch.manual_seed(0)
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig.from_pretrained(source, **sizes))
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    model.generation_config = transformers.GenerationConfig.from_pretrained(source)
    model.save_pretrained(folder)
    transformers.WhisperProcessor.from_pretrained(source).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def random_whisper(tmp_path_factory):
    return small_random_whisper("openai/whisper-tiny", tmp_path_factory.mktemp("random_whisper"))


def small_random_encoder(family, folder, **settings):
    """HuBERT or one of its relatives, with the real strides."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def random_hubert(tmp_path_factory):
    return small_random_encoder("hubert", tmp_path_factory.mktemp("random_hubert"))


@pytest.fixture(scope="session")
def random_llm(tmp_path_factory):
    import torch
    import transformers

    folder, source = tmp_path_factory.mktemp("llm"), "HuggingFaceTB/SmolLM2-135M-Instruct"
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.3}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(transformers.LlamaConfig.from_pretrained(source, **sizes)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    """Several lengths, with tags and accents. Odd numbers of clips leave a process with less, or none."""
    folder, words = tmp_path_factory.mktemp("toy"), ["mo", "fẹ́", "tea", "now", "jọ̀wọ́"]
    rows = [
        (
            write_speech(folder / f"{i}.wav", 9 * i, 1 + i % 4 / 5).name,
            " ".join(words[: 2 + i % 4]),
            " ".join(["yo", "yo", "en", "en", "yo"][: 2 + i % 4]),
            f"s{i}",
            "xy"[i % 2],
            "train" if i < 7 else "valid" if i < 10 else "test",
        )
        for i in range(15)
    ]
    return write_csv(
        folder / "metadata.csv", [("file_name", "text", "language_tags", "speaker", "accent", "split"), *rows]
    )


@pytest.fixture(scope="session")
def toy_options(toy_corpus, random_whisper, random_hubert, random_llm):
    """For each of `RECIPES`, the options of a run of a few seconds."""
    common = {"corpus": toy_corpus, "base_model": random_whisper, "regression_corpus": "null", "bootstrap_draws": 20}
    common |= {
        "batch_size": 3,
        "max_steps": 4,
        "epochs": 9,
        "valid_every": 2,
        "eval_batch_size": 2,
        "precision": "fp32",
        "joined_minutes": 0,
    }
    writing, warm = {"max_new_tokens": 3}, {"warmup_steps": 1}
    ctc = {"base_model": random_hubert, "beam_size": 2, "language_model": "null", "head_steps": 2, "lr": 1e-5}
    own = {
        "CORAAL/whisper": writing | warm,
        "EnglishAccents/whisper_adaln": writing | {"classifier_steps": 0},
        "FLEURS/hubert_ctc": ctc | {"newbob": True},
        "YECS/whisper_tags": writing | warm,
        "YECS/ctc_tags": ctc | warm | {"base_model": random_whisper, "systems": "tagged"},
        "YECS/llm_tags": writing | warm | {"base_model": random_hubert, "llm": random_llm, "systems": "tagged"},
    }
    return {recipe: common | own[recipe] for recipe in RECIPES}


def as_arguments(options):
    return [f"--{key}={value}" for key, value in options.items()]


def make_brain(recipe, clips, file, valid=(), **options):
    from benchmarks.recipe import recipe_brain

    return recipe_brain(recipe, clips, str(file), *as_arguments(options), valid=valid)


def batch_of(brain, count, part="train"):
    """Its first clips, as a training step gets them."""
    from speechbrain_ext.training.data import Reader

    plan = [{"index": index, "group": index, "seed": str(index), "weight": 1.0} for index in range(count)]
    return next(Reader(brain.datasets[part]).batches([plan], lambda clip_id: True))


def gradients_of(brain):
    """At each step from now on."""
    found, step = [], brain.optimizers_step
    brain.optimizers_step = lambda: (
        found.append([w.grad.to_dense().cpu().clone() for w in brain.trained.weights]) or step()
    )
    return found


def make_run(recipe, file, **options):
    from benchmarks.recipe import recipe_of
    from speechbrain_ext.experiment import training
    from speechbrain_ext.experiment.command_line import parse_command_line

    settings = parse_command_line([str(file), *as_arguments(options)], ROOT / "recipes" / recipe)
    return training.make_run(recipe_of(recipe), settings)


def run_experiment(recipe, file, **options):
    return make_run(recipe, file, **options).run()


def read_waves(clips):
    import torch

    return [torch.from_numpy(read_audio(clip)) for clip in clips]


@pytest.fixture(scope="session")
def demo_clips():
    return read_corpus("synthetic_demo").clips


@pytest.fixture(scope="session")
def waves(demo_clips):
    """Synthetic speech of several lengths."""
    import torch

    first, second, third, fourth, fifth = read_waves(demo_clips[::61])
    return [first, second[:20_000], torch.cat([third, fourth]), fifth]


@pytest.fixture(autouse=True, scope="session")
def calibrations(tmp_path_factory):
    """Shared by all tests, so that each model is calibrated once."""
    cache = tmp_path_factory.mktemp("cache")
    (cache / "folding").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MANYVOICES_CACHE", str(cache))
        yield cache / "folding"


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch, calibrations):
    cache = tmp_path_factory.mktemp("cache")
    (cache / "folding").symlink_to(calibrations)
    monkeypatch.setenv("MANYVOICES_CACHE", str(cache))


def read(source, **options):
    return read_corpus(source, ReadOptions(**options)).clips


def problems(source, **options):
    """Each problem's origin, without its folder, and reason."""
    with pytest.raises(CorpusProblems) as error:
        read(source, **options)
    return sorted((Path(problem.origin).name, problem.reason) for problem in error.value.problems)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder
