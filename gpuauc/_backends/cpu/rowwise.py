"""Passes that look at one row at a time: roles, keys, widening and row sums."""

from __future__ import annotations

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import thread_map
from gpuauc._backends.keys import BFLOAT16, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.types import DROPPED, POSITIVE, SUSPECT, SuspectRowsError


def row_spans(array: Array) -> list[slice]:
    """Slices of the first axis that each hold about a block of cells."""
    return spans(len(array), max(1, tuning.CPU_BLOCK * len(array) // max(1, array.size)))


def assign_roles(
    labels: Array,
    positive: float | None,
    negative: float | None,
    ignored: float | None,
    keep: Array | None,
    weights: Array | None,
) -> Array:
    def roles_of(span: slice) -> Array:
        block = labels[span]
        is_positive = block == positive if positive is not None else np.zeros(block.shape, bool)
        is_sound = is_positive | (block == negative) if negative is not None else is_positive.copy()
        kept = None
        if keep is not None:
            kept = keep[span] != 0
            is_sound &= keep[span] <= 1
        if ignored is not None:
            kept = block != ignored if kept is None else kept & (block != ignored)
        if weights is not None:
            weight = weights[span]
            if not (weight.min() > 0 and weight.max() < np.inf):
                is_sound &= (weight > 0) & (weight < np.inf)
                kept = weight != 0 if kept is None else kept & (weight != 0)
        roles = is_positive.view(np.uint8)
        if np.count_nonzero(is_sound) < is_sound.size:
            roles |= (~is_sound).view(np.uint8) * np.uint8(SUSPECT)
        if kept is not None:  # arithmetic, because ``np.where`` branches
            roles *= kept.view(np.uint8)
            roles |= (~kept).view(np.uint8) * np.uint8(DROPPED)
        return roles

    if 0 < labels.size <= tuning.CPU_BLOCK:
        return roles_of(slice(None))
    roles = np.empty_like(labels, np.uint8)
    thread_map(lambda span: np.copyto(roles[span], roles_of(span)), row_spans(labels))
    return roles


def find_classes(labels: Array, size: int) -> Array | None:
    if labels.min() != 0 or labels.max() != size - 1:
        return None
    is_found = np.zeros(size, bool)
    is_found[labels] = True
    return labels.astype(np.int32) if is_found.all() else None


def kept_indices(roles: Array) -> Array | None:
    """The rows to rank, or None for all of them."""
    worst = roles.max(initial=0)
    if worst >= SUSPECT:
        raise SuspectRowsError
    return np.flatnonzero(roles <= POSITIVE) if worst == DROPPED else None


def keys(scores: Array, format: ScoreFormat, *, check: bool = False) -> Array:
    bits = scores.view(format.key_dtype)
    if format.infinity is None or bits.max(initial=0) <= format.infinity:
        return bits ^ format.zero_key
    sign = scores.view(format.signed_dtype) >> format.bits - 1  # all ones or all zeros
    result = bits & format.zero_key
    if check and result.max() > format.infinity:
        raise SuspectRowsError
    result ^= sign.view(format.key_dtype)
    result -= sign.view(format.key_dtype)
    return np.subtract(format.zero_key, result, out=result)


def widen(scores: Array, format: ScoreFormat) -> Array:
    with np.errstate(invalid="ignore"):  # dropped rows may hold signalling NaN
        return (format.presentable(scores) if format is BFLOAT16 else scores).astype(np.float64)


def row_sums(matrix: Array, format: ScoreFormat, tolerance: float) -> tuple[Array, Array]:
    def sums_of(span: slice) -> Array:
        block = matrix[span] if format.bits > 16 else format.presentable(matrix[span])
        with np.errstate(all="ignore"):  # ``einsum``, because ``sum`` is slow on short rows
            return np.einsum("ij->i", block, dtype=np.result_type(block, np.float32))

    sums = np.concatenate(thread_map(sums_of, row_spans(matrix)))
    return sums, not (1 - tolerance <= sums.min() and sums.max() <= 1 + tolerance)
