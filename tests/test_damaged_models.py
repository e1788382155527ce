"""A damaged model is refused by whatever opens it, and a sound one never is."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from conftest import ROOT, run_experiment, write_files
from safetensors.numpy import save_file

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.storage import integrity
from speechbrain_ext.storage.folder import find_model
from speechbrain_ext.storage.integrity import FACTS, SETTINGS, check_model, checksums, model_files
from speechbrain_ext.storage.weight_damage import weight_damage

FAMILIES = ["whisper", "ctc", "llm", "adaln"]
CLIP = ROOT / "data_prep" / "demo_corpus" / "audio" / "midlands_m1_0.opus"
RANDOM = np.random.default_rng(0)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start, os.SEEK_END if start < 0 else os.SEEK_SET)
        file.write(content)


def cut(path):
    os.truncate(path, path.stat().st_size * 9 // 10)


def zero_the_end(path):
    size = path.stat().st_size
    overwrite(path, size // 2, bytes(size - size // 2))


def flip_a_bit(path):
    overwrite(path, -4, bytes([path.read_bytes()[-4] ^ 1]))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for family in FAMILIES:
        shutil.unpack_archive(ROOT / "tests/stored/0.1.0" / f"{family}.tar.xz", folder / family)
    return folder


@pytest.fixture
def model(unpacked, tmp_path):
    def copy(family="whisper", with_checksums=False):
        folder = shutil.copytree(unpacked / family / "model", tmp_path / family)
        if with_checksums:
            edit_json(folder / FACTS, checksums=checksums(model_files(folder)))
        return folder

    return copy


def refused_for_each(folder, names, damage):
    for name in names:
        sound = (folder / name).read_bytes()
        damage(folder / name)
        with pytest.raises(InputError, match=f"(?s)is damaged:.*\n  {name} "):
            find_model(folder)
        (folder / name).write_bytes(sound)
    return find_model(folder)


@pytest.mark.parametrize("with_checksums", [False, True])
@pytest.mark.parametrize("damage", [cut, zero_the_end, os.remove])
@pytest.mark.parametrize("family", FAMILIES)
def test_damage_to_any_file_is_named(model, family, damage, with_checksums):
    folder = model(family, with_checksums)
    find_model(folder)  # having passed once excuses nothing
    spared = {FACTS, "llm/generation_config.json"} if damage is os.remove else set()
    assert refused_for_each(folder, sorted(set(model_files(folder)) - spared), damage).family == family


@pytest.mark.parametrize("family", FAMILIES)
def test_checksums_notice_one_bit(model, family):
    folder = model(family, with_checksums=True)
    names = [name for name in model_files(folder) if name.rpartition("/")[2] not in SETTINGS]
    assert refused_for_each(folder, names, flip_a_bit).facts["checksums"].keys() == set(names)


def test_a_part_that_is_used_alone_keeps_its_checksums(model):
    encoder = model("ctc", with_checksums=True) / "encoder"
    check_model(encoder, tokenizer=False)
    flip_a_bit(encoder / "model.safetensors")
    with pytest.raises(InputError, match="does not match its checksum"):
        check_model(encoder, tokenizer=False)


def test_what_people_do_on_purpose_is_no_damage(model):
    folder = model("ctc", with_checksums=True)
    write_files(folder, {"README.md": "Mine", "notes.json": "{", "optimizer.safetensors": ""})
    edit_json(folder / FACTS, language="sw")
    edit_json(folder / "decoder.json", weights={"lm_weight": 0})
    ngrams = folder / "ngram.arpa"
    ngrams.write_bytes(ngrams.read_bytes().replace(b"\n", b"\r\n"))
    assert find_model(folder).language == "sw"
    ngrams.write_bytes(ngrams.read_bytes().replace(b"with", b"near"))
    with pytest.raises(InputError, match='delete its entry under "checksums"'):
        find_model(folder)
    ngrams.unlink()
    edit_json(folder / "decoder.json", options={"language_model": None})
    assert find_model(folder).family == "ctc"


def test_a_stock_model_needs_its_tokenizer_and_every_shard(model):
    (folder := model()).joinpath(FACTS).unlink()
    refused_for_each(folder, ["tokenizer.json", "model.safetensors"], os.remove)
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    shutil.copy((folder / "model.safetensors").rename(folder / shards[0]), folder / shards[1])
    write_files(folder, {"model.safetensors.index.json": json.dumps({"weight_map": dict(enumerate(shards))})})
    refused_for_each(folder, shards, os.remove)
    refused_for_each(folder, shards, zero_the_end)
    (folder / "tokenizer.json").unlink()
    check_model(folder, tokenizer=False)


def test_a_pointer_and_a_pickle_that_is_cut_short(model):
    (folder := model()).joinpath(FACTS).unlink()
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        find_model(folder)
    (folder / "model.safetensors").unlink()
    with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("data/0", RANDOM.bytes(9000))
    refused_for_each(folder, ["pytorch_model.bin"], cut)


def dense(*shape, dtype=np.float32):
    return RANDOM.uniform(1, 2, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_zeroed_blocks_and_tails_are_found_wherever_they_begin(tmp_path, dtype):
    path = tmp_path / "model.safetensors"
    tensors = {"a.weight": dense(40, 390, dtype=dtype), "b.layer_norm.weight": dense(390, dtype=dtype)}
    save_file(tensors, path)
    for start, length in [*((at, 4096) for at in range(4096, 25_000, 4096)), *((-n, n) for n in (64, 780, 1560, 5001))]:
        save_file(tensors, path)
        assert weight_damage(path) is None
        overwrite(path, start, bytes(length))
        assert "zeros in place of weights" in weight_damage(path)


def test_the_zeros_of_sound_models_pass(tmp_path):
    unused_tokens, pruned = dense(50, 2048), dense(8, 4096) * (RANDOM.random((8, 4096)) < 0.5)
    unused_tokens[40:], pruned[5:] = 0, 0
    tensors = {
        "embed.weight": unused_tokens,
        "pruned.weight": pruned.astype(np.float32),
        "attn.bias": np.tri(80, 4096, dtype=np.float32)[None, None],
        "attn.masked_bias": np.array(-np.inf, np.float16),
        "modulator.weight": np.zeros((64, 64), np.float32),
        "z.bias": np.zeros(2048, np.float16),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    assert weight_damage(tmp_path / "model.safetensors") is None


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_value_that_is_not_finite_is_found_even_under_a_checksum(model, dtype, value):
    import torch
    from safetensors.torch import save_file

    folder, dtype = model(), getattr(torch, dtype)
    weight = torch.full((700, 1000), torch.finfo(dtype).max, dtype=dtype)
    save_file({"last.weight": weight}, folder / "model.safetensors")
    check_model(folder)
    weight[-1, -1] = value
    save_file({"last.weight": weight}, folder / "model.safetensors")
    edit_json(folder / FACTS, checksums=checksums(model_files(folder)))
    with pytest.raises(InputError, match=r"not finite, in last\.weight"):
        check_model(folder)


def test_weights_are_scanned_once_and_a_cache_is_not_needed(model, monkeypatch, tmp_path):
    folder, scanned = model(), []
    monkeypatch.setattr(integrity, "weight_damage", lambda path, zeros_too: scanned.append(path))
    for copy in (folder, shutil.copytree(folder, tmp_path / "moved")):
        check_model(copy)
    assert scanned == [folder / "model.safetensors"]
    monkeypatch.setenv("MANYVOICES_CACHE", str(folder / "README.md"))
    check_model(folder)
    assert len(scanned) == 2


@pytest.fixture
def cached(model, tmp_path, monkeypatch):
    """A stock model in the Hub's cache, as us/stock."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = write_files(tmp_path / "hub" / "models--us--stock", {"refs/main": "0" * 40})
    (snapshot := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
    for name, path in model_files(model()).items():
        if name != FACTS:
            blob = f"blobs/{hashlib.sha256(path.read_bytes()).hexdigest()}"
            write_files(repository, {blob: path.read_bytes()})
            (snapshot / name).symlink_to(f"../../{blob}")
    return snapshot


@pytest.mark.parametrize("check", [check_model, find_model])
def test_the_hubs_cache_is_checked_by_its_own_hashes(cached, check):
    check("us/stock")
    flip_a_bit(cached / "model.safetensors")
    with pytest.raises(InputError, match=f"not the file that the Hub sent\nDelete {cached.parent.parent},"):
        check("us/stock")


def test_a_name_lacks_its_tokenizer_only_once_the_hub_has_said_so(cached):
    (cached / "tokenizer.json").unlink()
    check_model("us/stock")
    check_model("us/not-yet-downloaded")
    write_files(cached.parent.parent, {f".no_exist/{cached.name}/tokenizer.json": ""})
    with pytest.raises(InputError, match=r"tokenizer\.json is missing"):
        check_model("us/stock")


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_the_weights_are_downloaded_once(model, tmp_path, monkeypatch, weights):
    import huggingface_hub
    from huggingface_hub.utils import filter_repo_objects

    files = {name: path.read_bytes() for name, path in model_files(model()).items() if name != FACTS}
    files[weights] = files.pop("model.safetensors")
    copies = ["pytorch_model.bin", "flax_model.msgpack", "onnx/config.json", "checkpoint-500/model.safetensors"]
    copies += ["model.fp32-00001-of-00002.safetensors", "pytorch_model.fp32-00001-of-00002.bin", "ct2/model.bin"]
    repository = dict.fromkeys(copies, b"") | files

    def download(name, revision, allow_patterns):
        wanted = filter_repo_objects(repository, allow_patterns=allow_patterns)
        return write_files(tmp_path / "snapshot", {name: repository[name] for name in wanted})

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert {path.name for path in find_model("us/stock").folder.iterdir()} == set(files)


def pass_on(command, folder, output):
    options = ["--output", str(output)] if command == "export" else ["--repo", "us/model", "--preview", str(output)]
    main([command, str(folder), *options])


@pytest.mark.parametrize(("command", "family"), [("export", "whisper"), *(("push", family) for family in FAMILIES)])
def test_what_is_passed_on_is_sound_and_has_checksums_of_its_own(model, tmp_path, command, family):
    folder, output = model(family, with_checksums=True), tmp_path / "out"
    pass_on(command, folder, output)
    assert find_model(output).facts["checksums"] == checksums(model_files(output))
    zero_the_end(next(folder.glob("*.safetensors")))
    with pytest.raises(SystemExit, match="is damaged"):
        pass_on(command, folder, tmp_path / "again")
    assert not (tmp_path / "again").exists()


@pytest.mark.slow
@pytest.mark.parametrize("command", [["transcribe", CLIP], ["serve", "--port", "0", "--no_page"]], ids=lambda c: c[0])
def test_a_command_ends_with_the_cause(model, command):
    (folder := model()).joinpath("tokenizer.json").unlink()
    script = "from speechbrain_ext.cli import main; main()"
    arguments = [sys.executable, "-c", script, *command, "--model", folder]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "is damaged:\n  tokenizer.json is missing" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "option", "family", "part"),
    [
        ("CORAAL/whisper", "base_model", "whisper", "."),
        ("CORAAL/whisper", "other_models", "whisper", "."),
        ("CORAAL/whisper", "evaluate", "whisper", "."),
        ("EnglishAccents/whisper_adaln", "start_from", "adaln", "."),
        ("EnglishAccents/whisper_adaln", "evaluate", "adaln", "."),
        ("FLEURS/hubert_ctc", "base_model", "llm", "encoder"),
        ("FLEURS/hubert_ctc", "evaluate", "ctc", "."),
        ("YECS/llm_tags", "llm", "llm", "llm"),
        ("YECS/llm_tags", "evaluate", "llm", "."),
    ],
)
def test_a_recipe_refuses_before_it_starts(model, toy_options, tmp_path, recipe, option, family, part):
    folder, output = model(family) / part, tmp_path / "out"
    zero_the_end(next(folder.glob("*.safetensors")))
    with pytest.raises(InputError, match=r"is damaged:\n  [\w/]+\.safetensors has [\d,]+ bytes of zeros"):
        run_experiment(recipe, "demo", **toy_options[recipe] | {option: folder, "output_folder": output})
    assert not list(output.glob("save/*/*"))


def test_the_check_needs_no_torch(model):
    code = f"import sys; from {find_model.__module__} import find_model; find_model(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, model()], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "safetensors" in done.stdout.split() and "torch" not in done.stdout.split()
