"""Draw rows with replacement: the host splits the draws among tiles, and a kernel does the rest."""

from __future__ import annotations

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.resample import split_draws
from gpuauc._backends.cuda.launch import kernel
from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Resample

_MAX_TILE = 1 << 15  # as in redraw.cu


def resampler(backend: Backend, bounds: Array) -> Resample:
    rows, tile_rows = int(bounds[-1]), min(_MAX_TILE, tuning.GPU_BLOCK)
    if rows > tile_rows * len(bounds):  # fewer bounds than tiles: the host alone is quicker
        few_bounds = bounds.get()
        return lambda count, rng: backend.asarray(split_draws(few_bounds, count, rng))

    cuts = np.append(np.arange(0, rows, tile_rows), rows)
    tiles = len(cuts) - 1
    edges = cupy.searchsorted(bounds, backend.asarray(np.append(-1, cuts[1:])), "right")

    def resample(count: int, rng: np.random.Generator) -> Array:
        split, seed = backend.asarray(split_draws(cuts, count, rng)), int(rng.integers(2**63))
        result = cupy.empty((count, len(bounds)), np.int64)
        kernel("redraw", "redraw")(
            count * tiles, bounds, edges, split, tiles, tile_rows, rows, seed, result
        )
        return result

    return resample
