"""One class or label at a time, ranked, in the terms that torchmetrics gives its results in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from gpuauc._backends.types import Tally
from gpuauc._evaluation import threshold_rules
from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._evaluation.operating_points import OperatingPoint
from gpuauc._metrics.metric import Area, Metric
from gpuauc._ranking.tally import NoRowsError, totals
from gpuauc._ranking.thresholds import depth_at, threshold_at
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.matrix_state import MatrixState
from gpuauc.torchmetrics._binned import edges_of

Curve: TypeAlias = tuple[Tensor, Tensor, Tensor]
Value = TypeVar("Value")


@dataclass
class Column:
    """With ``thresholds``, the scores are bins: the number of different ones that a row reaches."""

    evaluation: Evaluation
    thresholds: Tensor | None

    @property
    def tally(self) -> Tally:
        return self.evaluation._tally

    @property
    def threshold_dtype(self) -> torch.dtype:
        """The narrowest float that rounds no threshold."""
        if self.thresholds is not None:
            return self.thresholds.dtype
        format = self.tally.format
        is_narrow = format.bits == 16 or format.name == "float32" or self.tally.scale
        return torch.float32 if is_narrow else torch.float64

    @functools.cached_property
    def _edges(self) -> Tensor:
        assert self.thresholds is not None
        return edges_of(self.thresholds)

    def depths(self, thresholds: Tensor, bins: Tensor) -> Tensor:
        """How many of the ``bins`` that have rows each of the thresholds selects."""
        lowest = torch.bucketize(thresholds, self._edges, right=True).to(bins)
        return len(bins) - torch.searchsorted(bins.sort().values, lowest)

    def threshold_for_nothing(self) -> float:
        """torchmetrics gives 1, or its top threshold. So do we, unless a score reaches that."""
        highest = threshold_at(self.tally, 1)
        if self.thresholds is None:
            is_below = torch.tensor(highest, dtype=self.threshold_dtype) < 1
            return 1.0 if is_below else threshold_at(self.tally, 0)
        return self._edges[-1].item() if highest < len(self._edges) else math.inf

    def choose(self, rule: Callable[[Tally], int], *, needs_negatives: bool) -> OperatingPoint:
        """The point that a rule picks among the thresholds. It may be the one that picks no row."""
        choose = functools.partial(self._among_thresholds, rule)
        point = self.evaluation._choose(choose, needs_negatives=needs_negatives)
        if not point.tp + point.fp:
            return point._replace(threshold=self.threshold_for_nothing())
        if self.thresholds is None:
            return point
        return point._replace(threshold=self._edges[int(point.threshold) - 1].item())

    def _among_thresholds(self, rule: Callable[[Tally], int], tally: Tally) -> int:
        """No threshold selects the rows of bin 0, but they count in the totals."""
        if self.thresholds is None:
            return rule(tally)
        if not (depth := depth_at(tally, 1)):
            return 0
        top = replace(tally, tp=tally.tp[:depth], fp=tally.fp[:depth])
        top.known_totals = totals(tally)
        return chosen if (chosen := rule(top)) <= depth else 0


def map_columns(
    function: Callable[[Column], Value],
    accumulator: Accumulator,
    thresholds: Tensor | None,
    *,
    pooled: bool,
) -> list[Value | None]:
    """``function`` of each column, or of all cells ``pooled``; None for one without rows."""
    state, origin = accumulator._stream.sound_state(), accumulator._stream.origin
    contents, n_columns = state.contents, 1 if pooled else state.options.n_columns or 1
    values: list[Value | None] = [None] * n_columns
    if contents is None:
        return values
    with contents.backend:
        parts: Iterable[Any] = [contents]
        if isinstance(contents, MatrixState):
            parts = [contents.pooled()] if pooled else contents.column_states(range(n_columns))
        for index, part in enumerate(parts):
            try:
                evaluation = replace(state, contents=part).evaluation(None, origin)
            except NoRowsError:
                continue
            values[index] = function(Column(evaluation, thresholds))
    return values


# Curves. The rates are float64.


def roc(column: Column) -> Curve:
    curve = column.evaluation.roc_curve(drop_intermediate=False)
    fpr, tpr, scores = map(torch.as_tensor, curve)
    if column.thresholds is None:
        scores[0] = column.threshold_for_nothing()
        return fpr, tpr, scores.to(column.threshold_dtype)
    depths = column.depths(thresholds := column.thresholds.flip(0), scores[1:])
    return fpr[depths], tpr[depths], thresholds


def precision_recall(column: Column) -> Curve:
    precision, recall, scores = map(torch.as_tensor, column.evaluation.precision_recall_curve())
    if column.thresholds is None:
        return precision, recall, scores.to(column.threshold_dtype)
    depths = column.depths(column.thresholds, scores)
    points = torch.cat([len(scores) - depths, depths.new_tensor([len(scores)])])
    precision, recall = precision[points], recall[points]
    precision[:-1][depths == 0] = math.nan
    if not column.evaluation.n_pos:
        recall[:-1] = math.nan
    return precision, recall, column.thresholds.clone()


# Operating points: a rate, and its threshold


def recall_at_precision(column: Column, floor: float) -> tuple[float, float]:
    rule = functools.partial(threshold_rules.at_precision, floor=floor)
    point = column.choose(rule, needs_negatives=False)
    return point.tpr, point.threshold if point.tp else math.nan


def precision_at_recall(column: Column, floor: float) -> tuple[float, float]:
    rule = functools.partial(threshold_rules.at_recall, floor=floor)
    point = column.choose(rule, needs_negatives=False)
    return point.precision, point.threshold if point.tp else math.nan


def sensitivity_at_specificity(column: Column, floor: float) -> tuple[float, float]:
    limit = 1 - floor + math.ulp(1) * (floor < 1)  # 1 - 0.9 is under 0.1
    rule = functools.partial(threshold_rules.at_fpr, limit=min(limit, 1))
    point = column.choose(rule, needs_negatives=True)
    return point.tpr, point.threshold


def specificity_at_sensitivity(column: Column, floor: float) -> tuple[float, float]:
    rule = functools.partial(threshold_rules.reaching_tpr, floor=floor)
    point = column.choose(rule, needs_negatives=True)
    if floor and not point.tp:  # no threshold is low enough
        return 0.0, -math.inf
    return 1 - point.fpr, point.threshold


# Areas with ``thresholds``. torchmetrics' curve has no points but theirs, so it may stop short.


def binned_roc_auc(metric: Metric, column: Column) -> Area:
    pos, neg = totals(column.tally)
    max_fpr, area = max(metric.parameters, default=1), 0.0
    if pos and neg:
        fpr, _, _ = roc(column)
        if (low := fpr.min().item()) < (high := min(fpr.max().item(), max_fpr)):
            area = column.evaluation.partial_roc_auc(fpr=(low, high), standardize=False)
    return metric.of_mean(area / max_fpr, pos, neg)


def binned_average_precision(metric: Metric, column: Column) -> Area:
    value, pos, neg = metric.of_tally(column.tally)
    reached, _ = threshold_rules.counts_at(column.tally, depth_at(column.tally, 1))
    return Area(value - (pos - reached) / (pos + neg), pos, neg)  # without bin 0's positives


def binned_area(metric: Metric, column: Column) -> Area:
    return metric.of_tally(column.tally)
