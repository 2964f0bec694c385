"""One-vs-rest without sorting the matrix.

Each row is positive in one column, so only those scores are sorted. One pass over the matrix then
counts the negatives that fall between each column's positives.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import cupy
import numpy as np

from gpuauc._backends.cuda.launch import blocks_for, card, contiguous, kernel, strides
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.types import Rows, SuspectRowsError, Tally

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

_THREADS = 1024
_SPARE_BYTES = 256  # for each column's last entry, and alignment


def tally_columns(
    backend: Backend, matrix: Array, format: ScoreFormat, own_column: Array
) -> tuple[Tally, Array]:
    n_rows, n_columns = matrix.shape
    cells = matrix, n_rows, n_columns, *strides(matrix), contiguous(own_column)
    scores, roles = cupy.empty(n_rows, format.storage), cupy.empty(n_rows, np.uint8)
    kernel("columns", "read_own_scores", format)(blocks_for(n_rows), *cells, scores, roles)
    positives = backend.tally(
        Rows(backend, format, scores, roles, None, own_column, n_columns), keys=True
    )
    firsts = positives.dense_starts(n_columns)

    # A column's entries: for each positive the gap above it and its tie, and then the rest.
    size = 2 * len(positives.tp) + n_columns
    counts = cupy.zeros(size + 1, np.int64)
    fp, has_nan = counts[:size], counts[size:]
    positive_bytes = format.key_dtype.itemsize + 8  # its key and two counters
    band, capacity = _plan(matrix, len(positives.tp), positive_bytes)
    # Enough blocks to fill the card, but none with so few rows that its set-up would dominate.
    n_bands = blocks_for(n_columns, band)
    blocks_per_band = min(
        max(1, 4 * card().multiprocessors // n_bands), blocks_for(n_rows * band, 16 * _THREADS)
    )
    kernel("columns", "count_negatives", format)(
        n_bands * blocks_per_band,
        *(*cells, positives.keys, firsts, band, capacity, fp, has_nan),
        threads=_THREADS,
        shared=capacity * positive_bytes + _SPARE_BYTES,
    )
    tp, heads = cupy.empty(size, np.int64), cupy.empty(2 * n_columns + 1, np.int64)
    starts, segments = heads[: n_columns + 1], heads[n_columns + 1 :]
    kernel("columns", "finish_columns", format)(
        n_columns, firsts, positives.tp, tp, fp, starts, segments
    )
    return Tally(backend, format, tp, fp, starts, segments), has_nan


def look_up(matrix: Array, rows: Array, table: Tally, firsts: Array, values: Array) -> Array:
    n_columns = matrix.shape[1]
    found, has_nan = cupy.empty((n_columns, len(rows)), values.dtype), cupy.zeros(1, np.int64)
    kernel("columns", "look_up", table.format)(
        blocks_for(len(rows), 32) * blocks_for(n_columns, 8),
        *(matrix, contiguous(rows), len(rows), n_columns, *strides(matrix)),
        *(table.keys, firsts, values, found, has_nan),
    )
    if has_nan:
        raise SuspectRowsError
    return found


def _plan(matrix: Array, n_positives: int, positive_bytes: int) -> tuple[int, int]:
    """How many neighbouring columns a block takes, and the positives that its shared memory holds.

    A wide band reads a row-major matrix in whole cache lines. A block whose positives do not fit
    searches them in global memory.
    """
    n_columns, (row_stride, column_stride) = matrix.shape[1], strides(matrix)
    per_column = 3 * n_positives // (2 * n_columns) + 16  # with room for uneven classes
    most = (card().shared_bytes - _SPARE_BYTES) // positive_bytes
    band = 1 if abs(row_stride) < abs(column_stride) else min(32, 1 << (n_columns - 1).bit_length())
    while band > 4 and band * per_column > most:
        band //= 2
    return band, min(most, band * per_column) if band * per_column < 2 * most else 0
