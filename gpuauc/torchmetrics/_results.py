"""From a store to each kind of result, in torchmetrics' shapes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuauc._inputs.errors import listing
from gpuauc._metrics.averaging import NotingQuestion, Question
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._ranking.tally import NoRowsError
from gpuauc._warnings import warn
from gpuauc.torchmetrics import _columns
from gpuauc.torchmetrics._binned import BinnedStore
from gpuauc.torchmetrics._columns import Column, Curve, map_columns
from gpuauc.torchmetrics._exact import ExactStore
from gpuauc.torchmetrics._job import Job


@dataclass
class Request:
    """What is asked of which rows. The answer adds the columns that it found to have no value."""

    name: str
    store: ExactStore | BinnedStore
    job: Job
    average: str | None
    undefined: str | None
    parameter: Any  # such as ``max_fpr``
    dtype: torch.dtype
    device: torch.device
    absent: list[int] = field(default_factory=list)

    @property
    def is_one_column(self) -> bool:
        return self.store.options.task == "binary" or self.average == "micro"

    def columns(self, function: Callable[[Column], Any]) -> list[Any]:
        """``function`` of each column of the job's rows; None for one without rows."""
        whole = self.job.gather(self.store.settled(self.job))
        values = map_columns(function, whole, self.store.thresholds, pooled=self.is_one_column)
        if all(value is None for value in values):
            self.warn_empty()
        return values

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        """Never narrower than ``dtype``."""
        dtype = torch.promote_types(self.dtype, dtype)
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def warn_empty(self) -> None:
        warn(f"{self.name} has no rows, or only ignored ones, so it is NaN.")

    def warn_absent(self) -> None:
        if self.is_one_column:
            warn(f"Only one class is present in target, so {self.name} is NaN.")
            return
        outcome = "They are left out of the average" if self.average else "They are NaN"
        warn(
            f"{self.name} is undefined for the classes or labels {listing(self.absent)}, which "
            f"have no positives or no negatives in target. {outcome}."
        )


# Areas


def area(
    metric_for: Callable[[Any], Metric], binned: Callable[[Metric, Column], Area], request: Request
) -> Tensor:
    metric, store = metric_for(request.parameter), request.store
    # An average over rows has no classes to name, so there an undefined row is NaN by default.
    default = "keep" if request.average == "samples" else "skip"
    question = NotingQuestion(metric, request.average, request.undefined or default)
    try:
        if isinstance(store, ExactStore):
            value = request.job.answer(store.settled(request.job), question)
        else:
            value = _binned_area(functools.partial(binned, metric), question, request)
    except NoRowsError:
        request.warn_empty()
        is_scalar = request.is_one_column or request.average
        value = math.nan if is_scalar else [math.nan] * (store.options.n_columns or 0)
    if request.undefined is None:
        request.absent += question.absent
    return request.tensor(value)


def _binned_area(of_column: Callable[[Column], Area], question: Question, request: Request) -> Any:
    whole = request.job.gather(request.store.settled(request.job))
    found = map_columns(of_column, whole, request.store.thresholds, pooled=request.is_one_column)
    areas = [each or Area(math.nan, 0, 0) for each in found]
    if request.is_one_column:
        return question.metric.value(areas[0])
    return question.over_columns(Areas.of(areas))


# Operating points


def operating_point(
    choose: Callable[[Column, float], tuple[float, float]],
    request: Request,
    *,
    needs_negatives: bool,
) -> tuple[Tensor, Tensor]:
    def point(column: Column) -> tuple[float, float, torch.dtype] | tuple[()]:
        if not _is_defined(column, needs_negatives):
            return ()
        return *choose(column, request.parameter), column.threshold_dtype

    points = _noting_absent(request, request.columns(point))
    rates, thresholds, dtypes = zip(
        *(each or (math.nan, math.nan, torch.float32) for each in points), strict=True
    )
    pick = 0 if request.is_one_column else slice(None)
    dtype = functools.reduce(torch.promote_types, dtypes)
    return request.tensor(rates[pick]), request.tensor(thresholds[pick], dtype)


def _is_defined(column: Column, needs_negatives: bool) -> bool:
    return bool(column.evaluation.n_pos and (column.evaluation.n_neg or not needs_negatives))


def _noting_absent(request: Request, values: list[Any]) -> list[Any]:
    if any(value is not None for value in values):  # or there has been a warning
        request.absent += [index for index, value in enumerate(values) if not value]
    return values


# Curves


def roc(request: Request) -> tuple[Any, Any, Any]:
    thresholds = request.store.thresholds
    blank = _blank_curve(None if thresholds is None else thresholds.flip(0), 0)
    if request.average == "macro" and not request.is_one_column:
        return _as_result(request, [_mean_roc(_defined_curves(request, _columns.roc)) or blank])
    return _as_result(request, [curve or blank for curve in request.columns(_columns.roc)])


def precision_recall(request: Request) -> tuple[Any, Any, Any]:
    blank, trace = _blank_curve(request.store.thresholds, 1), _columns.precision_recall
    if request.average == "macro" and not request.is_one_column:
        curves = _defined_curves(request, trace, needs_negatives=False)
        return _as_result(request, [_mean_precision_recall(curves) or blank])
    return _as_result(request, [curve or blank for curve in request.columns(trace)])


def equal_error_rate(request: Request) -> Tensor:
    if request.average == "macro" and not request.is_one_column:
        curve = _mean_roc(_defined_curves(request, _columns.roc))
        return request.tensor(_nearest_equal_error(curve) if curve else math.nan)

    def rate(column: Column) -> list[float]:
        return [_nearest_equal_error(_columns.roc(column))] if _is_defined(column, True) else []

    rates = [
        each[0] if each else math.nan for each in _noting_absent(request, request.columns(rate))
    ]
    return request.tensor(rates[0] if request.is_one_column else rates)


def _nearest_equal_error(curve: Curve) -> float:
    """torchmetrics does not interpolate, as `Evaluation.eer` does. It takes the nearest point."""
    fpr, fnr = curve[0], 1 - curve[1]
    nearest = (fpr - fnr).abs().argmin()
    return (fpr[nearest] + fnr[nearest]).item() / 2


def _blank_curve(thresholds: Tensor | None, extra_points: int) -> Curve:
    thresholds = torch.empty(0) if thresholds is None else thresholds.clone()
    x, y = torch.full((2, len(thresholds) + extra_points), math.nan)
    return x, y, thresholds


def _as_result(request: Request, curves: list[Curve]) -> tuple[Any, Any, Any]:
    """One curve; or lists of them; or with ``thresholds``, which they all share, matrices."""
    xs, ys = ([request.tensor(curve[axis]) for curve in curves] for axis in (0, 1))
    thresholds = [request.tensor(curve[2], curve[2].dtype) for curve in curves]
    if request.is_one_column or request.average == "macro":
        return xs[0], ys[0], thresholds[0]
    if request.store.thresholds is None:
        return xs, ys, thresholds
    return torch.stack(xs), torch.stack(ys), thresholds[0]


# ``average="macro"``: a point at each of every curve's x values, and all their thresholds, sorted


def _defined_curves(
    request: Request, trace: Callable[[Column], Curve], *, needs_negatives: bool = True
) -> list[Curve]:
    def on_host(column: Column) -> tuple[Tensor, ...]:
        is_defined = _is_defined(column, needs_negatives)
        return tuple(array.cpu() for array in trace(column)) if is_defined else ()

    return [*filter(None, _noting_absent(request, request.columns(on_host)))]


def _mean_roc(curves: list[Curve]) -> Curve | None:
    if not curves:
        return None
    fpr, _, thresholds = _sorted_points(curves)
    tprs = (np.interp(fpr, x.sort().values, y.sort().values) for x, y, _ in curves)
    return fpr, torch.from_numpy(sum(tprs) / len(curves)), thresholds.flip(0)


def _mean_precision_recall(curves: list[Curve]) -> Curve | None:
    """At each precision, the mean of the highest recall that a class has with at least that."""
    if not curves:
        return None
    precision, _, thresholds = _sorted_points(curves)
    total = torch.zeros_like(precision)
    for x, y, _ in curves:
        recall, order = y.sort(descending=True)
        reached = x[order].nan_to_num(0).cummax(0).values
        total += recall[torch.searchsorted(reached, precision.nan_to_num(1))]
    return precision, total / len(curves), thresholds


def _sorted_points(curves: list[Curve]) -> list[Tensor]:
    return [torch.cat(arrays).sort().values for arrays in zip(*curves, strict=True)]
