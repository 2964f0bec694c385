"""Exact ROC AUC, average precision and the questions around them, on the GPU and the CPU."""

from gpuauc import _old_pickles
from gpuauc._aupro.accumulator import AuproAccumulator
from gpuauc._aupro.function import aupro
from gpuauc._backends.select import GpuStatus, gpu_status
from gpuauc._evaluation.detection_cost import DetectionCost
from gpuauc._evaluation.diagnosis import Finding
from gpuauc._evaluation.evaluation import Evaluation, evaluate
from gpuauc._evaluation.operating_points import EqualErrorRate, OperatingPoint
from gpuauc._grouped import GroupedScores, grouped_average_precision, grouped_roc_auc
from gpuauc._intervals.interval import compare, compare_models, confidence_interval
from gpuauc._intervals.results import Comparison, Interval, ModelResult
from gpuauc._metrics.average_precision import average_precision_score
from gpuauc._metrics.curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpuauc._metrics.roc_auc import roc_auc_score
from gpuauc._metrics.trapezoid import auc
from gpuauc._pairs.evaluation import evaluate_pairs
from gpuauc._streams.accumulator import Accumulator
from gpuauc._warnings import UndefinedMetricWarning

__version__ = "0.2.0"

__all__ = [
    "Accumulator",
    "AuproAccumulator",
    "Comparison",
    "DetectionCost",
    "EqualErrorRate",
    "Evaluation",
    "Finding",
    "GpuStatus",
    "GroupedScores",
    "Interval",
    "ModelResult",
    "OperatingPoint",
    "UndefinedMetricWarning",
    "auc",
    "aupro",
    "average_precision_score",
    "compare",
    "compare_models",
    "confidence_interval",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "evaluate",
    "evaluate_pairs",
    "gpu_status",
    "grouped_average_precision",
    "grouped_roc_auc",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
]

# A pickle names the module of each class and function, so let that be the one that never moves.
for _name in __all__:
    globals()[_name].__module__ = __name__
_old_pickles.register({name: globals()[name] for name in __all__})
