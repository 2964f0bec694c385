"""The size of the state, ``max_bytes``, and what an update asks of a GPU."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuauc
from gpuauc import Accumulator
from tests.arrays import assert_close, to_numpy
from tests.outcomes import refuses
from tests.streams.rows import S, Y, binary, filled, multiclass, multilabel, weights


def exact(*rows, **keywords):
    return gpuauc.roc_auc_score(*rows, device="cpu", **keywords)


def test_float32_takes_under_five_bytes_a_row(device, to_device):
    labels, scores = binary(200_000)
    accumulator, start = Accumulator(device=device), 0
    for stop in np.cumsum([30_000, *[1, 9000, 7, 16_000] * 6]):
        accumulator.update(to_device(labels[start:stop]), to_device(scores[start:stop]))
        assert 4 * stop <= accumulator.nbytes < 5 * stop
        start = stop
    assert accumulator.roc_auc() == exact(labels[:stop], scores[:stop])


def test_nbytes_is_the_memory_held_even_after_tiny_batches():
    rows = binary(100_000)
    filled(*rows, batch=50_000)
    tracemalloc.start()
    accumulator = filled(*rows, batch=20)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert accumulator.nbytes == 400_000 < held < 500_000


@pytest.mark.parametrize("share", [1, 0.9])
def test_repeated_scores_take_less(device, to_device, share):
    labels, scores = binary(400_000)
    repeats = np.random.default_rng(0).random(400_000) < share
    scores[repeats] = scores[repeats].round(1)
    accumulator = filled(labels, scores, batch=20_000, put=to_device, device=device)
    if device == "cpu":  # a GPU counts them when it has to wait anyway
        assert accumulator.nbytes < 2 * 400_000
    assert accumulator.roc_auc() == exact(labels, scores)
    assert accumulator.nbytes < (1.001 - share) * 400_000 * 4 + 100_000
    assert_close(accumulator.average_precision(), gpuauc.average_precision_score(labels, scores))


@pytest.mark.parametrize("weighted", [False, True])
def test_16_bit_scores_take_two_megabytes_at_most(device, to_device, weighted):
    size = 120_000
    labels, scores = binary(size, np.float16)
    row_weights = weights(size) if weighted else None
    accumulator = Accumulator(device=device)
    for _ in range(2):
        for part in slice(20_000), slice(20_000, 40_000), slice(40_000, None):
            given = to_device(row_weights[part]) if weighted else None
            accumulator.update(
                to_device(labels[part]), to_device(scores[part]), sample_weight=given
            )
            assert accumulator.nbytes <= 2e6
    assert_close(accumulator.roc_auc(), exact(labels, scores, sample_weight=row_weights))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_counts_past_2_to_the_32(device, dtype):
    accumulator = filled(Y, np.array(S, dtype), device=device)
    for _ in range(33):
        accumulator.merge(accumulator)
    accumulator.update([1], np.array([0], dtype))
    pos, neg, evaluation = 2**34 + 1, 2**34, accumulator.evaluate()
    assert (evaluation.n_pos, evaluation.n_neg) == (pos, neg)
    assert accumulator.roc_auc() == 3 * 2**66 / (pos * neg)
    assert accumulator.nbytes <= 2e6


def test_exact_for_as_long_as_the_state_fits(device):
    labels, scores = binary(1001)
    accumulator = filled(labels[:1000], scores[:1000], max_bytes=4000, device=device)
    assert accumulator.is_exact
    assert accumulator.roc_auc_bounds() == (exact(labels[:1000], scores[:1000]),) * 2
    accumulator.update(labels[1000:], scores[1000:])
    assert not accumulator.is_exact
    rows = binary(9000, distinct=50)
    accumulator = filled(*rows, batch=700, max_bytes=4000, device=device)
    assert (accumulator.is_exact, accumulator.roc_auc()) == (True, exact(*rows))


@given(data=st.data())
def test_the_bounds_hold_for_any_dtype_batching_and_merge(device, data):
    dtype = data.draw(st.sampled_from(["float16", "float32", "float64", "int64"]))
    labels, scores = binary(2400, np.float64, seed=data.draw(st.integers(0, 99)))
    scores = (scores * 1000).astype(dtype)
    if data.draw(st.booleans()):  # all the signal is in steps that merging loses
        scores = scores // 64 * 64 + labels.astype(dtype) * data.draw(st.sampled_from([-2, 2]))
    if dtype != "int64":
        scores[:2] = np.inf, -np.inf
    row_weights = weights(2400) if data.draw(st.booleans()) else None
    halves, size = [Accumulator(max_bytes=2048, device=device) for _ in range(2)], 400
    for start in range(0, 2400, size):
        part, half = slice(start, start + size), data.draw(st.sampled_from(halves))
        given = None if row_weights is None else row_weights[part]
        half.update(labels[part], scores[part], sample_weight=given)
        assert half.nbytes <= 2048
    halves[0].merge(halves[1])
    low, high = halves[0].roc_auc_bounds()
    assert low <= exact(labels, scores, sample_weight=row_weights) <= high
    assert low <= halves[0].roc_auc() <= high
    assert halves[0].nbytes <= 2048


def test_merged_scores_leave_real_thresholds_and_true_ties(device):
    labels, scores = binary(20_000)
    scores = np.maximum(1 / (1 + np.exp(-scores)) - 0.6, 0)  # more than half are 0
    for batch in 900, 7000:
        accumulator = filled(labels, scores, batch=batch, max_bytes=16_000, device=device)
        low, high = accumulator.roc_auc_bounds()
        assert low < exact(labels, scores) < high < low + 0.003
        point = accumulator.evaluate().at_fpr(0.1)
        assert (point.fp, point.tp) == tuple(np.bincount(labels[scores >= point.threshold]))
    with refuses("float32", "float64", "max_bytes"):
        accumulator.update([1], [0.1])


@pytest.mark.parametrize("kind", ["num_classes", "num_labels"])
def test_max_bytes_for_a_matrix(device, kind):
    rows = multiclass(3000) if kind == "num_classes" else (multilabel(3000)[0], multiclass(3000)[1])
    softmax = kind == "num_classes"
    accumulator = Accumulator(**{kind: 4}, softmax=softmax, max_bytes=20_000, device=device)
    for start in range(0, 3000, 500):
        accumulator.update(*(array[start : start + 500] for array in rows))
        assert accumulator.nbytes <= 20_000
        assert accumulator.is_exact or start > 0
    assert not accumulator.is_exact
    for average in None, "weighted", "micro":
        low, high = map(to_numpy, accumulator.roc_auc_bounds(average=average))
        expected = exact(*rows, average=average, softmax=softmax, multi_class="ovr")
        assert np.all((low < expected) & (expected < high) & (high < low + 0.2))
    assert accumulator.evaluate(1).n_pos + accumulator.evaluate(1).n_neg == 3000
    with refuses("whole rows", "max_bytes"):
        accumulator.roc_auc(**{"multi_class": "ovo"} if softmax else {"average": "samples"})


@contextlib.contextmanager
def never_waiting(backend_name):
    if backend_name == "emulated":
        from tests.emulation.machine import gpu

        before = gpu.syncs
        yield
        assert gpu.syncs == before
        return
    import cupy

    spin = "long long start = clock64(); while (clock64() - start < cycles); out = 0"
    cupy.ElementwiseKernel("int64 cycles", "int64 out", spin)(cupy.full(1, 5 * 10**8))
    yield
    assert not cupy.cuda.get_current_stream().done


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("keyword", [None, "mask", "sample_weight"])
@pytest.mark.parametrize("kind", [None, "num_classes", "num_labels"])
def test_an_update_does_not_wait_for_the_gpu(backend_name, to_device, dtype, keyword, kind):
    if backend_name == "cpu":
        pytest.skip("there is no GPU to wait for")
    make = {None: binary, "num_classes": multiclass, "num_labels": multilabel}[kind]
    labels, scores = make(500 if kind else 40_000)
    batch = to_device(labels), to_device(scores.astype(dtype))
    keywords = {keyword: to_device(weights(len(labels)).round())} if keyword else {}
    options = {kind: 4, "softmax": kind == "num_classes"} if kind else {}

    def stream():
        accumulator = Accumulator(ignore_index=-100, **options)
        for _ in range(3):
            accumulator.update(*batch, **keywords)
        return accumulator

    expected = stream().roc_auc()  # which also compiles the kernels and fills the memory pool
    with never_waiting(backend_name):
        accumulator = stream()
    assert accumulator.roc_auc() == expected


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_update_is_one_launch(backend_name, to_device, dtype):
    if backend_name != "emulated":
        pytest.skip("only the emulator counts launches")
    from tests.emulation.machine import gpu

    batch = [to_device(array) for array in binary(1000, dtype)]
    accumulator = filled(*batch, batch=1000, put=lambda array: array)
    before = gpu.launches
    for _ in range(30):
        accumulator.update(*batch)
    assert gpu.launches == before + 30
