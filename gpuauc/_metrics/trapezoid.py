"""Read the points of a curve, for ``auc``."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.shapes import column_shape, mismatch


def read_points(backend: Backend, x: Any, y: Any) -> list[tuple[Array, ScoreFormat]]:
    """Each axis as stored, 1-D, and without the points that a masked array hides."""
    axes = [read_argument(*named, to_host=backend.xp is np) for named in (("x", x), ("y", y))]
    (x, x_format), (y, y_format) = (axis.as_scores(backend) for axis in axes)
    if len(column_shape(x.shape)) != 1 or column_shape(x.shape) != column_shape(y.shape):
        raise mismatch("x", x.shape, "y", y.shape, " Pass two 1-D arrays of one length.")
    x, y = x.reshape(-1), y.reshape(-1)
    if masks := [axis.visible.reshape(-1) for axis in axes if axis.visible is not None]:
        is_visible = backend.asarray(np.all(masks, axis=0))
        x, y = x[is_visible], y[is_visible]
    if len(x) < 2:
        raise ValueError(f"At least 2 points are needed for an area, but x has {len(x)}.")
    return [(x, x_format), (y, y_format)]
