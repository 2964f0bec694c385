"""Draw rows with replacement, and count the draws that fall before given rows."""

from __future__ import annotations

import itertools

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Resample

_ROWS_PER_BINOMIAL = 24  # one binomial variate costs as much as drawing this many rows


def split_draws(cuts: Array, count: int, rng: np.random.Generator) -> Array:
    """``Resample`` with a binomial variate per cut, however many rows lie between two cuts."""
    sizes = np.diff(cuts, prepend=0)
    filled = np.flatnonzero(sizes)  # the last outcome takes what rounding leaves over
    draws = np.zeros((count, len(cuts)), np.int64)
    draws[:, filled] = rng.multinomial(cuts[-1], sizes[filled] / cuts[-1], count)
    return draws.cumsum(axis=1, out=draws)


def resampler(bounds: Array) -> Resample:
    n_rows = int(bounds[-1])
    if n_rows > _ROWS_PER_BINOMIAL * len(bounds):
        return lambda count, rng: split_draws(bounds, count, rng)

    # Split the draws among tiles of rows first, so that counting stays in the cache.
    tile_rows = tuning.CPU_BLOCK // 4
    cuts = np.append(np.arange(0, n_rows, tile_rows), n_rows)
    edges = bounds.searchsorted(cuts, "right")
    tiles = [
        (int(size), slice(first, stop), bounds[first:stop] - cut - 1)
        for cut, size, (first, stop) in zip(
            cuts, np.diff(cuts), itertools.pairwise(edges), strict=False
        )
    ]

    def resample(count: int, rng: np.random.Generator) -> Array:
        before = split_draws(cuts, count, rng)
        result = np.empty((count, len(bounds)), np.int64)
        result[:, : edges[0]] = 0
        for index, (size, columns, last_rows) in enumerate(tiles):
            for resamples in spans(count, tile_rows // size):
                starts, stops = before[resamples, index : index + 2].T
                copies = _copies(rng, size, stops - starts)
                copies[:, 0] += starts
                running = copies.cumsum(axis=1, out=copies)
                running.take(last_rows, axis=1, out=result[resamples, columns], mode="clip")
        return result

    return resample


def _copies(rng: np.random.Generator, size: int, draws: Array) -> Array:
    """How often each of ``size`` rows comes up in each number of ``draws``.

    Scaling raw bits is faster than ``rng.integers``, and each cumulative chance is right to 2**-32.
    """
    total = int(draws.sum())
    rows = rng.bit_generator.random_raw((total + 1) // 2).view(np.uint32)[:total].astype(np.int64)
    rows *= size
    rows >>= 32
    if len(draws) > 1:
        rows += np.arange(0, len(draws) * size, size).repeat(draws)
    return np.bincount(rows, minlength=len(draws) * size).reshape(-1, size)
