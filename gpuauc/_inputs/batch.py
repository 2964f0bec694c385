"""A call's arrays, together on one backend and in matching shapes. No value is looked at here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import HOST, Origin, select_backend
from gpuauc._backends.types import DROPPED
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.libraries import export, origin_of
from gpuauc._inputs.shapes import (
    Shape,
    check_binary_shapes,
    check_matrix_shapes,
    column_shape,
    mismatch,
)


@dataclass(slots=True)
class Batch:
    """Use it inside ``with batch.backend:``."""

    backend: Backend
    origin: Origin
    format: ScoreFormat
    scores: Array
    labels: Array
    names: Array | None = None  # if set, ``labels`` holds codes
    ignore_index: Any = None
    weights: Array | None = None  # float32 or float64
    mask: Array | None = None  # as given
    visible: list[tuple[str, Array]] = field(default_factory=list)  # from masked arrays
    keep: Array | None = None  # the masks together, as uint8; set by ``align``
    shape: Shape = ()  # of the labels, before ``flatten``
    score_name: str = "y_score"

    def export(self, array: Array) -> Any:
        return export(array, self.origin)

    def as_given(self, array: Array) -> Array:
        """On the host and, if it was flattened with the labels, in their shape: for messages."""
        array = self.backend.to_host(array)
        is_flattened = self.labels.ndim == 1 < len(column_shape(self.shape))
        return array.reshape(self.shape) if is_flattened else array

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

    def labels_of(self, codes: Array) -> list[Any]:
        """The user's labels for some of the values that ``labels`` holds."""
        return list((codes if self.names is None else self.names[codes]).tolist())

    def roles(self, positive: float | None, negative: float | None) -> Array:
        """Each row's role, given the codes of the two labels."""
        ignored = self.label_code(self.ignore_index)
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
        """Each row's role when no 1-D label is stray."""
        keep = self.kept().view(np.uint8)
        keep = keep if self.keep is None else keep * self.keep
        return self.backend.assign_roles(is_positive, 1, 0, None, keep, self.weights)

    def kept(self) -> Array:
        """Which labels are not dropped, whatever else is wrong with them."""
        return self.roles(None, None) != DROPPED

    def flatten(self, *, pool: bool) -> None:
        """Make every array 1-D, for binary input. ``pool`` allows any two equal shapes."""
        self.shape = self.labels.shape
        if self.labels.ndim != 1 or self.shape != self.scores.shape:
            check_binary_shapes(self.shape, self.scores.shape, self.score_name, pool=pool)
            self.labels, self.scores = self.labels.reshape(-1), self.scores.reshape(-1)
        if self.weights is not None:
            self.weights = self.per_label("sample_weight", self.weights)
        if self.mask is not None or self.visible:
            self._combine_masks(self.per_label)

    def per_label(self, name: str, array: Array) -> Array:
        """Flatten an array as the labels were. An axis of length 1 stretches: [batch, 1]."""
        if array.shape != self.shape and column_shape(array.shape) != column_shape(self.shape):
            stretches = 1 < array.ndim == len(self.shape) and all(
                length in (1, wanted)
                for length, wanted in zip(array.shape, self.shape, strict=True)
            )
            if not stretches:
                hint = (
                    " Pass that shape, or one with axes of length 1 to stretch, as with [:, None]."
                )
                raise mismatch(
                    "y_true", self.shape, name, array.shape, hint * (len(self.shape) > 1)
                )
            array = self.backend.xp.broadcast_to(array, self.shape)
        return array.reshape(-1)

    def align_to_matrix(self) -> None:
        """Match the arrays to 2-D scores: labels per row (multi-class) or per cell (multilabel)."""
        self.labels = self.labels.reshape(column_shape(self.labels.shape))
        self.shape = shape = self.labels.shape
        check_matrix_shapes(shape, self.scores.shape, self.score_name)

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
            if name == self.score_name:
                return array.all(axis=1)
            array = per_row(name, array)
            return array if len(shape) == 1 else self.backend.xp.broadcast_to(array[:, None], shape)

        if self.weights is not None:
            self.weights = per_row("sample_weight", self.weights)
        self._combine_masks(per_row_or_cell)

    def _combine_masks(self, fit: Callable[[str, Array], Array]) -> None:
        if self.mask is not None:
            self.mask = mask = fit("mask", self.mask)
            is_bool = mask.dtype.kind == "b"
            self.keep = (
                mask.view(np.uint8)
                if is_bool
                else self.backend.assign_roles(mask, 1, 0, None, None, None)
            )
        for name, visible in self.visible:
            self.hide(fit(name, visible))

    def hide(self, visible: Array) -> None:
        """Drop the rows where ``visible`` is False."""
        self.keep = visible.view(np.uint8) if self.keep is None else self.keep * visible


def read_batch(
    y_true: Any,
    y_score: Any,
    sample_weight: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: object = "auto",
    *,
    score_name: str = "y_score",
    backend: Backend | None = None,
) -> Batch:
    """Bring the arrays to ``backend``, or to the one that ``device`` selects."""
    origin = origin_of(y_score)
    scores = None
    if origin is HOST:
        origin = origin_of(y_true)
        scores = read_argument(score_name, y_score, to_host=True)
    if backend is None:
        backend = select_backend(device, origin, 0 if scores is None else scores.data.size)
    to_host = backend.xp is np
    scores = scores or read_argument(score_name, y_score, to_host=to_host)
    labels = read_argument("y_true", y_true, to_host=to_host)
    arguments = [scores, labels]
    with backend:
        stored, format = scores.as_scores(backend)
        batch = Batch(backend, origin, format, stored, *labels.as_keys(backend))
        batch.score_name = score_name
        if ignore_index is not None:
            batch.ignore_index = read_label("ignore_index", ignore_index)
        if sample_weight is not None:
            arguments.append(read_argument("sample_weight", sample_weight, to_host=to_host))
            weights = arguments[-1].as_numbers(backend)
            if weights.dtype.kind != "f":
                weights = weights.astype(np.float32 if weights.itemsize <= 2 else np.float64)
            batch.weights = weights
        if mask is not None:
            arguments.append(read_argument("mask", mask, to_host=to_host))
            batch.mask = arguments[-1].as_numbers(backend)
        for argument in arguments:
            if argument.visible is not None:
                batch.visible.append((argument.name, backend.asarray(argument.visible)))
    return batch


def read_label(name: str, label: Any) -> Any:
    """One label as a Python value."""
    if getattr(label, "ndim", None) == 0:
        label = label.item()
    if not isinstance(label, int | float | str | bytes):
        raise TypeError(f"{name} must be one label, a number or a string, not {label!r}.")
    return label
