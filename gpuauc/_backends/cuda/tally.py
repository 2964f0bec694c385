"""Tallies from sorted rows, or from a histogram of 16-bit keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda import rowwise
from gpuauc._backends.cuda.launch import (
    THREADS,
    blocks_for,
    card,
    contiguous,
    kernel,
    strides,
    struct,
)
from gpuauc._backends.cuda.sorting import sorted_order, sorted_words, word_defines
from gpuauc._backends.data import Rows, SuspectRowsError, Tally
from gpuauc._backends.formats import FORMAT_OF_DTYPE, Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS, whole_row_layout

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

_TILE = 7 * THREADS  # as in tally.cu
_PREFIX_WORDS = 6


def tally(rows: Rows, *, keys: bool, locate: bool) -> Tally:
    weighted = rows.weights is not None
    if not locate and (layout := whole_row_layout(rows)):
        buffer, front, back = sorted_words(rows, layout)
        source = struct(buffer, front, len(buffer) - front - back)
        defines = {"WEIGHTED": weighted, **word_defines(rows, layout)}
        return _scan(rows.backend, rows.format, source, front + back, defines, keys=keys)

    order, row_keys = sorted_order(rows)
    fields = [
        row_keys.take(order),
        None if rows.segments is None else rows.segments.astype(np.uint32).take(order),
        rows.roles.take(order),
        None if rows.weights is None else rows.weights.take(order),
    ]
    if fields[-1] is not None and fields[-1].dtype != np.float64:
        fields[-1] = rowwise.widen(fields[-1], FORMAT_OF_DTYPE[fields[-1].dtype])
    places = (order, cupy.full(len(rows.scores), -1, np.int64)) if locate else (None, None)
    defines = {"WEIGHTED": weighted, "SEGMENTED": rows.segments is not None}
    return _scan(
        rows.backend, rows.format, struct(*fields), len(order), defines, keys=keys, places=places
    )


def add_to_histogram(rows: Rows, counts: Array) -> None:
    scores, roles, (stride,) = rows.scores, contiguous(rows.roles), strides(rows.scores)
    all_bins = 2 * KEYS_OF_16_BITS * 4
    parts = 1 << (all_bins // (card().shared_bytes + 1)).bit_length()
    is_aligned = stride == 1 and scores.data.ptr % 16 == 0 and roles.data.ptr % 8 == 0
    readers = min(max(1, card().multiprocessors // parts), blocks_for(len(scores), 1 << 14))
    kernel("histogram", "count_keys", rows.format, PARTS=parts)(
        parts * readers,
        *(scores, stride, roles, len(scores), len(scores) // 8 * is_aligned, counts),
        threads=1024,
        shared=all_bins // parts,
    )


def histogram_tally(backend: Backend, counts: Array, format: ScoreFormat) -> Tally:
    source = struct(counts, counts.data.ptr + counts.strides[0])
    defines: dict[str, object] = {"WEIGHTED": False, "HISTOGRAM": True}
    return _scan(backend, format, source, KEYS_OF_16_BITS, defines, keys=True)


def _scan(
    backend: Backend,
    format: ScoreFormat,
    source: Array,
    size: int,
    defines: dict[str, object],
    *,
    keys: bool,
    places: tuple[Array | None, Array | None] = (None, None),
) -> Tally:
    """``places`` are the sorted rows' numbers and the ``entry_of_row`` to fill."""
    span = _TILE * max(1, blocks_for(size, _TILE * tuning.GPU_SPANS))
    blocks = blocks_for(size, span)
    span_totals, sizes = cupy.empty(blocks * _PREFIX_WORDS, np.int64), cupy.zeros(3, np.int64)
    kernel("tally", "total_spans", format, **defines)(
        blocks, source, size, span, span_totals, sizes
    )
    entries, segments, is_suspect = sizes.get().tolist()
    if is_suspect:
        raise SuspectRowsError

    dtype = np.float64 if defines["WEIGHTED"] else np.int64
    result = Tally(
        backend,
        format,
        tp=cupy.empty(entries, dtype),
        fp=cupy.empty(entries, dtype),
        starts=cupy.empty(segments + 1, np.int64) if entries else cupy.zeros(1, np.int64),
        segments=cupy.empty(segments if entries else 0, np.int64),
        keys=cupy.empty(entries, format.key_dtype) if keys else None,
        entry_of_row=places[1],
    )
    if entries:
        outputs = result.tp, result.fp, result.keys, result.starts, result.segments
        write_entries = kernel("tally", "write_entries", format, **defines)
        write_entries(blocks, source, size, span, span_totals, *outputs, *places)
    return result
