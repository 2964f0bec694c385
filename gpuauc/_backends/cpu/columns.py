"""One-vs-rest: sort each column's keys alone, then look up its few positives."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import keys
from gpuauc._backends.data import Tally
from gpuauc._backends.formats import Array, ScoreFormat
from gpuauc._backends.layout import spans

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

_TILE_ROWS = 64  # at least


def tally_columns(backend: Backend, matrix: Array, format: ScoreFormat, own_column: Array) -> Tally:
    width = matrix.shape[1]
    is_kept = own_column >= 0
    columns = _transposed_keys(matrix, format, is_kept)
    height = columns.shape[1]
    if height < len(matrix):
        own_column = own_column[is_kept]

    rows = np.flatnonzero(own_column < width)
    owners = own_column[rows].astype(np.min_scalar_type(width))  # narrow, for a radix sort
    order = owners.argsort(kind="stable")
    rows, owners = rows[order], owners[order].astype(np.int64)
    positives = columns[owners, rows]
    first_positives = owners.searchsorted(np.arange(width + 1))

    columns.sort(axis=1)
    above, at_or_above = np.empty((2, len(rows)), np.int64)
    for column, (start, stop) in zip(columns, itertools.pairwise(first_positives), strict=True):
        wanted = positives[start:stop]
        wanted.sort()
        above[start:stop] = column.searchsorted(wanted)
        at_or_above[start:stop] = column.searchsorted(wanted, "right")

    # Each distinct positive score makes two entries, the gap above it and its tie, and each column
    # ends with one for the rest.
    is_new = np.ones(len(rows) + 1, bool)
    is_new[1:-1] = (positives[1:] != positives[:-1]) | (owners[1:] != owners[:-1])
    bounds = np.flatnonzero(is_new)
    firsts = bounds[:-1]
    owners = owners[firsts]
    starts = 2 * bounds.searchsorted(first_positives) + np.arange(width + 1)
    gaps = 2 * np.arange(len(firsts)) + owners
    tp, seen = np.empty((2, starts[-1]), np.int64)
    tp[gaps], seen[gaps] = firsts - first_positives[owners], above[firsts]
    tp[1:][gaps], seen[1:][gaps] = bounds[1:] - first_positives[owners], at_or_above[firsts]
    tp[starts[1:] - 1], seen[starts[1:] - 1] = np.diff(first_positives), height
    return Tally(backend, format, tp, seen - tp, starts, np.arange(width))


def _transposed_keys(matrix: Array, format: ScoreFormat, is_kept: Array) -> Array:
    """The kept rows' keys with a column per row, copied a cache-sized tile at a time."""
    height = np.count_nonzero(is_kept)
    stored, filled = np.empty((matrix.shape[1], height), matrix.dtype), 0
    for span in spans(len(matrix), max(_TILE_ROWS, tuning.CPU_BLOCK // 8 // matrix.shape[1])):
        tile = matrix[span] if height == len(matrix) else matrix[span][is_kept[span]]
        stored[:, filled : filled + len(tile)] = tile.T
        filled += len(tile)
    # NumPy's sort is fast for 16 bits only with AVX-512.
    columns = (
        np.empty(stored.shape, np.uint32) if format.bits == 16 else stored.view(format.key_dtype)
    )
    for span in spans(stored.size, tuning.CPU_BLOCK):
        columns.reshape(-1)[span] = keys(stored.reshape(-1)[span], format, check=True)
    return columns
