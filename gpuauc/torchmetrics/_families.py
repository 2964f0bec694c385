"""The table of metrics. Each row gives a class and a function for every task, and for any task."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from typing import Any, Generic, TypeVar

from torch import Tensor

from gpuauc._inputs.options import check_max_fpr, read_range, read_rate
from gpuauc._metrics.average_precision import AVERAGE_PRECISION as _AVERAGE_PRECISION
from gpuauc._metrics.log_auc import log_auc
from gpuauc._metrics.roc_auc import roc_auc_up_to
from gpuauc.torchmetrics import _columns, _results
from gpuauc.torchmetrics._results import Request

Result = TypeVar("Result")
AREA_AVERAGES = "macro", "weighted", "micro", "samples", None


@dataclass(frozen=True)
class Family(Generic[Result]):
    """``order`` is torchmetrics' order of arguments, before ``ignore_index`` and ``validate_args``.

    Its key "any" is for the class and the function that take a ``task``. Where those two differ,
    the function's is under "any function".
    """

    function: str
    module: str  # in which torchmetrics defines the classes, and the functions
    summary: str
    answer: Callable[[Request], Result]
    order: Mapping[str, str]
    parameter: str | None = None  # the name of its own argument
    default: Any = Parameter.empty
    read: Callable[[Any], object] = id  # refuses a bad value of it
    averages: tuple[str | None, ...] = (None,)  # the first is the default
    function_average: str | None = None  # another default, for the functions of one task
    higher_is_better: bool | None = None


def _read_fpr_range(given: Any) -> None:
    if not read_range("fpr_range", given)[0]:
        raise ValueError(f"fpr_range must start above 0, which has no logarithm, not {given!r}.")


AUROC: Family[Tensor] = Family(
    "auroc",
    "auroc",
    "The area under the ROC curve",
    partial(_results.area, roc_auc_up_to, _columns.binned_roc_auc),
    order={
        "binary": "max_fpr thresholds",
        "multiclass": "num_classes average thresholds",
        "multilabel": "num_labels average thresholds",
        "any": "thresholds num_classes num_labels average max_fpr",
    },
    parameter="max_fpr",
    default=None,
    read=check_max_fpr,
    averages=AREA_AVERAGES,
    higher_is_better=True,
)
AVERAGE_PRECISION: Family[Tensor] = Family(
    "average_precision",
    "average_precision",
    "Average precision",
    partial(_results.area, lambda _: _AVERAGE_PRECISION, _columns.binned_average_precision),
    order={
        **AUROC.order,
        "binary": "thresholds",
        "any": "thresholds num_classes num_labels average",
    },
    averages=AREA_AVERAGES,
    higher_is_better=True,
)
LOG_AUC: Family[Tensor] = Family(
    "logauc",
    "logauc",
    "The area under the ROC curve over ``fpr_range``, on a logarithmic axis",
    partial(_results.area, lambda fpr_range: log_auc(*fpr_range), _columns.binned_area),
    order={
        "binary": "fpr_range thresholds",
        "multiclass": "num_classes fpr_range average thresholds",
        "multilabel": "num_labels fpr_range average thresholds",
        "any": "thresholds fpr_range num_classes num_labels",
        "any function": "thresholds num_classes num_labels fpr_range average",
    },
    parameter="fpr_range",
    default=(0.001, 0.1),
    read=_read_fpr_range,
    averages=(None, "macro", "weighted", "micro"),
    function_average="macro",
    higher_is_better=True,
)

ROC = Family(
    "roc",
    "roc",
    "The ROC curve: FPR, TPR and thresholds",
    _results.roc,
    order={
        "binary": "thresholds",
        "multiclass": "num_classes thresholds average",
        "multilabel": "num_labels thresholds",
        "any": "thresholds num_classes num_labels",
        "any function": "thresholds num_classes num_labels average",
    },
    averages=(None, "macro", "micro"),
)
PRECISION_RECALL_CURVE = replace(
    ROC,
    function="precision_recall_curve",
    module="precision_recall_curve",
    summary="The precision-recall curve: precision, recall and thresholds",
    answer=_results.precision_recall,
)
EER = Family(
    "eer",
    "eer",
    "The equal error rate",
    _results.equal_error_rate,
    order={**ROC.order, "any": ROC.order["any function"]},
    averages=ROC.averages,
    higher_is_better=False,
)


def _operating_point(
    best: str, fixed: str, choose: Callable[..., tuple[float, float]]
) -> Family[tuple[Tensor, Tensor]]:
    floor, is_on_roc = f"min_{fixed}", "specificity" in (best, fixed)
    return Family(
        f"{best}_at_{fixed}" if is_on_roc else f"{best}_at_fixed_{fixed}",
        f"{best}_{fixed}" if is_on_roc else f"{best}_fixed_{fixed}",
        f"The highest {best} with a {fixed} of at least ``{floor}``, and its threshold",
        partial(_results.operating_point, choose, needs_negatives=is_on_roc),
        order={
            "binary": f"{floor} thresholds",
            "multiclass": f"num_classes {floor} thresholds",
            "multilabel": f"num_labels {floor} thresholds",
            "any": f"{floor} thresholds num_classes num_labels",
        },
        parameter=floor,
        read=partial(read_rate, floor),
    )


RECALL_AT_PRECISION = _operating_point("recall", "precision", _columns.recall_at_precision)
PRECISION_AT_RECALL = _operating_point("precision", "recall", _columns.precision_at_recall)
SPECIFICITY_AT_SENSITIVITY = _operating_point(
    "specificity", "sensitivity", _columns.specificity_at_sensitivity
)
SENSITIVITY_AT_SPECIFICITY = _operating_point(
    "sensitivity", "specificity", _columns.sensitivity_at_specificity
)


def alias_modules(name: str) -> None:
    """torchmetrics has a submodule for each family. Let each of those imports find this module."""
    for family in globals().values():
        if isinstance(family, Family):
            sys.modules[f"{name}.{family.module}"] = sys.modules[name]
