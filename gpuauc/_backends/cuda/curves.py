"""A curve's points from a tally, in one pass to count them and one to write them."""

from __future__ import annotations

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda.launch import THREADS, WARPS, blocks_for, c_type, kernel
from gpuauc._backends.cuda.tracing import trace_columns, trace_rule
from gpuauc._backends.keys import Array
from gpuauc._backends.types import CurvePlan, Tally

_MAX_COLUMNS = 4  # as in points.cu


def tabulate(tally: Tally, plan: CurvePlan) -> list[Array]:
    assert tally.keys is not None
    tp, fp, keys = (array[plan.entries] for array in (tally.tp, tally.fp, tally.keys))
    code = trace_columns(plan.columns)
    defines = {"STORED": c_type(tp.dtype), "COLUMNS": ", ".join(code)}
    span = 32 * blocks_for(len(tp), THREADS * tuning.GPU_SPANS)
    blocks = blocks_for(len(tp), span * WARPS)
    entries, size, counts = (tp, fp, len(tp), span), len(tp), None
    if plan.rule is not None:
        defines["RULE"] = trace_rule(plan.rule)
        counts = cupy.zeros(1 + blocks * WARPS, np.uint64)
        kernel("points", "count_points", tally.format, **defines)(blocks, *entries, counts)
        (size,) = counts[:1].get().tolist()

    # A reversed curve is written from its end, so that it needs no copy.
    has_origin = plan.origin is not None
    size += has_origin
    start, step = (size - 1, -1) if plan.reverse else (0, 1)
    columns = [cupy.empty(size, np.float64) for _ in code]
    scores = cupy.empty(size, np.float64 if plan.widen else tally.format.storage)
    kernel("points", "write_points", tally.format, **defines)(
        blocks,
        *(*entries, counts, keys, *map(float, plan.totals), start + step * has_origin, step),
        *(start if has_origin else -1, *map(float, plan.origin or (0, 0))),
        *((scores, None) if plan.widen else (None, scores)),
        *(*columns, *[None] * (_MAX_COLUMNS - len(columns))),
    )
    return [*columns, scores]
