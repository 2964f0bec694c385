"""How many rows of the other class lie above each row, straight from the sorted words."""

from __future__ import annotations

import itertools

import numpy as np

from gpuauc._backends.cpu.entries import entries_of
from gpuauc._backends.cpu.packing import indexed_packing
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.sorting import Block, sorted_blocks
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.types import Rows


def twice_others_above(rows: Rows) -> Array:
    packing = indexed_packing(rows)
    blocks, label_shift = sorted_blocks(rows, packing), packing.layout.payload_bits
    result = np.zeros(len(rows.scores), np.int32 if len(rows.scores) < 1 << 30 else np.int64)

    def count_positives(block: Block) -> int:
        (labels,) = scratch(len(block.words), np.uint64)
        return int(np.count_nonzero(np.bitwise_and(block.words, 1 << label_shift, out=labels)))

    tps = [0, *itertools.accumulate(map_blocks(count_positives, blocks))]
    firsts = [0, *itertools.accumulate(len(block.words) for block in blocks)]

    def place(index: int) -> None:
        entries = entries_of(rows, packing, blocks[index], with_keys=False)
        table = np.empty((2, len(entries.tp)), result.dtype)  # for a negative, and for a positive
        carries = tps[index], firsts[index] - tps[index]
        for twice, sums, carry in zip(table, (entries.tp, entries.fp), carries, strict=True):
            twice[0] = sums[0]
            np.add(sums[1:], sums[:-1], out=twice[1:], casting="unsafe")
            twice += 2 * carry

        words = blocks[index].words.view(np.int64)
        spare, cells, found = scratch(len(words), np.int64, np.int64, result.dtype)
        spare[:] = 0
        spare[1:][entries.last_rows[:-1]] = 1
        spare.cumsum(out=cells)  # each word's entry
        np.right_shift(words, label_shift, out=spare)
        spare &= 1
        spare *= table.shape[1]
        cells += spare
        table.take(cells, out=found, mode="clip")
        result[packing.row_numbers(words, spare)] = found

    map_blocks(place, range(len(blocks)))
    return result
