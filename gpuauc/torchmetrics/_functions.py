"""The functions that a row of the table becomes."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeAlias

import torch

from gpuauc._inputs.batch import Task
from gpuauc._torch import untraced
from gpuauc.torchmetrics import _arguments
from gpuauc.torchmetrics._classes import DOCSTRING
from gpuauc.torchmetrics._errors import reword
from gpuauc.torchmetrics._families import Family, Result
from gpuauc.torchmetrics._job import ALONE
from gpuauc.torchmetrics._results import Request

_WEIGHTS = Parameter("sample_weight", Parameter.KEYWORD_ONLY, default=None)


Function: TypeAlias = Callable[..., Result]


def functions(
    family: Family[Result],
) -> tuple[Function[Result], Function[Result], Function[Result], Function[Result]]:
    """The function that takes a ``task``, then the binary, multi-class and multilabel ones."""
    binary, multiclass, multilabel = (_function(family, task) for task in _arguments.TASKS)
    return _function(family, None), binary, multiclass, multilabel


def _function(family: Family[Result], own_task: Task | None) -> Function[Result]:
    if own_task:
        name, average = (
            f"{own_task}_{family.function}",
            family.function_average or family.averages[0],
        )
        signature = _arguments.signature(
            family, own_task, ("preds", "target"), _WEIGHTS, average=average
        )
    else:
        name, order = family.function, "any function" if "any function" in family.order else "any"
        signature = _arguments.signature(family, order, ("preds", "target", "task"), _WEIGHTS)

    def answer(*args: Any, **kwargs: Any) -> Result:
        given = _arguments.by_name(signature, *args, **kwargs)
        task = own_task or _arguments.read_task(given["task"])
        preds, target, weights = given["preds"], given["target"], given["sample_weight"]
        store = _arguments.new_store(family, task, given)
        if weights is not None:
            weights = _arguments.weights_for(task, target, weights)
        request = Request(
            name,
            store,
            ALONE,
            _arguments.read_average(family, task, given["average"]),
            given["undefined"],
            given.get(family.parameter or ""),
            torch.promote_types(torch.get_default_dtype(), torch.float32),
            preds.device,
        )
        try:
            store.update(preds, target, weights)
            result = family.answer(request)
        except Exception as error:
            reword(error)
            raise
        if request.absent:
            request.warn_absent()
        return result

    answer.__name__ = answer.__qualname__ = name
    answer.__module__ = "gpuauc.torchmetrics.functional.classification"
    answer.__doc__ = DOCSTRING.format(summary=family.summary, task=own_task or "any", name=name)
    vars(answer)["__signature__"] = signature
    return untraced(answer)
