"""Which shapes go together, and what to say when they do not."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch, Shape, Task
from gpuauc._inputs.labels import distinct_labels
from gpuauc._inputs.options import LabelOptions


def align(
    batch: Batch, task: Task | None = None, n_columns: int | None = None, *, pool: bool = True
) -> None:
    """Give the arrays the shapes that ``task`` calls for. By default, the shapes select it."""
    labels, scores = batch.labels, batch.scores
    if task is None and labels.ndim == scores.ndim == 1:
        task = "binary"
    elif task is None:
        is_binary = scores.shape[1:] in ((), (1,)) or scores.ndim == labels.ndim > 2
        is_per_cell = len(column_shape(labels.shape)) == 2
        task, pool = "binary" if is_binary else "multilabel" if is_per_cell else "multiclass", False
        options = batch.options
        is_pair = task == "multiclass" and scores.shape == (len(labels), 2) and len(labels) > 0
        if is_pair and options.labels is None and options.softmax is None:
            _align_to_matrix(batch, task)
            task = "binary" if len(distinct_labels(batch)) <= 2 else task
    check_options(batch.options, task)
    batch.task = task
    if task == "binary":
        _flatten(batch, pool=pool)
        return
    if n_columns and scores.shape[1:] != (n_columns,):
        name = "num_classes" if task == "multiclass" else "num_labels"
        raise ValueError(
            f"y_score has shape {scores.shape}, but {name}={n_columns}. Pass shape "
            f"(rows, {n_columns}); for tokens, reshape(-1, {n_columns})."
        )
    _align_to_matrix(batch, task)


def check_options(options: LabelOptions, task: Task) -> None:
    if options.softmax and task != "multiclass":
        raise ValueError(
            f"softmax=True is for multi-class input, but this is {task}. "
            "Leave it out: logits rank as their sigmoids do."
        )
    if task != "binary" and options.positive != 1:
        raise ValueError(f"pos_label is for binary input, but this is {task}. Leave it out.")


def _flatten(batch: Batch, *, pool: bool) -> None:
    """Make every array 1-D, for binary input. ``pool`` allows any two equal shapes."""
    batch.shape = batch.labels.shape
    if batch.labels.ndim != 1 or batch.shape != batch.scores.shape:
        check_binary_shapes(batch.shape, batch.scores.shape, batch.score_name, pool=pool)
        batch.labels, batch.scores = batch.labels.reshape(-1), batch.scores.reshape(-1)
    if batch.weights is not None:
        batch.weights = per_label(batch, "sample_weight", batch.weights)
    if batch.mask is not None or batch.visible:
        _combine_masks(batch, functools.partial(per_label, batch))


def per_label(batch: Batch, name: str, array: Array) -> Array:
    """Flatten an array as the labels were. An axis of length 1 stretches: [batch, 1]."""
    if array.shape != batch.shape and column_shape(array.shape) != column_shape(batch.shape):
        stretches = 1 < array.ndim == len(batch.shape) and all(
            length in (1, wanted) for length, wanted in zip(array.shape, batch.shape, strict=True)
        )
        if not stretches:
            hint = " Pass that shape, or one with axes of length 1 to stretch, as with [:, None]."
            raise mismatch("y_true", batch.shape, name, array.shape, hint * (len(batch.shape) > 1))
        array = batch.backend.xp.broadcast_to(array, batch.shape)
    return array.reshape(-1)


def _align_to_matrix(batch: Batch, task: Task) -> None:
    """Match the arrays to 2-D scores: labels per row (multi-class) or per cell (multilabel)."""
    batch.shape = shape = batch.scores.shape[: 1 if task == "multiclass" else 2]
    check_matrix_shapes(column_shape(batch.labels.shape), batch.scores.shape, batch.score_name)
    if column_shape(batch.labels.shape) != column_shape(shape):
        wanted = "one class per row" if task == "multiclass" else "one label per cell of y_score"
        raise ValueError(f"y_true has shape {batch.labels.shape}, but {task} input has {wanted}.")
    batch.labels = batch.labels.reshape(shape)

    def per_row(name: str, array: Array) -> Array:
        if column_shape(array.shape) != shape[:1]:
            cells = name == "mask" and len(shape) == 2
            raise ValueError(
                f"{name} has shape {array.shape}, but y_true has {shape[0]} rows. "
                f"Pass one value for each row{f', or for each cell of {shape}' * cells}."
            )
        return array.reshape(-1)

    def per_row_or_cell(name: str, array: Array) -> Array:
        if array.shape == shape:
            return array
        if name == batch.score_name:
            return array.all(axis=1)
        array = per_row(name, array)
        return array if len(shape) == 1 else batch.backend.xp.broadcast_to(array[:, None], shape)

    if batch.weights is not None:
        batch.weights = per_row("sample_weight", batch.weights)
    _combine_masks(batch, per_row_or_cell)


def _combine_masks(batch: Batch, fit: Callable[[str, Array], Array]) -> None:
    if batch.mask is not None:
        batch.mask = mask = fit("mask", batch.mask)
        is_bool = mask.dtype.kind == "b"
        batch.keep = (
            mask.view(np.uint8)
            if is_bool
            else batch.backend.assign_roles(mask, 1, 0, None, None, None)
        )
    for name, visible in batch.visible:
        batch.hide(fit(name, visible))


def column_shape(shape: Shape) -> Shape:
    """(n, 1) counts as (n,)."""
    return shape[:1] if shape[1:] == (1,) else shape


def mismatch(name: str, shape: Shape, other: str, other_shape: Shape, hint: str = "") -> ValueError:
    if len(shape) == len(other_shape) == 1:
        found = f"{name} has {shape[0]} rows but {other} has {other_shape[0]}"
    else:
        found = f"{name} has shape {shape} but {other} has shape {other_shape}"
    return ValueError(f"{found}.{hint or ' Pass one value for each row, in the same order.'}")


def check_binary_shapes(labels: Shape, scores: Shape, score_name: str, *, pool: bool) -> None:
    if column_shape(labels) == column_shape(scores):
        if pool or len(column_shape(labels)) == 1:
            return
        raise ValueError(
            f"y_true and {score_name} have shape {labels}, but this needs 1-D binary input. "
            "Pick one column, or pool all cells with gpuauc.evaluate()."
        )
    hint = ""
    if scores == (*labels, 1):
        hint = f" Drop its last axis, with {score_name}[..., 0]."
    elif scores[:-1] == column_shape(labels):
        column = "[:, 1]" if len(scores) == 2 else "[..., 1]"
        hint = f" Pass the positive class's column, such as {score_name}{column}."
        if scores[-1] > 2:
            hint += f" A multi-class Accumulator needs num_classes={scores[-1]}."
    elif labels[:-1] == column_shape(scores):
        hint = (
            " If y_true is one-hot, pass the positive class's column of it; "
            "otherwise the arguments may be swapped: y_true is first."
        )
    raise mismatch("y_true", labels, score_name, scores, hint)


def check_matrix_shapes(labels: Shape, scores: Shape, score_name: str) -> None:
    """The labels are per row (multi-class) or per cell (multilabel) of 2-D scores."""
    if len(scores) == 2 and labels in (scores, scores[:1]):
        return
    hint = ""
    if len(scores) > 2:
        hint = " Reshape [batch, tokens, classes] to [batch * tokens, classes]."
    elif len(labels) == 2:
        hint = " Pass one score for each cell of y_true."
    raise mismatch("y_true", labels, score_name, scores, hint)
