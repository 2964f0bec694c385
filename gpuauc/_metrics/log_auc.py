"""The area under the ROC curve with FPR on a logarithmic axis, which stresses the top scores."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._metrics.metric import Metric


def log_auc(low: float, high: float) -> Metric:
    """The mean TPR over the FPRs from ``low``, which is above 0, to ``high``."""
    return Metric("LogAUC", _share_of_log_range, (float(low), float(high)))


def _share_of_log_range(at: Standing, low: float, high: float) -> Array:
    """How much of the range lies to the right of the positive.

    A tie is one step of the curve. It is cut at the ends of the range on the linear axis, and what
    is left is drawn straight on the logarithmic one.
    """
    start, stop = at.fp_above / at.neg_total, at.fp / at.neg_total
    first, last = (np.minimum(np.maximum(fpr, low), high) for fpr in (start, stop))
    risen = np.where(last > first, ((first + last) / 2 - start) / (stop - start), 0.0)
    return (risen * np.log(last / first) + np.log(high / last)) / np.log(high / low)
