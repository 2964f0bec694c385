"""Join the entries of sorted blocks into a tally."""

from __future__ import annotations

from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from gpuauc._backends.cpu import small
from gpuauc._backends.cpu.entries import entries_of
from gpuauc._backends.cpu.packing import Packing, indexed_packing
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.sorting import sorted_blocks
from gpuauc._backends.cpu.threads import map_blocks, receive
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import whole_row_layout
from gpuauc._backends.types import Rows, Tally


class Carry(NamedTuple):
    """Where the blocks before this one left off."""

    entries: int = 0
    segment: int = -1
    tp: float = 0
    fp: float = 0


def tally(rows: Rows, *, keys: bool = False, locate: bool = False, weigh: bool = False) -> Tally:
    layout = None if locate else whole_row_layout(rows)
    if small.suits(rows, needs_order=layout is None):
        return small.tally(rows, with_keys=keys, locate=locate, weigh=weigh)
    packing = indexed_packing(rows) if layout is None else Packing(layout)
    blocks = sorted_blocks(rows, packing)

    # Room for all-distinct scores. Pages that are never written cost nothing.
    room = sum(len(block.words) for block in blocks)
    tp = np.empty(room, np.int64 if rows.weights is None else np.float64)
    # To save memory, ``fp`` takes the words' place. A block has no more entries than words, and
    # writes them only after it and all earlier blocks have read theirs.
    overwrites_words = blocks and packing.layout.dtype.itemsize == 8 and not locate
    fp = blocks[0].words.base.view(tp.dtype) if overwrites_words else np.empty_like(tp)
    all_keys = np.empty(room, rows.format.key_dtype) if keys else None
    weights = np.empty(room, np.complex128) if weigh else None
    entry_of_row = np.full(len(rows.scores), -1, np.int64) if locate else None

    # Each block finds its entries alone, then waits to learn where they go and what to add.
    carries: list[SimpleQueue[Carry]] = [SimpleQueue() for _ in range(len(blocks) + 1)]
    carries[0].put(Carry())

    @np.errstate(over="ignore", invalid="ignore")  # the caller checks the totals
    def add_block(index: int) -> tuple[Array, Array]:
        local = entries_of(rows, packing, blocks[index], with_keys=keys, weigh=weigh)
        carry = receive(carries[index])
        continues = int(local.segments[0] == carry.segment)
        count = len(local.tp)
        # The entries that belong to the previous block's last segment.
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
        if weights is not None:
            weights[span] = local.weights
        if entry_of_row is not None:
            words = blocks[index].words
            steps, entries = scratch(len(words), np.int64, np.int64)
            steps[:] = 0
            steps[0] = carry.entries
            steps[1:][local.last_rows[:-1]] = 1
            steps.cumsum(out=entries)
            entry_of_row[packing.row_numbers(words, steps)] = entries
        return local.starts[continues:] + carry.entries, local.segments[continues:]

    heads = map_blocks(add_block, range(len(blocks)))
    size = carries[-1].get().entries

    def trim(array: Array) -> Array:
        """Let go of the unused room, if it is most of the array."""
        return array[:size].copy() if size < room // 8 else array[:size]

    own = None if weights is None else trim(weights)
    return Tally(
        rows.backend,
        rows.format,
        trim(tp),
        trim(fp),
        starts=np.concatenate([*(starts for starts, _ in heads), [size]], dtype=np.int64),
        segments=np.concatenate([np.empty(0, np.int64), *(segments for _, segments in heads)]),
        keys=None if all_keys is None else trim(all_keys),
        entry_of_row=entry_of_row,
        weights=None if own is None else (own.imag, own.real),
    )
