"""Sort rows with CuPy's radix sort: as packed words where they fit, by index where they do not."""

from __future__ import annotations

from typing import NamedTuple

import cupy
import numpy as np

from gpuauc._backends.cuda import rowwise
from gpuauc._backends.cuda.context import out_of_memory
from gpuauc._backends.cuda.launch import THREADS, blocks_for, c_type, contiguous, kernel, strides
from gpuauc._backends.data import DROPPED, SUSPECT, Rows, SuspectRowsError
from gpuauc._backends.formats import Array
from gpuauc._backends.layout import Layout


class SortedWords(NamedTuple):
    """The sorted words are ``buffer[:front]``, then the last ``back``."""

    buffer: Array
    front: int
    back: int

    @property
    def parts(self) -> tuple[Array, Array]:
        return self.buffer[: self.front], self.buffer[len(self.buffer) - self.back :]


def word_defines(rows: Rows, layout: Layout) -> dict[str, object]:
    segmented = rows.segments is not None
    return {
        "WORD": c_type(layout.dtype),
        "PAYLOAD_BITS": layout.payload_bits,
        "SEGMENTED": segmented,
    }


def sorted_words(rows: Rows, layout: Layout) -> SortedWords:
    size = len(rows.scores)
    segment_type = "i32" if rows.segments is None else f"i{8 * rows.segments.itemsize}"
    defines = word_defines(rows, layout)
    pack = kernel("pack", "pack", rows.format, SPLIT=layout.split, SEGMENT=segment_type, **defines)
    buffer, packed = cupy.empty(size, layout.dtype), cupy.zeros(3, np.int64)
    others = map(contiguous, (rows.roles, rows.weights, rows.segments))
    pack(
        blocks_for(size, 16 * THREADS),
        rows.scores,
        *strides(rows.scores),
        *others,
        size,
        buffer,
        packed,
    )
    front, back, is_suspect = packed.get().tolist()
    if is_suspect:
        raise SuspectRowsError
    words = SortedWords(buffer, front, back)
    for part in words.parts:
        try:
            part.sort()
        except MemoryError:  # Thrust's does not say how much
            raise out_of_memory(part.nbytes) from None
    return words


def sorted_order(rows: Rows) -> tuple[Array, Array]:
    """The kept rows' numbers by segment and key, and all rows' keys."""
    format, is_dropped = rows.format, rows.roles == DROPPED
    keys = rowwise.keys(rows.scores, format)
    is_suspect = rows.roles >= SUSPECT
    if format.infinity is not None:
        is_nan = keys - (format.zero_key - format.infinity) > 2 * format.infinity
        is_suspect |= is_nan & ~is_dropped
    if is_suspect.any():
        raise SuspectRowsError
    dropped = int(cupy.count_nonzero(is_dropped))

    major = rows.segments  # dropped rows go last, as one more segment
    if dropped:
        major = (
            is_dropped
            if major is None
            else cupy.where(is_dropped, rows.n_segments, major.astype(np.uint32))
        )
    if major is None:
        order = _argsort(keys)
    elif format.bits <= 32:
        order = _argsort(major.astype(np.uint64) << 32 | keys)
    else:
        order = _argsort(keys)
        order = order[_argsort(major[order].astype(np.min_scalar_type(rows.n_segments)))]
    return order[: len(order) - dropped], keys


def _argsort(keys: Array) -> Array:
    try:
        return keys.argsort()  # stable
    except MemoryError:
        raise out_of_memory(2 * (keys.nbytes + 8 * len(keys))) from None
