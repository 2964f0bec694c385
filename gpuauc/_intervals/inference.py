"""From ranked rows to an interval or a test: the options, the results and their warnings."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import (
    Tally,
)
from gpuauc._inputs.options import (
    check_choice,
    check_max_fpr,
    read_count,
    read_rate,
    read_rng,
)
from gpuauc._intervals import bootstrap, delong
from gpuauc._intervals.sample import Sample
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import (
    roc_auc_up_to,
)
from gpuauc._metrics.tpr_at_fpr import tpr_at_fpr
from gpuauc._ranking.tally import totals
from gpuauc._warnings import warn

MAX_RESAMPLES = 1_000_000
ALTERNATIVES = ("two-sided", "greater", "less")

_ROUNDING = 1e-13  # a spread this small, relative to the estimate, is rounding alone
_LEAST_TAIL = 2**-53  # any less, and the other side would round to 1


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
    statistic, pvalue : float
        The difference in standard errors, and its p-value under the normal distribution.
    """

    estimate_a: float
    estimate_b: float
    difference: float
    low: float
    high: float
    standard_error: float
    statistic: float
    pvalue: float


class Plan(NamedTuple):
    """The checked options."""

    metric: Metric
    uses_delong: bool
    confidence_level: float
    n_resamples: int
    rng: Any
    progress: bool


def make_plan(
    metric: str,
    max_fpr: float | None,
    method: str,
    confidence_level: float,
    n_resamples: int,
    rng: Any,
    progress: bool,
    *,
    is_weighted: bool,
) -> Plan:
    check_choice("metric", metric, ("roc_auc", "average_precision", "tpr_at_fpr"))
    check_choice("method", method, ("auto", "delong", "bootstrap"))
    check_choice("progress", progress, (True, False))
    check_max_fpr(max_fpr)
    if metric == "roc_auc":
        formula = roc_auc_up_to(max_fpr)
    elif metric == "average_precision":
        if max_fpr is not None:
            raise ValueError("max_fpr goes with metric='roc_auc' or 'tpr_at_fpr'. Leave it out.")
        formula = AVERAGE_PRECISION
    else:
        if max_fpr is None:
            raise ValueError("metric='tpr_at_fpr' needs max_fpr, a rate in (0, 1] such as 0.01.")
        formula = tpr_at_fpr(float(max_fpr), is_weighted=is_weighted)
    if method == "delong" and not formula.counts_pairs:
        raise ValueError(
            "method='delong' is for metric='roc_auc' without max_fpr. Pass 'bootstrap' or 'auto'."
        )
    return Plan(
        formula,
        method != "bootstrap" and formula.counts_pairs,
        read_rate("confidence_level", confidence_level, open_ends=True),
        read_count("n_resamples", n_resamples, 2, MAX_RESAMPLES),
        rng if rng is None else read_rng(rng),
        progress,
    )


def interval_of(plan: Plan, rows: Tally | Sample) -> Interval:
    """A tally stands for independent, unweighted rows."""
    tally = rows if isinstance(rows, Tally) else rows.tallies[0]
    estimate = plan.metric.value(plan.metric.of_tally(tally))
    if math.isnan(estimate) or not _can_vary(rows):
        return Interval(estimate, math.nan, math.nan, math.nan)
    error, quantile = _distribution(plan, rows, estimate, scale=estimate)
    tail = (1 - plan.confidence_level) / 2
    low, high = _bounds(quantile, tail, least=0.0)
    _warn_if_no_width(low, high)
    return Interval(estimate, low, high, error)


def comparison_of(plan: Plan, sample: Sample, alternative: str) -> Comparison:
    a, b = (plan.metric.of_tally(tally).value for tally in sample.tallies)
    if math.isnan(a):
        plan.metric.warn_undefined()
        return Comparison(*[math.nan] * 8)
    if sample.ranks_alike():
        return Comparison(a, a, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
    if not _can_vary(sample):
        return Comparison(a, b, a - b, *[math.nan] * 5)
    scale = max(a, b)
    is_rounding = sample.weights is not None and abs(a - b) <= _ROUNDING * scale
    difference = 0.0 if is_rounding else a - b
    error, quantile = _distribution(plan, sample, difference, scale)

    tail = (1 - plan.confidence_level) / (2 if alternative == "two-sided" else 1)
    low, high = _bounds(quantile, tail, least=-1.0)
    _warn_if_no_width(*_bounds(quantile, (1 - plan.confidence_level) / 2, least=-1.0))
    low, high = -1.0 if alternative == "less" else low, 1.0 if alternative == "greater" else high
    if not (error or difference):
        return Comparison(a, b, 0.0, low, high, 0.0, 0.0, 1.0)
    statistic = difference / error if error else math.copysign(math.inf, difference)
    above, below = (math.erfc(z / math.sqrt(2)) / 2 for z in (statistic, -statistic))
    pvalue = {"two-sided": 2 * min(above, below), "greater": above, "less": below}[alternative]
    return Comparison(a, b, difference, low, high, error, statistic, pvalue)


def _bounds(quantile: Callable[[float], float], tail: float, least: float) -> tuple[float, float]:
    """The quantiles that leave ``tail`` on each side, cut to the values that are possible."""
    tail = min(max(tail, _LEAST_TAIL), 1 - _LEAST_TAIL)
    low, high = np.clip([quantile(tail), quantile(1 - tail)], least, 1.0).tolist()
    return low, high


def _can_vary(rows: Tally | Sample) -> bool:
    neg, pos = totals(rows)[::-1] if isinstance(rows, Tally) else rows.units
    if min(neg, pos) < 2:
        unit = "rows" if isinstance(rows, Tally) or rows.clusters is None else "clusters"
        warn(
            f"A standard error needs each class in at least two {unit}, but positives are in "
            f"{pos} and negatives in {neg}. The interval is NaN."
        )
    return min(neg, pos) >= 2


def _distribution(
    plan: Plan, rows: Tally | Sample, estimate: float, scale: float
) -> tuple[float, Callable[[float], float]]:
    """The estimate's standard error and quantile function."""
    noise = _ROUNDING * scale
    if plan.uses_delong:
        from statistics import NormalDist  # slow to import

        variance = (
            delong.variance_of_counts(rows, estimate)
            if isinstance(rows, Tally)
            else delong.variance_of_sample(rows, estimate)
        )
        error = math.sqrt(variance) if variance > noise**2 else 0.0
        return error, lambda share: estimate + error * NormalDist().inv_cdf(share)

    deviations = _replicates(plan, rows) - estimate
    if len(deviations) < 2:
        warn("Too few resamples hold both classes, so the interval is NaN. Raise n_resamples.")
        return math.nan, lambda _: math.nan
    deviations[abs(deviations) <= noise] = 0
    error = float(deviations.std(ddof=1))
    return error, lambda share: estimate + float(np.quantile(deviations, share))


def _replicates(plan: Plan, rows: Tally | Sample) -> Array:
    """The metric of each resample for which it is defined."""
    if isinstance(rows, Tally):
        resampler = bootstrap.resampler_of_counts(rows, plan.metric)
    else:
        resampler = bootstrap.resampler_of_sample(rows, plan.metric)
    seed = int(np.random.default_rng(plan.rng).integers(2**63))
    run = functools.partial(bootstrap.replicate, resampler, plan.n_resamples, seed)
    if plan.progress:
        with _progress_bar(plan.n_resamples) as bar:
            replicates = run(bar.update)
    else:
        replicates = run(lambda _: None)
    return replicates[~np.isnan(replicates)]


def _progress_bar(total: int) -> Any:
    try:
        from tqdm import tqdm
    except ImportError as error:
        raise ImportError(
            "progress=True needs tqdm. Run: pip install 'gpuauc[progress]'"
        ) from error
    return tqdm(total=total, desc="Bootstrap", unit=" resamples")


def _warn_if_no_width(low: float, high: float) -> None:
    if low == high:
        warn(
            "The interval has zero width and is not to be trusted: these rows show no variation, "
            "as when the classes are perfectly separated or all scores tie. More rows may."
        )
