"""One score per user, query or document."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import Origin, select_backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.groups import read_groups, read_keys
from gpuauc._inputs.libraries import export, origin_of
from gpuauc._inputs.numbering import Numbering
from gpuauc._inputs.one_hot import refuse_one_hot
from gpuauc._inputs.options import check_choice, read_label_options
from gpuauc._inputs.shapes import align
from gpuauc._intervals.averages import by_cluster, estimate_of_mean
from gpuauc._intervals.plan import Plan, make_plan, read_tail
from gpuauc._intervals.results import Interval, interval_around, spread_of
from gpuauc._intervals.slices import bounds_by_group
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import roc_auc_up_to
from gpuauc._ranking.tally import rank_some
from gpuauc._torch import untraced
from gpuauc._warnings import warn

Weight: TypeAlias = Literal["uniform", "rows", "positives", "pairs", "weights"]


class _Columns(NamedTuple):
    groups: Any
    values: Any
    n_pos: Any
    n_neg: Any


class GroupedScores(_Columns):
    """A metric for each group that has rows, sorted by group. It unpacks as the first four arrays.

    Attributes
    ----------
    groups : array
        The group keys. Strings and dates are always a NumPy array.
    values : array
        The metric; NaN where it is undefined.
    n_pos, n_neg : arrays
        Each group's positive and negative rows, whatever their weights.
    weights : array
        The sum of each group's ``sample_weight``; without that, its rows.
    low, high : arrays or None
        Each group's interval, if a ``confidence_level`` was given. It is NaN where a class has
        fewer than two rows, or lies in one cluster.
    """

    weights: Any = None
    low: Any = None
    high: Any = None

    @property
    def n_undefined(self) -> int:
        """The number of groups whose value is NaN."""
        return int((self.values != self.values).sum())

    @untraced
    def mean(self, weight: Weight = "uniform") -> float:
        """The mean over the defined groups: alike, or by rows, positives, pairs or weights."""
        with (backend := select_backend("auto", origin_of(self.values))):
            return _mean(*self._defined(backend, weight))

    @untraced
    def confidence_interval(
        self, weight: Weight = "uniform", *, confidence_level: float = 0.95, clusters: Any = None
    ) -> Interval:
        """`mean`, with its interval for the population of groups that these were drawn from.

        ``clusters`` has a key for each of ``groups``, and marks those that are not independent,
        such as the queries of one user.
        """
        tail = read_tail(confidence_level)
        with (backend := select_backend("auto", origin_of(self.values))):
            values, weights = self._defined(backend, weight)
            mean = _mean(values, weights)
            values, weights = backend.to_host(values), backend.to_host(weights)
        is_defined = ~np.isnan(_on_host(self.values))
        sizes = np.minimum(_on_host(self.n_pos), _on_host(self.n_neg))[is_defined].clip(1)
        if clusters is not None:
            numbers = _number_clusters(clusters, is_defined)
            values, weights = by_cluster(numbers, values, weights)
            sizes = np.bincount(numbers, sizes)
        estimate = estimate_of_mean(mean, values, weights, sizes)
        return interval_around(mean, spread_of(estimate), tail)

    @untraced
    def to_dict(self) -> dict[str, Any]:
        """The attributes that are present, as NumPy columns for a pandas or Polars DataFrame."""
        columns = self._asdict() | {"weights": self.weights, "low": self.low, "high": self.high}
        return {name: _on_host(column) for name, column in columns.items() if column is not None}

    def _defined(self, backend: Backend, weight: Weight) -> tuple[Array, Array]:
        """The values that are not NaN, and their weights in the mean."""
        check_choice("weight", weight, get_args(Weight))
        if weight == "weights" and self.weights is None:
            raise ValueError(
                "These scores do not hold their groups' weights, as when an earlier version saved "
                "them. Compute them again, or pass weight='rows' if they had no sample_weight."
            )
        arrays = self.values, self.weights if weight == "weights" else self.n_pos, self.n_neg
        values, first, neg = (read_argument("values", x).as_numbers(backend) for x in arrays)
        is_defined = values == values
        values, weights = values[is_defined], 1.0 * first[is_defined]
        if weight == "uniform":
            weights = backend.xp.ones(len(values))
        elif weight == "rows":
            weights += neg[is_defined]
        elif weight == "pairs":
            weights *= neg[is_defined]
        return values, weights


def _number_clusters(clusters: Any, is_defined: Array) -> Array:
    """On the host, consecutive numbers for the clusters of the groups that have a value."""
    keys, _, is_key = read_keys(read_argument("clusters", clusters), CPU)
    if keys.shape != is_defined.shape or not (is_key is None or is_key.all()):
        raise ValueError(
            f"clusters must have an integer, string or date for each of the {len(is_defined)} "
            f"groups, in their order and with none missing. It has shape {keys.shape}."
        )
    return np.unique(keys[is_defined], return_inverse=True)[1]


def _mean(values: Array, weights: Array) -> float:
    if weights.any():
        return weighted_mean(values, weights)
    warn("No group has both classes, so the mean is NaN.")
    return math.nan


def _on_host(column: Any) -> Array:
    if isinstance(column, np.ndarray):
        return column
    with (backend := select_backend("auto", origin_of(column))):
        return backend.to_host(read_argument("values", column).as_numbers(backend))


@entry_point
def grouped_roc_auc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    max_fpr: float | None = None,
    confidence_level: float | None = None,
    clusters: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> GroupedScores:
    """The ROC AUC within each group, from one sort.

    Parameters
    ----------
    y_true, y_score : arrays of one shape
        Binary labels and their scores.
    groups : array
        Integers, strings or dates, in any order. It has the shape of ``y_true``, in which an axis
        of length 1 stretches: ``ids[:, None]``.
    pos_label : optional
        The positive class, unless the labels are in {0, 1} or {-1, 1}.
    confidence_level : float in (0, 1), optional
        Also give each group the interval that `confidence_interval` would. Each group is then
        ranked again by itself, which suits slices such as countries, not millions of users.
    clusters : array, optional
        For those intervals, as for `confidence_interval`.
    sample_weight, max_fpr, softmax, class_axis, mask, ignore_index, device
        As for `roc_auc_score`.

    Returns
    -------
    GroupedScores
        A group with one class is NaN, with no warning.

    Examples
    --------
    >>> from gpuauc import grouped_roc_auc
    >>> scores = grouped_roc_auc([0, 1, 1, 0, 1], [1, 2, 3, 4, 5], ["a", "a", "b", "b", "c"])
    >>> scores.values, scores.mean()
    (array([ 1.,  0., nan]), 0.5)
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    plan = _plan("roc_auc", max_fpr, confidence_level, clusters)
    return score_groups(roc_auc_up_to(max_fpr), batch, groups, plan, clusters)


@entry_point
def grouped_average_precision(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    confidence_level: float | None = None,
    clusters: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> GroupedScores:
    """The average precision within each group. The parameters are those of `grouped_roc_auc`.

    Returns
    -------
    GroupedScores
        A group with no positives is NaN, with no warning. ``mean()`` is mean average precision.

    Examples
    --------
    >>> from gpuauc import grouped_average_precision
    >>> grouped_average_precision([0, 1, 1, 0], [1, 2, 3, 4], [7, 7, 9, 9]).mean()
    0.75
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    plan = _plan("average_precision", None, confidence_level, clusters)
    return score_groups(AVERAGE_PRECISION, batch, groups, plan, clusters)


def _plan(metric: str, max_fpr: float | None, level: float | None, clusters: Any) -> Plan | None:
    if level is not None:
        return make_plan(metric, max_fpr, confidence_level=level, is_weighted=False)
    if clusters is not None:
        raise ValueError("clusters is for each group's interval. Pass confidence_level=0.95 too.")
    return None


def score_groups(
    metric: Metric, batch: Batch, groups: Any, plan: Plan | None = None, clusters: Any = None
) -> GroupedScores:
    """With a ``plan``, each group gets an interval."""
    with batch.backend:
        align(batch, "binary", check_one_hot=False)
        numbering = read_groups(batch, groups, "groups", dense=batch.weights is not None)
        refuse_one_hot(batch, numbering.numbers)
        if clusters is not None:
            clusters = read_groups(batch, clusters, "clusters", dense=True).numbers
        compute = functools.partial(
            scores_of_groups, metric, numbering, batch.origin, plan, clusters
        )
        return compute_checked(batch, compute)


def scores_of_groups(
    metric: Metric,
    numbering: Numbering,
    origin: Origin,
    plan: Plan | None,
    clusters: Array | None,
    rows: Rows,
) -> GroupedScores:
    backend = rows.backend
    tally = rank_some(replace(rows, segments=numbering.numbers, n_segments=numbering.count))
    values, *counts = metric.of_segments(tally)
    weights = (counts[0] + counts[1]).astype(np.float64, copy=False)
    if tally.is_weighted:  # the tally holds weights, so count each group's rows by their role
        bins = 4 * numbering.numbers.astype(np.int64) + rows.roles
        table = backend.xp.bincount(bins, minlength=4 * numbering.count).reshape(-1, 4)
        counts = [table[:, role][tally.segments] for role in (POSITIVE, NEGATIVE)]
    keys = numbering.keys_of(backend, tally.segments)
    scores = GroupedScores(
        export(keys, origin) if numbering.names is None else keys,
        export(values, origin),
        *(export(count.astype(np.int64, copy=False), origin) for count in counts),
    )
    scores.weights = export(weights, origin)
    if plan is not None:
        bounds = bounds_by_group(plan, rows, numbering.numbers, tally.segments, clusters)
        scores.low, scores.high = (export(side, origin) for side in bounds)
    return scores
