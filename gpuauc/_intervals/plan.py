"""The checked options of an interval or a comparison."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

from gpuauc._inputs.options import (
    check_choice,
    check_max_fpr,
    read_count,
    read_flag,
    read_rate,
    read_rng,
)
from gpuauc._intervals import areas, crossings
from gpuauc._intervals.influence import Influence
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.equal_error_rate import EQUAL_ERROR_RATE
from gpuauc._metrics.fpr_at_tpr import fpr_at_tpr
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import roc_auc_up_to
from gpuauc._metrics.tpr_at_fpr import tpr_at_fpr

MetricName: TypeAlias = Literal["roc_auc", "average_precision", "tpr_at_fpr", "fpr_at_tpr", "eer"]
Method: TypeAlias = Literal["auto", "delong", "bootstrap"]

MAX_RESAMPLES = 1_000_000


class Plan(NamedTuple):
    metric: Metric
    influence: type[Influence]
    method: str
    tail: float  # the chance that the truth lies beyond one end of a two-sided interval
    n_resamples: int
    rng: Any
    progress: bool


def make_plan(
    metric: str,
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    method: str = "auto",
    confidence_level: float = 0.95,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    *,
    is_weighted: bool,
) -> Plan:
    formula, influence = _read_metric(metric, max_fpr, min_tpr, is_weighted)
    check_choice("method", method, ("auto", "delong", "bootstrap"))
    if method == "delong" and not formula.counts_pairs:
        raise ValueError(
            "method='delong' is for metric='roc_auc' without max_fpr. Pass 'auto' or 'bootstrap'."
        )
    return Plan(
        formula,
        influence,
        method,
        read_tail(confidence_level),
        read_count("n_resamples", n_resamples, 2, MAX_RESAMPLES),
        rng if rng is None else read_rng(rng),
        read_flag("progress", progress),
    )


def read_tail(confidence_level: float) -> float:
    return (1 - read_rate("confidence_level", confidence_level, open_ends=True)) / 2


def _read_metric(
    name: str, max_fpr: float | None, min_tpr: float | None, is_weighted: bool
) -> tuple[Metric, type[Influence]]:
    check_choice(
        "metric", name, ("roc_auc", "average_precision", "tpr_at_fpr", "fpr_at_tpr", "eer")
    )
    check_max_fpr(max_fpr)
    if max_fpr is not None and name not in ("roc_auc", "tpr_at_fpr"):
        raise ValueError("max_fpr goes with metric='roc_auc' or 'tpr_at_fpr'. Leave it out.")
    if min_tpr is not None and name != "fpr_at_tpr":
        raise ValueError("min_tpr goes with metric='fpr_at_tpr'. Pass that, or leave min_tpr out.")

    if name == "roc_auc":
        metric = roc_auc_up_to(max_fpr)
        return metric, areas.RocAuc if metric.counts_pairs else areas.PartialRocAuc
    if name == "average_precision":
        return AVERAGE_PRECISION, areas.AveragePrecision
    if name == "eer":
        return EQUAL_ERROR_RATE, crossings.EqualErrorRate
    if name == "tpr_at_fpr":
        if max_fpr is None:
            raise ValueError("metric='tpr_at_fpr' needs max_fpr, a rate in (0, 1] such as 0.01.")
        return tpr_at_fpr(float(max_fpr), is_weighted=is_weighted), crossings.TprAtFpr
    if min_tpr is None:
        raise ValueError("metric='fpr_at_tpr' needs min_tpr, a rate in [0, 1] such as 0.95.")
    return fpr_at_tpr(read_rate("min_tpr", min_tpr), is_weighted=is_weighted), crossings.FprAtTpr
