"""Passes that look at one row at a time: roles, keys, widening and row sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import map_blocks
from gpuauc._backends.keys import BFLOAT16, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.types import DROPPED, POSITIVE, SUSPECT, SuspectRowsError


def row_spans(array: Array) -> list[slice]:
    """Slices of the first axis that each hold about a block of cells."""
    return spans(len(array), max(1, tuning.CPU_BLOCK * len(array) // max(1, array.size)))


def least(values: Array) -> Any:
    """``values.min()``. ``argmin`` takes less time to start, and it finds NaN too."""
    return values.item(values.argmin())


def greatest(values: Array) -> Any:
    return values.item(values.argmax())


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
        is_positive, is_sound = _has_label(block, positive), _has_label(block, negative)
        is_sound |= is_positive
        kept = None
        if keep is not None:
            kept = keep[span] != 0
            is_sound &= keep[span] <= 1
        if ignored is not None:
            kept = block != ignored if kept is None else kept & (block != ignored)
        if weights is not None:
            weight = weights[span]
            if not (least(weight) > 0 and greatest(weight) < np.inf):
                is_sound &= (weight > 0) & (weight < np.inf)
                kept = weight != 0 if kept is None else kept & (weight != 0)
        roles = is_positive.view(np.uint8)
        if np.count_nonzero(is_sound) < is_sound.size:
            roles |= (~is_sound).view(np.uint8) * np.uint8(SUSPECT)
        if kept is not None:  # ``np.where`` would be slower, as it branches on each row
            roles *= kept.view(np.uint8)
            roles |= (~kept).view(np.uint8) * np.uint8(DROPPED)
        return roles

    if 0 < labels.size <= tuning.CPU_BLOCK:
        return roles_of(slice(None))
    roles = np.empty_like(labels, np.uint8)
    map_blocks(lambda span: np.copyto(roles[span], roles_of(span)), row_spans(labels))
    return roles


def _has_label(labels: Array, label: float | None) -> Array:
    if label is None:
        return np.zeros(labels.shape, bool)
    # Comparing bools with a number would convert them all to int64 first.
    return (labels.view(np.uint8) if labels.dtype.kind == "b" else labels) == label


def find_classes(labels: Array, size: int) -> Array | None:
    if labels.min() != 0 or labels.max() != size - 1:
        return None
    is_found = np.zeros(size, bool)
    is_found[labels] = True
    return labels.astype(np.int32) if is_found.all() else None


def kept_indices(roles: Array) -> Array | None:
    """The rows to rank, or None for all of them. Raises if any is suspect."""
    worst = greatest(roles) if len(roles) else 0
    if worst >= SUSPECT:
        raise SuspectRowsError
    return (roles <= POSITIVE).nonzero()[0] if worst == DROPPED else None


def keys(scores: Array, format: ScoreFormat, out: Array = None, spare: Array = None) -> Array:
    """``out`` and ``spare``, if given, have the keys' shape and dtype. NaN is not checked."""
    bits = scores.view(format.key_dtype)
    if format.infinity is None or _are_non_negative(bits, format):
        return np.bitwise_xor(bits, format.zero_key, out=out)
    return _keys_of_any_floats(bits, format, out, spare)


def checked_keys(
    scores: Array, format: ScoreFormat, out: Array = None, spare: Array = None
) -> tuple[Array, int, int]:
    """``keys``, with a lower and an upper bound on them. Raises for NaN."""
    bits, zero, infinity = scores.view(format.key_dtype), format.zero_key, format.infinity
    if not bits.size or _are_non_negative(bits, format):
        return np.bitwise_xor(bits, zero, out=out), 0, zero
    out = _keys_of_any_floats(bits, format, out, spare) if infinity else keys(scores, format, out)
    low, high = least(out), greatest(out)
    if infinity and not zero - infinity <= low <= high <= zero + infinity:
        raise SuspectRowsError  # the keys of NaN lie beyond those of the infinities
    return out, low, high


def _are_non_negative(bits: Array, format: ScoreFormat) -> bool:
    """Whether these are floats, and none has its sign bit set or is NaN."""
    return bool(format.infinity and np.maximum.reduce(bits, None, initial=0) <= format.infinity)


def _keys_of_any_floats(bits: Array, format: ScoreFormat, out: Array, spare: Array) -> Array:
    # Read a float's bits as a signed integer. Its absolute value is the magnitude if the float is
    # positive, and the sign bit minus the magnitude if not. So this is zero - sign * magnitude.
    signed = format.signed_dtype
    absolute = np.abs(bits.view(signed), out=None if spare is None else spare.view(signed))
    out = np.bitwise_or(bits, format.zero_key, out=out)
    out -= absolute.view(format.key_dtype)
    return out


def labels_of(words: Array, out: Array) -> Array:
    """Fill the bool array ``out`` with the lowest bit of each word."""
    np.bitwise_and(words, 1, out=out.view(np.uint8), dtype=np.uint8, casting="unsafe")
    return out


def widen(scores: Array, format: ScoreFormat) -> Array:
    with np.errstate(invalid="ignore"):  # dropped rows may hold signalling NaN
        return (format.presentable(scores) if format is BFLOAT16 else scores).astype(np.float64)


def row_sums(matrix: Array, format: ScoreFormat, tolerance: float) -> tuple[Array, Array]:
    def sums_of(span: slice) -> Array:
        block = matrix[span] if format.bits > 16 else format.presentable(matrix[span])
        with np.errstate(all="ignore"):  # ``einsum``, because ``sum`` is slow on short rows
            return np.einsum("ij->i", block, dtype=np.result_type(block, np.float32))

    sums = np.concatenate(map_blocks(sums_of, row_spans(matrix)))
    return sums, not (1 - tolerance <= sums.min() and sums.max() <= 1 + tolerance)
