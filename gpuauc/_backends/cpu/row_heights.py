"""Sum a height over the positives of unweighted rows, without building a tally.

Negatives come first within a tie. So if a tie's first positive is positive number i and lies at
position p in the sorted words, then p - i negatives are at or above it.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gpuauc._backends.cpu import small
from gpuauc._backends.cpu.packing import unweighted_packing
from gpuauc._backends.cpu.rowwise import labels_of
from gpuauc._backends.cpu.scratch import scratch
from gpuauc._backends.cpu.sorting import count_in_one_tie, run_bounds, sorted_blocks
from gpuauc._backends.cpu.sums import LazyStanding, total_of
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import Array
from gpuauc._backends.types import Height, Rows


def sum_row_heights(rows: Rows, height: Height) -> tuple[float, int, int]:
    if small.suits(rows):
        return small.sum_row_heights(rows, height)
    blocks = [block.words for block in sorted_blocks(rows, unweighted_packing(rows))]

    def count_positives(words: Array) -> int:
        if tie := count_in_one_tie(words):
            return tie[0]
        return int(np.count_nonzero(labels_of(words, *scratch(len(words), bool))))

    pos_before = list(itertools.accumulate(map_blocks(count_positives, blocks), initial=0))
    rows_before = list(itertools.accumulate(map(len, blocks), initial=0))
    pos, neg = pos_before[-1], rows_before[-1] - pos_before[-1]
    totals = np.float64(pos), np.float64(neg)

    def sum_block(index: int) -> Any:
        words, tp_before = blocks[index], pos_before[index]
        fp_before, block_pos = rows_before[index] - tp_before, pos_before[index + 1] - tp_before
        if not block_pos:
            return 0.0
        tp, fp, terms = _positive_ties(words, block_pos)
        tp += tp_before
        fp += fp_before

        def find_fp_above() -> Array:
            first_positives = words.take((tp[:-1] + fp).astype(np.intp) - rows_before[index])
            return words.searchsorted(first_positives - 1) + rows_before[index] - tp[:-1]

        with np.errstate(all="ignore"):  # without negatives, a height may be NaN
            terms *= height(LazyStanding(tp[:-1], tp[1:], find_fp_above, fp, *totals))
        return total_of(terms).item()

    return sum(map_blocks(sum_block, range(len(blocks))), 0.0), pos, neg


def _positive_ties(words: Array, pos: int) -> tuple[Array, Array, Array]:
    """For each of a block's ties with positives: tp (after a leading 0), fp, and its positives."""
    if count_in_one_tie(words):
        return np.array([0.0, pos]), np.array([len(words) - pos], float), np.array([pos], float)
    labels, tp, fp, counts = scratch(len(words) + 1, bool, float, float, float)
    positions = labels_of(words, labels[1:]).nonzero()[0]
    positives = words.take(positions, out=counts.view(words.dtype)[:pos], mode="clip")
    bounds = run_bounds(positives)
    n_ties = len(bounds) - 1
    tp, fp, counts = tp[: n_ties + 1], fp[:n_ties], counts[:n_ties]
    tp[:] = bounds
    np.subtract(positions.take(bounds[:-1], out=counts.view(np.intp), mode="clip"), tp[:-1], out=fp)
    return tp, fp, np.subtract(tp[1:], tp[:-1], out=counts)
