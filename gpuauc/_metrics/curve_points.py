"""Curves from an unsegmented tally with keys, in scikit-learn's shapes and order."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import CurvePlan, Neighbours, Tally

Curve = tuple[Array, Array, Array]


def totals(tally: Tally) -> tuple[float, float]:
    """The weight of the positives and of the negatives."""
    if tally.known_totals is None:
        tally.known_totals = tally.tp[-1].item(), tally.fp[-1].item()
    return tally.known_totals


def roc(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """FPR, TPR and thresholds. A rate is NaN if its class is absent."""
    pos, neg = (total or math.nan for total in totals(tally))
    rule = _is_corner if drop_intermediate else None
    plan = CurvePlan(_fpr_and_tpr, (pos, neg), rule, origin=(0 / neg, 0 / pos), widen=True)
    fpr, tpr, thresholds = tally.backend.tabulate(tally, plan)
    return fpr, tpr, thresholds


def precision_recall(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """Precision, recall and thresholds. Without positives, recall is 1 as in scikit-learn."""
    columns = _precision_and_recall if totals(tally)[0] else _without_positives
    rule = _borders_a_positive if drop_intermediate else None
    plan = CurvePlan(columns, totals(tally), rule, origin=(1, 0), reverse=True)
    precision, recall, scores = tally.backend.tabulate(tally, plan)
    return precision, recall, tally.format.presentable(scores[:-1])


def det(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """FPR, FNR and thresholds, between the points with no false alarm and with no miss."""
    pos, neg = totals(tally)
    first = count_up_to(tally, tally.fp, 0) - 1
    stop = count_up_to(tally, tally.tp, pos, inclusive=False) + 1
    origin = (0, 1) if first < 0 else None
    if origin and drop_intermediate:
        first = count_up_to(tally, tally.tp, 0) - 1
    rule = _borders_a_positive if drop_intermediate else None
    entries = slice(max(first, 0), max(stop, first + 1))
    plan = CurvePlan(
        _fpr_and_fnr, (pos, neg), rule, origin, widen=True, reverse=True, entries=entries
    )
    fpr, fnr, thresholds = tally.backend.tabulate(tally, plan)
    return fpr, fnr, thresholds


def confusion_matrices(tally: Tally) -> list[Array]:
    """tn, fp, fn, tp and thresholds."""
    pos, neg = map(float, totals(tally))
    *counts, scores = tally.backend.tabulate(tally, CurvePlan(_confusion, (pos, neg)))
    return [*counts, tally.format.presentable(scores)]


def trapezoid(
    backend: Backend, x: tuple[Array, ScoreFormat], y: tuple[Array, ScoreFormat]
) -> float | None:
    """The area under points given as stored; None unless x runs one way."""

    def floats(values: Array, format: ScoreFormat) -> Array:
        return values if format is FLOAT64 else backend.widen(values, format)

    def steps_of(values: Array, format: ScoreFormat) -> Array:
        if format.infinity is None and format.bits == 64:  # float64 would round timestamps
            high, low = (
                (values >> 32).astype(np.float64),
                (values & 0xFFFFFFFF).astype(np.float64),
            )
            return (high[1:] - high[:-1]) * 2.0**32 + (low[1:] - low[:-1])
        values = floats(values, format)
        return values[1:] - values[:-1]

    def measure(span: slice) -> tuple[float, bool, bool]:
        points = slice(span.start, span.stop + 1)
        steps, heights = steps_of(x[0][points], x[1]), floats(y[0][points], y[1])
        falls = bool((steps < 0).any())
        rises = not (steps <= 0).all()
        steps *= heights[1:] + heights[:-1]
        return float(steps.sum()), falls, rises

    blocks = spans(len(x[0]) - 1, backend.block_size)
    sums, falls, rises = zip(*backend.map(measure, blocks), strict=True)
    return None if any(falls) and any(rises) else sum(sums) / (-2 if any(falls) else 2)


def count_up_to(tally: Tally, sums: Array, limit: float, *, inclusive: bool = True) -> int:
    """How many of the ascending ``sums`` are at most ``limit``, which must fit their dtype."""
    wanted = tally.backend.asarray(np.array([limit], sums.dtype))
    return int(tally.backend.xp.searchsorted(sums, wanted, "right" if inclusive else "left").item())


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


def _is_corner(at: Neighbours) -> Array:
    return (at.tp_below - at.tp != at.tp - at.tp_above) | (
        at.fp_below - at.fp != at.fp - at.fp_above
    )


def _borders_a_positive(at: Neighbours) -> Array:
    return at.tp_below != at.tp_above
