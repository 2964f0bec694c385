"""What emulation can count and a real card cannot: waits, copies and memory held."""

import cupy
import numpy as np
import pytest

import gpuauc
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


@pytest.mark.parametrize("name", ["auc-int64-labels", "roc-curve", "grouped", "one-vs-rest"])
def test_host_input_leaves_the_cards_memory_free(gpu, name):
    gpuauc.roc_auc_score([0, 1], [0.0, 1.0], device="cuda")
    call, before = calls.spread(ROWS)[name], gpu.reserved
    call.function(**call.arguments, device="cuda")
    assert gpu.reserved <= before


def test_scores_at_an_odd_address():
    labels, scores = calls.binary(ROWS)
    padded = cupy.asarray(np.frombuffer(b"\0" + scores.tobytes(), np.uint8))
    got = gpuauc.roc_auc_score(cupy.asarray(labels), padded[1:].view(np.float32))
    assert got == gpuauc.roc_auc_score(labels, scores, device="cpu")
