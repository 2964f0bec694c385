"""Count ordered pairs: in all, which needs no tally, and for each row."""

from __future__ import annotations

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cuda.launch import THREADS, blocks_for, c_type, contiguous, kernel, strides
from gpuauc._backends.cuda.sorting import sorted_words
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import whole_row_layout
from gpuauc._backends.types import POSITIVE, PairCount, Rows, SuspectRowsError

MAX_ROWS = 6_000_000_000  # the sum of that many positions still fits 64 bits


def count_pairs(rows: Rows) -> PairCount:
    size = len(rows.scores)
    if size <= tuning.GPU_ALL_PAIRS_ROWS:
        return _compare_all_pairs(rows)
    if size > MAX_ROWS:
        raise ValueError(f'A GPU sorts at most {MAX_ROWS:,} rows, not {size:,}. Pass device="cpu".')
    layout = whole_row_layout(rows)
    assert layout is not None
    words, front, *_ = sorted_words(rows, layout, release_roles=True)
    # Mann-Whitney's U follows from the positives' positions in sorted order, and the tied pairs.
    survey = kernel("pairs", "survey", WORD=c_type(layout.dtype))
    totals = cupy.zeros(3, np.uint64)
    for start, stop in (0, front), (front, len(words)):
        if start < stop:
            survey(blocks_for(stop - start, 32 * THREADS), words, start, stop - start, totals)
    position_sum, tied_pairs, pos = totals.get().tolist()
    return PairCount.from_positions(position_sum, tied_pairs, pos, len(words))


def twice_others_above(rows: Rows) -> Array:
    tally = rows.backend.tally(rows, locate=True)
    table = cupy.zeros((2, len(tally.tp) + 1), np.int64)  # its last cell serves the dropped rows
    for twice, sums in zip(table, (tally.tp, tally.fp), strict=True):
        twice[:-1] = sums
        twice[1:-1] += sums[:-1]
    return table.take((rows.roles == POSITIVE) * table.shape[1] + tally.entry_of_row)


def _compare_all_pairs(rows: Rows) -> PairCount:
    scores, totals = rows.scores, cupy.zeros(4, np.uint64)
    kernel("all_pairs", "compare_all_pairs", rows.format)(
        blocks_for(len(scores)) ** 2,
        scores,
        *strides(scores),
        contiguous(rows.roles),
        len(scores),
        totals,
    )
    twice_u, pos, neg, is_suspect = totals.get().tolist()
    if is_suspect:
        raise SuspectRowsError
    return PairCount(twice_u, pos, neg)
