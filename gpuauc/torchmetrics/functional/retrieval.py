"""``torchmetrics.functional.retrieval.retrieval_auroc``."""

from __future__ import annotations

import sys

import torch
from torch import Tensor

from gpuauc.torchmetrics.retrieval import RetrievalAUROC

__all__ = ["retrieval_auroc"]


def retrieval_auroc(
    preds: Tensor, target: Tensor, top_k: int | None = None, max_fpr: float | None = None
) -> Tensor:
    """The ROC AUC of one query; NaN, with a warning, if it has one class. See `RetrievalAUROC`."""
    metric = RetrievalAUROC(top_k=top_k, max_fpr=max_fpr, sync_on_compute=False).to(preds.device)
    metric.update(preds, target, torch.zeros_like(target, dtype=torch.int64))
    return metric.compute()


sys.modules[f"{__name__}.auroc"] = sys.modules[__name__]  # where torchmetrics defines it
