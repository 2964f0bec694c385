"""Binary input with a score column for each class, as ``predict_proba`` and two logits have."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from gpuauc._backends.keys import FLOAT64
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.classes import (
    SUM_TOLERANCE,
    check_column_count,
    misses_one,
    not_probabilities_error,
)
from gpuauc._inputs.frames import match_columns
from gpuauc._inputs.labels import find_negatives, negative_among
from gpuauc._ranking.scales import from_log_odds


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
    if options.labels:
        check_column_count(batch)
        classes = [*options.labels]
        negative_among(classes, options.pos_label, "binary")  # which checks that one is positive
    elif options.pos_label is None:
        classes = [0, 1]  # -1 sorts first too
    else:
        batch.negative = _negative(batch) if earlier_negative is None else earlier_negative
        kind = next(kind for kind in (str, bytes, Real) if isinstance(positive, kind))
        classes = (
            sorted([positive, batch.negative]) if isinstance(batch.negative, kind) else [positive]
        )
    name, names = batch.score_name, batch.score_columns
    if order := match_columns(name, names, classes, is_declared=bool(options.labels)):
        return order[classes.index(positive)]
    if len(classes) < 2:
        raise ValueError(
            f"y_true has no class to sort beside {positive!r}, so which of the two columns of "
            f"{name} is the positive one is unclear. Pass only that column (of logits, its "
            "difference from the other), or give an Accumulator labels=."
        )
    return classes.index(positive)


def _negative(batch: Batch) -> Any:
    """Where only a positive label of 0 or 1 has come, the other is taken to be the negative."""
    (negative,), positive = find_negatives(batch), batch.options.positive
    return int(not positive) if negative is None and positive in (0, 1) else negative
