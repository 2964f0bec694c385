"""Exact ROC AUC, average precision and the questions around them, on the GPU and the CPU."""

from gpuauc._api.accumulator import Accumulator
from gpuauc._api.curves import (
    auc,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpuauc._api.diagnosis import Finding
from gpuauc._api.evaluation import Evaluation, evaluate
from gpuauc._api.groups import GroupedScores, grouped_average_precision, grouped_roc_auc
from gpuauc._api.inference import Comparison, Interval
from gpuauc._api.operating import EqualErrorRate, OperatingPoint
from gpuauc._api.scores import average_precision_score, roc_auc_score
from gpuauc._api.uncertainty import compare, confidence_interval
from gpuauc._api.warnings import UndefinedMetricWarning
from gpuauc._backends.select import GpuStatus, gpu_status

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "Comparison",
    "EqualErrorRate",
    "Evaluation",
    "Finding",
    "GpuStatus",
    "GroupedScores",
    "Interval",
    "OperatingPoint",
    "UndefinedMetricWarning",
    "auc",
    "average_precision_score",
    "compare",
    "confidence_interval",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "evaluate",
    "gpu_status",
    "grouped_average_precision",
    "grouped_roc_auc",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
]
