"""Resolve the ties in sorted words into a tally."""

from __future__ import annotations

from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from gpuauc._backends.cpu.rowwise import keys as keys_of
from gpuauc._backends.cpu.sorting import Block, Packing, indexed_packing, run_starts, sorted_blocks
from gpuauc._backends.cpu.sums import running_sums
from gpuauc._backends.cpu.threads import receive, thread_map
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import whole_row_layout
from gpuauc._backends.types import Rows, Tally


class Entries(NamedTuple):
    """One block's part of a tally, as if no rows came before it."""

    tp: Array
    fp: Array
    starts: Array
    segments: Array
    keys: Array | None
    last_rows: Array  # the position in the block of each entry's last row


class Carry(NamedTuple):
    """Where the blocks before this one left off."""

    entries: int = 0
    segment: int = -1
    tp: float = 0
    fp: float = 0


def tally(rows: Rows, *, keys: bool, locate: bool) -> Tally:
    layout = None if locate else whole_row_layout(rows)
    packing = indexed_packing(rows) if layout is None else Packing(layout)
    blocks = sorted_blocks(rows, packing)

    # Room for all-distinct scores. Pages that are never written cost nothing.
    room = sum(len(block.words) for block in blocks)
    tp = np.empty(room, np.int64 if rows.weights is None else np.float64)
    # A block's entries start no later than its words, and come after earlier words were read.
    overwrites_words = blocks and packing.layout.dtype.itemsize == 8 and not locate
    fp = blocks[0].words.base.view(tp.dtype) if overwrites_words else np.empty_like(tp)
    all_keys = np.empty(room, rows.format.key_dtype) if keys else None
    entry_of_row = np.full(len(rows.scores), -1, np.int64) if locate else None

    carries: list[SimpleQueue[Carry]] = [SimpleQueue() for _ in range(len(blocks) + 1)]
    carries[0].put(Carry())

    @np.errstate(over="ignore", invalid="ignore")  # the caller checks the totals
    def add_block(index: int) -> tuple[Array, Array]:
        local = _entries(rows, packing, blocks[index], keys=keys)
        carry = receive(carries[index])
        continues = int(local.segments[0] == carry.segment)
        count = len(local.tp)
        carried = continues * (count if len(local.starts) == 1 else int(local.starts[1]))
        last_tp, last_fp = local.tp[-1], local.fp[-1]
        if carried == count:
            last_tp, last_fp = last_tp + carry.tp, last_fp + carry.fp
        carries[index + 1].put(Carry(carry.entries + count, local.segments[-1], last_tp, last_fp))

        span = slice(carry.entries, carry.entries + count)
        for out, sums, before in (tp[span], local.tp, carry.tp), (fp[span], local.fp, carry.fp):
            np.add(sums[:carried], before, out=out[:carried], dtype=out.dtype)
            out[carried:] = sums[carried:]
        if all_keys is not None:
            all_keys[span] = local.keys
        if entry_of_row is not None:
            entries = np.zeros(len(blocks[index].words), np.int64)
            entries[0] = carry.entries
            entries[1:][local.last_rows[:-1]] = 1
            entry_of_row[_payload(blocks[index].words, packing)] = entries.cumsum(out=entries)
        return local.starts[continues:] + carry.entries, local.segments[continues:]

    heads = thread_map(add_block, range(len(blocks)))
    size = carries[-1].get().entries

    def trim(array: Array) -> Array:
        return array[:size].copy() if size < room // 8 else array[:size]

    return Tally(
        rows.backend,
        rows.format,
        trim(tp),
        trim(fp),
        starts=np.concatenate([*(starts for starts, _ in heads), [size]], dtype=np.int64),
        segments=np.concatenate([np.empty(0, np.int64), *(segments for _, segments in heads)]),
        keys=None if all_keys is None else trim(all_keys),
        entry_of_row=entry_of_row,
    )


def _payload(words: Array, packing: Packing) -> Array:
    return (words & (1 << packing.layout.payload_bits) - 1).view(np.int64)


def _entries(rows: Rows, packing: Packing, block: Block, *, keys: bool) -> Entries:
    layout, words = packing.layout, block.words
    if not layout.payload_bits and words[0] >> 1 == words[-1] >> 1 and len(words) > 2:
        entry = _entries(rows, packing, block._replace(words=words[:1]), keys=keys)
        entry.fp[0] = words.searchsorted(words[0] | 1)  # one tie, of any length: no temporaries
        entry.tp[0] = len(words) - entry.fp[0]
        return entry
    ties = words >> layout.key_shift
    is_last = np.ones(len(words), bool)
    np.not_equal(ties[1:], ties[:-1], out=is_last[:-1])
    if packing.lost_bits:
        _settle_near_ties(rows, packing, words, is_last)
    last_rows = np.flatnonzero(is_last)

    def per_entry(array: Array) -> Array:
        return array if len(last_rows) == len(words) else array.take(last_rows, mode="clip")

    if keys or rows.segments is not None:
        ties = per_entry(ties)
    starts, segments = np.zeros(1, np.int64), np.zeros(1, np.int64)
    if rows.segments is not None:
        segment_of_entry = ties >> layout.key_bits
        starts = run_starts(segment_of_entry)
        segments = segment_of_entry[starts].astype(np.int64)

    labels = (words >> layout.payload_bits) & 1 if layout.payload_bits else words & 1
    if rows.weights is None:
        counter = labels.dtype if len(words) < 1 << 32 else np.uint64
        tp = per_entry(labels.cumsum(dtype=counter)).astype(np.int64)
        fp = last_rows + 1
        fp -= tp
        if len(starts) > 1:
            lengths = np.diff(starts[1:], append=len(tp))
            for counts in tp, fp:
                counts[starts[1] :] -= counts[starts[1:] - 1].repeat(lengths)
    else:
        if packing.is_indexed:
            weights = rows.weights[_payload(words, packing)]
        else:
            weights = (words.astype(np.uint32) & (1 << layout.payload_bits) - 1).view(np.float32)
        positive = weights * labels.astype(np.uint8)
        first_rows = np.append(0, last_rows[starts[1:] - 1] + 1)
        sums = per_entry(running_sums(positive, weights - positive, first_rows))
        tp, fp = sums.real, sums.imag

    entry_keys = None
    if keys and packing.lost_bits:
        entry_keys = keys_of(rows.scores[_payload(per_entry(words), packing)], rows.format)
    elif keys:
        entry_keys = (ties & (1 << layout.key_bits) - 1) + block.key_offset
    return Entries(tp, fp, starts, segments, entry_keys, last_rows)


def _settle_near_ties(rows: Rows, packing: Packing, words: Array, is_last: Array) -> None:
    """Order and separate, in place, the rows whose shortened keys are equal."""
    is_near = ~is_last
    is_near[1:] |= ~is_last[:-1]
    near = np.flatnonzero(is_near)
    near_words = words[near]
    keys = keys_of(rows.scores[_payload(near_words, packing)], rows.format)
    if ((keys[1:] < keys[:-1]) & ~is_last[near[:-1]]).any():
        order = np.lexsort((keys, near_words >> packing.layout.key_shift))
        words[near], keys = near_words[order], keys[order]
    is_last[near[:-1]] |= keys[1:] != keys[:-1]
