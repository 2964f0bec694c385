"""Areas under curves. Each is the mean, over the positives, of a height set by their standing."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, Protocol

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import KEYS_OF_16_BITS, suits_histogram
from gpuauc._backends.types import Height, PairCount, Rows, Standing, SuspectRowsError, Tally

_EXACT_IN_FLOAT64 = 1 << 53
_SMALLEST_NORMAL = 2.0**-1022


class Areas(NamedTuple):
    """Per segment: the area (NaN where undefined) and the total weight of each class."""

    values: Array
    pos: Array
    neg: Array


class Area(NamedTuple):
    """The same for unsegmented rows, as Python numbers."""

    value: float
    pos: float
    neg: float


class Metric(Protocol):
    def __call__(self, tally: Tally, *, on_host: bool = False) -> Areas:
        """``on_host`` finishes in NumPy, which for few segments is faster than more launches."""


def rank(rows: Rows, *, keys: bool = False, locate: bool = False) -> Tally:
    """Tally the rows by the fastest method that applies."""
    backend = rows.backend
    if suits_histogram(rows) and not locate:
        counts = backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64)
        backend.add_to_histogram(rows, counts)
        return backend.histogram_tally(counts, rows.format)
    tally = backend.tally(rows, keys=keys, locate=locate)
    if tally.is_weighted and len(tally.tp):
        last = tally.starts[1:] - 1 if len(tally.starts) > 2 else -1
        with np.errstate(over="ignore"):
            check_total_weight((tally.tp[last] + tally.fp[last]).max().item())
    return tally


def check_total_weight(total: float) -> None:
    if not math.isfinite(2 * total):  # the heights add two sums
        raise SuspectRowsError


def area_of_rows(rows: Rows, metric: Metric) -> Area:
    """The metric of unsegmented rows."""
    if rows.weights is None and not suits_histogram(rows):
        if metric is roc_auc:
            twice_u, pos, neg = rows.backend.count_pairs(rows)
            return Area(twice_u / (2 * pos * neg) if pos and neg else math.nan, pos, neg)
        if metric is average_precision:
            total, pos, neg = rows.backend.sum_row_heights(rows, precision)
            return Area(total / pos if pos else math.nan, pos, neg)
    return area_of_tally(rank(rows), metric)


def area_of_tally(tally: Tally, metric: Metric) -> Area:
    """The metric of an unsegmented tally."""
    if not len(tally.tp):
        return Area(math.nan, 0, 0)
    return Area(*(array.item() for array in metric(tally, on_host=True)))


def roc_auc(tally: Tally, *, on_host: bool = False) -> Areas:
    """The chance that a positive outranks a negative; for counts, correctly rounded."""
    if tally.is_weighted:
        return mean_height(tally, share_of_negatives_below, on_host=on_host)
    twice_u, _, pos, neg = tally.backend.sum_heights(
        tally, _twice_negatives_below, exact=True, on_host=on_host
    )
    twice_pairs = 2.0 * pos * neg
    with np.errstate(invalid="ignore", divide="ignore"):
        values = twice_u / twice_pairs
    if len(values) and twice_pairs.max().item() >= _EXACT_IN_FLOAT64:
        home = CPU if on_host else tally.backend
        large = home.xp.flatnonzero(twice_pairs >= _EXACT_IN_FLOAT64)
        sums = (home.to_host(array[large]) for array in (twice_u, pos, neg))
        counts = _unwrapped(tally, home.to_host(large), *sums)
        values[large] = home.asarray(np.array([u / (2 * p * n) for u, p, n in counts]))
    return Areas(values, pos, neg)


def twice_u(tally: Tally) -> int:
    """Twice Mann-Whitney's U for an unsegmented tally of counts, exact at any size."""
    if not len(tally.tp):
        return 0
    sums = tally.backend.sum_heights(tally, _twice_negatives_below, exact=True, on_host=True)
    return _unwrapped(tally, slice(None), sums.total, sums.pos, sums.neg)[0].twice_u


def _unwrapped(
    tally: Tally, chosen: Array, wrapped: Array, pos: Array, neg: Array
) -> list[PairCount]:
    """The ``chosen`` segments' counts. An int64 sum knows 2U's low bits, a float64 sum the rest."""
    lows, pos, neg = wrapped.tolist(), pos.tolist(), neg.tolist()
    if any(2 * p * n >> 63 for p, n in zip(pos, neg, strict=True)):
        rough = tally.backend.sum_heights(tally, _twice_negatives_below, on_host=True).total[chosen]
        lows = [low + (round((u - low) / 2**64) << 64) for low, u in zip(lows, rough, strict=True)]
    return list(map(PairCount, lows, pos, neg))


def average_precision(tally: Tally, *, on_host: bool = False) -> Areas:
    """The mean precision at the positives' scores."""
    return mean_height(tally, precision, on_host=on_host)


def tied_pair_fraction(tally: Tally, *, on_host: bool = False) -> Areas:
    """The share of positive-negative pairs that ROC AUC counts as one half."""
    return mean_height(tally, _share_of_negatives_tied, on_host=on_host)


def partial_roc_auc(
    tally: Tally,
    *,
    axis: str,
    low: float,
    high: float,
    standardize: bool = True,
    on_host: bool = False,
) -> Areas:
    """The area over a range of ``axis``, "fpr" or "tpr"; McClish's scale puts chance at 1/2."""
    width = high - low
    if axis == "fpr":
        share, pos, neg = mean_height(tally, _share_of_fpr_range, low, high, on_host=on_host)
        missed, twice_missed_by_chance = 1 - share, (1 - low) + (1 - high)
    else:
        area, pos, neg = mean_height(tally, _fpr_in_tpr_range, low, high, on_host=on_host)
        missed, twice_missed_by_chance = (area / width).clip(max=1.0), low + high
        share = 1 - missed
    return Areas(1 - missed / twice_missed_by_chance if standardize else share * width, pos, neg)


def roc_auc_up_to(max_fpr: float | None) -> Metric:
    """scikit-learn's ``max_fpr`` as a metric."""
    if max_fpr is None or max_fpr == 1:
        return roc_auc
    return functools.partial(partial_roc_auc, axis="fpr", low=0.0, high=float(max_fpr))


def mean_height(tally: Tally, height: Height, *parameters: float, on_host: bool) -> Areas:
    total, divisor, pos, neg = tally.backend.sum_heights(
        tally, height, *parameters, on_host=on_host
    )
    with np.errstate(invalid="ignore"):
        return Areas(total / divisor, pos, neg)


def precision(at: Standing) -> Array:
    return at.tp / (at.tp + at.fp)


def _twice_negatives_below(at: Standing) -> Array:
    """A tie counts half."""
    return 2 * at.neg_total - at.fp_above - at.fp


def share_of_negatives_below(at: Standing) -> Array:
    return _twice_negatives_below(at) / (2 * at.neg_total)


def _share_of_negatives_tied(at: Standing) -> Array:
    return (at.fp - at.fp_above) / at.neg_total


def _share_of_fpr_range(at: Standing, low: float, high: float) -> Array:
    """How much of the range lies right of the positive, which a tie spreads from start to stop."""
    start, stop = at.fp_above / at.neg_total, at.fp / at.neg_total
    first, last = _clip(start, low, high), _clip(stop, low, high)
    share = (high - (first + last) / 2) / (high - low)
    before_range = np.minimum(stop, low) - np.minimum(start, low)
    spread = (before_range + (last - first) * share) / (stop - start)
    return np.where(stop > start, np.minimum(spread, 1), share + 0 * start)  # NaN if no negatives


def _fpr_in_tpr_range(at: Standing, low: float, high: float) -> Array:
    """The part of the positive's tie that is in the range, times the FPR at that part's middle."""
    start, stop = at.tp_above / at.pos_total, at.tp / at.pos_total
    rise = np.maximum(stop - start, _SMALLEST_NORMAL)  # a very light tie may not move the TPR
    first, last = (_clip((bound - start) / rise, 0, 1) for bound in (low, high))
    left, right = at.fp_above / at.neg_total, at.fp / at.neg_total
    return (last - first) * (left + (right - left) * (first + last) / 2)


def _clip(value: Array, low: float, high: float) -> Array:
    return np.minimum(np.maximum(value, low), high)
