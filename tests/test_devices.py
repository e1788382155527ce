"""Half precision on each device. What needs a GPU is skipped without one, and its CPU twin runs the same code."""

import json
import signal
from functools import partial

import pytest
import torch
from conftest import CTC, RECIPES, WHISPER, gradients_of, make_brain
from processes import run, signal_at, succeed
from speechbrain.utils.checkpoints import Checkpointer
from test_torchrun import check_two_equal_one
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from speechbrain_ext.models.whisper import attention
from speechbrain_ext.models.whisper import model as decoder

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU.")
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]
HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def fused_only():
    """Attention fails inside, unless a fused kernel takes it."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION])


def skip_without(precision, device):
    if (precision, device) == ("bf16", "cuda") and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("This GPU has no bf16.")


def as_on_a_gpu(device):
    return attention.attend if device == "cuda" else attention.attend_with_bias_in_keys


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("width", [64, 1280])
def test_a_fused_kernel_adds_the_bias_exactly(device, precision, width):
    """The first two keys score the same only if nothing of the bias is lost, and then their values cancel."""
    skip_without(precision, device)
    dtype, count = HALVES[precision], torch.tensor(87.0).log()
    query, key, value = (torch.zeros(1, 1, rows, width, dtype=dtype, device=device) for rows in (1, 3, 3))
    query[..., :2], key[0, 0, 1, 0] = 8, count.to(dtype)
    key[0, 0, 1, 1] = count - count.to(dtype).float()
    value[0, 0, :, 0] = torch.tensor([100, -100, 7])
    bias = torch.tensor([[count, 0, -torch.inf]], device=device)
    with fused_only():
        exact = as_on_a_gpu(device)(query, key, value, bias, 1 / 8)
    rounded = scaled_dot_product_attention(query, key, value, bias.to(dtype)[:, None, None], scale=1 / 8)
    assert abs(exact[0, 0, 0, 0]) < 0.002 and abs(rounded[0, 0, 0, 0]) > 0.02


def gradient(brain):
    found = gradients_of(brain)
    brain.train(steps=1)
    return torch.cat([gradient.flatten() for gradient in found[0][:20]])  # of the encoder's first layers


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", HALVES)
def test_half_precision_in_parts_and_recomputed_gives_the_gradient(
    device, precision, random_whisper, demo_clips, monkeypatch
):
    skip_without(precision, device)
    options = {"base_model": random_whisper, "fold_padding": True, "device": device}
    expected = gradient(make_brain(WHISPER, demo_clips[:2], "reference", precision="fp32", **options))
    options |= {"precision": precision, "gradient_checkpointing": True, "seconds_per_pass": 3}
    brain = make_brain(WHISPER, demo_clips[:2], "reference", **options)
    brain.training_ctx, brain.scaler = torch.autocast(device, HALVES[precision]), torch.GradScaler(device, 64.0)
    for module in (attention, decoder):
        monkeypatch.setattr(module, "attend", as_on_a_gpu(device))
    with fused_only():
        found = gradient(brain) / 64
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_fp16s_scaler_passes_over_a_frozen_encoder_and_is_restored(random_hubert, demo_clips, tmp_path):
    def trained(scale):
        options = {"base_model": random_hubert, "output_folder": tmp_path, "max_steps": 4, "head_steps": 2}
        brain = make_brain(CTC, demo_clips[:2], "swahili", device="cpu", precision="fp32", **options)
        brain.scaler = torch.GradScaler("cpu", scale, growth_interval=2)
        brain.checkpointer = Checkpointer(tmp_path / "save", {"brain": brain, "scaler": brain.scaler})
        brain.train()
        return brain.scaler.get_scale()

    assert trained(2.0) == trained(1024.0) == 8


@GPU
@pytest.mark.slow
@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_runs_on_a_gpu(recipe, precision, toy_options, tmp_path):
    skip_without(precision, "cuda")
    options = {"precision": precision, "gradient_checkpointing": True, "seconds_per_pass": 2, "checkpoint_minutes": 0}
    options = toy_options[recipe] | options | {"output_folder": tmp_path}
    assert run(recipe, options, partial(signal_at, "fit_batch", 3, signal.SIGKILL)).code == -signal.SIGKILL
    assert "going on from step 2" in succeed(recipe, options)
    assert json.loads((tmp_path / "results.json").read_text())["run"]["settings"]["device"] == "cuda:0"


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="It needs two GPUs.")
@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_two_gpus_give_the_gradients_of_one(recipe, toy_options, tmp_path):
    check_two_equal_one(recipe, toy_options[recipe], tmp_path)
