"""Areas under curves. Each is the mean, over the positives, of a height set by their standing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuauc._backends.data import Height, Rows, Standing, SuspectRowsError, Tally
from gpuauc._backends.formats import Array
from gpuauc._backends.layout import KEYS_OF_16_BITS, suits_histogram

_EXACT_IN_FLOAT64 = 1 << 53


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


Metric = Callable[[Tally], Areas]


def rank(rows: Rows, *, keys: bool = False, locate: bool = False) -> Tally:
    """Tally the rows by the fastest method that applies."""
    backend = rows.backend
    if suits_histogram(rows) and not locate:
        counts = backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64)
        backend.add_to_histogram(rows, counts)
        return backend.histogram_tally(counts, rows.format)
    tally = backend.tally(rows, keys=keys, locate=locate)
    if tally.is_weighted:
        last = tally.starts[1:] - 1
        with np.errstate(over="ignore"):  # the heights add two sums
            if not backend.xp.isfinite(2 * (tally.tp[last] + tally.fp[last])).all():
                raise SuspectRowsError
    return tally


def area_of_rows(rows: Rows, metric: Metric) -> Area:
    """The metric of unsegmented rows."""
    if metric is roc_auc and rows.weights is None and not suits_histogram(rows):
        twice_u, pos, neg = rows.backend.count_pairs(rows)
        return Area(twice_u / (2 * pos * neg) if pos and neg else math.nan, pos, neg)
    return area_of_tally(rank(rows), metric)


def area_of_tally(tally: Tally, metric: Metric) -> Area:
    """The metric of an unsegmented tally."""
    if not len(tally.tp):
        return Area(math.nan, 0, 0)
    return Area(*(array.item() for array in metric(tally)))


def roc_auc(tally: Tally) -> Areas:
    """The chance that a positive outranks a negative; for counts, correctly rounded."""
    if tally.is_weighted:
        return _mean_height(tally, _share_of_negatives_below)
    backend = tally.backend
    twice_u, _, pos, neg = backend.sum_heights(tally, _twice_negatives_below, exact=True)
    twice_pairs = 2.0 * pos * neg
    with np.errstate(invalid="ignore", divide="ignore"):
        values = twice_u / twice_pairs
    if len(values) and twice_pairs.max().item() >= _EXACT_IN_FLOAT64:
        large = backend.xp.flatnonzero(twice_pairs >= _EXACT_IN_FLOAT64)
        fractions = _exact_pair_counts(tally, large, twice_u, pos, neg)
        values[large] = backend.asarray(np.array([u / (2 * p * n) for u, p, n in fractions]))
    return Areas(values, pos, neg)


def twice_u(tally: Tally) -> int:
    """Twice Mann-Whitney's U for an unsegmented tally of counts, exact at any size."""
    if not len(tally.tp):
        return 0
    wrapped, _, pos, neg = tally.backend.sum_heights(tally, _twice_negatives_below, exact=True)
    return _exact_pair_counts(tally, slice(None), wrapped, pos, neg)[0][0]


def _exact_pair_counts(
    tally: Tally, chosen: Array, wrapped: Array, pos: Array, neg: Array
) -> list[tuple[int, int, int]]:
    """2U, P and N as Python ints. The int64 sum knows 2U's low bits, a float64 sum the rest."""
    backend = tally.backend
    lows, pos, neg = (backend.to_host(array[chosen]).tolist() for array in (wrapped, pos, neg))
    if any(2 * p * n >> 63 for p, n in zip(pos, neg, strict=True)):
        rough = backend.to_host(backend.sum_heights(tally, _twice_negatives_below).total[chosen])
        lows = [low + (round((u - low) / 2**64) << 64) for low, u in zip(lows, rough, strict=True)]
    return list(zip(lows, pos, neg, strict=True))


def average_precision(tally: Tally) -> Areas:
    """The mean precision at the positives' scores."""
    return _mean_height(tally, precision)


def partial_roc_auc(
    tally: Tally, *, axis: str, low: float, high: float, standardize: bool = True
) -> Areas:
    """The area over a range of ``axis``, "fpr" or "tpr"; McClish's scale puts chance at 1/2."""
    width, middle = high - low, (low + high) / 2
    if axis == "fpr":
        share, pos, neg = _mean_height(tally, _share_of_fpr_range, low, high)
        chance = middle
    else:
        area, pos, neg = _mean_height(tally, _area_in_tpr_range, low, high)
        share, chance = tally.backend.xp.minimum(area / width, 1.0), 1 - middle
    return Areas(1 - (1 - share) / (1 - chance) / 2 if standardize else share * width, pos, neg)


def roc_auc_up_to(max_fpr: float | None) -> Metric:
    """scikit-learn's ``max_fpr`` as a metric."""
    if max_fpr is None or max_fpr == 1:
        return roc_auc
    return functools.partial(partial_roc_auc, axis="fpr", low=0.0, high=float(max_fpr))


def _mean_height(tally: Tally, height: Height, *parameters: float) -> Areas:
    total, divisor, pos, neg = tally.backend.sum_heights(tally, height, *parameters)
    with np.errstate(invalid="ignore"):
        return Areas(total / divisor, pos, neg)


def precision(at: Standing) -> Array:
    return at.tp / (at.tp + at.fp)


def _twice_negatives_below(at: Standing) -> Array:
    """A tie counts half."""
    return 2 * at.neg_total - at.fp_above - at.fp


def _share_of_negatives_below(at: Standing) -> Array:
    return _twice_negatives_below(at) / (2 * at.neg_total)


def _share_of_fpr_range(at: Standing, low: float, high: float) -> Array:
    """How much of the range lies right of the positive, which a tie spreads from start to stop."""
    start, stop = at.fp_above / at.neg_total, at.fp / at.neg_total
    first, last = _clip(start, low, high), _clip(stop, low, high)
    share = (high - (first + last) / 2) / (high - low)
    before_range = np.minimum(stop, low) - np.minimum(start, low)
    spread = (before_range + (last - first) * share) / (stop - start)
    return np.where(stop > start, np.minimum(spread, 1), share + 0 * start)  # NaN if no negatives


def _area_in_tpr_range(at: Standing, low: float, high: float) -> Array:
    """The part of the positive's tie that is in the range, times 1 - FPR at that part's middle."""
    first, last = (
        _clip((bound * at.pos_total - at.tp_above) / (at.tp - at.tp_above), 0, 1)
        for bound in (low, high)
    )
    fp = at.fp_above + (at.fp - at.fp_above) * (first + last) / 2
    return (last - first) * (1 - fp / at.neg_total)


def _clip(value: Array, low: float, high: float) -> Array:
    return np.minimum(np.maximum(value, low), high)
