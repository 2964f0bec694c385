"""Which shapes go together, and how they become rows: binary, or with a column for each class."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch, Shape, Task
from gpuauc._inputs.frames import match_columns
from gpuauc._inputs.one_hot import refuse_one_hot
from gpuauc._inputs.options import LabelOptions
from gpuauc._inputs.two_columns import to_one_score


class Earlier(NamedTuple):
    """What the earlier batches of a stream have settled."""

    negative: Any = None
    class_axis: int | None = None
    columns: list[Any] | None = None  # the names of the first data frame's columns


def align(
    batch: Batch,
    task: Task | None = None,
    n_columns: int | None = None,
    *,
    pool: bool = True,
    per_class: bool = False,
    check_one_hot: bool = True,
    earlier: Earlier | None = None,
) -> None:
    """Give the arrays the shapes that ``task`` calls for. By default, the shapes select it.

    Binary arrays of one shape are pooled, if ``pool`` allows it. Two score columns are binary input
    too, unless the caller wants a value ``per_class``.
    """
    labels, scores, axis = batch.labels, batch.scores, None
    if labels.ndim == 1 and labels.shape == scores.shape and task in (None, "binary"):
        task, batch.shape = "binary", labels.shape
    else:
        _restore_row_axis(batch, task, n_columns)
        task, axis = _task_and_axis(batch, task, n_columns, pool, per_class, earlier)
        if batch.labels.shape == batch.scores.shape:
            _match_frames(batch, earlier.columns if earlier else None)
        _reshape(batch, task, axis)
    batch.task, batch.class_axis = task, axis
    check_options(batch.options, task, has_columns=axis is not None)
    if batch.weights is not None:
        batch.weights = per_row(batch, "sample_weight", batch.weights)
    if batch.mask is not None or batch.visible:
        _combine_masks(batch)
    if task == "binary" and axis is not None:
        to_one_score(batch, earlier.negative if earlier else None)
    elif task == "binary" and check_one_hot and len(batch.shape) > 1:
        refuse_one_hot(batch)


def check_options(options: LabelOptions, task: Task, *, has_columns: bool) -> None:
    if options.softmax and (task == "multilabel" or not has_columns):
        raise ValueError(
            "softmax=True is for a column of logits for each class, but this input has one score "
            "for each label. If y_true is one-hot, pass its argmax as the labels. Otherwise leave "
            "softmax out: logits rank as their sigmoids do."
        )
    if task != "binary" and options.positive != 1:
        fix = "Leave it out."
        if task == "multilabel":
            fix = 'Pass y_true == pos_label as the labels, or pool all cells with average="micro".'
        raise ValueError(f"pos_label is for binary input, but this is {task}. {fix}")


def per_row(batch: Batch, name: str, array: Array) -> Array:
    """Flatten weights, a mask or group keys as the rows were. An axis of length 1 stretches."""
    shape = batch.shape
    if array.shape != shape and squeezed(array.shape) != squeezed(shape):
        stretches = 1 < array.ndim == len(shape) and all(
            length in (1, wanted) for length, wanted in zip(array.shape, shape, strict=True)
        )
        if not stretches and batch.task == "multilabel":
            raise ValueError(
                f"{name} has shape {array.shape}, but y_true has {math.prod(shape)} rows. Pass "
                f"one value for each, in shape {shape}. A mask may have one for each cell, and so "
                'may weights if average="micro" pools them.'
            )
        if not stretches:
            hint = ""
            if len(squeezed(shape)) > 1:
                hint = (
                    " Pass that shape, or one with axes of length 1 to stretch: "
                    "[:, None] gives one value for each row, and [None, :] for each column."
                )
            raise mismatch("y_true", shape, name, array.shape, hint)
        array = batch.backend.xp.broadcast_to(array, shape)
    return array.reshape(-1)


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def mismatch(name: str, shape: Shape, other: str, other_shape: Shape, hint: str = "") -> ValueError:
    ours, theirs = (
        f"{found[0]} rows" if len(shape) == len(other_shape) == 1 else f"shape {found}"
        for found in (shape, other_shape)
    )
    hint = hint or " Pass one value for each row, in the same order."
    return ValueError(f"{name} has {ours} but {other} has {theirs}.{hint}")


def _restore_row_axis(batch: Batch, task: Task | None, n_columns: int | None) -> None:
    """Undo ``squeeze()``, which takes the first axis from a batch of one row.

    For one label it takes the last axis instead.
    """
    labels, scores = batch.labels, batch.scores
    if task == "multilabel" and labels.ndim <= 1 and scores.shape == labels.shape:
        shape = (-1, 1) if n_columns == 1 else (1, -1)
        batch.labels, batch.scores = labels.reshape(shape), scores.reshape(shape)
    elif labels.ndim == 0 or (labels.shape == (1,) and task == "multiclass"):
        batch.labels = labels.reshape(1)
        batch.scores = scores.reshape(1, -1) if scores.ndim <= 1 else scores


def _task_and_axis(
    batch: Batch,
    task: Task | None,
    n_columns: int | None,
    pool: bool,
    per_class: bool,
    earlier: Earlier | None,
) -> tuple[Task, int | None]:
    """The task, and the axis of the scores that holds its classes or labels, if there is one."""
    labels, scores, name = batch.labels.shape, batch.scores.shape, batch.score_name
    is_per_cell = squeezed(labels) == squeezed(scores)
    if is_per_cell and task in (None, "binary"):
        axis, weights = batch.options.class_axis, batch.weights
        # An axis of length 1 is for one class. Without one, the shape could as well be multilabel.
        is_surely_binary = labels != scores or len(labels) == 1 or 1 in labels[1:]
        if task is None and axis is not None and labels == scores and len(labels) > 1:
            is_surely_binary = scores[axis % len(scores)] == 1
        # The micro average of labels is also the pool of binary cells, which takes more options.
        needs_pool = batch.options.positive != 1 or (
            weights is not None and weights.shape == labels
        )
        is_multilabel = (len(labels) == 2 or axis is not None) and not (pool and needs_pool)
        if task is None and is_multilabel and not is_surely_binary:
            return "multilabel", _class_axis(batch, "multilabel", None, earlier)
        fix = (
            'Name an axis of labels with class_axis=, or pool all cells with average="micro".'
            if task is None
            else "Pick one column, or pool all cells with gpuauc.evaluate()."
        )
        if not (pool or is_surely_binary or len(squeezed(labels)) <= 1):
            raise ValueError(f"y_true and {name} have shape {labels}, not one row each. {fix}")
        return "binary", None

    axis = _class_axis(batch, task or "multiclass", 2 if task == "binary" else n_columns, earlier)
    if task is None:
        wants_classes = per_class and batch.options.pos_label is None
        task = "binary" if scores[axis] == 2 and not wants_classes else "multiclass"
    return task, axis


def _class_axis(batch: Batch, task: Task, n_columns: int | None, earlier: Earlier | None) -> int:
    labels, scores, given = batch.labels.shape, batch.scores.shape, batch.options.class_axis
    if given is not None and not -len(scores) <= given < len(scores):
        raise ValueError(f"class_axis={given}, but {batch.score_name} has shape {scores}.")

    def fits(axis: int) -> bool:
        if task == "multilabel":
            return bool(labels == scores)
        before, after = scores[:axis], scores[axis + 1 :]
        return labels in (before + after, (*before, 1, *after))

    axes = [*filter(fits, range(1, len(scores)) if given is None else [given % len(scores)])]
    if not axes:
        raise mismatch("y_true", labels, batch.score_name, scores, _shape_hint(batch, task))
    if not (fitting := [axis for axis in axes if n_columns in (None, scores[axis])]):
        found = scores[axes[0]]
        fix = {
            "binary": "this needs binary input. Pass one score or two for each label; for more "
            f"classes use roc_auc_score(), or Accumulator(num_classes={found})",
            "multiclass": f"num_classes={n_columns}. Pass one column for each class",
            "multilabel": f"num_labels={n_columns}. Pass one column for each label",
        }[task]
        raise ValueError(f"{batch.score_name} has {found} columns in shape {scores}, but {fix}.")
    if earlier and earlier.class_axis in fitting:
        return earlier.class_axis
    if len(fitting) > 1:
        raise ValueError(
            f"{batch.score_name} has shape {scores}, so its classes could be on axis "
            f"{' or '.join(map(str, fitting))}. Pass class_axis=-1 for [batch, tokens, classes], "
            "or class_axis=1 for [batch, classes, height, width]."
        )
    return fitting[0]


def _shape_hint(batch: Batch, task: Task) -> str:
    labels, scores = batch.labels.shape, batch.scores.shape
    if task == "multilabel":
        return " Multilabel input has one label per cell of the scores."
    if len(labels) > 1 and labels[:-1] == squeezed(scores):
        return (
            " If y_true is one-hot, pass the positive class's column of it; "
            "otherwise the arguments may be swapped: y_true is first."
        )
    if labels == scores and len(labels) > 1:
        return " Multi-class input has one class per row: for one-hot labels, pass their argmax."
    if labels == scores:
        return " Multi-class input has a score for each class. With one a row, it is binary."
    if batch.options.class_axis is not None:
        return f" With class_axis={batch.options.class_axis}, all the other axes must agree."
    return " Pass one score for each label, or one more axis with a score for each class."


def _match_frames(batch: Batch, earlier: list[Any] | None) -> None:
    """Give data frames of labels, scores and masks one order of columns: that of the first."""
    if not (columns := earlier or batch.label_columns or batch.score_columns):
        return
    for field, name, names in (
        ("labels", "y_true", batch.label_columns),
        ("scores", batch.score_name, batch.score_columns),
        ("mask", "mask", batch.mask_columns),
    ):
        if names and names != columns and len(names) == len(columns):
            order = match_columns(name, names, columns)
            setattr(batch, field, batch.in_order(getattr(batch, field), order))
    batch.label_columns = columns


def _reshape(batch: Batch, task: Task, axis: int | None) -> None:
    batch.shape = batch.labels.shape
    if axis is None:
        batch.labels, batch.scores = batch.labels.reshape(-1), batch.scores.reshape(-1)
        return
    if task == "multilabel":
        batch.shape = batch.shape[:axis] + batch.shape[axis + 1 :]
    batch.cell_shape, batch.scores = batch.scores.shape, _as_matrix(batch, batch.scores, axis)
    is_per_cell = task == "multilabel"
    batch.labels = (
        _as_matrix(batch, batch.labels, axis) if is_per_cell else batch.labels.reshape(-1)
    )


def _as_matrix(batch: Batch, cells: Array, axis: int) -> Array:
    """A row for each position, and a column for each item on ``axis``."""
    n_columns = cells.shape[axis]
    n_rows = math.prod(cells.shape[:axis] + cells.shape[axis + 1 :])
    if axis == cells.ndim - 1:
        return cells.reshape(n_rows, n_columns)
    # Column by column, so that the copy reads memory in order.
    return batch.backend.xp.moveaxis(cells, axis, 0).reshape(n_columns, n_rows).T


def _combine_masks(batch: Batch) -> None:
    if batch.mask is not None:
        batch.mask = mask = per_label(batch, "mask", batch.mask)
        if mask.dtype.kind == "b":
            batch.keep = mask.view("uint8")
        else:  # as a role: 0 drops a row, 1 keeps it, and anything else is suspect
            batch.keep = batch.backend.assign_roles(mask, 1, 0, None, None, None)
    for name, visible in batch.visible:
        if name == batch.score_name and batch.class_axis is not None and batch.task != "multilabel":
            visible = visible.reshape(batch.cell_shape).all(axis=batch.class_axis)
        batch.hide(per_label(batch, name, visible))


def per_label(batch: Batch, name: str, array: Array) -> Array:
    """`per_row` for a mask, which beside multilabel input may have a value for each cell."""
    if batch.task != "multilabel":
        return per_row(batch, name, array)
    if array.shape == batch.cell_shape and batch.class_axis is not None:
        return _as_matrix(batch, array, batch.class_axis)
    if array.shape == batch.labels.shape[1:] and len(batch.labels) == 1:
        return array.reshape(1, -1)
    return batch.backend.xp.broadcast_to(per_row(batch, name, array)[:, None], batch.labels.shape)
