"""``AUROC`` and ``AveragePrecision`` for code that is written against torchmetrics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor
from torchmetrics import Metric

from gpuauc import distributed
from gpuauc._inputs.options import (
    check_choice,
)
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import Question, Undefined
from gpuauc._metrics.metric import Metric as Formula
from gpuauc._metrics.roc_auc import (
    ROC_AUC,
    roc_auc_up_to,
)
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.accumulator import Accumulator
from gpuauc._torch import untraced
from gpuauc._warnings import warn

__all__ = [
    "AUROC",
    "AveragePrecision",
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
]

Task = Literal["binary", "multiclass", "multilabel"]
Average = Literal["macro", "weighted", "micro", "samples", "none"] | None

_LAST = "ignore_index", "validate_args"
# torchmetrics would apply a softmax to logits, so ranking them as given must be asked for.
_AVERAGE_PRECISION = replace(AVERAGE_PRECISION, wants_probabilities=True)


class _Area(Metric):
    """The rows are in ``accumulator``, not in torchmetrics' states, which DDP would all copy."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound, plot_upper_bound = 0.0, 1.0

    task: Task
    _formula: Formula
    _positional: tuple[str, ...]  # torchmetrics' order, which differs from class to class

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._configure(**_by_name(self._positional, args), **kwargs)

    def _configure(
        self,
        *,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: Average = "macro",
        max_fpr: float | None = None,
        thresholds: None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        softmax: bool | None = None,
        undefined: Undefined = "keep",
        max_bytes: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if thresholds is not None:
            raise ValueError(
                "thresholds= bins the scores, which gpuauc does not need. Leave it out for the "
                "exact result, or pass max_bytes= for fixed memory."
            )
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn= gathers all rows, which gpuauc avoids. Leave it out.")
        if max_fpr is not None and not self._formula.counts_pairs:
            raise ValueError("max_fpr= is for AUROC. Leave it out.")
        num_classes = num_classes if self.task == "multiclass" else None
        num_labels = num_labels if self.task == "multilabel" else None
        if self.task != "binary" and num_classes is None and num_labels is None:
            name = "num_classes" if self.task == "multiclass" else "num_labels"
            raise ValueError(f"task={self.task!r} needs {name}=.")
        device = "cpu" if self.compute_on_cpu else "auto"
        self.accumulator = Accumulator(
            num_classes, num_labels, None, ignore_index, softmax, max_bytes, device
        )
        average = None if average == "none" else average
        self._question: dict[str, Any] = {
            "average": average,
            "undefined": undefined,
            "max_fpr": max_fpr,
        }
        self._ask().check(self.task)

    def _ask(self) -> Question:
        average, undefined, max_fpr = self._question.values()
        metric = self._formula if max_fpr is None else roc_auc_up_to(max_fpr)
        return Question(metric, average, undefined)

    def update(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> None:
        """Copy a batch in. ``sample_weight`` has one value for each row, or for each target."""
        self._add(self.accumulator, preds, target, sample_weight)

    @untraced
    def forward(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        """Update, and return this batch's own value."""
        batch = self.accumulator._empty_twin()
        self._add(batch, preds, target, sample_weight)
        value = self._value(batch, over_ranks=self.dist_sync_on_step)
        self.update(preds, target, sample_weight)
        self._forward_cache = value  # type: ignore[assignment]
        return value

    @untraced
    def compute(self) -> Tensor:
        """The value for all rows since `reset`, and under DDP for those of all ranks."""
        try:
            return self._value(self.accumulator, over_ranks=self._is_synced)
        except BaseException:
            self.unsync(self._is_synced)  # or the next call would only say "already synced"
            raise

    def reset(self) -> None:
        super().reset()
        self.accumulator.reset()

    def merge_state(self, incoming_state: Any) -> None:
        """Add the rows of another metric of this kind."""
        if not isinstance(incoming_state, _Area):
            raise TypeError(f"Only a gpuauc metric can be merged, not {type(incoming_state)}.")
        self.accumulator.merge(incoming_state.accumulator)
        self._computed = None
        self._update_count += incoming_state.update_count

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several results, as torchmetrics does."""
        return self._plot(val, ax)

    def _apply(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """``.to()`` frees the old device. The rows follow the next batch that is on a GPU."""
        before, result = self.device, super()._apply(fn, *args, **kwargs)
        if self.device != before:
            moved = self.accumulator._empty_twin()
            moved._stream.absorb(self.accumulator._stream.state())
            self.accumulator = moved
        return result

    def _add(
        self, rows: Accumulator, preds: Tensor, target: Tensor, weights: Tensor | None
    ) -> None:
        """torchmetrics puts classes and labels on axis 1, and pools any later axes."""
        if weights is not None and not isinstance(weights, Tensor):
            weights = torch.as_tensor(weights, dtype=torch.float64)
        if weights is not None and weights.ndim == 1 < target.ndim and len(weights) == len(target):
            shape = target[:, 0].shape if self.task == "multilabel" else target.shape
            weights = weights.reshape(-1, *[1] * (len(shape) - 1)).expand(shape)
        if self.task != "binary" and preds.ndim > 2:
            row_shape = preds.shape[:1] + preds.shape[2:]
            if target.shape != (wanted := preds.shape if self.task == "multilabel" else row_shape):
                raise ValueError(
                    f"preds has shape {tuple(preds.shape)}, with its columns on axis 1, so target "
                    f"must have shape {tuple(wanted)}, not {tuple(target.shape)}."
                )
            if weights is not None and weights.shape == row_shape:
                weights = weights.flatten()
            preds, target = (
                tensor.movedim(1, -1).flatten(0, -2)
                if tensor.ndim == preds.ndim
                else tensor.flatten()
                for tensor in (preds, target)
            )
        rows.update(target, preds, sample_weight=weights)

    def _value(self, rows: Accumulator, *, over_ranks: bool) -> Tensor:
        try:
            if over_ranks:
                value = distributed._answer(rows, self.process_group, self._ask)
            else:
                value = rows._answer(self._ask())
        except NoRowsError:
            return self._nan("has no rows, or only ignored ones, so it is NaN.")
        return self._as_tensor(value)

    def _nan(self, reason: str) -> Tensor:
        warn(f"{type(self).__name__} {reason}")
        width = self._question["average"] is None and self.accumulator._stream.options.n_columns
        return self._as_tensor([math.nan] * width if width else math.nan)

    def _as_tensor(self, value: Any) -> Tensor:
        dtype = torch.promote_types(self.dtype, torch.float32)
        return torch.as_tensor(value, dtype=dtype, device=self.device)


# A MetricCollection logs a metric under the name of its class, so these are torchmetrics' names.


class BinaryAUROC(_Area):
    """What ``AUROC(task="binary")`` makes."""

    task, _formula = "binary", ROC_AUC
    _positional = "max_fpr", "thresholds", *_LAST


class MulticlassAUROC(_Area):
    """What ``AUROC(task="multiclass")`` makes."""

    task, _formula = "multiclass", ROC_AUC
    _positional = "num_classes", "average", "thresholds", *_LAST


class MultilabelAUROC(_Area):
    """What ``AUROC(task="multilabel")`` makes."""

    task, _formula = "multilabel", ROC_AUC
    _positional = "num_labels", "average", "thresholds", *_LAST


class BinaryAveragePrecision(_Area):
    """What ``AveragePrecision(task="binary")`` makes."""

    task, _formula = "binary", _AVERAGE_PRECISION
    _positional = "thresholds", *_LAST


class MulticlassAveragePrecision(_Area):
    """What ``AveragePrecision(task="multiclass")`` makes."""

    task, _formula = "multiclass", _AVERAGE_PRECISION
    _positional = "num_classes", "average", "thresholds", *_LAST


class MultilabelAveragePrecision(_Area):
    """What ``AveragePrecision(task="multilabel")`` makes."""

    task, _formula = "multilabel", _AVERAGE_PRECISION
    _positional = "num_labels", "average", "thresholds", *_LAST


def _by_name(names: tuple[str, ...], args: tuple[Any, ...]) -> dict[str, Any]:
    if len(args) > len(names):
        raise TypeError(f"Only {', '.join(names)} may be positional. Name the other arguments.")
    return dict(zip(names, args, strict=False))


def _for_task(task: Task, *classes: type[_Area]) -> type[_Area]:
    by_task = {each.task: each for each in classes}
    name: Any = str(getattr(task, "value", task)).lower()  # torchmetrics takes its enum, any case
    check_choice("task", name, tuple(by_task))
    return by_task[name]


class AUROC(Metric):
    """Exact ROC AUC, with the arguments of ``torchmetrics.AUROC``. No score is ever transformed.

    Parameters
    ----------
    task : {"binary", "multiclass", "multilabel"}
    thresholds : None
        Binning is refused; see ``max_bytes``.
    num_classes, num_labels, average, max_fpr, ignore_index
        As in torchmetrics.
    validate_args : bool
        Has no effect: input is always checked.
    softmax : bool, optional
        For ``"multiclass"``. True ranks logits by their softmax, False ranks the columns as given,
        and None wants probabilities.
    undefined : {"keep", "skip"}
        A class without positives or negatives is NaN. ``"skip"`` averages over the others.
    max_bytes : int, optional
        As for `gpuauc.Accumulator`.

    Examples
    --------
    >>> import torch
    >>> from gpuauc.torchmetrics import AUROC
    >>> metric = AUROC(task="binary")
    >>> metric.update(torch.tensor([20.0, 40.0, 30.0, 50.0]), torch.tensor([0, 0, 1, 1]))
    >>> metric.compute()
    tensor(0.7500)
    """

    def __new__(cls, task: Task, *args: Any, **kwargs: Any) -> Any:
        names = "thresholds", "num_classes", "num_labels", "average", "max_fpr", *_LAST
        classes = BinaryAUROC, MulticlassAUROC, MultilabelAUROC
        return _for_task(task, *classes)(**_by_name(names, args), **kwargs)


class AveragePrecision(Metric):
    """Exact average precision, with the arguments of ``torchmetrics.AveragePrecision``.

    See `AUROC` for the parameters.
    """

    def __new__(cls, task: Task, *args: Any, **kwargs: Any) -> Any:
        names = "thresholds", "num_classes", "num_labels", "average", *_LAST
        classes = BinaryAveragePrecision, MulticlassAveragePrecision, MultilabelAveragePrecision
        return _for_task(task, *classes)(**_by_name(names, args), **kwargs)
