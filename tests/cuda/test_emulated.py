"""What emulation can count and a real card cannot: waits, copies to the host, a second GPU."""

import cupy
import numpy as np
import pytest

import gpuauc
from gpuauc._backends import tuning
from tests.cuda import calls

ROWS = 70_000


@pytest.mark.parametrize(
    ("name", "rows", "most"),
    [("auc-float32", 1_000, 1), ("auc-int64-labels", ROWS, 2), ("precision", ROWS, 3)],
)
def test_the_common_calls_seldom_wait_for_the_device(gpu, name, rows, most):
    call = calls.spread(rows)[name]
    arguments = call.placed(cupy.asarray)
    call.function(**arguments)  # the first call also probes the card
    before = gpu.syncs
    call.function(**arguments)
    assert 0 < gpu.syncs - before <= most


@pytest.mark.parametrize("name", calls.NAMES)
def test_no_call_brings_its_rows_to_the_host(gpu, name):
    call = calls.spread(20_000)[name]
    arguments, before = call.placed(cupy.asarray), gpu.downloaded
    call.function(**arguments)
    assert gpu.downloaded - before < 10_000  # half a byte a row


def test_auto_moves_only_large_host_input(gpu, monkeypatch):
    monkeypatch.setattr(tuning, "GPU_AUTO_CELLS", 1_000)
    gpuauc.roc_auc_score(*calls.binary(1_000))
    launches = gpu.launches
    gpuauc.roc_auc_score(*calls.binary(999))
    assert gpu.launches == launches
    fpr, _, _ = gpuauc.roc_curve(*calls.binary(1_000))
    assert gpu.launches > launches
    assert isinstance(fpr, np.ndarray)


@pytest.mark.parametrize("name", ["auc-int64-labels", "roc-curve", "grouped", "one-vs-rest"])
def test_host_input_leaves_the_cards_memory_free(gpu, name):
    gpuauc.roc_auc_score([0, 1], [0.0, 1.0], device="cuda")
    call, before = calls.spread(ROWS)[name], gpu.reserved
    call.function(**call.arguments, device="cuda")
    assert gpu.reserved <= before


def test_host_input_too_large_for_the_card(gpu, monkeypatch):
    labels, scores = calls.binary(ROWS)
    monkeypatch.setattr(gpu, "capacity", gpu.allocated + ROWS)
    monkeypatch.setattr(tuning, "GPU_AUTO_CELLS", 1_000)
    with pytest.raises(MemoryError, match='device="cpu"'):
        gpuauc.roc_auc_score(labels, scores, device="cuda")
    assert gpuauc.roc_auc_score(labels, scores) == gpuauc.roc_auc_score(
        labels, scores, device="cpu"
    )


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0", "cuda:1", "cpu"])
@pytest.mark.parametrize("name", ["auc-weights64", "roc-curve", "grouped", "one-vs-rest"])
def test_input_on_a_second_gpu_is_answered_there(gpu, monkeypatch, name, device):
    monkeypatch.setattr(gpu, "device_count", 2)
    call = calls.spread(1_000)[name]
    with cupy.cuda.Device(1):
        arguments = call.placed(cupy.asarray)
    result = call.function(**arguments, device=device)
    call.check(result, call.on_cpu())
    assert cupy.cuda.runtime.getDevice() == 0
    if name != "auc-weights64":
        array = result.values if name == "grouped" else result[0]
        assert array.device.id == 1


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(RuntimeError, match="no cuda:7"):
        gpuauc.roc_auc_score([0, 1], [0.0, 1.0], device="cuda:7")


def test_scores_at_an_odd_address():
    labels, scores = calls.binary(ROWS)
    padded = cupy.asarray(np.frombuffer(b"\0" + scores.tobytes(), np.uint8))
    got = gpuauc.roc_auc_score(cupy.asarray(labels), padded[1:].view(np.float32))
    assert got == gpuauc.roc_auc_score(labels, scores, device="cpu")
