"""Sums within segments, in a fixed order."""

from __future__ import annotations

import math
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda.launch import THREADS, blocks_for, c_type, contiguous, kernel, struct
from gpuauc._backends.cuda.sorting import sorted_words
from gpuauc._backends.cuda.tracing import trace
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import whole_row_layout
from gpuauc._backends.types import Height, HeightSums, Rows, Tally

_MAX_PARAMETERS = 8  # as in sums.cu
_MAX_CHUNKS = 1 << 14  # if they are all in one segment, a single warp adds them up


def segment_sums(values: Array, starts: Array) -> Array:
    table = cupy.empty(len(starts) - 1, values.dtype)
    _sum(values, None, starts, table, ())
    return table


def sum_heights(
    tally: Tally, height: Height, *parameters: float, exact: bool = False, on_host: bool = False
) -> HeightSums:
    if len(parameters) > _MAX_PARAMETERS or (exact and any(value % 1 for value in parameters)):
        raise TypeError(f"A height takes at most {_MAX_PARAMETERS} parameters, whole if exact.")
    table = cupy.empty((4, len(tally.starts) - 1), np.int64 if exact else np.float64)
    code = trace(height, len(parameters), exact)
    _sum(
        tally.tp, tally.fp, tally.starts, table, parameters, HEIGHT=code, WEIGHTED=tally.is_weighted
    )
    table = table.get() if on_host else table
    return HeightSums(table[0], table[1], table[2], table[3])


def sum_row_heights(rows: Rows, height: Height) -> tuple[float, int, int]:
    """Note of each sorted row whether it is positive and ends a tie, and sum from those bits."""
    layout = whole_row_layout(rows)
    assert layout is not None
    words, front, *_ = sorted_words(rows, layout, release_roles=True)
    size = len(words)
    if not (tiles := blocks_for(size, 32 * THREADS)):
        return 0.0, 0, 0
    span = blocks_for(tiles, tuning.GPU_SPANS)
    blocks = blocks_for(tiles, span)
    defines = {"WORD": c_type(layout.dtype), "HEIGHT": trace(height, 0)}
    marks, spans = cupy.empty(tiles * THREADS, np.uint64), cupy.empty(3 * blocks, np.int64)
    kernel("standings", "mark_rows", None, **defines)(
        blocks, words, size, front, span, marks, spans
    )
    sums = cupy.empty(blocks + 1, np.float64)
    kernel("standings", "sum_standings", None, **defines)(blocks, size, span, marks, spans, sums)
    *by_block, pos = sums.get().tolist()
    return math.fsum(by_block), int(pos), size - int(pos)


def _sum(
    first: Array,
    second: Array | None,
    starts: Array,
    table: Array,
    parameters: tuple[float, ...],
    **defines: Any,
) -> None:
    """One kernel sums chunks of the long segments, and a second finishes each segment."""
    total = "double" if table.dtype.kind == "f" else "u64"
    defines |= {"STORED": c_type(first.dtype), "VALUE": c_type(table.dtype), "TOTAL": total}
    chunk = max(tuning.GPU_CHUNK, len(first) // _MAX_CHUNKS)
    chunks, segments = len(first) // chunk, len(starts) - 1
    arguments = (
        *map(contiguous, (first, second, starts)),
        segments,
        chunk,
        struct(*parameters, *[0] * (_MAX_PARAMETERS - len(parameters)), dtype=table.dtype),
        cupy.empty(2 * chunks, table.dtype),
    )
    kernel("sums", "sum_chunks", **defines)(blocks_for(32 * chunks), *arguments)
    kernel("sums", "sum_segments", **defines)(blocks_for(32 * segments), *arguments, table)
