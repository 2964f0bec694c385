"""From estimates to the intervals and tests that a user gets, and their warnings."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._intervals.estimate import Estimate, sum_of_squares
from gpuauc._intervals.plan import Plan
from gpuauc._intervals.spread import Percentiles, Spread, t_quantile
from gpuauc._warnings import warn

_ROUNDING = 1e-13  # a spread this small, relative to the estimate, is rounding alone


class Interval(NamedTuple):
    """A metric with its confidence interval, which stays within [0, 1].

    Attributes
    ----------
    estimate : float
        The metric of the rows as given.
    low, high, standard_error : float
        NaN if a class has fewer than two rows, or lies in one cluster.
    """

    estimate: float
    low: float
    high: float
    standard_error: float


class Comparison(NamedTuple):
    """A paired comparison of two models on the same rows.

    Attributes
    ----------
    estimate_a, estimate_b, difference : float
        Each model's metric, and a minus b.
    low, high, standard_error : float
        Of the difference. With a one-sided alternative, the interval is one-sided too.
    statistic : float
        The difference in standard errors.
    pvalue : float
        By default, it is under 0.05 just when the 95% interval leaves out zero. The textbook
        methods take it from ``statistic`` and the normal distribution.
    """

    estimate_a: float
    estimate_b: float
    difference: float
    low: float
    high: float
    standard_error: float
    statistic: float
    pvalue: float


class ModelResult(NamedTuple):
    """One of the models given to `compare_models`.

    Attributes
    ----------
    name
        Its key.
    estimate, low, high : float
        Its metric, with the interval that `confidence_interval` gives it.
    difference : float
        Its metric minus the best model's.
    pvalue : float
        For that difference, two-sided, with Holm's correction over all pairs. The best model has 1.
    """

    name: Any
    estimate: float
    low: float
    high: float
    difference: float
    pvalue: float


def warn_if_unmeasured(plan: Plan, estimate: Estimate) -> None:
    """For binary rows. An average words its own warning."""
    if math.isnan(estimate.value):
        plan.metric.warn_undefined()
    elif estimate.problem:
        warn(estimate.problem)


def interval_of(plan: Plan, estimate: Estimate) -> Interval:
    if plan.method == "bootstrap" and estimate.terms is not None:
        spread: Spread = _percentiles(estimate.terms, _ROUNDING * estimate.value)
    else:
        spread = spread_of(estimate)
    interval = interval_around(estimate.value, spread, plan.tail, plan.influence.least(plan.metric))
    _warn_if_no_width(plan, interval.low, interval.high)
    return interval


def spread_of(estimate: Estimate) -> Spread:
    unseen, skew, slack, bias = estimate.allowance
    down, up = skew[0] + slack[0] + bias, skew[1] + slack[1]
    variance = _denoised(estimate.variance, _ROUNDING * estimate.value) + estimate.unmeasured
    return Spread(variance, estimate.df, unseen, (down, up))


def interval_around(value: float, spread: Spread, tail: float, least: float = 0.0) -> Interval:
    if math.isnan(spread.variance):
        return Interval(value, math.nan, math.nan, math.nan)
    return Interval(value, *spread.bounds(value, tail, min(least, value)), spread.standard_error)


def comparison_of(
    plan: Plan, backend: Backend, a: Estimate, b: Estimate, alternative: str = "two-sided"
) -> Comparison:
    difference, noise = a.value - b.value, _ROUNDING * max(a.value, b.value)
    if math.isnan(a.variance):
        return Comparison(a.value, b.value, difference, *[math.nan] * 5)
    if a.ranking is not None and (a.ranking == b.ranking).all():
        return Comparison(a.value, b.value, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
    difference = difference if abs(difference) > noise else 0.0
    if plan.method == "bootstrap":
        spread: Spread = _percentiles(a.terms - b.terms, noise)
    else:
        variance = _denoised(sum_of_squares(backend, a.terms, b.terms), noise)
        spread = _spread_between(a, b, variance, plan.tail)

    low, high = spread.bounds(difference, plan.tail, least=-1.0)
    _warn_if_no_width(plan, low, high)
    less, greater = spread.pvalues(difference)
    pvalue = 2 * min(less, greater)
    if alternative != "two-sided":
        low, high = spread.bounds(difference, 2 * plan.tail, least=-1.0)
        low, high, pvalue = (-1.0, high, less) if alternative == "less" else (low, 1.0, greater)
    if not (error := spread.standard_error) and not difference:
        return Comparison(a.value, b.value, 0.0, low, high, 0.0, 0.0, 1.0)
    statistic = difference / error if error else math.copysign(math.inf, difference)
    return Comparison(a.value, b.value, difference, low, high, error, statistic, pvalue)


def _spread_between(a: Estimate, b: Estimate, variance: float, tail: float) -> Spread:
    """Of a minus b, which is lower if a is lower or b is higher."""
    first, second = np.array(a.allowance[:3]), np.array(b.allowance[:3])[:, ::-1]
    unseen = [
        _unseen_between(side, variance + (a.value - b.value) ** 2, a.variance + b.variance)
        for side in np.hypot(first[0], second[0])
    ]
    _, skew, slack = first + second
    unseen = np.hypot(unseen, skew / max(t_quantile(tail, a.df), 1)).tolist()
    bias = a.allowance.bias - b.allowance.bias
    slack = (slack + np.maximum([bias, -bias], 0)).tolist()
    return Spread(variance + a.unmeasured + b.unmeasured, a.df, tuple(unseen), tuple(slack))


def _unseen_between(unseen: float, disagreement: float, apart: float) -> float:
    """The part of an unseen row's move that two models may not share.

    It is as large as their ``disagreement``, the mean square of their difference, is beside their
    variances ``apart``, but never zero. It fades once they have met many such rows, as their
    variances then speak for the next.
    """
    if not (square := unseen * unseen):
        return 0.0
    unshared = min((disagreement + square / 20) / (apart + square / 20), 1.0)
    return unseen * math.sqrt(unshared * square / (3 * square + apart))


def _percentiles(deviations: Array, noise: float) -> Percentiles:
    deviations = np.where(abs(deviations) > noise, deviations, 0.0)
    return Percentiles(float(deviations.var(ddof=1)), deviations=deviations)


def _denoised(variance: float, noise: float) -> float:
    return 0.0 if variance <= noise * noise else variance


def _warn_if_no_width(plan: Plan, low: float, high: float) -> None:
    if low == high and plan.method != "auto":
        warn(
            "The interval has zero width and is not to be trusted: these rows show no variation, "
            "as when the classes are perfectly separated or all scores tie. Use method='auto'."
        )
