"""Passes that look at one row at a time: roles, keys, widening and row sums."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from gpuauc._backends.cuda.launch import (
    THREADS,
    Kernel,
    blocks_for,
    c_type,
    contiguous,
    kernel,
    strides,
)
from gpuauc._backends.keys import FLOAT32, FORMAT_OF_DTYPE, Array, ScoreFormat


def assign_roles(
    labels: Array,
    positive: float | None,
    negative: float | None,
    ignored: float | None,
    keep: Array | None,
    weights: Array | None,
) -> Array:
    weight_format = FLOAT32 if weights is None else FORMAT_OF_DTYPE[weights.dtype]
    launch, constants = _roles_kernel(labels.dtype, weight_format, positive, negative, ignored)
    roles = cupy.empty(labels.shape, np.uint8)
    arrays = map(contiguous, (labels, keep, weights))
    launch(blocks_for(labels.size, 4 * THREADS), *arrays, labels.size, *constants, roles)
    return roles


@functools.lru_cache
def _roles_kernel(
    dtype: np.dtype[Any], weight_format: ScoreFormat, *labels: float | None
) -> tuple[Kernel, tuple[Any, ...]]:
    """The kernel compares labels by their bits, so one variant serves every dtype of a size."""
    bits, weight_bits = np.dtype(f"u{dtype.itemsize}"), weight_format.key_dtype
    patterns = np.array([label or 0 for label in labels], dtype).view(bits)
    wanted = sum(1 << place for place, label in enumerate(labels) if label is not None)
    sign = bits.type(FORMAT_OF_DTYPE[dtype].sign_bit if dtype.kind == "f" else 0)
    launch = kernel("roles", "assign_roles", LABEL=c_type(bits), WEIGHT=c_type(weight_bits))
    return launch, (*patterns, wanted, sign, weight_bits.type(weight_format.infinity))


def find_classes(labels: Array, size: int) -> Array | None:
    classes, found = cupy.empty(len(labels), np.int32), cupy.zeros(size + 1, np.uint8)
    find = kernel("roles", "find_classes", LABEL=f"u{8 * labels.itemsize}", WEIGHT="u32")
    find(blocks_for(len(labels)), contiguous(labels), len(labels), size, classes, found)
    is_found = found.get()  # for each class, and then for any label outside the range
    return classes if is_found[:-1].all() and not is_found[-1] else None


def keys(scores: Array, format: ScoreFormat) -> Array:
    return _map_scores("make_keys", scores, format, format.key_dtype)


def widen(scores: Array, format: ScoreFormat) -> Array:
    return _map_scores("widen", scores, format, np.float64)


def row_sums(matrix: Array, format: ScoreFormat, tolerance: float) -> tuple[Array, Array]:
    (n_rows, n_columns), (row_stride, column_stride) = matrix.shape, strides(matrix)
    # Neighbouring threads should read neighbouring cells, so in row-major order they share a row.
    row_threads = (
        1 if abs(row_stride) < abs(column_stride) else min(32, 1 << (n_columns // 8).bit_length())
    )
    sums = cupy.empty(n_rows, np.float64)
    kernel("scores", "row_sums", format)(
        blocks_for(n_rows * row_threads),
        matrix,
        n_rows,
        n_columns,
        row_stride,
        column_stride,
        row_threads,
        sums,
    )
    return sums, ~(abs(sums - 1) <= tolerance).all()


def _map_scores(name: str, scores: Array, format: ScoreFormat, dtype: Any) -> Array:
    result = cupy.empty(scores.shape, dtype)
    kernel("scores", name, format)(blocks_for(scores.size), contiguous(scores), scores.size, result)
    return result
