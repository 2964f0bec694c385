"""Bring scores of two dtypes to one that holds both exactly."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import BFLOAT16, FLOAT64, FORMAT_OF_DTYPE, Array, ScoreFormat
from gpuauc._backends.protocol import Backend

EXACT_INTEGERS = 1 << 53  # in float64


def rounding_error(format: ScoreFormat, wider: ScoreFormat) -> ValueError:
    return ValueError(
        f"y_score of dtype {format} cannot be ranked beside {wider} without rounding: integers "
        "past 2**53 fit no float, and scores that max_bytes has merged cannot be widened. Give "
        "every batch one dtype."
    )


def common_format(first: ScoreFormat, second: ScoreFormat) -> ScoreFormat:
    if first is second:
        return first
    names = ("float32" if format is BFLOAT16 else format.name for format in (first, second))
    return FORMAT_OF_DTYPE[np.promote_types(*names)]


def widened(backend: Backend, scores: Array, format: ScoreFormat, wider: ScoreFormat) -> Array:
    """Only 64-bit integers have no wider format, so only their values are looked at."""
    if wider is format:
        return scores
    if wider is not FLOAT64:
        return format.presentable(scores).astype(wider.storage, copy=False)
    may_round = format.bits == 64 and scores.size
    if may_round and max(scores.max().item(), -scores.min().item()) > EXACT_INTEGERS:
        raise rounding_error(format, wider)
    return backend.widen(scores, format)


def joined_weights(backend: Backend, pieces: list[Array]) -> Array:
    if len({piece.dtype for piece in pieces}) > 1:
        pieces = [backend.widen(piece, FORMAT_OF_DTYPE[piece.dtype]) for piece in pieces]
    return backend.xp.concatenate(pieces)
