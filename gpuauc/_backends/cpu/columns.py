"""Place a matrix's columns against their few positives, without ranking every cell."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import checked_keys
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.types import Tally

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

_TILE_CELLS = 1 << 14
_TILE_ROWS = 64  # at least


def tally_columns(backend: Backend, matrix: Array, format: ScoreFormat, own_column: Array) -> Tally:
    n_columns = matrix.shape[1]
    is_kept = own_column >= 0
    kept = None if is_kept.all() else np.flatnonzero(is_kept)
    columns = _transposed_keys(matrix, format, kept)
    n_rows, own_column = columns.shape[1], own_column if kept is None else own_column[kept]

    # The positives' keys, grouped by the column that owns them.
    rows = np.flatnonzero(own_column < n_columns)
    owners = own_column[rows].astype(np.min_scalar_type(n_columns))  # narrow, for a radix sort
    order = owners.argsort(kind="stable")
    rows, owners = rows[order], owners[order].astype(np.int64)
    positives = columns[owners, rows]
    first_positives = owners.searchsorted(np.arange(n_columns + 1))

    # How many cells of its column lie above each positive, and at or above it.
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
    starts = 2 * bounds.searchsorted(first_positives) + np.arange(n_columns + 1)
    gaps = 2 * np.arange(len(firsts)) + owners
    tp, seen = np.empty((2, starts[-1]), np.int64)
    tp[gaps], seen[gaps] = firsts - first_positives[owners], above[firsts]
    tp[1:][gaps], seen[1:][gaps] = bounds[1:] - first_positives[owners], at_or_above[firsts]
    tp[starts[1:] - 1], seen[starts[1:] - 1] = np.diff(first_positives), n_rows
    return Tally(backend, format, tp, seen - tp, starts, np.arange(n_columns))


def look_up(matrix: Array, rows: Array, table: Tally, firsts: Array, values: Array) -> Array:
    assert table.keys is not None
    columns = _transposed_keys(matrix, table.format, rows)
    known, found = table.keys.astype(columns.dtype), np.empty(columns.shape, values.dtype)
    for column, (first, end) in enumerate(itertools.pairwise(firsts.tolist())):
        places = values[2 * first + column : 2 * end + column + 1]
        _look_up_column(columns[column], known[first:end], places, found[column])
    return found


def _look_up_column(cells: Array, known: Array, values: Array, out: Array) -> None:
    """Read most values from a table of key ranges; search only in the ranges that hold a key."""
    if not len(known):
        out[:] = values[0]
        return
    # Cut the known keys' span into equal ranges, at most one for each cell.
    low, high = max(int(known[0]) - 1, 0), min(int(known[-1]) + 1, np.iinfo(cells.dtype).max)
    shift = ((high - low) // min(len(cells), 256 * len(known))).bit_length()
    holders = ((known - low) >> shift).astype(np.int64)  # the range that each known key is in
    edges = np.empty(len(values) + 1, np.int64)
    edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, holders, holders + 1, holders[-1] + 2
    lengths = np.diff(np.maximum.accumulate(edges))  # how many ranges each place covers
    marked = values.copy()
    if shift:  # such a range holds other keys too, so store ``~i`` for its first known key i
        marked[1::2] = ~np.arange(len(known))

    ranges = cells.clip(low, high)
    ranges -= low
    ranges >>= shift
    marked.repeat(lengths).take(ranges.astype(np.intp), out=out, mode="clip")
    # Most ranges hold one known key. Step past it, and bisect only if that is not enough.
    unsure = np.flatnonzero(out < 0)
    wanted, above = cells[unsure], ~out[unsure].astype(np.int64)
    above += known[above] < wanted
    further = np.flatnonzero(known.take(above, mode="clip") < wanted)
    above[further] = known.searchsorted(wanted[further])
    out[unsure] = values[2 * above + (known.take(above, mode="clip") == wanted)]


def _transposed_keys(matrix: Array, format: ScoreFormat, rows: Array | None) -> Array:
    """The keys of some or all rows, with one column in each row of the result, in scratch."""
    stored = scratch(matrix.size, matrix.dtype)[0].reshape(matrix.shape[::-1])
    # Transposing a tile at a time keeps both the source and the target in the cache.
    for span in spans(len(matrix), max(_TILE_ROWS, _TILE_CELLS // len(stored))):
        stored[:, span] = matrix[span].T
    if rows is not None:
        stored = stored.take(rows, axis=1, mode="clip")
    # NumPy's sort is fast for 16 bits only with AVX-512.
    columns = (
        np.empty(stored.shape, np.uint32) if format.bits == 16 else stored.view(format.key_dtype)
    )

    def convert(span: slice) -> None:
        out = scratch(span.stop - span.start, format.key_dtype, format.key_dtype)
        columns.reshape(-1)[span] = checked_keys(stored.reshape(-1)[span], format, *out)[0]

    map_blocks(convert, spans(stored.size, tuning.CPU_BLOCK))
    return columns
