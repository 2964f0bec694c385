"""torchmetrics' arguments: their order, their checks, and the store that they call for."""

from __future__ import annotations

from inspect import Parameter, Signature
from typing import Any

import torch
from torch import Tensor

from gpuauc._inputs.batch import Task
from gpuauc._inputs.options import check_choice
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.roc_auc import ROC_AUC
from gpuauc._streams.accumulator import Accumulator
from gpuauc.torchmetrics._binned import BinnedStore, read_thresholds
from gpuauc.torchmetrics._exact import ExactStore
from gpuauc.torchmetrics._families import AUROC, Family

TASKS: tuple[Task, ...] = "binary", "multiclass", "multilabel"
COUNTS = {"multiclass": "num_classes", "multilabel": "num_labels"}


def signature(
    family: Family[Any], order: str, first: tuple[str, ...], last: Parameter, **changes: Any
) -> Signature:
    """``first``, then the arguments in ``family.order[order]``, then the rest by keyword only."""
    defaults = {
        "num_classes": None,
        "num_labels": None,
        "average": family.averages[0],
        "thresholds": None,
        "ignore_index": None,
        "validate_args": True,
        "normalization": "sigmoid",
        "softmax": None,
        "undefined": None,
        "max_bytes": None,
        **({family.parameter: family.default} if family.parameter else {}),
        **changes,
    }
    defaults.pop(COUNTS.get(order, ""), None)  # which is then required
    positional = [*first, *family.order[order].split(), "ignore_index", "validate_args"]
    parameters = [
        Parameter(
            name, Parameter.POSITIONAL_OR_KEYWORD, default=defaults.pop(name, Parameter.empty)
        )
        for name in positional
    ]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()
    ]
    return Signature([*parameters, last])


def by_name(signature: Signature, *args: Any, **kwargs: Any) -> dict[str, Any]:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def read_task(task: Any) -> Task:
    name: Any = str(getattr(task, "value", task)).lower().replace("-", "")  # or torchmetrics' enum
    if name not in TASKS:
        choices = ", ".join(map(repr, TASKS))
        raise ValueError(f"Invalid task {task!r}: task must be one of {choices}.")
    return name  # type: ignore[no-any-return]


def read_average(family: Family[Any], task: Task, average: Any) -> str | None:
    """None where torchmetrics takes an ``average`` with its ``task``, and then does not use it."""
    name = getattr(average, "value", average)
    average = None if name in ("none", "None") else name  # torchmetrics' enum has the second
    check_choice("average", average, family.averages)
    return average if "average" in family.order[task] else None


def new_store(
    family: Family[Any], task: Task, given: dict[str, Any], device: str = "auto"
) -> ExactStore | BinnedStore:
    """Check all the arguments. Those of other tasks are ignored, as in torchmetrics."""
    counts = {name: given[name] for each, name in COUNTS.items() if each == task}
    if None in counts.values():
        raise ValueError(f"task={task!r} needs {COUNTS[task]}=.")
    if family.parameter:
        family.read(given[family.parameter])
    check_choice("undefined", given["undefined"], (None, "keep", "skip"))
    check_choice("normalization", given["normalization"], ("sigmoid", None))
    thresholds, softmax = read_thresholds(given["thresholds"]), given["softmax"]
    average = read_average(family, task, given["average"])
    if family is AUROC:
        Question(ROC_AUC, average).check(task)
    if thresholds is not None and average == "samples":
        raise ValueError('average="samples" needs whole rows. Leave thresholds= out.')
    if thresholds is not None and given["max_bytes"] is not None:
        raise ValueError("thresholds= already fixes the memory. Leave it or max_bytes= out.")
    if thresholds is not None and softmax and task == "binary":
        raise ValueError("With thresholds=, pass one score for each target, and no softmax=.")
    template = Accumulator(
        **counts,
        ignore_index=given["ignore_index"],
        softmax=False if given["normalization"] is None else softmax,
        max_bytes=given["max_bytes"],
        device=device,
        class_axis=None if task == "binary" else 1,
    )
    return ExactStore(template) if thresholds is None else BinnedStore(template, thresholds)


def weights_for(task: Task, target: Tensor, given: Any) -> Tensor:
    """One weight for each item on axis 0 stretches over the later axes."""
    weights = given if isinstance(given, Tensor) else torch.tensor(given, dtype=torch.float64)
    n_axes = target.ndim - (task == "multilabel")
    if weights.ndim == 1 < n_axes and len(weights) == len(target):
        return weights.reshape(-1, *[1] * (n_axes - 1))
    return weights
