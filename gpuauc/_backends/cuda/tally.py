"""Tallies from sorted rows, or from a histogram of 16-bit keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda.launch import (
    WARPS,
    blocks_for,
    card,
    contiguous,
    kernel,
    strides,
    struct,
)
from gpuauc._backends.cuda.sorting import indexed_layout, sorted_records, sorted_words
from gpuauc._backends.keys import Array, ScoreFormat, score_format
from gpuauc._backends.layout import KEYS_OF_16_BITS, whole_row_layout
from gpuauc._backends.types import Rows, SuspectRowsError, Tally

if TYPE_CHECKING:
    from gpuauc._backends.protocol import Backend

_UINT64 = score_format("uint64")
_STEP = 128  # the rows that a warp of tally.cu reads at once
_TOTALS_WORDS = 6 * (WARPS + 1)  # its BlockTotals, in int64s


def tally(rows: Rows, *, keys: bool, locate: bool, weigh: bool) -> Tally:
    whole_rows = None if locate else whole_row_layout(rows)
    if layout := whole_rows or indexed_layout(rows):
        words, front, defines, weights = sorted_words(rows, layout, indexed=whole_rows is None)
        source, size = struct(words, front, weights), len(words)
    else:
        records = sorted_records(rows)
        source, size = struct(*records), len(records.records)
        defines = {"SEGMENTED": rows.segments is not None, "INDEXED": locate}
    defines = {**defines, "WEIGHTED": rows.weights is not None}
    entry_of_row = cupy.full(len(rows.scores), -1, np.int64) if locate else None
    result = _scan(rows.backend, rows.format, source, size, defines, entry_of_row, keys=keys)
    if weigh:
        # Sums restart in each segment, so a scan in which each tie is a segment weighs the entries.
        # With 64-bit keys, the kernel takes a word's whole key as its segment, or reads an array.
        if not layout:
            ties = _tie_numbers(records.records[:, 0])
            source = struct(records.records, ties, records.numbers)
        apart = _scan(rows.backend, _UINT64, source, size, {**defines, "SEGMENTED": True}, None)
        result.weights = apart.fp, apart.tp
    return result


def running_sums(backend: Backend, first: Array, second: Array) -> tuple[Array, Array]:
    """As the tally of two rows for each index: a negative and a positive, in records.cu's form."""
    records = cupy.empty((len(first), 2, 2), np.float64)
    records.view(np.int64)[:, :, 0] = cupy.arange(len(first))[:, np.newaxis]
    records[:, 0, 1], records[:, 1, 1] = -first, second
    defines = {"SEGMENTED": False, "INDEXED": False, "WEIGHTED": True}
    sums = _scan(backend, _UINT64, struct(records, None, None), 2 * len(first), defines, None)
    return sums.fp, sums.tp


def _tie_numbers(sorted_keys: Array) -> Array:
    """Numbers that change where the keys do. They may wrap around."""
    is_new = cupy.zeros(len(sorted_keys), bool)
    is_new[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return is_new.cumsum(dtype=np.uint32)


def add_to_histogram(rows: Rows, counts: Array) -> None:
    scores, roles, (stride,) = rows.scores, contiguous(rows.roles), strides(rows.scores)
    # The bins outgrow one block's shared memory, so several blocks read each row and count a part.
    bin_bytes = 2 * KEYS_OF_16_BITS * 4
    parts = 1 << (bin_bytes // (card().shared_bytes + 1)).bit_length()
    is_aligned = stride == 1 and scores.data.ptr % 16 == 0 and roles.data.ptr % 8 == 0
    blocks_per_part = min(max(1, card().multiprocessors // parts), blocks_for(len(scores), 1 << 14))
    kernel("histogram", "count_keys", rows.format, PARTS=parts)(
        parts * blocks_per_part,
        *(scores, stride, roles, len(scores), len(scores) // 8 * is_aligned, counts),
        threads=1024,
        shared=bin_bytes // parts,
    )


def histogram_tally(backend: Backend, counts: Array, format: ScoreFormat) -> Tally:
    source = struct(counts[0], counts[1])
    defines = dict.fromkeys(("WEIGHTED", "SEGMENTED", "INDEXED"), False) | {"HISTOGRAM": True}
    return _scan(backend, format, source, KEYS_OF_16_BITS, defines, None, keys=True)


def _scan(
    backend: Backend,
    format: ScoreFormat,
    source: Array,
    size: int,
    defines: Mapping[str, object],
    entry_of_row: Array | None,
    *,
    keys: bool = False,
) -> Tally:
    """Two passes over sorted rows: one counts the distinct scores, and one writes their entries."""
    span = _STEP * max(1, blocks_for(size, _STEP * WARPS * tuning.GPU_SPANS))
    blocks = blocks_for(size, span * WARPS)
    rows = source, size, span, cupy.empty(blocks * _TOTALS_WORDS, np.int64)
    sizes = cupy.zeros(3, np.int64)
    kernel("tally", "total_spans", format, **defines)(blocks, *rows, sizes)
    entries, segments, is_suspect = sizes.get().tolist()
    if is_suspect:
        raise SuspectRowsError

    # Few allocations, because each costs as much as a launch.
    sums = cupy.empty((2, entries), np.float64 if defines["WEIGHTED"] else np.int64)
    heads = cupy.empty(2 * segments + 1, np.int64) if entries else cupy.zeros(1, np.int64)
    tp, fp, starts, numbers = sums[0], sums[1], heads[: segments + 1], heads[segments + 1 :]
    entry_keys = cupy.empty(entries, format.key_dtype) if keys else None
    if entries:
        write_entries = kernel("tally", "write_entries", format, **defines)
        write_entries(blocks, *rows, tp, fp, entry_keys, starts, numbers, entry_of_row)
    return Tally(backend, format, tp, fp, starts, numbers, entry_keys, entry_of_row)
