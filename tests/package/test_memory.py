"""Extra host memory on the CPU, as ``tracemalloc`` counts NumPy's allocations."""

import os
import tracemalloc

import numpy as np
import pytest

import gpuauc


def traced(function, *arrays, **options):
    """The bytes held after a call, and at its peak."""
    tracemalloc.start()
    try:
        function(*arrays, device="cpu", **options)
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("label_dtype", "cores"), [("bool", 2), ("bool", 16), ("int64", 2)])
@pytest.mark.parametrize("shift", [0, 0.5], ids=["probabilities", "logits"])
def test_float32_roc_auc_needs_six_bytes_a_row_and_keeps_none(
    monkeypatch, label_dtype, cores, shift
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    rng, size = np.random.default_rng(0), 10_000_000
    labels = (rng.random(size, np.float32) < 0.3).astype(label_dtype)
    held, peak = traced(gpuauc.roc_auc_score, labels, rng.random(size, np.float32) - shift)
    assert size < peak <= 6 * size
    assert held < size / 10


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("softmax", [False, True])
def test_one_vs_rest_needs_a_quarter_of_the_matrix(order, softmax):
    rng = np.random.default_rng(0)
    scores = rng.random(50_000_000, np.float32).reshape((50_000, 1000), order=order)
    labels = rng.integers(0, 1000, 50_000)
    _, peak = traced(gpuauc.roc_auc_score, labels, scores, multi_class="ovr", softmax=softmax)
    assert peak <= scores.nbytes / 4
