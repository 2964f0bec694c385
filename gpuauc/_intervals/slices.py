"""An interval for each group of rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Rows
from gpuauc._inputs.numbering import number_keys
from gpuauc._intervals.estimate import estimate_of_rows
from gpuauc._intervals.plan import Plan
from gpuauc._intervals.results import Interval, interval_of


def bounds_by_group(
    plan: Plan, rows: Rows, numbers: Array, present: Array, clusters: Array | None
) -> Array:
    """The lows and the highs, in NumPy, of the groups whose ``numbers`` are ``present``."""
    backend, xp = rows.backend, rows.backend.xp
    # Each row's number under its group's: a plain sort is many times faster than a stable argsort.
    row_bits = len(numbers).bit_length()
    words = numbers.astype(np.uint64) << np.uint64(row_bits) | xp.arange(
        len(numbers), dtype=np.uint64
    )
    backend.sort(words)
    firsts = present.astype(np.uint64) << np.uint64(row_bits)
    starts, stops = (
        backend.to_host(xp.searchsorted(words, firsts + np.uint64(step))).tolist()
        for step in (0, 1 << row_bits)
    )
    order = words.view(np.int64) & ((1 << row_bits) - 1)
    intervals = [_interval(plan, rows, order[span], clusters) for span in map(slice, starts, stops)]
    return np.array(intervals).T[1:3].copy()


def _interval(plan: Plan, rows: Rows, chosen: Array, clusters: Array | None) -> Interval:
    weights = None if rows.weights is None else rows.weights[chosen]
    rows = replace(rows, scores=rows.scores[chosen], roles=rows.roles[chosen], weights=weights)
    own = None if clusters is None else number_keys(rows.backend, clusters[chosen], dense=True)
    return interval_of(plan, estimate_of_rows(plan, own, rows))
