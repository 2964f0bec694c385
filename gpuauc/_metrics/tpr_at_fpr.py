"""The highest true positive rate at a false positive rate of at most a limit."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import roc_corners

# Sums of weights are rounded, so rates this close count as equal. Otherwise ten weights of 0.1
# would choose another point than ten weights of 1.
ROUNDING = 1e-13


def tpr_at_fpr(limit: float, *, is_weighted: bool) -> Metric:
    parameters = (limit + slack(limit, is_weighted=is_weighted),)
    return Metric(
        "The TPR at a given FPR", _is_within_fpr, parameters, distinct_entries=roc_corners
    )


def slack(rate: float, *, is_weighted: bool) -> float:
    """How far a rate may be missed by rounding. None at 0 and 1, which mean every last row."""
    return min(ROUNDING * rate, (1 - rate) / 2) if is_weighted else 0.0


def _is_within_fpr(at: Standing, limit: float) -> Array:
    fpr = at.fp / at.neg_total
    return np.where(fpr <= limit, 1.0, 0 * fpr)  # NaN if no negatives
