"""Sort rows with CuPy's radix sort: as packed words where they fit, by index where they do not."""

from __future__ import annotations

from typing import NamedTuple

import cupy
import numpy as np

from gpuauc._backends.cuda.context import out_of_memory
from gpuauc._backends.cuda.launch import THREADS, blocks_for, c_type, contiguous, kernel, strides
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import Layout, segment_bits
from gpuauc._backends.types import DROPPED, Rows, SuspectRowsError

_INDEX_BITS = 31


class SortedWords(NamedTuple):
    words: Array
    # A split layout frees each key's top bit for the label. The words of keys in which that bit
    # was clear come first, and this counts them.
    front: int
    defines: dict[str, object]
    weights: Array | None = None  # in the words' order, if their payload is the row number


class SortedRecords(NamedTuple):
    records: Array  # (rows, 2); see records.cu
    segments: Array | None
    numbers: Array


def indexed_layout(rows: Rows) -> Layout | None:
    """Whole keys beside row numbers, if they fit."""
    index_bits = min(_INDEX_BITS, 63 - rows.format.bits - segment_bits(rows))
    fits = len(rows.scores).bit_length() <= index_bits
    return Layout(np.dtype(np.uint64), rows.format.bits, index_bits) if fits else None


def sorted_words(
    rows: Rows, layout: Layout, *, indexed: bool = False, release_roles: bool = False
) -> SortedWords:
    """Pack the kept rows into words and sort them. ``indexed`` packs row numbers, not weights."""
    size = len(rows.scores)
    defines = {
        "WORD": c_type(layout.dtype),
        "PAYLOAD_BITS": layout.payload_bits,
        "SPLIT": layout.split,
        "INDEXED": indexed,
        "SEGMENTED": rows.segments is not None,
    }
    pack = kernel("pack", "pack", rows.format, SEGMENT=_segment_type(rows), **defines)
    buffer, packed = cupy.empty(size, layout.dtype), cupy.zeros(3, np.int64)
    weights = contiguous(rows.weights)
    pack(
        blocks_for(size, 64 // layout.dtype.itemsize * THREADS),
        *(rows.scores, *strides(rows.scores), contiguous(rows.roles)),
        *(None if indexed else weights, contiguous(rows.segments), size, buffer, packed),
    )
    front, back, is_suspect = packed.get().tolist()
    if is_suspect:
        raise SuspectRowsError
    if release_roles:
        rows.roles = None
    # The kernel fills the buffer from both ends, so dropped rows leave a gap in the middle.
    if moved := min(back, size - front - back):
        buffer[front : front + moved] = buffer[size - moved :]
    words = buffer[: front + back]
    for part in (words[:front], words[front:]) if front and back else (words,):
        sort(part)
    if not indexed or weights is None:
        return SortedWords(words, front, defines)
    gathered = cupy.empty(len(words), np.float64)
    gather = kernel("pack", "gather_weights", rows.format, SEGMENT=_segment_type(rows), **defines)
    gather(blocks_for(len(words)), words, len(words), weights, weights.itemsize, gathered)
    return SortedWords(words, front, defines, gathered)


def sorted_records(rows: Rows) -> SortedRecords:
    """For rows that fit no word: argsort the keys, and gather each row's key and weight."""
    size, weights, is_wide = len(rows.scores), contiguous(rows.weights), rows.format.bits == 64
    make, gather = (
        kernel("records", name, rows.format, SEGMENT=_segment_type(rows))
        for name in ("make_records", "gather_records")
    )
    keys, records = cupy.empty(size, np.uint64), cupy.empty((size, 2), np.uint64)
    found = cupy.zeros(2, np.int64)
    make(
        blocks_for(size),
        *(rows.scores, *strides(rows.scores), contiguous(rows.roles)),
        *(weights, 0 if weights is None else weights.itemsize, contiguous(rows.segments)),
        *(size, keys, records, found),
    )
    dropped, is_suspect = found.get().tolist()
    if is_suspect:
        raise SuspectRowsError
    order, segments = _argsort(keys), None
    del keys
    # 64-bit keys leave no room for the segment, which takes a second, stable sort. Dropped rows
    # are marked with the last key, which an integer score can have too, so they get a last segment.
    if is_wide and (rows.segments is not None or (dropped and rows.format.infinity is None)):
        segments = 0 if rows.segments is None else rows.segments.astype(np.uint32)
        segments = cupy.where(rows.roles == DROPPED, np.uint32(rows.n_segments), segments)
        segments = segments.astype(np.uint32, copy=False).take(order)
        by_segment = _argsort(segments)
        order, segments = order.take(by_segment), segments.take(by_segment)
    kept = size - dropped
    in_order = cupy.empty((kept, 2), np.uint64)
    gather(blocks_for(kept), records, order, kept, in_order)
    return SortedRecords(in_order, segments, order)


def _segment_type(rows: Rows) -> str:
    return "i32" if rows.segments is None else f"i{8 * rows.segments.itemsize}"


def sort(words: Array) -> None:
    try:
        words.sort()
    except MemoryError:  # Thrust's does not say how much
        raise out_of_memory(words.nbytes) from None


def _argsort(keys: Array) -> Array:
    try:
        return keys.argsort()  # stable
    except MemoryError:
        raise out_of_memory(2 * (keys.nbytes + 8 * len(keys))) from None
