"""The rate at which the ROC curve crosses FPR = FNR, along straight lines through ties."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import roc_corners


def _share_past_crossing(at: Standing) -> Array:
    """The part of the positive's tie that is missed at the crossing, where TPR + FPR = 1."""
    start = at.tp_above / at.pos_total + at.fp_above / at.neg_total
    stop = at.tp / at.pos_total + at.fp / at.neg_total
    past = (stop - 1) / np.maximum(stop - start, 2.0**-1022)  # a very light tie may move no rate
    return np.minimum(np.maximum(past, 0), 1)


EQUAL_ERROR_RATE = Metric(
    "The equal error rate", _share_past_crossing, distinct_entries=roc_corners
)
