"""Curves from an unsegmented tally with keys, in scikit-learn's shapes and order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gpuauc._backends.data import Tally
from gpuauc._backends.formats import FLOAT64, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend

Curve = tuple[Array, Array, Array]
Rule = Callable[[Array, Array], Array]  # from tp and fp: which entries but the two ends to keep
Columns = Callable[[Array, Array, Array], Sequence[Array]]  # from tp, fp and stored scores


def totals(tally: Tally) -> tuple[float, float]:
    """The weight of the positives and of the negatives."""
    return tally.tp[-1].item(), tally.fp[-1].item()


def roc(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """FPR, TPR and thresholds. A rate is NaN if its class is absent."""
    pos, neg = (total or math.nan for total in totals(tally))

    def columns(tp: Array, fp: Array, scores: Array) -> Curve:
        return fp / neg, tp / pos, tally.backend.widen(scores, tally.format)

    rule = _is_corner if drop_intermediate else None
    fpr, tpr, thresholds = _tabulate(tally, columns, rule, origin=(0 / neg, 0 / pos, math.inf))
    return fpr, tpr, thresholds


def precision_recall(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """Precision, recall and thresholds. Without positives, recall is 1 as in scikit-learn."""
    pos, _ = totals(tally)

    def columns(tp: Array, fp: Array, scores: Array) -> Curve:
        return tp / (tp + fp), tp / pos if pos else tp + 1.0, tally.format.presentable(scores)

    rule = _borders_a_positive if drop_intermediate else None
    precision, recall, thresholds = _tabulate(tally, columns, rule, origin=(1, 0, 0), reverse=True)
    return precision, recall, thresholds[:-1]


def det(tally: Tally, *, drop_intermediate: bool) -> Curve:
    """FPR, FNR and thresholds, between the points with no false alarm and with no miss."""
    pos, neg = totals(tally)

    def columns(tp: Array, fp: Array, scores: Array) -> Curve:
        return fp / neg, (pos - tp) / pos, tally.backend.widen(scores, tally.format)

    first = count_up_to(tally, tally.fp, 0) - 1
    stop = count_up_to(tally, tally.tp, pos, inclusive=False) + 1
    origin = (0, 1, math.inf) if first < 0 else None
    if origin and drop_intermediate:
        first = count_up_to(tally, tally.tp, 0) - 1
    rule = _borders_a_positive if drop_intermediate else None
    entries = range(max(first, 0), max(stop, first + 1))
    fpr, fnr, thresholds = _tabulate(tally, columns, rule, origin, reverse=True, entries=entries)
    return fpr, fnr, thresholds


def confusion_matrices(tally: Tally) -> list[Array]:
    """tn, fp, fn, tp and thresholds."""
    pos, neg = map(float, totals(tally))

    def columns(tp: Array, fp: Array, scores: Array) -> Sequence[Array]:
        return neg - fp, 1.0 * fp, pos - tp, 1.0 * tp, tally.format.presentable(scores)

    return _tabulate(tally, columns)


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


def _is_corner(tp: Array, fp: Array) -> Array:
    rise, run = tp[1:] - tp[:-1], fp[1:] - fp[:-1]
    return (rise[1:] != rise[:-1]) | (run[1:] != run[:-1])


def _borders_a_positive(tp: Array, fp: Array) -> Array:
    return tp[2:] != tp[:-2]


def _tabulate(
    tally: Tally,
    columns: Columns,
    rule: Rule | None = None,
    origin: Sequence[float] | None = None,
    *,
    reverse: bool = False,
    entries: range | None = None,
) -> list[Array]:
    """``origin``, then ``columns`` at the entries that ``rule`` keeps, a block at a time."""
    backend, xp = tally.backend, tally.backend.xp
    assert tally.keys is not None
    within = slice(None) if entries is None else slice(entries.start, entries.stop)
    tp, fp, keys = tally.tp[within], tally.fp[within], tally.keys[within]
    blocks = spans(len(tp), backend.block_size)

    def choose(span: slice) -> Array:
        is_kept = xp.ones(span.stop - span.start, bool)
        start, stop = max(span.start, 1), min(span.stop, len(tp) - 1)
        if rule is not None and start < stop:
            around = slice(start - 1, stop + 1)
            is_kept[start - span.start : stop - span.start] = rule(tp[around], fp[around])
        return is_kept

    choices = backend.map(choose, blocks) if rule else None
    sizes = (
        [int(xp.count_nonzero(is_kept)) for is_kept in choices]
        if choices
        else [span.stop - span.start for span in blocks]
    )
    offsets = list(itertools.accumulate(sizes, initial=int(origin is not None)))

    def evaluate(index: int) -> Sequence[Array]:
        parts = [array[blocks[index]] for array in (tp, fp, keys)]
        if choices:
            chosen = xp.flatnonzero(choices[index])
            parts = [part.take(chosen) for part in parts]
        return columns(parts[0], parts[1], tally.format.decode(parts[2]))

    first_block = evaluate(0)
    table = [xp.empty(offsets[-1], column.dtype) for column in first_block]
    targets = [column[::-1] for column in table] if reverse else table

    def fill(index: int) -> None:
        for target, column in zip(targets, evaluate(index) if index else first_block, strict=True):
            target[offsets[index] : offsets[index + 1]] = column

    backend.map(fill, range(len(blocks)))
    for target, value in zip(targets, origin or (), strict=False):
        target[:1] = value
    return table
