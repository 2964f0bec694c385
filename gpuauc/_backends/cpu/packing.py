"""Pack rows into words, as ``Layout`` describes them."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import checked_keys, greatest, kept_indices, keys, least
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import Layout, segment_bits, spans, whole_row_layout
from gpuauc._backends.types import Rows


class Packing(NamedTuple):
    """A layout, and what its fields hold when a whole row does not fit in a word."""

    layout: Layout
    is_indexed: bool = False  # the payload is the row's number
    lowest_key: int = 0  # the key field is ``(key - lowest_key) >> lost_bits``
    lost_bits: int = 0

    def row_numbers(self, words: Array, out: Array = None) -> Array:
        """The payload of indexed words, as int64."""
        return np.bitwise_and(words.view(np.int64), (1 << self.layout.payload_bits) - 1, out=out)


def unweighted_packing(rows: Rows) -> Packing:
    """For rows with neither weights nor segments, which always fit in a word."""
    layout = whole_row_layout(rows)
    assert layout is not None
    return Packing(layout)


def indexed_packing(rows: Rows) -> Packing:
    """Row numbers beside as many of the key's leading bits as fit."""
    index_bits = len(rows.scores).bit_length()
    key_bits = min(rows.format.bits, 63 - index_bits - segment_bits(rows))
    layout = Layout(np.dtype(np.uint64), key_bits, index_bits)
    if key_bits == rows.format.bits or not len(rows.scores):
        return Packing(layout, is_indexed=True)
    dtype = rows.format.key_dtype

    def range_of(span: slice) -> tuple[int, int]:
        out = scratch(span.stop - span.start, dtype, dtype)
        block = keys(rows.scores[span], rows.format, *out)
        return least(block), greatest(block)

    # The leading bits that all keys share tell no rows apart, so leave them out first.
    lows, highs = zip(*map_blocks(range_of, spans(len(rows.scores), tuning.CPU_BLOCK)), strict=True)
    lost_bits = max(0, (max(highs) - min(lows)).bit_length() - key_bits)
    return Packing(layout, is_indexed=True, lowest_key=min(lows), lost_bits=lost_bits)


def pack(rows: Rows, packing: Packing) -> list[Array]:
    """The kept rows' words, in no particular order, as the two parts of a split.

    The parts' lengths are not known in advance, so they grow from the two ends of one buffer.
    """
    buffer = np.empty(len(rows.scores), packing.layout.dtype)
    ends, lock = [0, len(buffer)], threading.Lock()

    def reserve(part: int, length: int) -> Array:
        with lock:
            start = ends[1] - length if part else ends[0]
            ends[part] = start if part else start + length
        return buffer[start : start + length]

    def pack_block(span: slice) -> None:
        block = BlockOfRows(rows, span, packing)
        if isinstance(part := block.part, int):
            block.words(reserve(part, len(block.keys)))
            return
        words = block.words()
        for each in 1, 0:
            chosen = part.nonzero()[0]
            words.take(chosen, out=reserve(each, len(chosen)), mode="clip")
            np.logical_not(part, out=part)
            del chosen  # so that the next takes its memory

    map_blocks(pack_block, spans(len(buffer), tuning.CPU_BLOCK))
    return [buffer[: ends[0]], buffer[ends[1] :]]


class BlockOfRows:
    """The kept rows of a span, with their checked keys in scratch."""

    def __init__(self, rows: Rows, span: slice, packing: Packing) -> None:
        self._rows, self._span, self._packing = rows, span, packing
        roles = np.ascontiguousarray(rows.roles[span])
        self._kept = kept_indices(roles)
        self._roles = roles if self._kept is None else roles.take(self._kept, mode="clip")
        scores, format, dtype = self._read(rows.scores), rows.format, packing.layout.dtype
        self._words, self._spare, flags = scratch(len(scores), dtype, dtype, bool)
        out, spare = self._words, self._spare
        if format.key_dtype != dtype:  # narrow keys: both arrays fit in one
            narrow = self._spare.view(format.key_dtype)
            out, spare = narrow[: len(scores)], narrow[len(scores) : 2 * len(scores)]
        self.keys, low, high = checked_keys(scores, format, out, spare)

        # The part of a split that the rows belong to: 0, 1, or else a bool for each row.
        self.part: Array | int = int(packing.layout.split and high >= format.sign_bit)
        if self.part and low < format.sign_bit:
            self.part = np.greater_equal(self.keys, format.sign_bit, out=flags)

    def words(self, out: Array = None) -> Array:
        """Build the words, in ``out`` or else in scratch. This uses up the keys."""
        rows, packing, layout = self._rows, self._packing, self._packing.layout
        if packing.lowest_key:
            self.keys -= packing.lowest_key
        if packing.lost_bits:
            self.keys >>= packing.lost_bits
        words = self._words if out is None else out
        np.left_shift(self.keys, 1, words, dtype=words.dtype)  # in a split, the top bit falls off
        words |= self._roles
        if rows.segments is not None:
            segments, shift = self._read(rows.segments), layout.key_bits + 1
            words |= np.left_shift(
                segments, shift, self._spare, dtype=words.dtype, casting="unsafe"
            )
        if layout.payload_bits:
            words <<= layout.payload_bits
            words |= self._payload()
        return words

    def _payload(self) -> Array:
        if not self._packing.is_indexed:
            return self._read(self._rows.weights).view(np.uint32)
        if self._kept is None:
            return np.arange(self._span.start, self._span.stop, dtype=np.uint64)
        return (self._kept + self._span.start).astype(np.int64, copy=False).view(np.uint64)

    def _read(self, array: Array) -> Array:
        block = np.ascontiguousarray(array[self._span])  # a matrix's column is slow to read twice
        return block if self._kept is None else block.take(self._kept, mode="clip")
