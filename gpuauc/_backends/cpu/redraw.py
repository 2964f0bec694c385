"""Draw rows with replacement, and count the draws that fall before given rows."""

from __future__ import annotations

import itertools

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.data import Redraw
from gpuauc._backends.formats import Array

_ROWS_PER_BINOMIAL = 24  # one binomial variate costs as much as drawing this many rows


def split_draws(cuts: Array, count: int, rng: np.random.Generator) -> Array:
    """``Redraw`` with a binomial variate per cut, however many rows lie between two cuts."""
    sizes = np.diff(cuts, prepend=0)
    filled = np.flatnonzero(sizes)  # the last outcome takes what rounding leaves over
    draws = np.zeros((count, len(cuts)), np.int64)
    draws[:, filled] = rng.multinomial(cuts[-1], sizes[filled] / cuts[-1], count)
    return draws.cumsum(axis=1, out=draws)


def redrawer(bounds: Array) -> Redraw:
    rows = int(bounds[-1])
    if rows > _ROWS_PER_BINOMIAL * len(bounds):
        return lambda count, rng: split_draws(bounds, count, rng)

    # Split the draws among tiles of rows first, so that counting stays in the cache.
    cuts = np.append(np.arange(0, rows, tuning.CPU_BLOCK), rows)
    edges = bounds.searchsorted(cuts, "right")
    tiles = [
        (int(size), slice(first, stop), bounds[first:stop] - cut - 1)
        for cut, size, (first, stop) in zip(
            cuts, np.diff(cuts), itertools.pairwise(edges), strict=False
        )
    ]

    def redraw(count: int, rng: np.random.Generator) -> Array:
        before = split_draws(cuts, count, rng)
        result = np.empty((count, len(bounds)), np.int64)
        result[:, : edges[0]] = 0
        for index, (size, columns, last_rows) in enumerate(tiles):
            for resample in range(count):
                start, stop = before[resample, index : index + 2]
                draws = _uniform(rng, size, stop - start)
                copies = np.bincount(draws, minlength=size)
                copies[0] += start
                copies.cumsum(out=copies).take(
                    last_rows, out=result[resample, columns], mode="clip"
                )
        return result

    return redraw


def _uniform(rng: np.random.Generator, size: int, count: int) -> Array:
    """Thrice as fast as ``rng.integers``, with each cumulative chance right to 2**-32."""
    draws = rng.bit_generator.random_raw((count + 1) // 2).view(np.uint32)[:count].astype(np.int64)
    draws *= size
    draws >>= 32
    return draws
