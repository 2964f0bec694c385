"""From areas to the number that a user gets: averages, and what undefined areas become."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._inputs.classes import check_pairwise_size
from gpuauc._inputs.errors import listing
from gpuauc._inputs.options import check_choice
from gpuauc._ranking.columns import Matrix, column_areas
from gpuauc._ranking.one_vs_one import pairwise_aucs
from gpuauc._ranking.tally import Metric, area_of_rows
from gpuauc._warnings import warn

AVERAGES = ("macro", "weighted", "micro", "samples", None)


class Undefined(NamedTuple):
    """What stands in for a metric that has no value, and how to say so."""

    value: float
    cause: str
    outcome: str

    def settle(self, value: float) -> float:
        if value == value:
            return value
        warn(f"{self.cause} in y_true. {self.outcome}.")
        return self.value


ONE_CLASS = Undefined(math.nan, "Only one class is present", "ROC AUC is undefined, so it is NaN")
NO_POSITIVES = Undefined(
    math.nan, "No positive class found", "Average precision is undefined, so it is NaN"
)
NO_POSITIVES_IN_SKLEARN = NO_POSITIVES._replace(
    value=0.0, outcome="Average precision is undefined; it counts as 0, as in scikit-learn"
)


def check_averaging(average: object, undefined: object, multi_class: str | None = None) -> None:
    """``multi_class`` is "ovr" or "ovo" for multi-class ROC AUC, which has fewer averages."""
    check_choice("undefined", undefined, ("keep", "skip"))
    if multi_class is None:
        check_choice("average", average, AVERAGES)
    else:
        allowed = ("macro", "weighted", *(("micro",) if multi_class == "ovr" else ()), None)
        check_choice("average", average, allowed, f" with multi_class={multi_class!r}")


def score_matrix(
    matrix: Matrix, metric: Metric, fallback: Undefined, average: str | None, undefined: str
) -> float | Array | None:
    """Each column against the rest, averaged; a NumPy array for no average. None if all dropped."""
    if average == "micro":
        area = area_of_rows(matrix.pooled(), metric)
        return fallback.settle(area.value) if area.pos or area.neg else None
    by_row = average == "samples"
    values, pos, neg = column_areas(matrix.transposed() if by_row else matrix, metric)
    if not (pos.any() or neg.any()):
        return None
    weights = pos if average == "weighted" else np.ones(len(values))
    if by_row:
        values, weights = weigh_rows(matrix, values, pos + neg > 0)
    unit = "rows" if by_row else "columns"
    return average_values(values, weights, fallback, undefined, unit, reduce=average is not None)


def weigh_rows(matrix: Matrix, values: Array, is_kept: Array) -> tuple[Array, Array]:
    """The rows' areas and their weights in the average over samples."""
    weights = 1.0 if matrix.weights is None else matrix.backend.to_host(matrix.weights)
    return np.where(is_kept, values, 0), np.where(is_kept, weights, 0).astype(np.float64)


def score_pairs(matrix: Matrix, average: str | None, undefined: str) -> float | Array:
    """One-vs-one ROC AUC. As in scikit-learn, absent classes take no part in an average."""
    check_pairwise_size(matrix.scores.shape[1])
    return average_pairs(*pairwise_aucs(matrix), average, undefined)


def average_pairs(aucs: Array, sizes: Array, average: str | None, undefined: str) -> float | Array:
    """From the class-by-class AUCs and each class's weight."""
    present = np.flatnonzero(sizes)
    if average is None:
        if len(present) < len(sizes) and undefined == "keep":
            absent = listing(np.flatnonzero(sizes == 0).tolist())
            warn(f"No rows in y_true for the columns {absent}. Their ROC AUCs are NaN.")
        return aucs
    if len(present) < 2:
        return ONE_CLASS.settle(math.nan)
    # The mean over pairs, weighted by the sum of their two sizes, is a weighted mean of row means.
    counted = ~np.isnan(aucs)
    means = aucs.sum(axis=1, where=counted)[present] / (len(present) - 1)
    return weighted_mean(means, sizes[present] if average == "weighted" else np.ones(len(means)))


def average_values(
    values: Array, weights: Array, fallback: Undefined, undefined: str, unit: str, *, reduce: bool
) -> float | Array:
    """Average NumPy ``values``. NaN is undefined, and a value of zero weight does not count."""
    counts = weights > 0
    is_undefined = np.isnan(values)
    if undefined == "skip":
        counts &= ~is_undefined
    elif is_undefined.any() and counts.any():
        indices = np.flatnonzero(is_undefined).tolist()
        outcome = fallback.outcome if counts[is_undefined].any() else "They have no weight"
        warn(
            f"{fallback.cause} in y_true for {len(indices)} of {len(values)} {unit} "
            f'({listing(indices)}). {outcome}. undefined="skip" leaves them out.'
        )
        values = np.where(is_undefined, fallback.value, values)
    if not reduce:
        return values
    if not counts.any():
        return (fallback._replace(value=math.nan) if undefined == "skip" else fallback).settle(
            math.nan
        )
    return weighted_mean(values[counts], weights[counts])


def weighted_mean(values: Array, weights: Array) -> float:
    """For either backend's arrays, and weights of any scale."""
    shares = weights / weights.max()
    return float((values * shares).sum() / shares.sum())
