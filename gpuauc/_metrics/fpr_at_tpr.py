"""The lowest false positive rate at a true positive rate of at least a floor."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import roc_corners
from gpuauc._metrics.tpr_at_fpr import slack


def fpr_at_tpr(floor: float, *, is_weighted: bool) -> Metric:
    parameters = (floor - slack(floor, is_weighted=is_weighted),)
    name = "The FPR at a given TPR"
    return Metric(name, _fpr_at_floor, parameters, _at_most_one, distinct_entries=roc_corners)


def _at_most_one(fpr: Array, floor: float) -> Array:
    return np.minimum(fpr, 1.0)  # dividing the share out and multiplying it back may round up


def _fpr_at_floor(at: Standing, floor: float) -> Array:
    """Zero, but for the tie that reaches the floor. Its share of the mean is divided out."""
    fpr_over_share = at.fp / at.neg_total / ((at.tp - at.tp_above) / at.pos_total)
    has_reached = np.where(at.tp / at.pos_total >= floor, fpr_over_share, 0.0)
    return np.where(at.tp_above / at.pos_total < floor, has_reached, 0.0)
