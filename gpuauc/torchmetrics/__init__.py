"""torchmetrics' metrics of ranked scores, under the same names and in the same modules.

Examples
--------
>>> import torch
>>> from gpuauc.torchmetrics import AUROC
>>> metric = AUROC(task="binary")
>>> metric.update(torch.tensor([20.0, 40.0, 30.0, 50.0]), torch.tensor([0, 0, 1, 1]))
>>> metric.compute()
tensor(0.7500)
"""

from gpuauc.torchmetrics import classification, functional, retrieval
from gpuauc.torchmetrics._rows import Rows
from gpuauc.torchmetrics.classification import (
    AUROC,
    EER,
    ROC,
    AveragePrecision,
    BinaryAUROC,
    BinaryAveragePrecision,
    LogAUC,
    MulticlassAUROC,
    MulticlassAveragePrecision,
    MultilabelAUROC,
    MultilabelAveragePrecision,
    PrecisionAtFixedRecall,
    PrecisionRecallCurve,
    RecallAtFixedPrecision,
    SensitivityAtSpecificity,
    SpecificityAtSensitivity,
)
from gpuauc.torchmetrics.retrieval import RetrievalAUROC

__all__ = [
    "AUROC",
    "EER",
    "ROC",
    "AveragePrecision",
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "LogAUC",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
    "PrecisionAtFixedRecall",
    "PrecisionRecallCurve",
    "RecallAtFixedPrecision",
    "RetrievalAUROC",
    "Rows",
    "SensitivityAtSpecificity",
    "SpecificityAtSensitivity",
    "classification",
    "functional",
    "retrieval",
]
