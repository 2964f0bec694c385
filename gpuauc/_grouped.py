"""One score per user, query or document."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuauc._backends.select import Origin, select_backend
from gpuauc._backends.types import (
    NEGATIVE,
    POSITIVE,
    Rows,
)
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.groups import read_groups
from gpuauc._inputs.libraries import export, origin_of
from gpuauc._inputs.numbering import Numbering
from gpuauc._inputs.options import (
    check_choice,
    read_label_options,
)
from gpuauc._inputs.shapes import align
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import (
    roc_auc_up_to,
)
from gpuauc._ranking.tally import rank_some
from gpuauc._torch import untraced
from gpuauc._warnings import warn


class GroupedScores(NamedTuple):
    """A metric for each group that has rows, sorted by group.

    Attributes
    ----------
    groups : array
        The group keys. Strings are always a NumPy array.
    values : array
        The metric; NaN where it is undefined.
    n_pos, n_neg : arrays
        Each group's positive and negative rows, whatever their weights.
    """

    groups: Any
    values: Any
    n_pos: Any
    n_neg: Any

    @property
    def n_undefined(self) -> int:
        """The number of groups whose value is NaN."""
        return int((self.values != self.values).sum())

    @untraced
    def mean(self, weight: Literal["uniform", "rows", "positives", "pairs"] = "uniform") -> float:
        """The mean over the defined groups: alike, or by their rows, positives or pairs."""
        check_choice("weight", weight, ("uniform", "rows", "positives", "pairs"))
        backend = select_backend("auto", origin_of(self.values))
        with backend:
            values, pos, neg = (
                read_argument("values", array).as_numbers(backend)
                for array in (self.values, self.n_pos, self.n_neg)
            )
            is_defined = values == values
            values, pos, neg = values[is_defined], 1.0 * pos[is_defined], 1.0 * neg[is_defined]
            weights = {
                "uniform": backend.xp.ones(len(values)),
                "rows": pos + neg,
                "positives": pos,
                "pairs": pos * neg,
            }[weight]
            if weights.any():
                return weighted_mean(values, weights)
        warn("No group has both classes, so the mean is NaN.")
        return math.nan


@entry_point
def grouped_roc_auc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    max_fpr: float | None = None,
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
        Integers or strings, in any order, that broadcast to the shape of ``y_true``.
    pos_label : optional
        The positive class, unless the labels are in {0, 1} or {-1, 1}.
    sample_weight, max_fpr, mask, ignore_index, device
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
    options = read_label_options(pos_label, ignore_index)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return score_groups(roc_auc_up_to(max_fpr), batch, groups)


@entry_point
def grouped_average_precision(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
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
    options = read_label_options(pos_label, ignore_index)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return score_groups(AVERAGE_PRECISION, batch, groups)


def score_groups(metric: Metric, batch: Batch, groups: Any) -> GroupedScores:
    with batch.backend:
        align(batch, "binary")
        numbering = read_groups(batch, groups, "groups", dense=batch.weights is not None)
        return compute_checked(
            batch, functools.partial(_scores_of, metric, numbering, batch.origin)
        )


def _scores_of(metric: Metric, numbering: Numbering, origin: Origin, rows: Rows) -> GroupedScores:
    backend = rows.backend
    tally = rank_some(replace(rows, segments=numbering.numbers, n_segments=numbering.count))
    values, *counts = metric.of_segments(tally)
    if tally.is_weighted:  # the tally holds weights, so count each group's rows by their role
        bins = 4 * numbering.numbers.astype(np.int64) + rows.roles
        table = backend.xp.bincount(bins, minlength=4 * numbering.count).reshape(-1, 4)
        counts = [table[:, role][tally.segments] for role in (POSITIVE, NEGATIVE)]
    keys = numbering.keys_of(backend, tally.segments)
    return GroupedScores(
        export(keys, origin) if numbering.names is None else keys,
        export(values, origin),
        *(export(count.astype(np.int64, copy=False), origin) for count in counts),
    )
