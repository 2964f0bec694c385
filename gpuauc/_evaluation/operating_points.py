"""What a threshold does, and the rules for choosing one."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

from gpuauc._backends.types import Tally
from gpuauc._evaluation import threshold_rules
from gpuauc._inputs.options import read_number
from gpuauc._ranking.tally import totals
from gpuauc._ranking.thresholds import depth_at, rounded, threshold_at
from gpuauc._warnings import warn


class OperatingPoint(NamedTuple):
    """The outcome of predicting positive where ``score >= threshold``.

    Attributes
    ----------
    threshold : float or int
        In the scores' own units, exactly. The point that predicts nothing has infinity, or NaN if
        a score is itself infinity: no score is at least NaN.
    tp, fp, tn, fn : int or float
        Rows, or their total weight.
    tpr, fpr, precision, f1 : float
        NaN where undefined, as precision is when nothing is predicted.
    """

    threshold: float
    tp: float
    fp: float
    tn: float
    fn: float
    tpr: float
    fpr: float
    precision: float
    f1: float


class EqualErrorRate(NamedTuple):
    """Where false positives and false negatives are equally likely.

    Attributes
    ----------
    rate : float
        FPR and FNR where the ROC curve, drawn with straight lines, makes them equal.
    threshold : float or int
        The score at which the two rates are closest.
    """

    rate: float
    threshold: float


def chosen_point(
    tally: Tally, choose: Callable[[Tally], int], *, needs_negatives: bool = True
) -> OperatingPoint:
    """The point at the depth that a rule chooses; NaN throughout if the rule has no meaning."""
    pos, neg = totals(tally)
    if not pos or (needs_negatives and not neg):
        warn("Only one class is present in y_true. No threshold can be chosen, so it is NaN.")
        return OperatingPoint(*[math.nan] * 9)
    return _point(tally, choose(tally), pos, neg)


def point_at_threshold(tally: Tally, given: object, *, is_exact: bool) -> OperatingPoint:
    threshold = read_number("threshold", given)
    pos, neg = totals(tally)
    if not (pos and neg):
        warn(f"Only one class is present in y_true, so the {'FPR' if pos else 'TPR'} is NaN.")
    if threshold != threshold:
        if not math.isnan(threshold_at(tally, 0)):
            raise ValueError("threshold is NaN. Pass a number in the scores' own units.")
        return _point(tally, 0, pos, neg)
    if abs(threshold) > sys.float_info.max:
        threshold = math.inf if threshold > 0 else -math.inf

    # As in NumPy, a Python number takes the scores' dtype and a typed scalar keeps its own.
    exact = depth = depth_at(tally, threshold)
    if (weak := rounded(tally.format, threshold)) != threshold:
        depth = depth_at(tally, weak)
    point = _point(tally, exact if hasattr(given, "dtype") else depth, pos, neg)
    # The point's own threshold means the same in any precision, and splits no merged scores.
    if depth != exact or not is_exact:
        return point
    if tally.format.infinity is None and 2**53 <= abs(threshold) < math.inf:
        threshold = int(threshold)  # beside a float, integer scores would be rounded
    return point._replace(threshold=threshold)


def equal_error_rate(tally: Tally) -> EqualErrorRate:
    if not all(totals(tally)):
        warn("Only one class is present in y_true. The equal error rate is NaN.")
        return EqualErrorRate(math.nan, math.nan)
    rate, depth = threshold_rules.equal_error(tally)
    return EqualErrorRate(rate, threshold_at(tally, depth))


def _point(tally: Tally, depth: int, pos: float, neg: float) -> OperatingPoint:
    tp, fp = threshold_rules.counts_at(tally, depth)
    tn, fn = threshold_rules.counts_below(tally, depth)
    return OperatingPoint(
        threshold_at(tally, depth),
        tp,
        fp,
        tn,
        fn,
        tpr=tp / (pos or math.nan),
        fpr=fp / (neg or math.nan),
        precision=tp / (tp + fp or math.nan),
        f1=threshold_rules.f1(tp, fp, pos) if pos or fp else math.nan,
    )
