"""How a row is packed into one unsigned word, so that sorting words alone ranks the rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.types import Rows

WEIGHT_BITS = 31  # a float32 without its sign bit
KEYS_OF_16_BITS = 1 << 16


class Layout(NamedTuple):
    """The fields of a word, from its highest bit down: segment, key, label and payload.

    The label is one bit, so a tie's negatives sort before its positives. The payload is a weight, a
    row number or nothing. If the key alone would fill the word, the layout is ``split``: the key's
    top bit is left out, and says instead which of two arrays the word is sorted in.
    """

    dtype: np.dtype[Any]
    key_bits: int
    payload_bits: int
    split: bool = False

    @property
    def key_shift(self) -> int:
        return self.payload_bits + 1

    @property
    def segment_shift(self) -> int:
        return self.key_shift + self.key_bits


def segment_bits(rows: Rows) -> int:
    return 0 if rows.segments is None else max(1, (rows.n_segments - 1).bit_length())


def whole_row_layout(rows: Rows) -> Layout | None:
    """The narrowest layout that holds all of a row, if there is one."""
    if rows.weights is not None and rows.weights.dtype != np.float32:
        return None
    key_bits = rows.format.bits
    payload_bits = 0 if rows.weights is None else WEIGHT_BITS
    needed = segment_bits(rows) + key_bits + 1 + payload_bits
    for dtype in np.dtype(np.uint32), np.dtype(np.uint64):
        if needed <= 8 * dtype.itemsize:
            return Layout(dtype, key_bits, payload_bits)
        if needed - 1 == key_bits == 8 * dtype.itemsize:  # only the label does not fit
            return Layout(dtype, key_bits - 1, 0, split=True)
    return None


def suits_histogram(rows: Rows) -> bool:
    """Whether the rows are better counted by key than sorted."""
    return (
        rows.format.bits == 16
        and rows.weights is None
        and rows.segments is None
        and len(rows.scores) >= tuning.HISTOGRAM_ROWS
    )


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(length)``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
