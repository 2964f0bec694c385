"""The classes that a row of the table becomes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torchmetrics.utilities.plot import plot_curve

from gpuauc._inputs.batch import Task
from gpuauc._metrics.trapezoid import auc
from gpuauc.torchmetrics import _arguments, _families
from gpuauc.torchmetrics._errors import reword
from gpuauc.torchmetrics._families import Family
from gpuauc.torchmetrics._job import Job
from gpuauc.torchmetrics._metric import Result, StoredMetric
from gpuauc.torchmetrics._results import Request

DOCSTRING = """{summary}, for {task} input. It takes the arguments of torchmetrics' ``{name}``.

Parameters
----------
thresholds : int, list or tensor, optional
    Probabilities at which to bin the scores, in fixed memory. Without them results are exact.
validate_args : bool
    Has no effect: input is always checked.
softmax : bool, optional
    For multi-class input. By default the scores are logits if any, in any batch or on any rank,
    lies outside [0, 1]. True says that they are, and False ranks the columns as given.
undefined : {{"keep", "skip"}}, optional
    By default an area's average leaves out a class without positives or negatives, and warns.
    "skip" does not warn, and "keep" makes the average NaN.
max_bytes : int, optional
    As for `gpuauc.Accumulator`.
"""
_METRIC_KEYWORDS = Parameter("kwargs", Parameter.VAR_KEYWORD)


class Classification(StoredMetric[Result]):
    """``class Name(Classification, family=..., task=...)`` makes one of torchmetrics' classes.

    Without a ``task`` it makes the class that takes one, and gives an instance of that task's.
    """

    _family: ClassVar[Family[Any]]
    _classes: ClassVar[dict[tuple[str, Task], type]] = {}
    task: ClassVar[Task]

    if TYPE_CHECKING:  # TorchScript cannot read these
        num_classes: int | None
        num_labels: int | None
        average: str | None
        thresholds: Tensor | None
        ignore_index: int | None
        undefined: str | None
        _warned_of: list[int]

    def __init_subclass__(cls, family: Family[Any] | None = None, task: Task | None = None) -> None:
        super().__init_subclass__()
        if family is None:  # a user's subclass
            return
        cls._family, cls.higher_is_better = family, family.higher_is_better
        cls.__doc__ = DOCSTRING.format(
            summary=family.summary, task=task or "any", name=cls.__name__
        )
        if task is None:
            cls.__new__ = staticmethod(_new_for_task(family))  # type: ignore[method-assign]
        else:
            cls.task, cls._classes[family.module, task] = task, cls
            cls.plot_legend_name = {"multiclass": "Class", "multilabel": "Label"}.get(task)
            cls.__init__ = _init(family, task)  # type: ignore[method-assign]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Each class has its own, with torchmetrics' signature. It passes keywords to this one."""
        super().__init__(*args, **kwargs)

    def _configure(self, given: dict[str, Any], device: str) -> None:
        store = _arguments.new_store(self._family, self.task, given, device)
        self._keep_rows_in(store)
        vars(self).update(given, thresholds=store.thresholds, _warned_of=[])

    def update(self, preds: Tensor, target: Tensor, *, sample_weight: Any = None) -> None:
        """Copy a batch in. ``sample_weight`` has one value for each row, or for each target."""
        if sample_weight is not None:
            sample_weight = _arguments.weights_for(self.task, target, sample_weight)
        try:
            self.rows[0]._store.update(preds, target, sample_weight)
        except Exception as error:
            reword(error)
            raise

    def _result(self, store: Any, job: Job, dtype: torch.dtype) -> Result:
        family, name = self._family, type(self).__name__
        average = _arguments.read_average(family, self.task, self.average)
        parameter = getattr(self, family.parameter) if family.parameter else None
        request = Request(name, store, job, average, self.undefined, parameter, dtype, self.device)
        result: Result = family.answer(request)
        # Each batch of ``forward`` may lack other classes, which is no news.
        is_news = self._should_unsync and self._warned_of != request.absent
        if request.absent and (is_news or not self._warned_of):
            request.warn_absent()
            self._warned_of = request.absent
        return result

    def __setstate__(self, state: dict[str, Any]) -> None:
        accumulator = state.pop("accumulator", None)
        keywords = state.pop("_question", {})
        super().__setstate__(state)
        if accumulator is not None:  # from gpuauc 0.1.0
            self._restore_release(accumulator, keywords)

    def _restore_release(self, accumulator: Any, keywords: dict[str, Any]) -> None:
        options = accumulator._stream.options._asdict() | keywords
        signature = _signature(self._family, self.task)
        known = {name: value for name, value in options.items() if name in signature.parameters}
        given = _arguments.by_name(signature, self=None, **known)
        del given["self"], given["kwargs"]
        self._configure(given, accumulator._stream.device)
        self.accumulator = accumulator


class Value(Classification[Tensor]):
    """A number, or one for each class."""


class Point(Classification[tuple[Tensor, Tensor]]):
    """A rate and its threshold."""

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several rates, without their thresholds."""
        return self._plot(self.compute()[0] if val is None else val, ax)


class Curve(Classification[tuple[Any, Any, Any]]):
    """Three tensors, or three lists with a tensor for each class."""

    def plot(  # type: ignore[override]
        self, curve: Any = None, score: Any = None, ax: Any = None, labels: Any = None
    ) -> Any:
        """Draw the curve. ``score=True`` puts the area under its lines in the legend."""
        x, y, thresholds = curve or self.compute()
        names = "False positive rate", "True positive rate"
        if self._family is _families.PRECISION_RECALL_CURVE:
            x, y, names = y, x, ("Recall", "Precision")
        if score is True:
            is_one = isinstance(x, Tensor) and x.ndim == 1
            score = torch.tensor(auc(x, y) if is_one else [*map(auc, x, y)])
        return plot_curve(
            (x, y, thresholds),
            None if score is False else score,
            ax,
            names,
            name=type(self).__name__,
            **({} if labels is None else {"labels": labels}),
        )


def _signature(family: Family[Any], task: Task) -> inspect.Signature:
    return _arguments.signature(family, task, ("self",), _METRIC_KEYWORDS)


def _init(family: Family[Any], task: Task) -> Callable[..., None]:
    signature = _signature(family, task)

    def __init__(self: Classification[Any], *args: Any, **kwargs: Any) -> None:
        given = _arguments.by_name(signature, self, *args, **kwargs)
        Classification.__init__(given.pop("self"), **given.pop("kwargs"))
        self._configure(given, "cpu" if self.compute_on_cpu else "auto")

    vars(__init__)["__signature__"] = signature
    return __init__


def _new_for_task(family: Family[Any]) -> Callable[..., Any]:
    signature = _arguments.signature(family, "any", ("cls", "task"), _METRIC_KEYWORDS)

    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        given = _arguments.by_name(signature, cls, *args, **kwargs)
        del given["cls"]
        chosen = cls._classes[family.module, _arguments.read_task(given.pop("task"))]
        if (cls.update, cls.compute) != (Classification.update, Classification.compute):
            raise TypeError(
                f"{cls.__name__} would give a plain {chosen.__name__}, without its own update "
                f"and compute. Subclass {chosen.__name__} itself."
            )
        return chosen(**given.pop("kwargs"), **given)

    vars(__new__)["__signature__"] = signature
    return __new__
