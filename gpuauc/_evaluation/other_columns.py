"""Whether another column of a multi-class matrix finds a class better than its own does."""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import FLOAT64
from gpuauc._backends.types import Rows
from gpuauc._metrics.roc_auc import ROC_AUC
from gpuauc._ranking.columns import Matrix

_SAMPLE = 500  # rows of the class, and of the rest: enough for a diagnosis
_FEWEST = 10


def other_column_auc(matrix: Matrix, column: int, *, softmax: bool) -> float:
    """The class's ROC AUC on the column that its rows win most, if that is not its own."""
    backend, sides = matrix.backend, []
    for is_side in matrix.classes != column, matrix.classes == column:
        rows = backend.xp.flatnonzero(is_side)
        sample = backend.to_host(matrix.scores[rows[:: len(rows) // _SAMPLE + 1]])
        sides.append(CPU.widen(sample, matrix.format))
    scores, (n_neg, n_pos) = np.concatenate(sides), map(len, sides)
    if min(n_neg, n_pos) < _FEWEST or (best := np.bincount(sides[1].argmax(1)).argmax()) == column:
        return math.nan
    if softmax:
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
    roles = np.repeat(np.array([0, 1], np.uint8), [n_neg, n_pos])
    return ROC_AUC.of_rows(Rows(CPU, FLOAT64, scores[:, best], roles)).value
