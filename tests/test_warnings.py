"""What the libraries and the GPU have to say reaches the user. The GPUs here are mocks, with torch's own messages."""

import json
import logging
import shutil
import warnings

import pytest
import torch
import transformers

from data_prep.errors import InputError
from speechbrain_ext import hardware
from speechbrain_ext.hardware import choose_device
from speechbrain_ext.progress import quiet_libraries

OLD_DRIVER = RuntimeError(
    "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver by downloading"
)
OLD_GPU = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nSearch for")
NO_CUDA = AssertionError("Torch not compiled with CUDA enabled")


@pytest.fixture
def machine(monkeypatch):
    def forget():
        hardware.device_fault.cache_clear()
        hardware._say_once.cache_clear()

    def install(error, gpus=0, has_driver=True):
        def ones(size, device):
            if error and device.startswith("cuda"):
                raise error
            return torch.zeros(size)

        forget()
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(shutil, "which", lambda name: has_driver and name)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    yield install
    forget()


@pytest.mark.parametrize(
    ("error", "gpus", "advice"),
    [
        (OLD_DRIVER, 1, "too old (found version 12020). Update the driver"),
        (OLD_GPU, 1, "on the device. Install a build of PyTorch that supports this GPU"),
        (NO_CUDA, 0, "Install a build of PyTorch with CUDA"),
        (torch.AcceleratorError("CUDA error: out of memory"), 1, "out of memory."),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_never_passed_over_in_silence(machine, error, gpus, advice, capsys, monkeypatch):
    machine(error, gpus)
    assert choose_device("cpu") == "cpu" and capsys.readouterr() == ("", "")
    assert choose_device("auto") == choose_device("auto") == "cpu"
    printed = capsys.readouterr()
    assert printed.err.count(advice) == 1 and "Using the CPU" in printed.err and not printed.out
    for wanted, processes in (("cuda", "1"), ("cuda:0", "1"), ("auto", "2")):
        monkeypatch.setenv("WORLD_SIZE", processes)
        with pytest.raises(InputError, match="--device cpu") as refusal:
            choose_device(wanted)
        assert advice in str(refusal.value)


@pytest.mark.parametrize(
    "error",
    [
        NO_CUDA,
        RuntimeError("Found no NVIDIA driver on your system. Please"),
        RuntimeError("No CUDA GPUs are available"),
    ],
)
def test_a_machine_with_no_gpu_hears_nothing_of_one(machine, error, capsys, monkeypatch):
    machine(error, has_driver=False)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device("auto") == "cpu" and capsys.readouterr() == ("", "")
    with pytest.raises(InputError, match="not available"):
        choose_device("cuda")


def test_each_process_takes_a_working_gpu_of_its_own(machine, monkeypatch):
    machine(None, gpus=2)
    assert choose_device("auto") == choose_device("cuda") == "cuda:0"
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device("auto") == "cuda:1"
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(InputError, match="--nproc_per_node 2"):
        choose_device("auto")


def test_only_known_noise_is_silenced(caplog):
    with warnings.catch_warnings(record=True, action="always") as shown:
        quiet_libraries()
        warnings.warn("Module 'speechbrain.pretrained' was deprecated, redirecting", stacklevel=1)
        warnings.warn(old := "Found GPU0 GeForce GTX 1060 which is of compute capability (CC) 6.1.", stacklevel=1)
    assert [str(warning.message) for warning in shown] == [old]
    for message in ("torchvision is not available - cannot save figures", "Loss is not finite"):
        logging.getLogger("speechbrain.utils.train_logger").warning(message)
    assert caplog.messages == ["Loss is not finite"]


def test_layers_left_unused_are_noise_and_missing_ones_are_not(random_hubert, tmp_path, caplog, monkeypatch):
    quiet_libraries()
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    folder = shutil.copytree(random_hubert, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    for layers, is_reported in ((1, False), (3, True)):
        (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
        transformers.AutoModel.from_pretrained(folder)
        assert ("LOAD REPORT" in caplog.text) == is_reported
