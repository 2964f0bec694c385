"""The ranking primitives for unsegmented rows that number in the thousands or fewer.

At that size a NumPy call costs more than the work in it, so these do more work in far fewer calls.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.rowwise import checked_keys, kept_indices
from gpuauc._backends.cpu.sorting import run_bounds
from gpuauc._backends.cpu.sums import FIRST, LazyStanding, padded_length, running_sums, total_of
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


def suits(rows: Rows, *, needs_order: bool = False) -> bool:
    """``needs_order``: the general method too would sort row numbers, and so gains less."""
    limit = tuning.CPU_SMALL_TALLY if needs_order else tuning.CPU_SMALL_ROWS
    return 0 < len(rows.scores) < limit and rows.segments is None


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


@np.errstate(over="ignore", invalid="ignore")  # the caller checks the totals
def tally(rows: Rows, *, with_keys: bool, locate: bool, weigh: bool) -> Tally:
    kept = kept_indices(rows.roles)
    scores = rows.scores if kept is None else rows.scores[kept]
    order, row_keys = _argsort(*checked_keys(scores, rows.format))
    order = order if kept is None else kept[order]
    labels, size = rows.roles[order], len(order)
    bounds = run_bounds(row_keys)
    last_rows, own = bounds[1:] - 1, None
    if rows.weights is None:
        tp = np.add.accumulate(labels, dtype=np.int64)[last_rows]
        fp = bounds[1:] - tp
    else:
        weights = rows.weights[order]
        pairs = np.empty(padded_length(size), np.complex128)
        pairs.real[:size] = positive = weights * labels
        pairs.imag[:size] = weights - positive
        own = np.add.reduceat(pairs[:size], bounds[:-1]) if weigh else None
        running_sums(pairs, size, FIRST, out=pairs)
        tp, fp = pairs.real[last_rows], pairs.imag[last_rows]

    starts = np.array([0, len(tp)] if len(tp) else [0], np.int64)
    result = Tally(rows.backend, rows.format, tp, fp, starts, starts[:-1])
    if size:
        result.known_totals = tp.item(-1), fp.item(-1)
    if with_keys:
        result.keys = row_keys[last_rows]
    if own is not None:
        result.weights = own.imag, own.real
    if locate:
        result.entry_of_row = np.full(len(rows.scores), -1, np.int64)
        result.entry_of_row[order] = np.arange(len(tp)).repeat(bounds[1:] - bounds[:-1])
    return result


def _argsort(keys: Array, low: int, high: int) -> tuple[Array, Array]:
    """A stable argsort, and the sorted keys. It sorts row numbers packed under the keys."""
    row_mask, free_bits = (1 << len(keys).bit_length()) - 1, 64 - (high - low).bit_length()
    words = np.left_shift(keys - low if low else keys, free_bits % 64, dtype=np.uint64)
    loses_bits = row_mask >> free_bits
    if loses_bits:
        words &= ~row_mask % 2**64
    words |= np.arange(len(keys), dtype=np.uint64)
    words.sort()
    order = words.view(np.int64) & row_mask
    keys = keys[order]
    if loses_bits and np.count_nonzero(keys[1:] < keys[:-1]):
        correction = keys.argsort(kind="stable")  # quick on what is nearly sorted
        return order[correction], keys[correction]
    return order, keys
