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
    backend, order = rows.backend, numbers.argsort(kind="stable")
    in_order = numbers[order].astype(np.int64)
    starts, stops = (
        backend.to_host(backend.xp.searchsorted(in_order, present, side)).tolist()
        for side in ("left", "right")
    )
    intervals = [
        _interval(plan, rows, order[start:stop], clusters)
        for start, stop in zip(starts, stops, strict=True)
    ]
    return np.array(intervals).T[1:3].copy()


def _interval(plan: Plan, rows: Rows, chosen: Array, clusters: Array | None) -> Interval:
    weights = None if rows.weights is None else rows.weights[chosen]
    rows = replace(rows, scores=rows.scores[chosen], roles=rows.roles[chosen], weights=weights)
    own = None if clusters is None else number_keys(rows.backend, clusters[chosen], dense=True)
    return interval_of(plan, estimate_of_rows(plan, own, rows))
