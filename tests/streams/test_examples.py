"""The programs in examples/ run, and print what the functions give for all their rows."""

import os
import re
import runpy
import socket
import subprocess
import sys

import pytest

import gpuauc
from tests.arrays import CHECKOUT, assert_close

EXAMPLES = CHECKOUT / "examples"
PRINTED = 1e-5  # six digits, and a GPU's logits round differently


@pytest.fixture
def has_gpu(backend_name):
    if backend_name == "emulated":
        pytest.skip("PyTorch cannot hold emulated arrays")
    return backend_name == "cuda"


@pytest.fixture
def loopback(has_gpu):
    return loopback_environment(has_gpu)


def loopback_environment(has_gpu):
    """An environment in which ranks meet on this machine, and use a GPU only if that is tested."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return {
        **os.environ,
        **({} if has_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), *sys.path]),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
    }


def printed_areas(environment, folder, *arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=environment, cwd=folder, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    names = "roc_auc", "average_precision"
    return [float(re.search(rf"{name} (\d\.\d+)", done.stdout)[1]) for name in names]


def areas(labels, scores, **keywords):
    return [
        gpuauc.roc_auc_score(labels, scores, multi_class="ovr", **keywords),
        gpuauc.average_precision_score(labels, scores, **keywords),
    ]


def test_torchrun(loopback, has_gpu, tmp_path):
    pytest.importorskip("torch")
    script = EXAMPLES / "torchrun_loop.py"
    options = [f"--nproc-per-node={1 if has_gpu else 2}", "--master-addr=127.0.0.1"]
    options.append(f"--master-port={loopback['MASTER_PORT']}")
    printed = printed_areas(loopback, tmp_path, "-m", "torch.distributed.run", *options, script)
    model, dataset = runpy.run_path(script)["make_model_and_data"]()
    features, labels = dataset.tensors
    assert_close(printed, areas(labels, model(features)), PRINTED)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from importing Lightning
def test_lightning(loopback, has_gpu, tmp_path):
    pytest.importorskip("lightning")
    import torch

    script = EXAMPLES / "lightning_trainer.py"
    options = ["--accelerator=cuda"] if has_gpu else ["--accelerator=cpu", "--devices=2"]
    printed = printed_areas(loopback, tmp_path, script, *options, "--save=layer.pt")
    layer = torch.load(tmp_path / "layer.pt", map_location="cpu")
    features, labels = runpy.run_path(script)["make_data"](301, seed=1).tensors
    logits = features @ layer["weight"].T + layer["bias"]
    assert_close(printed, areas(labels, logits, softmax=True), PRINTED)


@pytest.mark.filterwarnings("ignore", "error::gpuauc.UndefinedMetricWarning")
def test_the_hugging_face_trainer(capsys):
    for package in "transformers", "accelerate":
        pytest.importorskip(package)
    runpy.run_path(EXAMPLES / "huggingface_metrics.py", run_name="__main__")
    assert float(re.search(r"roc_auc (\d\.\d+)", capsys.readouterr().out)[1]) > 0.8
