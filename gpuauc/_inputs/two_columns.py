"""Binary input with a score column for each class, as ``predict_proba`` and two logits have."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import FLOAT64
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.classes import (
    SUM_TOLERANCE,
    check_column_count,
    misses_one,
    not_probabilities_error,
)
from gpuauc._inputs.frames import check_order, named_columns
from gpuauc._inputs.labels import find_negatives, negative_among
from gpuauc._ranking.scales import from_log_odds

_NAMES_FOR_ONE = "pos", "positive", "yes"
_SAMPLE_CELLS = 1 << 16
_MOST_CLASSES = 1 << 18  # a longer axis is no class axis


def to_one_score(batch: Batch, earlier_negative: Any) -> None:
    """Keep the positive class's probability, or with ``softmax=True`` its log-odds."""
    backend, scores, format = batch.backend, batch.scores, batch.format
    if not len(scores):
        return
    column = _positive_column(batch, earlier_negative)
    if batch.options.softmax is None:
        sums, is_any_off = backend.row_sums(scores, format, SUM_TOLERANCE)
        if is_any_off and (is_off := misses_one(sums) & batch.kept()).any():
            raise not_probabilities_error(batch, is_off, sums)
    batch.scores = scores[:, column]
    if batch.options.softmax:
        batch.scores = backend.widen(batch.scores, format)
        with np.errstate(invalid="ignore", over="ignore"):  # NaN is found when the rows are ranked
            batch.scores -= backend.widen(scores[:, 1 - column], format)
        batch.format, batch.scale = FLOAT64, from_log_odds


def _positive_column(batch: Batch, earlier_negative: Any) -> int:
    """By the columns' names, by ``labels``, or else in the sorted order of the two classes."""
    options, positive = batch.options, batch.options.positive
    for name in (positive, *_NAMES_FOR_ONE * (positive == 1)) if batch.score_columns else ():
        if order := named_columns(batch.score_columns, [name]):
            return order[0]
    if options.labels:
        check_column_count(batch)
        classes = [*options.labels]
        negative_among(classes, options.pos_label, "binary")  # which checks that one is positive
    elif options.pos_label is None:
        classes = [0, 1]  # -1 sorts first too
    else:
        classes = sorted([positive, _negative(batch, earlier_negative)])
    if order := named_columns(batch.score_columns, classes):
        return order[classes.index(positive)]
    if not options.labels:
        check_order(batch.score_name, batch.score_columns, classes)
    return classes.index(positive)


def _negative(batch: Batch, earlier: Any) -> Any:
    if batch.labels.dtype.kind == "b":
        return not batch.options.positive
    (negative,) = find_negatives(batch, earlier) if earlier is None else [earlier]
    if not isinstance(
        negative, str if isinstance(batch.options.positive, str) else bytes | int | float
    ):
        raise ValueError(
            f"y_true has no class to sort beside {batch.options.positive!r}, so which of the two "
            f"columns of {batch.score_name} is the positive one is unclear. Pass only that column "
            "(of logits, its difference from the other), or give an Accumulator labels=."
        )
    return negative


def refuse_one_hot(batch: Batch, most_classes: float) -> None:
    """Pooling one-hot labels with probabilities rewards a model for knowing the prevalence."""
    if batch.names is not None or not batch.scores.size:
        return
    shape, to_host = batch.shape, batch.backend.to_host
    for axis in range(1, len(shape)):
        if not 1 < shape[axis] <= min(most_classes, _MOST_CLASSES):
            continue
        # Evenly spaced rows along this axis, as many on each of the other axes.
        count = int(min(max(_SAMPLE_CELLS // shape[axis], 4), 256) ** (1 / (len(shape) - 1))) + 1
        steps = [1 if other == axis else -(-n // count) for other, n in enumerate(shape)]
        sample = tuple(slice(None, None, step) for step in steps)
        is_one_hot = (to_host(batch.labels.reshape(shape)[sample]) == 1).sum(axis) == 1
        if not is_one_hot.any():
            continue
        with np.errstate(all="ignore"):
            sums = CPU.widen(to_host(batch.scores.reshape(shape)[sample]), batch.format).sum(axis)
        if not (is_suspect := is_one_hot & ~misses_one(sums)).any():
            continue
        is_kept = to_host(batch.kept().reshape(shape)[sample]).all(axis)
        if is_kept.any() and is_suspect[is_kept].all():
            raise ValueError(
                f"y_true is one-hot and {batch.score_name} sums to 1 along axis {axis} of {shape}, "
                "so these are classes, and pooling them would flatter any model. Pass "
                f"y_true.argmax({axis}) as the labels. If the cells do belong in one pool, pass "
                "every array flattened."
            )
