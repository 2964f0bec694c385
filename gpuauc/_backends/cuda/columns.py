"""One-vs-rest: sort only each row's own score, then read the matrix once."""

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
    height, width = matrix.shape
    cells = matrix, height, width, *strides(matrix), contiguous(own_column)
    scores, roles = cupy.empty(height, format.storage), cupy.empty(height, np.uint8)
    kernel("columns", "read_own_scores", format)(blocks_for(height), *cells, scores, roles)
    positives = backend.tally(
        Rows(backend, format, scores, roles, None, own_column, width), keys=True
    )
    firsts = positives.dense_starts(width)

    size = 2 * len(positives.tp) + width
    counts = cupy.zeros(size + 1, np.int64)
    fp, has_nan = counts[:size], counts[size:]
    positive_bytes = format.key_dtype.itemsize + 8  # its key and two counters
    team, capacity = _plan(matrix, len(positives.tp), positive_bytes)
    teams = blocks_for(width, team)
    readers = min(
        max(1, 4 * card().multiprocessors // teams), blocks_for(height * team, 16 * _THREADS)
    )
    kernel("columns", "count_negatives", format)(
        teams * readers,
        *(*cells, positives.keys, firsts, team, capacity, fp, has_nan),
        threads=_THREADS,
        shared=capacity * positive_bytes + _SPARE_BYTES,
    )
    tp, heads = cupy.empty(size, np.int64), cupy.empty(2 * width + 1, np.int64)
    starts, segments = heads[: width + 1], heads[width + 1 :]
    kernel("columns", "finish_columns", format)(
        width, firsts, positives.tp, tp, fp, starts, segments
    )
    return Tally(backend, format, tp, fp, starts, segments), has_nan


def look_up(matrix: Array, rows: Array, table: Tally, firsts: Array, values: Array) -> Array:
    width = matrix.shape[1]
    found, has_nan = cupy.empty((width, len(rows)), values.dtype), cupy.zeros(1, np.int64)
    kernel("columns", "look_up", table.format)(
        blocks_for(len(rows), 32) * blocks_for(width, 8),
        *(matrix, contiguous(rows), len(rows), width, *strides(matrix)),
        *(table.keys, firsts, values, found, has_nan),
    )
    if has_nan:
        raise SuspectRowsError
    return found


def _plan(matrix: Array, n_positives: int, positive_bytes: int) -> tuple[int, int]:
    """The columns that a block takes, and how many of their positives its shared memory holds."""
    width, (row_stride, column_stride) = matrix.shape[1], strides(matrix)
    per_column = 3 * n_positives // (2 * width) + 16  # with room for uneven classes
    most = (card().shared_bytes - _SPARE_BYTES) // positive_bytes
    team = 1 if abs(row_stride) < abs(column_stride) else min(32, 1 << (width - 1).bit_length())
    while team > 4 and team * per_column > most:
        team //= 2
    return team, min(most, team * per_column) if team * per_column < 2 * most else 0
