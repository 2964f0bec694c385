"""Match multi-class labels to their score columns, for functions and streams alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import DROPPED, NEGATIVE, POSITIVE
from gpuauc._inputs import errors
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import are_classes, find_fault, listing, located, no_rows_error
from gpuauc._inputs.frames import match_columns
from gpuauc._inputs.labels import distinct_labels
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.softmax import Softmax

SUM_TOLERANCE = 2**-7  # twice what rounding probabilities to bfloat16 can move their sum


class ClassColumns:
    """Finds the column of each row's label, without waiting for a GPU."""

    def __init__(self, classes: Sequence[Any]) -> None:
        self.classes = classes
        self._column_of = {label: column for column, label in enumerate(classes)}
        first = classes[0] if classes and isinstance(classes[0], int) else 0
        is_range = abs(first) < 1 << 31 and [*classes] == [*range(first, first + len(classes))]
        self._first = first if is_range else None  # if the classes count up from it
        self._tables: dict[object, tuple[Array, Array]] = {}

    def assign(self, batch: Batch) -> tuple[Array, Array]:
        """Each row's column and its role. A kept row whose label is no class is ``NEGATIVE``."""
        labels = batch.labels
        if batch.names is not None:
            by_code = [self._column_of.get(name, -1) for name in batch.names.tolist()]
            columns = batch.backend.asarray(np.array([*by_code, -1]))[labels]  # missing is last
            is_class = columns >= 0
        elif self._first is not None:
            columns, is_whole = as_integers(labels)
            columns = columns - self._first if self._first else columns
            is_class = is_whole & (columns >= 0) & (columns < len(self.classes))
        else:
            known, known_columns = self._table_for(batch)
            at = batch.backend.xp.searchsorted(known[:-1], labels.astype(known.dtype, copy=False))
            columns = known_columns[at]
            is_class = (known[at] == labels) & (columns >= 0)
        return columns, batch.roles_given(is_class)

    def stray_error(self, batch: Batch, roles: Array) -> ValueError | None:
        if not (is_stray := batch.as_given(roles) == NEGATIVE).any():
            return None
        given = batch.as_given(batch.labels)
        given = given if batch.names is None else np.r_[batch.names, [None]][given]
        return ValueError(self.stray_message(located(is_stray, given)))

    def stray_message(self, where: str) -> str:
        known = f"0 to {len(self.classes) - 1}" if self._first == 0 else listing(self.classes)
        return errors.STRAY_CLASS.format(classes=known, where=where)

    def _table_for(self, batch: Batch) -> tuple[Array, Array]:
        """The classes that the labels' dtype can hold, sorted, and their columns. Never empty."""
        key = batch.backend, (dtype := np.promote_types(batch.labels.dtype, np.uint8))
        if key not in self._tables:
            codes = ((batch.label_code(label), column) for label, column in self._column_of.items())
            pairs = sorted(pair for pair in codes if pair[0] is not None) or [(0, -1)]
            known, columns = zip(*pairs, strict=True)
            upload = batch.backend.asarray
            self._tables[key] = upload(np.array(known, dtype)), upload(np.array(columns))
        return self._tables[key]


def multiclass_matrix(batch: Batch) -> Matrix:
    """An aligned batch, ready to be ranked. NaN scores are left for the ranking to find."""
    backend, softmax = batch.backend, batch.options.softmax
    sums, is_any_off = None, False
    if softmax is None:  # first, so that a GPU adds while the labels are read
        sums, is_any_off = backend.row_sums(batch.scores, batch.format, SUM_TOLERANCE)
    classes = _columns_of_rows(batch)
    if is_any_off and (is_off := misses_one(sums) & (classes >= 0)).any():
        raise not_probabilities_error(batch, is_off, sums)
    matrix = Matrix(backend, batch.format, batch.scores, classes, weights=batch.weights)
    if softmax:
        matrix.softmax = Softmax.of(backend, batch.scores, batch.format)
    return matrix


def check_column_count(batch: Batch) -> None:
    if (listed := len(batch.options.labels or ())) != (n_columns := batch.scores.shape[1]):
        raise ValueError(
            f"labels lists {listed} classes but {batch.score_name} has {n_columns} columns. "
            "List one class per column."
        )


def misses_one(sums: Array) -> Array:
    return ~(abs(sums - 1) <= SUM_TOLERANCE)  # true for NaN


def not_probabilities_error(batch: Batch, is_off: Array, sums: Array) -> ValueError:
    where = located(batch.as_given(is_off), batch.as_given(sums))
    template = errors.NOT_TWO_PROBABILITIES if batch.task == "binary" else errors.NOT_PROBABILITIES
    message = template.format(scores=batch.score_name, where=where)
    return find_fault(batch, ValueError(message))


def as_integers(labels: Array) -> tuple[Array, Array]:
    """The labels as int64, and where that is their value."""
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int64, copy=False)
    return integers, integers == labels


def _columns_of_rows(batch: Batch) -> Array:
    """Each row's score column as int32, and -1 for a dropped row."""
    backend, options, n_columns = batch.backend, batch.options, batch.scores.shape[1]
    may_drop = any(x is not None for x in (batch.keep, batch.weights, options.ignore_index))
    is_plain = batch.names is None and batch.labels.dtype.kind in "iu" and not may_drop
    may_be_columns = (
        is_plain and not batch.score_columns and options.labels in (None, tuple(range(n_columns)))
    )
    if may_be_columns and (columns := backend.find_classes(batch.labels, n_columns)) is not None:
        return columns
    if options.labels:
        check_column_count(batch)
        batch.order_columns(options.labels, is_declared=True)
    lookup = ClassColumns(options.labels or _classes_of_columns(batch))
    columns, roles = lookup.assign(batch)
    if ((roles != POSITIVE) & (roles != DROPPED)).any():
        raise find_fault(batch, lookup.stray_error(batch, roles))
    columns = columns.astype(np.int32)
    return backend.xp.where(roles == POSITIVE, columns, np.int32(-1)) if may_drop else columns


def _classes_of_columns(batch: Batch) -> list[Any]:
    """Without ``labels``: by the columns' names, or else the sorted classes of ``y_true``."""
    codes, n_columns = distinct_labels(batch), batch.scores.shape[1]
    if not are_classes(batch, codes):
        raise find_fault(batch)
    if not codes:
        raise no_rows_error(batch)
    if len(codes) < n_columns and batch.weights is not None:
        # As in scikit-learn, a class whose rows all have zero weight still owns a column.
        shown = distinct_labels(replace(batch, weights=None))
        codes = [code for code in shown if are_classes(batch, [code])]
    classes = batch.labels_of(codes)
    if order := match_columns(batch.score_name, batch.score_columns, classes):
        class_of = dict(zip(order, classes, strict=True))
        return [class_of.get(column) for column in range(n_columns)]  # None if it is absent
    if len(classes) == n_columns:
        return classes
    fix = (
        "If a class is absent, list every column's class in labels=."
        if len(codes) < n_columns
        else "Pass one column per class, or drop stray labels with ignore_index= or mask=."
    )
    message = (
        f"y_true holds {len(codes)} classes ({listing(classes)}) but "
        f"{batch.score_name} has {n_columns} columns. {fix}"
    )
    raise find_fault(batch, ValueError(message))
