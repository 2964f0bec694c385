"""The ranking primitives for a few thousand unsegmented rows or fewer.

At that size a NumPy call costs more than the work in it, so these do more work in far fewer calls.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import checked_keys, kept_indices
from gpuauc._backends.cpu.sorting import run_bounds
from gpuauc._backends.cpu.sums import LazyStanding, total_of
from gpuauc._backends.keys import Array
from gpuauc._backends.types import (
    NEGATIVE,
    POSITIVE,
    Height,
    PairCount,
    Rows,
    SuspectRowsError,
    Tally,
)


def suits(rows: Rows) -> bool:
    return 0 < len(rows.scores) < tuning.CPU_SMALL_ROWS and rows.segments is None


def count_pairs(rows: Rows) -> PairCount:
    pos, neg = _sorted_classes(rows)
    below = neg.searchsorted(pos)
    below += neg.searchsorted(pos, "right")
    return PairCount(int(np.add.reduce(below)), len(pos), len(neg))


@np.errstate(all="ignore")  # without negatives, a height may be NaN
def sum_row_heights(rows: Rows, height: Height) -> tuple[float, int, int]:
    pos, neg = _sorted_classes(rows)
    if not len(pos):
        return 0.0, 0, len(neg)
    bounds, n_pos, n_neg = run_bounds(pos), np.float64(len(pos)), np.float64(len(neg))
    scores, tp = pos[bounds[:-1]], n_pos - bounds[::-1]

    def find_fp(side: str = "right") -> Array:
        return n_neg - neg.searchsorted(scores, side)[::-1]

    terms = tp[1:] - tp[:-1]
    terms *= height(LazyStanding(tp[:-1], tp[1:], find_fp, find_fp("left"), n_pos, n_neg))
    return total_of(terms).item(), len(pos), len(neg)


def _sorted_classes(rows: Rows) -> tuple[Array, Array]:
    """The positives' and the negatives' scores, ascending, or values in the same order."""
    scores, roles = rows.scores, rows.roles
    pos, neg = scores.compress(roles == POSITIVE), scores.compress(roles == NEGATIVE)
    if len(pos) + len(neg) < len(scores):
        kept_indices(roles)  # raises if any of the other rows is suspect
    if rows.format.bits == 16:  # NumPy cannot compare bfloat16, and is slow at float16
        pos, neg = ~checked_keys(pos, rows.format)[0], ~checked_keys(neg, rows.format)[0]
    pos.sort()
    neg.sort()
    for side in pos, neg:
        if len(side) and side[-1] != side[-1]:  # NaN sorts last
            raise SuspectRowsError
    return pos, neg


@np.errstate(over="ignore")  # the caller checks the totals
def tally(rows: Rows, *, with_keys: bool, locate: bool) -> Tally:
    kept = kept_indices(rows.roles)
    row_keys = checked_keys(rows.scores if kept is None else rows.scores[kept], rows.format)[0]
    if rows.format.bits == 16:  # NumPy's sort is fast for 16 bits only with AVX-512
        row_keys = row_keys.astype(np.uint32)
    order = row_keys.argsort()
    row_keys, order = row_keys[order], order if kept is None else kept[order]
    labels = rows.roles[order]
    bounds = run_bounds(row_keys)
    last_rows = bounds[1:] - 1
    if rows.weights is None:
        tp = np.add.accumulate(labels, dtype=np.int64)[last_rows]
        fp = bounds[1:] - tp
    else:
        weights = rows.weights[order]
        pairs = np.empty(len(order), np.complex128)  # see ``running_sums``
        np.subtract(weights, np.multiply(weights, labels, out=pairs.real), out=pairs.imag)
        pairs = np.add.accumulate(pairs)
        tp, fp = pairs.real[last_rows], pairs.imag[last_rows]

    starts = np.array([0, len(tp)] if len(tp) else [0], np.int64)
    result = Tally(rows.backend, rows.format, tp, fp, starts, starts[:-1])
    if with_keys:
        result.keys = row_keys[last_rows].astype(rows.format.key_dtype, copy=False)
    if locate:
        result.entry_of_row = np.full(len(rows.scores), -1, np.int64)
        result.entry_of_row[order] = np.arange(len(tp)).repeat(bounds[1:] - bounds[:-1])
    return result
