"""``auc``: the area under any curve."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import select_backend
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.frames import check_same_order
from gpuauc._inputs.libraries import origin_of
from gpuauc._inputs.shapes import mismatch, squeezed
from gpuauc._torch import untraced


@untraced
def auc(x: Any, y: Any, *, device: str = "auto") -> float:
    """The area under any curve, by the trapezoidal rule.

    For a precision-recall curve that rule is too optimistic: use `average_precision_score`.

    Parameters
    ----------
    x, y : arrays of shape (n,)
        At least two points, with ``x`` increasing or decreasing.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        ``"auto"`` computes where ``x`` lies.

    Examples
    --------
    >>> from gpuauc import auc
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    backend = select_backend(device, origin_of(x))
    with backend:
        area = _trapezoid(backend, *_read_points(backend, x, y))
    if area is None:
        raise ValueError("x is neither increasing nor decreasing. Sort the points by x.")
    return area


def _read_points(backend: Backend, x: Any, y: Any) -> list[tuple[Array, ScoreFormat]]:
    """Each axis as stored, 1-D, and without the points that a masked array hides."""
    axes = [read_argument("x", x), read_argument("y", y)]
    if axes[0].index is not None and axes[1].index is not None:
        check_same_order("y", axes[1].index, "x", axes[0].index)
    (x, x_format), (y, y_format) = (axis.as_scores(backend) for axis in axes)
    if len(squeezed(x.shape)) > 1 or squeezed(x.shape) != squeezed(y.shape):
        raise mismatch("x", x.shape, "y", y.shape, " Pass two 1-D arrays of one length.")
    x, y = x.reshape(-1), y.reshape(-1)
    if masks := [axis.visible.reshape(-1) for axis in axes if axis.visible is not None]:
        is_visible = backend.asarray(np.all(masks, axis=0))
        x, y = x[is_visible], y[is_visible]
    if len(x) < 2:
        raise ValueError(f"At least 2 points are needed for an area, but x has {len(x)}.")
    return [(x, x_format), (y, y_format)]


def _trapezoid(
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
