"""Averages over the columns, rows or class pairs of a score matrix, wherever its rows lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Task
from gpuauc._inputs.errors import listing
from gpuauc._inputs.options import check_choice
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._ranking.tally import NoRowsError
from gpuauc._warnings import warn

Average: TypeAlias = Literal["macro", "weighted", "micro", "samples"] | None
Undefined: TypeAlias = Literal["keep", "skip"]


class Source(Protocol):
    """A matrix of scores: in memory, in a stream's state, or spread over ranks. It gives NumPy."""

    def pooled_area(self, metric: Metric) -> Area:
        """Of all cells as one binary problem."""

    def column_areas(self, metric: Metric) -> Areas:
        """Of each column against the rest."""

    def row_areas(self, metric: Metric) -> tuple[Array, Array]:
        """Of each row's cells, and each row's weight. Rows may come already averaged."""

    def pair_areas(self, metric: Metric) -> tuple[Array, Array]:
        """Of each class against each other, as a symmetric table, and each class's weight."""


@dataclass(slots=True)
class Question:
    """A metric, and the keywords that say how to average it."""

    metric: Metric
    average: str | None = "macro"
    undefined: str = "keep"
    multi_class: str = "ovr"

    def __post_init__(self) -> None:
        check_choice("average", self.average, ("macro", "weighted", "micro", "samples", None))
        check_choice("undefined", self.undefined, ("keep", "skip"))
        check_choice("multi_class", self.multi_class, ("raise", "ovr", "ovo"))

    def check(self, task: Task) -> None:
        """Refuse the keywords that do not go with this kind of input."""
        if task != "multiclass":
            return
        check_choice("multi_class", self.multi_class, ("ovr", "ovo"), " for multi-class input")
        averages = ["macro", "weighted"]
        if self.multi_class == "ovr":
            averages += ["micro", "samples"] if self.metric.averages_samples else ["micro"]
        elif not self.metric.counts_pairs:
            raise ValueError(
                'multi_class="ovo" is for the whole ROC AUC. Pass "ovr", or leave max_fpr out.'
            )
        if self.average is not None:  # left out of the advice, as intervals do not take it
            where = f" with multi_class={self.multi_class!r}"
            check_choice("average", self.average, averages, where)

    def answer(self, source: Source, task: Task) -> float | Array:
        """A float, or for ``average=None`` a NumPy array."""
        metric = self.metric
        if task == "multiclass" and self.multi_class == "ovo":
            return self.over_pairs(*source.pair_areas(metric))
        if self.average == "micro":
            return metric.value(source.pooled_area(metric))
        if self.average == "samples":
            return self.over_rows(*source.row_areas(metric))
        return self.over_columns(source.column_areas(metric))

    def over_rows(self, values: Array, weights: Array) -> float | Array:
        if not weights.any():
            raise NoRowsError
        return self._average(np.where(weights > 0, values, 0), weights, "rows")

    def over_columns(self, areas: Areas) -> float | Array:
        values, pos, neg = areas
        if not (pos.any() or neg.any()):
            raise NoRowsError
        weights = pos if self.average == "weighted" else np.ones(len(values))
        return self._average(values, weights, "columns")

    def over_pairs(self, areas: Array, class_weights: Array) -> float | Array:
        """As in scikit-learn, an absent class takes no part in the average."""
        present = np.flatnonzero(class_weights)
        if not len(present):
            raise NoRowsError
        if self.average is None:
            if len(present) < len(areas) and self.undefined == "keep":
                absent = listing(np.flatnonzero(class_weights == 0).tolist())
                warn(f"No rows in y_true for the columns {absent}. Their ROC AUCs are NaN.")
            return areas
        if len(present) < 2:
            self.metric.warn_undefined()
            return math.nan
        # Weighting each pair by its two classes is weighting each class's mean over its pairs.
        means = areas.sum(axis=1, where=~np.isnan(areas))[present] / (len(present) - 1)
        weights = class_weights[present] if self.average == "weighted" else np.ones(len(means))
        return weighted_mean(means, weights)

    def _average(self, values: Array, weights: Array, unit: str) -> float | Array:
        """NaN is undefined, and a value of zero weight does not count."""
        counts, is_undefined = weights > 0, np.isnan(values)
        if self.undefined == "skip":
            counts &= ~is_undefined
        elif is_undefined.any() and counts.any():
            self._warn(is_undefined, unit, spoils_average=counts[is_undefined].any())
        if self.average is None:
            return values
        if not counts.any():
            self.metric.warn_undefined()
            return math.nan
        return weighted_mean(values[counts], weights[counts])

    def _warn(self, is_undefined: Array, unit: str, *, spoils_average: bool) -> None:
        indices = np.flatnonzero(is_undefined).tolist()
        where = f" for {len(indices)} of {len(is_undefined)} {unit} ({listing(indices)})"
        advice = " They have no weight."
        if spoils_average:
            advice = (
                ' If the columns are classes or labels, undefined="skip" averages over the rest. '
                'If they are positions, as in [batch, tokens], average="micro" pools all cells.'
            )
        self.metric.warn_undefined(where if unit == "columns" else " for some rows", advice)


class NotingQuestion(Question):
    """It remembers the columns that had no value, for a caller that skips them and says so."""

    absent: Sequence[int] = ()

    def over_columns(self, areas: Areas) -> float | Array:
        value = super().over_columns(areas)
        if self.average is None or not math.isnan(value):  # or there has been a warning
            self.absent = np.flatnonzero(np.isnan(areas.values)).tolist()
        return value


def weighted_mean(values: Array, weights: Array) -> float:
    """For either backend's arrays, and weights of any scale."""
    shares = weights / weights.max()
    return float((values * shares).sum() / shares.sum())
