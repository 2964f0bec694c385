"""How many rows each class has, and how many equal rows they are worth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE
from gpuauc._backends.layout import spans
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows, Tally
from gpuauc._ranking.tally import totals


class ClassSizes(NamedTuple):
    n_pos: int
    n_neg: int
    effective: tuple[int, int]  # Kish's: so many rows of equal weight would be as noisy


def class_sizes(rows: Rows, tally: Tally) -> ClassSizes:
    """From unsegmented rows and their tally, which is not empty."""
    backend, xp, weights = rows.backend, rows.backend.xp, rows.weights
    pos, neg = totals(tally)
    if weights is None:
        return ClassSizes(int(pos), int(neg), (int(pos), int(neg)))

    def sums_of(span: slice) -> list[list[float]]:
        roles = rows.roles[span]
        wide = backend.widen(weights[span], FORMAT_OF_DTYPE[weights.dtype])
        wide = xp.where(roles > POSITIVE, 0.0, wide)  # a dropped row's weight may be NaN
        sums = []
        for role, total in (POSITIVE, pos), (NEGATIVE, neg):
            is_member = roles == role
            shares = wide * is_member
            shares /= total or 1
            shares *= shares
            sums.append([int(xp.count_nonzero(is_member)), float(shares.sum())])
        return sums

    blocks = backend.map(sums_of, spans(len(weights), backend.block_size))
    (n_pos, n_neg), squares = np.sum(blocks, axis=0).T.tolist()
    effective_pos, effective_neg = (round(1 / square) if square else 0 for square in squares)
    return ClassSizes(int(n_pos), int(n_neg), (effective_pos, effective_neg))
