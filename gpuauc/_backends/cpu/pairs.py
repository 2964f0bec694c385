"""Count the positive-negative pairs that are in order, without building a tally.

In sorted words, a positive's position says how many rows outrank it. Negatives come first within a
tie, so that counts each tied pair as lost, and half of the tied pairs are then added back.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu import small
from gpuauc._backends.cpu.packing import Packing, unweighted_packing
from gpuauc._backends.cpu.rowwise import keys, labels_of
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.sorting import Block, count_in_one_tie, sorted_blocks, sorted_runs
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.types import PairCount, Rows

_SAMPLE_ROWS = 1 << 13


def count_pairs(rows: Rows) -> PairCount:
    if small.suits(rows):
        return small.count_pairs(rows)
    packing = unweighted_packing(rows)
    if _repeats_heavily(rows):
        return _count_in_runs(rows, packing)
    blocks = sorted_blocks(rows, packing)
    counts = map_blocks(_count_in_block, blocks)
    position_sum = tied_pairs = pos = start = 0
    for block, (block_positions, block_ties, block_pos) in zip(blocks, counts, strict=True):
        position_sum += block_positions + start * block_pos
        tied_pairs += block_ties
        pos += block_pos
        start += len(block.words)
    return PairCount.from_positions(position_sum, tied_pairs, pos, start)


def _count_in_block(block: Block) -> tuple[int, int, int]:
    """The sum of a block's positives' positions, its tied pairs, and its positives."""
    words = block.words
    if tie := count_in_one_tie(words):
        pos, neg = tie
        return pos * neg + pos * (pos - 1) // 2, pos * neg, pos
    # From here on, item i of an array is about the gap before word i. There is one gap more.
    steps, is_in_tie, is_border, is_mark = scratch(len(words) + 1, words.dtype, *[bool] * 3)
    positions = labels_of(words, is_mark[1:]).nonzero()[0]
    position_sum, pos = int(np.add.reduce(positions)), len(positions)
    del positions

    steps[0] = steps[-1] = 2
    np.bitwise_xor(words[1:], words[:-1], out=steps[1:-1])
    np.less_equal(steps, 1, out=is_in_tie)
    np.equal(steps, 1, out=is_border)  # between a tie's negatives and its positives
    # Mark the borders and the gaps around each tie. Each border then lies between its tie's ends.
    np.bitwise_or(is_in_tie[2:], is_in_tie[:-2], out=is_mark[1:-1])
    is_mark[0] = is_mark[-1] = True
    np.greater(is_mark, is_in_tie, out=is_mark)
    is_mark |= is_border
    marks = is_mark.nonzero()[0]
    at = is_border.take(marks[1:], mode="clip").nonzero()[0]
    starts, borders, stops = marks[at], marks[1:][at], marks[2:][at]
    return position_sum, int((borders - starts) @ (stops - borders)), pos


def _repeats_heavily(rows: Rows) -> bool:
    """Whether a sample of the scores is at most a quarter distinct."""
    if not 2 * tuning.CPU_BLOCK <= len(rows.scores) < 1 << 31:  # positions must square in int64
        return False
    sample = np.sort(keys(rows.scores[:: len(rows.scores) // _SAMPLE_ROWS + 1], rows.format))
    return bool(4 * np.count_nonzero(sample[1:] != sample[:-1]) < len(sample))


def _count_in_runs(rows: Rows, packing: Packing) -> PairCount:
    """The same sums from each distinct word and the number of rows that have it."""
    position_sum = tied_pairs = pos = start = 0
    for words, counts in sorted_runs(rows, packing):
        positives = counts * (words & 1).astype(bool)
        twice_middles = 2 * (start + counts.cumsum()) - counts - 1
        position_sum += int(positives @ twice_middles) // 2
        tied_pairs += int((counts[1:] * counts[:-1]) @ ((words[1:] ^ words[:-1]) == 1))
        pos += int(positives.sum())
        start += int(counts.sum())
    return PairCount.from_positions(position_sum, tied_pairs, pos, start)
