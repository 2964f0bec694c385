"""Methods that only the CPU has, on the input that selects them."""

import math

import numpy as np
import pytest

from gpuauc._backends.cpu import CPU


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
