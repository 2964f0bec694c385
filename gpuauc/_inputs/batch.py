"""A call's arrays, together on one backend. No value is looked at here."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import HOST, Origin, select_backend
from gpuauc._backends.types import DROPPED, Rows, Scale
from gpuauc._inputs.arrays import Argument, read_argument
from gpuauc._inputs.frames import check_same_order, match_columns
from gpuauc._inputs.libraries import export, origin_of
from gpuauc._inputs.options import LabelOptions
from gpuauc._ranking.columns import Matrix

Task: TypeAlias = Literal["binary", "multiclass", "multilabel"]
Shape: TypeAlias = tuple[int, ...]


@dataclass(slots=True)
class Batch:
    """Use it inside ``with batch.backend:``."""

    backend: Backend
    origin: Origin
    options: LabelOptions
    score_name: str
    format: ScoreFormat
    scores: Array
    labels: Array
    names: Array | None = None  # for text labels, what the codes in ``labels`` stand for
    weights: Array | None = None  # float32 or float64
    mask: Array | None = None  # as given
    visible: list[tuple[str, Array]] = field(default_factory=list)  # from masked arrays
    indexes: list[tuple[str, Any]] = field(default_factory=list)  # from pandas
    score_columns: list[Any] | None = None  # a data frame's names for them
    label_columns: list[Any] | None = None
    mask_columns: list[Any] | None = None

    # Set by ``align``
    task: Task = "binary"
    keep: Array | None = None  # the masks together, as uint8
    shape: Shape = ()  # of the rows as given, such as [batch, tokens]
    class_axis: int | None = None  # in ``cell_shape``, if the scores have columns
    cell_shape: Shape = ()  # of the scores as given
    scale: Scale | None = None
    negative: Any = None  # the label that two score columns were taken to have beside the positive

    def export(self, result: Any) -> Any:
        """An array in the library that the input came from. A number stays as it is."""
        return result if isinstance(result, float) else export(result, self.origin)

    def as_given(self, array: Array) -> Array:
        """On the host and, if it was flattened with the labels, in their shape: for messages."""
        array = self.backend.to_host(array)
        is_flattened = self.labels.ndim == 1 and self.shape[1:] not in ((), (1,))
        return array.reshape(self.shape + array.shape[1:]) if is_flattened else array

    def label_code(self, label: Any) -> float | None:
        """What ``labels`` holds for a user's label; None if it cannot hold it."""
        if label is None:
            return None
        if self.names is not None:
            names = self.names.tolist()
            return names.index(label) if label in names else None
        kind, bits = self.labels.dtype.kind, 8 * self.labels.itemsize
        if isinstance(label, str | bytes) or not math.isfinite(label):
            return None
        if kind == "f":
            return float(label)
        low, stop = (-1 << bits - 1, 1 << bits - 1) if kind == "i" else (0, 1 << bits)
        fits = label == int(label) and low <= int(label) < (2 if kind == "b" else stop)
        return int(label) if fits else None

    def labels_of(self, codes: list[Any]) -> list[Any]:
        """The user's labels for some of the values that ``labels`` holds."""
        return codes if self.names is None else list(self.names[codes].tolist())

    def roles(self, positive: float | None, negative: float | None) -> Array:
        """Each row's role, given the codes of the two labels."""
        ignored = self.label_code(self.options.ignore_index)
        is_plain = ignored is None and self.keep is None and self.weights is None
        if is_plain and self.labels.dtype.kind == "b" and (positive, negative) == (1, 0):
            return self.labels.view(np.uint8)
        weights = self.weights
        if weights is not None and weights.ndim < self.labels.ndim:
            weights = self.backend.xp.broadcast_to(weights[:, np.newaxis], self.labels.shape)
        return self.backend.assign_roles(
            self.labels, positive, negative, ignored, self.keep, weights
        )

    def roles_given(self, is_positive: Array) -> Array:
        """Each row's role, if every label that is kept and not positive counts as negative."""
        keep = self.keep
        if self.options.ignore_index is not None:
            is_kept = self.kept().view(np.uint8)
            keep = is_kept if keep is None else is_kept * keep
        return replace(self, labels=is_positive, options=LabelOptions(), keep=keep).roles(1, 0)

    def rows(self, roles: Array) -> Rows | Matrix:
        """Aligned binary or multilabel input, ready to be ranked."""
        if self.task == "binary":
            return Rows(
                self.backend, self.format, self.scores, roles, self.weights, scale=self.scale
            )
        return Matrix(self.backend, self.format, self.scores, None, roles, self.weights)

    def kept(self) -> Array:
        """Which labels are not dropped, whatever else is wrong with them."""
        return self.roles(None, None) != DROPPED

    def hide(self, visible: Array) -> None:
        """Drop the rows where ``visible`` is False."""
        self.keep = visible.view(np.uint8) if self.keep is None else self.keep * visible

    def order_columns(self, classes: Sequence[Any], *, is_declared: bool = False) -> None:
        """Put a data frame's score columns in the order of these classes, by their names."""
        order = match_columns(self.score_name, self.score_columns, classes, is_declared=is_declared)
        self.scores = self.in_order(self.scores, order)

    def in_order(self, matrix: Array, order: list[int] | None) -> Array:
        if order is None or order == [*range(len(order))]:
            return matrix
        return matrix[:, self.backend.asarray(np.array(order))]

    def include(self, argument: Argument) -> Argument:
        """Note what an argument says about the rows beyond its values."""
        if argument.visible is not None:
            self.visible.append((argument.name, self.backend.asarray(argument.visible)))
        if argument.index is not None:
            for name, index in self.indexes:
                check_same_order(argument.name, argument.index, name, index)
            self.indexes.append((argument.name, argument.index))
        return argument


def read_batch(
    y_true: Any,
    y_score: Any,
    options: LabelOptions,
    sample_weight: Any = None,
    mask: Any = None,
    device: object = "auto",
    *,
    score_name: str = "y_score",
    backend: Backend | None = None,
) -> Batch:
    """Bring the arrays to ``backend``, or to the one that ``device`` selects."""
    origin = origin_of_rows(y_true, y_score)
    scores, labels = read_argument(score_name, y_score), read_argument("y_true", y_true)
    backend = backend or select_backend(device, origin, math.prod(scores.data.shape))
    with backend:
        stored, format = scores.as_scores(backend)
        batch = Batch(
            backend, origin, options, score_name, format, stored, *labels.as_keys(backend)
        )
        batch.label_columns = batch.include(labels).columns
        batch.score_columns = batch.include(scores).columns
        if sample_weight is not None:
            weights = batch.include(read_argument("sample_weight", sample_weight)).as_numbers(
                backend
            )
            if weights.dtype.kind != "f":
                weights = weights.astype(np.float32 if weights.itemsize <= 2 else np.float64)
            batch.weights = weights
        if mask is not None:
            argument = batch.include(read_argument("mask", mask))
            batch.mask, batch.mask_columns = argument.as_numbers(backend), argument.columns
    return batch


def read_other_model(batch: Batch, name: str, y_score: Any) -> Batch:
    """The same rows with another model's scores. Call it before ``batch`` is aligned."""
    scores = read_argument(name, y_score)
    stored, format = scores.as_scores(batch.backend)
    visible = [pair for pair in batch.visible if pair[0] != batch.score_name]
    other = replace(batch, scores=stored, format=format, score_name=name, visible=visible)
    other.score_columns = other.include(scores).columns
    return other


def drop_together(batches: Sequence[Batch]) -> None:
    """Make each of several models' aligned batches drop the rows that any of them drops."""
    if masks := [batch.keep for batch in batches if batch.keep is not None]:
        keep = functools.reduce(batches[0].backend.xp.minimum, masks)
        for batch in batches:
            batch.keep = keep


def origin_of_rows(y_true: Any, y_score: Any) -> Origin:
    origin = origin_of(y_score)
    return origin_of(y_true) if origin is HOST else origin
