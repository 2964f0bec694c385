"""Estimates of averages: over the columns of a score matrix, over its rows, and over groups."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.types import Rows
from gpuauc._inputs.batch import Task
from gpuauc._inputs.numbering import Numbering
from gpuauc._intervals.estimate import (
    Estimate,
    estimate_of_rows,
    linearised,
    ranked,
    sum_of_squares,
)
from gpuauc._intervals.influence import NO_ALLOWANCE, Allowance, unseen_row
from gpuauc._intervals.plan import Plan
from gpuauc._intervals.results import warn_if_unmeasured
from gpuauc._intervals.sample import bessel, sample_of
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.scoring import InMemory
from gpuauc._ranking.columns import Matrix
from gpuauc._warnings import warn

_MOST_VARIANCE = 0.25  # of anything in [0, 1]


def estimate_of_matrix(
    plan: Plan, question: Question, task: Task, clusters: Numbering | None, matrix: Matrix
) -> Estimate:
    if task == "multiclass" and question.multi_class == "ovo":
        return _over_pairs(plan, question, clusters, matrix)
    if question.average == "micro":
        return _of_all_cells(plan, clusters, matrix)
    if question.average == "samples":
        return _over_rows(plan, question, clusters, matrix)
    areas = InMemory(matrix).column_areas(plan.metric)
    value, is_defined = question.over_columns(areas), ~np.isnan(areas.values)
    if question.average == "macro":
        return _Columns(plan, matrix, clusters, 1.0 * is_defined, 0 * areas.values).sum(value)
    # A positive also adds to its column's weight, which pulls the average towards that column.
    return _Columns(plan, matrix, clusters, areas.pos * is_defined, areas.values - value).sum(value)


def estimate_of_mean(value: float, values: Array, weights: Array, sizes: Array = 1) -> Estimate:
    """For the weighted mean of independent ``values`` in [0, 1]. The arrays are NumPy's.

    ``sizes`` are the rows in the smaller class behind each value.
    """
    if math.isnan(value):
        return Estimate(value)
    if (count := int(np.count_nonzero(weights))) < 2:
        warn("A standard error needs at least two groups or clusters. The interval is NaN.")
        return Estimate(value)
    shares = _shares(weights)
    terms = np.where(weights > 0, shares * (values - value), 0) * math.sqrt(bessel(count))
    squares = float((shares**2).sum())
    df = max(squares**2 / float((shares**4).sum()) - 1, 1.0)
    variance = float((terms**2).sum())
    by_row = unseen_row(value, 1 / float((shares**2 / sizes).sum()), reach=1.5)
    # Values that vary by as much as they lie from a bound have a long tail away from it, of which
    # a few values show little. The factor is set by simulation.
    by_tail = [(3 + 20 * squares) * variance / max(room, 1e-300) for room in (1 - value, value)]
    down, up = np.hypot(by_row, by_tail).tolist()
    return Estimate(value, variance, df, Allowance((down, up)), terms)


def by_cluster(numbers: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """Each cluster's weighted mean of ``values``, and its weight. The arrays are NumPy's."""
    weights = weights / (weights.max(initial=0) or 1)  # their sums might overflow
    sums, weights = np.bincount(numbers, weights * values), np.bincount(numbers, weights)
    return sums / np.where(weights > 0, weights, 1), weights


def _of_all_cells(plan: Plan, clusters: Numbering | None, matrix: Matrix) -> Estimate:
    """The micro average. A row's cells are not independent, so they are a cluster."""
    xp, (n_rows, n_columns) = matrix.backend.xp, matrix.scores.shape
    by_column = matrix.strip(slice(0, n_columns)).cells(segmented=True)
    rows = replace(by_column, segments=None, n_segments=1)
    clusters = clusters or Numbering(xp.arange(n_rows), n_rows, 0)
    clusters = replace(clusters, numbers=xp.tile(clusters.numbers, n_columns))
    estimate = estimate_of_rows(plan, clusters, rows)
    warn_if_unmeasured(plan, estimate)
    return estimate


def _over_rows(
    plan: Plan, question: Question, clusters: Numbering | None, matrix: Matrix
) -> Estimate:
    values, weights = InMemory(matrix).row_areas(plan.metric)
    value = question.over_rows(values, weights)
    weights, values = np.where(np.isnan(values), 0, weights), np.nan_to_num(values)
    if clusters is not None:
        numbers = matrix.backend.to_host(clusters.numbers).astype(np.int64)
        values, weights = by_cluster(numbers, values, weights)
    estimate = estimate_of_mean(value, values, weights)
    if estimate.terms is not None:
        estimate.terms = matrix.backend.asarray(estimate.terms)
    if plan.method == "delong":
        estimate.df, estimate.allowance = math.inf, NO_ALLOWANCE
    return estimate


def _over_pairs(
    plan: Plan, question: Question, clusters: Numbering | None, matrix: Matrix
) -> Estimate:
    """One-vs-one: each column against the rest, whose classes are reweighted as their pairs are."""
    areas, sizes = InMemory(matrix).pair_areas(plan.metric)
    value, is_present = question.over_pairs(areas, sizes), sizes > 0
    if math.isnan(value):
        return Estimate(value)
    others, is_weighted = np.count_nonzero(sizes) - 1, question.average == "weighted"
    shares = _shares(sizes if is_weighted else 1.0 * is_present)
    weights = is_present * ((others - 1) * shares + 1) / (2 * others)
    pulls = is_weighted * shares * (np.nansum(areas, axis=1) / others - value)
    lifts = pulls / np.where(is_present, weights, 1)
    factors = (shares[:, np.newaxis] + shares) / np.where(is_present, _shares(sizes), 1)
    return _Columns(plan, matrix, clusters, weights, lifts, factors).sum(value)


@dataclass(slots=True)
class _Columns:
    """A weighted average of columns. A unit's influence on it is that average of its influences."""

    plan: Plan
    matrix: Matrix
    clusters: Numbering | None
    weights: Array
    lifts: Array  # added to the influence of each column's positives
    class_factors: Array | None = None  # [column, class]: they multiply the rows' weights

    def sum(self, value: float) -> Estimate:
        if math.isnan(value):
            return Estimate(value)
        shares, terms, parts = _shares(self.weights), 0.0, []
        for column, estimate in self._estimates():
            terms += float(shares[column]) * estimate.terms
            parts.append([estimate.df, estimate.unmeasured, *estimate.allowance])
        shares = shares[self.weights > 0]
        dfs, unmeasured, unseen, skew, slack, bias = map(np.array, zip(*parts, strict=True))
        if unmeasured.all():
            warn(
                "A standard error needs each class in at least two rows or clusters, but no column "
                "has that. The interval is NaN."
            )
            return Estimate(value)

        # Errors that do not average out add up. One unseen row is enough, as for binary input.
        pairs = (shares * unseen.T).max(axis=1), shares @ skew, shares @ slack
        allowance = Allowance._make([*(tuple(x.tolist()) for x in pairs), float(shares @ bias)])
        variance = sum_of_squares(self.matrix.backend, terms)
        df = self._df(shares, dfs)
        return Estimate(value, variance, df, allowance, terms, float(shares**2 @ unmeasured))

    def _df(self, shares: Array, dfs: Array) -> float:
        """Satterthwaite's, if a column's variance goes as 1 / df. Columns share their clusters."""
        if self.clusters is not None or self.plan.method != "auto":
            return float(dfs.max())
        variances = shares**2 / dfs
        return float(variances.sum() ** 2 / (variances**2 / dfs).sum())

    def _estimates(self) -> Iterator[tuple[int, Estimate]]:
        """A strip at a time, to bound the memory."""
        for strip in self.matrix.strips():
            columns = (strip.start + np.flatnonzero(self.weights[strip])).tolist()
            yield from zip(columns, self.matrix.backend.map(self._estimate, columns), strict=True)

    def _estimate(self, column: int) -> Estimate:
        rows, strata = self.matrix.strip(slice(column, column + 1)).pooled(), None
        if self.class_factors is not None and self.matrix.classes is not None:
            strata = self.matrix.classes.clip(0, None)
            rows = _reweighted(rows, rows.backend.asarray(self.class_factors[column])[strata])
        model = ranked(self.plan, rows)
        sample = sample_of(rows, model.area, self.clusters, strata)
        estimate = linearised(self.plan, sample, model, float(self.lifts[column]))
        if min(sample.counts) < 2:  # a rare label should not make the whole interval NaN
            estimate.unmeasured = _MOST_VARIANCE
        return estimate


def _reweighted(rows: Rows, factors: Array) -> Rows:
    if rows.weights is not None:
        factors = factors * rows.backend.widen(rows.weights, FORMAT_OF_DTYPE[rows.weights.dtype])
    return replace(rows, weights=factors)


def _shares(weights: Array) -> Array:
    scaled = weights / weights.max()  # their sum might overflow
    return scaled / scaled.sum()
