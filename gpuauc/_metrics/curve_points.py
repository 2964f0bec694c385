"""Curves from an unsegmented tally with keys, in scikit-learn's shapes and order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from gpuauc._backends.keys import Array
from gpuauc._backends.types import CurvePlan, Neighbours, Tally
from gpuauc._inputs.options import read_flag
from gpuauc._ranking.entry_weights import weights_below
from gpuauc._ranking.tally import count_up_to, totals
from gpuauc._ranking.thresholds import scaled
from gpuauc._warnings import warn

Curve = tuple[Array, Array, Array]


def roc(tally: Tally, drop_intermediate: bool) -> Curve:
    """FPR, TPR and thresholds. A rate is NaN if its class is absent."""
    rule = is_corner if read_flag("drop_intermediate", drop_intermediate) else None
    pos, neg = (total or math.nan for total in totals(tally))
    if math.isnan(pos + neg):
        absent, rate = ("positive", "true") if math.isnan(pos) else ("negative", "false")
        warn(f"No {absent} samples in y_true, so the {rate} positive rate is NaN.")
    plan = CurvePlan(_fpr_and_tpr, (pos, neg), rule, origin=(0 / neg, 0 / pos), widen=True)
    fpr, tpr, thresholds = tally.backend.tabulate(tally, plan)
    return fpr, tpr, _thresholds(tally, thresholds, origin=0)


def precision_recall(tally: Tally, drop_intermediate: bool) -> Curve:
    """Precision, recall and thresholds. Without positives, recall is 1 as in scikit-learn."""
    rule = _borders_a_positive if read_flag("drop_intermediate", drop_intermediate) else None
    if not (pos := totals(tally)[0]):
        warn("No positive class found in y_true, recall is set to one for all thresholds.")
    columns = _precision_and_recall if pos else _without_positives
    plan = CurvePlan(columns, totals(tally), rule, origin=(1, 0), reverse=True)
    precision, recall, scores = tally.backend.tabulate(tally, plan)
    return precision, recall, scaled(tally, tally.format.presentable(scores[:-1]))


def det(tally: Tally, drop_intermediate: bool) -> Curve:
    """FPR, FNR and thresholds, between the points with no false alarm and with no miss."""
    rule = _borders_a_positive if read_flag("drop_intermediate", drop_intermediate) else None
    pos, neg = totals(tally)
    if not (pos and neg):
        raise ValueError(
            "Only one class is present in y_true. A detection error tradeoff curve needs both."
        )
    first = count_up_to(tally, tally.fp, 0) - 1
    origin = (0, 1) if first < 0 else None
    if origin and drop_intermediate:
        first = count_up_to(tally, tally.tp, 0) - 1
    if tally.is_weighted:  # ``pos - tp`` would lose light rows, so fn takes the place of tp
        columns, (_, fn) = _fpr_and_tpr, weights_below(tally)
        tally, stop = replace(tally, tp=fn), int(tally.backend.xp.count_nonzero(fn)) + 1
    else:
        columns, stop = _fpr_and_fnr, count_up_to(tally, tally.tp, pos, inclusive=False) + 1
    entries = slice(max(first, 0), max(stop, first + 1))
    plan = CurvePlan(columns, (pos, neg), rule, origin, widen=True, reverse=True, entries=entries)
    fpr, fnr, thresholds = tally.backend.tabulate(tally, plan)
    return fpr, fnr, _thresholds(tally, thresholds, origin=-1 if origin else None)


def confusion_matrices(tally: Tally) -> list[Array]:
    """tn, fp, fn, tp and thresholds."""
    pos, neg = map(float, totals(tally))
    tn, fp, fn, tp, scores = tally.backend.tabulate(tally, CurvePlan(_confusion, (pos, neg)))
    if tally.is_weighted:
        tn, fn = weights_below(tally)
    return [tn, fp, fn, tp, scaled(tally, tally.format.presentable(scores))]


def _thresholds(tally: Tally, scores: Array, origin: int | None) -> Array:
    """On any scale, the point that predicts nothing keeps its infinity."""
    thresholds = scaled(tally, scores)
    if tally.scale is not None and origin is not None:
        thresholds[origin] = math.inf
    return thresholds


def _fpr_and_tpr(tp: Array, fp: Array, pos: float, neg: float) -> Sequence[Array]:
    return fp / neg, tp / pos


def _fpr_and_fnr(tp: Array, fp: Array, pos: float, neg: float) -> Sequence[Array]:
    return fp / neg, (pos - tp) / pos


def _precision_and_recall(tp: Array, fp: Array, pos: float, neg: float) -> Sequence[Array]:
    return tp / (tp + fp), tp / pos


def _without_positives(tp: Array, fp: Array, pos: float, neg: float) -> Sequence[Array]:
    return 0.0 * tp, tp + 1.0


def _confusion(tp: Array, fp: Array, pos: float, neg: float) -> Sequence[Array]:
    return neg - fp, 1.0 * fp, pos - tp, 1.0 * tp


def is_corner(at: Neighbours) -> Array:
    return (at.tp_below - at.tp != at.tp - at.tp_above) | (
        at.fp_below - at.fp != at.fp - at.fp_above
    )


def _borders_a_positive(at: Neighbours) -> Array:
    return at.tp_below != at.tp_above
