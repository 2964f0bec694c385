"""The functions of ``torchmetrics.functional`` that rank scores."""

from gpuauc.torchmetrics.functional import classification, retrieval
from gpuauc.torchmetrics.functional.classification import (
    auroc,
    average_precision,
    eer,
    logauc,
    precision_at_fixed_recall,
    precision_recall_curve,
    recall_at_fixed_precision,
    roc,
    sensitivity_at_specificity,
    specificity_at_sensitivity,
)
from gpuauc.torchmetrics.functional.retrieval import retrieval_auroc

__all__ = [
    "auroc",
    "average_precision",
    "classification",
    "eer",
    "logauc",
    "precision_at_fixed_recall",
    "precision_recall_curve",
    "recall_at_fixed_precision",
    "retrieval",
    "retrieval_auroc",
    "roc",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
]
