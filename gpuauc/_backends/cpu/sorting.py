"""Pack rows into words, sort them in threads, and cut the result into blocks of whole ties."""

from __future__ import annotations

import itertools
import threading
from typing import NamedTuple

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import kept_indices, keys, row_spans
from gpuauc._backends.cpu.threads import thread_count, thread_map
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import Layout, segment_bits, spans
from gpuauc._backends.types import Rows


class Packing(NamedTuple):
    """A layout, and what its fields hold when a whole row does not fit in a word."""

    layout: Layout
    is_indexed: bool = False  # the payload is the row's number
    lowest_key: int = 0  # the key field is ``(key - lowest_key) >> lost_bits``
    lost_bits: int = 0


class Block(NamedTuple):
    words: Array
    key_offset: int  # what to add to the key field: the top bit, in the second part of a split


def indexed_packing(rows: Rows) -> Packing:
    """Row numbers beside as many of the key's leading bits as fit."""
    index_bits = len(rows.scores).bit_length()
    key_bits = min(rows.format.bits, 63 - index_bits - segment_bits(rows))
    layout = Layout(np.dtype(np.uint64), key_bits, index_bits)
    if key_bits == rows.format.bits or not len(rows.scores):
        return Packing(layout, is_indexed=True)

    def extremes(span: slice) -> tuple[int, int]:
        block = keys(rows.scores[span], rows.format)
        return int(block.min()), int(block.max())

    lows, highs = zip(*thread_map(extremes, row_spans(rows.scores)), strict=True)
    lost_bits = max(0, (max(highs) - min(lows)).bit_length() - key_bits)
    return Packing(layout, is_indexed=True, lowest_key=min(lows), lost_bits=lost_bits)


def sorted_blocks(rows: Rows, packing: Packing) -> list[Block]:
    """The kept rows' words in order. A block is never empty and never cuts a tie."""
    front, back = _pack(rows, packing)
    _sort([front, back])
    return [
        Block(words, packing.lowest_key + top_bit)
        for part, top_bit in ((front, 0), (back, rows.format.sign_bit))
        for words in _cut_between_ties(part, packing.layout.key_shift)
    ]


def sorted_runs(rows: Rows, packing: Packing) -> list[tuple[Array, Array]]:
    """For each part of a split, the distinct words in order and how often each occurs.

    Where scores repeat a lot, sorting cache-sized pieces and merging their runs beats one sort.
    """

    def runs_of(span: slice) -> list[tuple[Array, Array]]:
        words, goes_back = _words(rows, span, packing)
        parts = [words, words[:0]]
        if goes_back is not None and goes_back.any():
            parts = [words.compress(~goes_back), words.compress(goes_back)]
        runs = []
        for part in parts:
            part.sort()
            starts = run_starts(part)
            runs.append((part[starts], np.diff(starts, append=len(part))))
        return runs

    def merged(pieces: tuple[tuple[Array, Array], ...]) -> tuple[Array, Array]:
        words, counts = map(np.concatenate, zip(*pieces, strict=True))
        order = words.argsort(kind="stable")
        starts = run_starts(words[order])
        return words[order[starts]], np.add.reduceat(counts[order], starts)

    size = min(8 * tuning.CPU_BLOCK, len(rows.scores) // (2 * thread_count()) + 1)
    pieces = thread_map(runs_of, spans(len(rows.scores), size))
    return list(map(merged, zip(*pieces, strict=True)))


def run_starts(words: Array) -> Array:
    is_start = np.ones(len(words), bool)
    np.not_equal(words[1:], words[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def _pack(rows: Rows, packing: Packing) -> tuple[Array, Array]:
    """Fill one buffer from both ends: from the back go the keys whose top bit is left out."""
    buffer = np.empty(len(rows.scores), packing.layout.dtype)
    front, back, lock = 0, len(buffer), threading.Lock()

    def claim(count: int, *, at_back: bool) -> Array:
        nonlocal front, back
        with lock:
            if at_back:
                back -= count
                return buffer[back : back + count]
            front += count
            return buffer[front - count : front]

    def pack(span: slice) -> None:
        words, goes_back = _words(rows, span, packing)
        count = 0 if goes_back is None else int(np.count_nonzero(goes_back))
        if goes_back is None or count in (0, len(words)):
            claim(len(words), at_back=count > 0)[:] = words
            return
        for side, at_back in (~goes_back, False), (goes_back, True):
            chosen = np.flatnonzero(side)
            words.take(chosen, out=claim(len(chosen), at_back=at_back), mode="clip")

    thread_map(pack, row_spans(buffer))
    return buffer[:front], buffer[back:]


def _words(rows: Rows, span: slice, packing: Packing) -> tuple[Array, Array | None]:
    """The words of the kept rows in ``span``, and their keys' top bits if the layout splits."""
    layout = packing.layout
    roles = np.ascontiguousarray(rows.roles[span])
    kept = kept_indices(roles)

    def read(array: Array) -> Array:
        return np.ascontiguousarray(array[span]) if kept is None else array[span][kept]

    words = keys(read(rows.scores), rows.format, check=True)
    top_bits = words >= rows.format.sign_bit if layout.split else None
    if packing.lowest_key:
        words -= packing.lowest_key
    if packing.lost_bits:
        words >>= packing.lost_bits
    words = words.astype(layout.dtype, copy=False)
    if rows.segments is not None:
        segments = read(rows.segments).astype(layout.dtype)
        segments <<= layout.key_bits
        words |= segments
    words <<= 1
    words |= roles if kept is None else roles[kept]
    if layout.payload_bits:
        words <<= layout.payload_bits
        if packing.is_indexed:
            numbers = np.arange(span.start, span.stop) if kept is None else kept + span.start
            words |= numbers.astype(np.int64, copy=False).view(np.uint64)
        else:
            words |= read(rows.weights).view(np.uint32)
    return words, top_bits


def _sort(parts: list[Array]) -> None:
    """Sort each part in place, first partitioning the long ones into a piece per thread."""
    total = sum(map(len, parts))
    if total < 2 * tuning.CPU_THREAD_ROWS:
        for part in parts:
            part.sort()
        return
    share = max(total // thread_count(), tuning.CPU_THREAD_ROWS)

    def halve(part: Array) -> list[Array]:
        cut = max(1, round(len(part) / share) // 2) * share
        part.partition(cut)
        return [part[:cut], part[cut:]]

    worth_halving = 1.25 * share  # a partition costs a fifth of a sort
    while long_parts := [part for part in parts if len(part) > worth_halving]:
        parts = [part for part in parts if len(part) <= worth_halving]
        parts.extend(itertools.chain.from_iterable(thread_map(halve, long_parts)))
    thread_map(np.ndarray.sort, sorted(parts, key=len, reverse=True))


def _cut_between_ties(words: Array, key_shift: int) -> list[Array]:
    """Blocks of at most twice the block size, and each longer tie as a block of its own."""
    size = tuning.CPU_BLOCK
    if len(words) <= size:
        return [words] if len(words) else []
    below_key = words.dtype.type((1 << key_shift) - 1)
    firsts = words.searchsorted(words[::size] & ~below_key)
    stops = words.searchsorted(words[::size] | below_key, "right")
    cuts = sorted({*firsts.tolist(), *stops[stops - firsts > size].tolist(), len(words)})
    return [words[start:stop] for start, stop in itertools.pairwise(cuts)]
