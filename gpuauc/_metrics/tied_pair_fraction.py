"""The share of positive-negative pairs that tie, which ROC AUC counts as one half."""

from __future__ import annotations

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._metrics.metric import Metric


def _share_of_negatives_tied(at: Standing) -> Array:
    return (at.fp - at.fp_above) / at.neg_total


TIED_PAIR_FRACTION = Metric("The share of tied pairs", _share_of_negatives_tied)
