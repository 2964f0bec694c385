"""Check multi-class input, and match each label to its score column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.types import DROPPED, SUSPECT, SuspectRowsError
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import (
    are_classes,
    find_fault,
    is_whole,
    listing,
    located,
    no_rows_error,
)
from gpuauc._inputs.groups import number_keys
from gpuauc._inputs.labels import distinct_labels
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.softmax import Softmax

Result = TypeVar("Result")

SUM_TOLERANCE = 2**-7  # twice what rounding probabilities to bfloat16 can move their sum
MAX_PAIRWISE_CLASSES = 10_000  # the class-by-class table then takes 800 MB


def with_classes(
    batch: Batch,
    compute: Callable[[Matrix], Result],
    labels: Any,
    *,
    softmax: bool,
    sums_to_one: bool,
) -> Result:
    """``compute(matrix)`` for an aligned multi-class batch."""
    if not batch.scores.size:
        raise no_rows_error(batch)
    backend = batch.backend
    # First, so that a GPU adds up while the labels are read.
    sums, is_any_off = (
        backend.row_sums(batch.scores, batch.format, SUM_TOLERANCE)
        if sums_to_one
        else (None, False)
    )
    try:
        classes = _columns_of_rows(batch, labels)
        matrix = Matrix(backend, batch.format, batch.scores, classes, weights=batch.weights)
        if is_any_off:
            _check_probabilities(matrix, sums, batch.score_name)
        if softmax:
            matrix.softmax = Softmax.of(backend, batch.scores, batch.format)
        return compute(matrix)
    except SuspectRowsError:
        no_softmax = ValueError(
            f"{batch.score_name} has a row with no softmax: all its logits are -inf, or several "
            "are +inf. Drop it with mask=, or rank the columns as given with softmax=False."
        )
        raise find_fault(batch, no_softmax if softmax else None) from None


def rows_not_summing_to_one(sums: Array) -> Array:
    return ~(abs(sums - 1) <= SUM_TOLERANCE)


def _check_probabilities(matrix: Matrix, sums: Array, score_name: str) -> None:
    backend = matrix.backend
    assert matrix.classes is not None
    if not (is_bad := backend.to_host(rows_not_summing_to_one(sums) & (matrix.classes >= 0))).any():
        return
    first_row = backend.widen(matrix.scores[int(is_bad.argmax())], matrix.format)
    if backend.xp.isnan(first_row).any():
        raise SuspectRowsError
    raise ValueError(
        f"{score_name} must be probabilities, but does not sum to 1 in "
        f"{located(is_bad, backend.to_host(sums))}. For logits pass softmax=True; to rank the "
        "columns as given, softmax=False."
    )


def check_pairwise_size(n_classes: int) -> None:
    if n_classes > MAX_PAIRWISE_CLASSES:
        raise ValueError(
            f'multi_class="ovo" takes at most {MAX_PAIRWISE_CLASSES:,} classes, not '
            f'{n_classes:,}: its table grows with their square. Use multi_class="ovr".'
        )


def _columns_of_rows(batch: Batch, labels: Any) -> Array:
    """Each row's score column as int32, and -1 for a dropped row."""
    xp, keys = batch.backend.xp, batch.labels
    ignored = batch.label_code(batch.ignore_index)
    if batch.keep is None and ignored is None and batch.weights is None:
        return _columns_of_keys(batch, keys, labels)
    roles = batch.roles_given(xp.ones(len(keys), bool))
    if (roles == SUSPECT).any():
        raise SuspectRowsError
    kept = roles != DROPPED
    if not kept.any():
        raise no_rows_error(batch)
    keys = xp.where(kept, keys, keys[int(kept.argmax())])
    return xp.where(kept, _columns_of_keys(batch, keys, labels), np.int32(-1))


def _columns_of_keys(batch: Batch, keys: Array, labels: Any) -> Array:
    backend, xp, width = batch.backend, batch.backend.xp, batch.scores.shape[1]
    if labels is None and batch.names is None and keys.dtype.kind in "iu":
        if (classes := backend.find_classes(keys, width)) is not None:
            return classes
    elif keys.dtype.kind == "f":
        if not is_whole(keys).all():
            raise SuspectRowsError
        keys = keys.astype(np.int64)

    numbering = number_keys(backend, keys, dense=True)
    is_used = xp.zeros(numbering.count, bool)
    is_used[numbering.numbers] = True
    used = xp.flatnonzero(is_used)
    codes = backend.to_host(numbering.keys_of(backend, used))
    if not are_classes(batch, codes.tolist()):
        raise SuspectRowsError
    if labels is None:
        columns = _columns_by_order(batch, codes)
    else:
        columns = _columns_by_list(batch, batch.labels_of(codes), labels)

    classes = numbering.numbers.astype(np.int32)
    if len(used) < numbering.count or columns[-1] != len(used) - 1:
        column_of_number = xp.zeros(numbering.count, np.int32)
        column_of_number[used] = backend.asarray(columns)
        classes = column_of_number[classes]
    return classes


def _columns_by_order(batch: Batch, codes: Array) -> Array:
    """The columns of the kept rows' classes, when the labels alone name all classes."""
    width, every = batch.scores.shape[1], codes
    if len(codes) < width and batch.weights is not None:
        # As in scikit-learn, a class whose rows all have zero weight still owns a column.
        shown = distinct_labels(replace(batch, weights=None))
        every = np.array([code for code in shown if are_classes(batch, [code])], codes.dtype)
    if len(every) == width:
        return every.searchsorted(codes).astype(np.int32)
    fix = (
        "If a class is absent, list all classes in labels=."
        if len(every) < width
        else "Pass one column per class, or drop stray labels with ignore_index= or mask=."
    )
    raise ValueError(
        f"y_true holds {len(every)} classes ({listing(batch.labels_of(every))}) but "
        f"{batch.score_name} has {width} columns. {fix}"
    )


def _columns_by_list(batch: Batch, found: list[Any], labels: Any) -> Array:
    width, name = batch.scores.shape[1], batch.score_name
    codes, names = read_argument("labels", labels, to_host=True).as_keys(CPU)
    classes = (codes if names is None else names[codes]).reshape(-1).tolist()
    if len(classes) != width:
        raise ValueError(
            f"labels lists {len(classes)} classes but {name} has {width} columns. "
            "List one class per column."
        )
    if (
        not (np.diff(codes.reshape(-1).argsort(kind="stable")) == 1).all()
        or len({*classes}) < width
    ):
        raise ValueError(
            f"labels must be unique and ordered, but is {listing(classes)}. "
            f"Sort it, and the columns of {name} with it."
        )
    column_of = {label: column for column, label in enumerate(classes)}
    if strays := [label for label in found if label not in column_of]:
        raise ValueError(
            f"y_true holds {len(strays)} of its classes outside labels: {listing(strays)}. "
            "Add them, or drop their rows with ignore_index= or mask=."
        )
    return np.array([column_of[label] for label in found], np.int32)
