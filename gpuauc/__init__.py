"""Exact ROC AUC, average precision and the questions around them, on the GPU and the CPU."""

from gpuauc._api.curves import (
    auc,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpuauc._api.groups import GroupedScores, grouped_average_precision, grouped_roc_auc
from gpuauc._api.scores import average_precision_score, roc_auc_score
from gpuauc._api.warnings import UndefinedMetricWarning
from gpuauc._backends.select import GpuStatus, gpu_status

__version__ = "0.1.0"

__all__ = [
    "GpuStatus",
    "GroupedScores",
    "UndefinedMetricWarning",
    "auc",
    "average_precision_score",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "gpu_status",
    "grouped_average_precision",
    "grouped_roc_auc",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
]
