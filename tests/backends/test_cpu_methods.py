"""Methods that only the CPU has, on the input that selects them."""

import math

import numpy as np
import pytest

from gpuauc._backends.cpu import CPU
from gpuauc._backends.cpu.packing import unweighted_packing
from gpuauc._backends.cpu.presorted import pack_in_order
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import thread_map
from gpuauc._backends.types import DROPPED
from tests.backends.rows import rows_of
from tests.backends.test_shortcuts import every_standing


@pytest.mark.parametrize("bounds", [[3, 4, 40, 40, 200], [1, 2, 20], [50, 300, 301, 500]], ids=str)
def test_resampled_counts_are_binomial(bounds):
    stats = pytest.importorskip("scipy.stats")
    count, n_rows = 100_000, bounds[-1]
    running = CPU.resampler(np.array(bounds))(count, np.random.default_rng(0))
    assert (running[:, -1] == n_rows).all()
    between = np.diff(running, prepend=0).T, np.diff(bounds, prepend=0)
    for draws, rows in [*zip(running.T, bounds, strict=True), *zip(*between, strict=True)]:
        seen = np.bincount(draws, minlength=n_rows + 1).cumsum() / count
        expected = stats.binom.cdf(np.arange(n_rows + 1), n_rows, rows / n_rows)
        assert abs(seen - expected).max() < 2 / math.sqrt(count)  # Kolmogorov's test, at 0.001


def test_a_rare_count_is_drawn_as_often_as_it_should_be():
    """Seven or more copies of a row have a smaller chance than one cell of the look-up table."""
    running = CPU.resampler(np.arange(100_001))(40, np.random.default_rng(0))
    expected = 4_000_000 * (1 - sum(math.exp(-1) / math.factorial(k) for k in range(7)))
    assert abs(np.count_nonzero(np.diff(running) >= 7) - expected) < 4 * math.sqrt(expected)


def presorted_rows(dtype, decimals, size=300):
    rng = np.random.default_rng(decimals)
    scores = np.sort((3 * rng.standard_normal(size)).round(decimals) * 100).astype(dtype)
    return rng.integers(0, 2, size, np.uint8), scores, rng.integers(1, 9, size)


def assert_same_when_shuffled(roles, scores, weights):
    order = np.random.default_rng(0).permutation(len(roles))
    for dtype in None, np.float32, np.float64:
        given, shuffled = (
            rows_of(CPU, roles[at], scores[at], dtype and weights[at].astype(dtype))
            for at in (slice(None), order)
        )
        tallies = [CPU.tally(rows, keys=True) for rows in (given, shuffled)]
        for field in "tp", "fp", "keys":
            np.testing.assert_array_equal(*(getattr(tally, field) for tally in tallies))
        if dtype is None:
            assert CPU.count_pairs(given) == CPU.count_pairs(shuffled)
            sums = [CPU.sum_row_heights(rows, every_standing) for rows in (given, shuffled)]
            assert sums[0] == sums[1]


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64"])
def test_presorted_rows(dtype, decimals, step):
    roles, scores, weights = presorted_rows(dtype, decimals)
    rows = rows_of(CPU, roles, scores[::step])
    assert pack_in_order(rows, unweighted_packing(rows)) is not None
    assert_same_when_shuffled(roles, scores[::step], weights)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("flaw", ["within a block", "between blocks", "a dropped row"])
def test_nearly_presorted_rows(flaw, step):
    roles, scores, weights = presorted_rows("float32", 9)
    scores = scores[::step]
    if flaw == "a dropped row":
        roles[9], scores[9] = DROPPED, np.nan
    else:
        first = 9 if flaw == "within a block" else 7
        scores[[first, first + 1]], roles[[first, first + 1]] = scores[[first + 1, first]], [0, 1]
    assert_same_when_shuffled(roles, scores, weights)


def test_a_nested_map_has_scratch_of_its_own(monkeypatch):
    def fill(value):
        (array,) = scratch(100_000, np.int64)
        array[:] = value
        if value:
            thread_map(fill, [0])
        return array.min(), array.ctypes.data

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    results = thread_map(fill, [1, 2])
    assert [value for value, _ in results] == [1, 2]
    assert results[0][1] == results[1][1]  # the second item reused the first one's memory


@pytest.mark.parametrize("dtype", ["float64", "int64", "uint64"])
def test_few_rows_that_differ_only_in_their_last_bits(dtype):
    rng = np.random.default_rng(0)
    bits = rng.choice(np.array([1 << 52, 1 << 62, 3 << 62], np.uint64), 500)
    scores = (bits + rng.integers(0, 40, 500, np.uint64)).view(dtype)
    tally = CPU.tally(rows_of(CPU, np.ones(500, np.uint8), scores), locate=True)
    distinct, entries = np.unique(scores, return_inverse=True)
    np.testing.assert_array_equal(tally.entry_of_row, len(distinct) - 1 - entries)
