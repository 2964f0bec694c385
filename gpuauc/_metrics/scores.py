"""scikit-learn's two score functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.classes import with_classes
from gpuauc._inputs.errors import no_rows_error
from gpuauc._inputs.labels import LabelRule, with_roles, with_rows
from gpuauc._inputs.options import check_choice, check_max_fpr
from gpuauc._inputs.tasks import align_for_task
from gpuauc._metrics.averaging import (
    NO_POSITIVES_IN_SKLEARN,
    ONE_CLASS,
    Undefined,
    check_averaging,
    score_matrix,
    score_pairs,
)
from gpuauc._ranking import tally as areas
from gpuauc._ranking.columns import Matrix
from gpuauc._torch import untraced

Average = Literal["macro", "weighted", "micro", "samples"] | None


@untraced
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: Any = None,
    pos_label: Any = None,
    softmax: bool | None = None,
    undefined: Literal["keep", "skip"] = "keep",
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Any:
    """The exact area under the ROC curve: the chance that a positive outranks a negative.

    Parameters
    ----------
    y_true : array of shape (n,) or (n, n_labels)
        Binary or multi-class labels, or a multilabel indicator matrix.
    y_score : array of shape (n,), (n, n_classes) or (n, n_labels)
        Scores of any real dtype, ranked in their own precision. A tie counts half.
    average : {"macro", "weighted", "micro", "samples"} or None
        How to combine columns. None gives one value per column, or for ``"ovo"`` a symmetric
        class-by-class matrix.
    sample_weight : array of shape (n,), optional
        Finite and non-negative. Zero drops a row.
    max_fpr : float in (0, 1], optional
        Give McClish's standardised area up to this false positive rate.
    multi_class : {"raise", "ovr", "ovo"}
        Each class against the rest, or against each other class (Hand and Till).
    labels : array of shape (n_classes,), optional
        The sorted classes of the columns, if some are absent from ``y_true``.
    pos_label : optional
        The positive class of binary input. By default, the greater label.
    softmax : bool, optional
        For multi-class input. True ranks logits by their softmax, False ranks the columns as
        given, and None wants probabilities.
    undefined : {"keep", "skip"}
        ``"skip"`` averages over the columns that have both classes.
    mask : array, optional
        True or 1 keeps a row, or a cell of multilabel input.
    ignore_index : optional
        Drop the rows, or multilabel cells, with this label.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        ``"auto"`` computes GPU data where it lies, and moves large host data to a usable GPU.

    Returns
    -------
    float or array
        NaN, with an ``UndefinedMetricWarning``, where only one class is present.

    Examples
    --------
    >>> from gpuauc import roc_auc_score
    >>> roc_auc_score([0, 0, 1, 1, 1, 0, 1, 0], [0.1, 0.4, 0.35, 0.8, 0.7, 0.3, 0.9, 0.2])
    0.9375
    >>> logits = [[3, 4, 0], [2, 5, 0], [2, -5, 1]]
    >>> roc_auc_score([0, 1, 2], logits, multi_class="ovr", softmax=True, average=None)
    array([0.5, 1. , 1. ])
    """
    check_averaging(average, undefined)
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    check_max_fpr(max_fpr)
    metric = areas.roc_auc_up_to(max_fpr)
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)

    def score(matrix: Matrix) -> Any:
        if multi_class == "ovo" and matrix.classes is not None:
            return score_pairs(matrix, average, undefined)
        return score_matrix(matrix, metric, ONE_CLASS, average, undefined)

    with batch.backend:
        task = align_for_task(batch, labels, softmax, pos_label)
        if task == "binary":
            return _binary_score(batch, metric, ONE_CLASS, pos_label, LabelRule.GREATER)
        if task == "multilabel":
            return _multilabel_score(batch, score, pos_label)
        check_choice("multi_class", multi_class, ("ovr", "ovo"), " for multi-class input")
        check_averaging(average, undefined, multi_class)
        if multi_class == "ovo" and metric is not areas.roc_auc:
            raise ValueError(f'max_fpr={max_fpr} needs multi_class="ovr", or binary input.')
        result = with_classes(
            batch, score, labels, softmax=bool(softmax), sums_to_one=softmax is None
        )
        return _exported(batch, result)


@untraced
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
    labels: Any = None,
    softmax: bool | None = None,
    undefined: Literal["keep", "skip"] = "keep",
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Any:
    """Average precision: the mean, over the positives, of the precision at their scores.

    It is the step sum under the precision-recall curve, with no interpolation. The parameters are
    those of `roc_auc_score`, but ``pos_label`` is 1 by default, multi-class input is always one
    against the rest, and its rows need not sum to 1.

    Returns
    -------
    float or array
        With no positives, 0 and an ``UndefinedMetricWarning``, as in scikit-learn.

    Examples
    --------
    >>> from gpuauc import average_precision_score
    >>> round(average_precision_score([0, 1, 0, 1], [1, 2, 3, 4]), 4)
    0.8333
    """
    check_averaging(average, undefined)
    metric, fallback = areas.average_precision, NO_POSITIVES_IN_SKLEARN
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)

    def score(matrix: Matrix) -> Any:
        return score_matrix(matrix, metric, fallback, average, undefined)

    with batch.backend:
        task = align_for_task(batch, labels, softmax, pos_label)
        if task == "binary":
            return _binary_score(batch, metric, fallback, pos_label, LabelRule.STRICT)
        if task == "multilabel":
            return _multilabel_score(batch, score, pos_label)
        result = with_classes(batch, score, labels, softmax=bool(softmax), sums_to_one=False)
        return _exported(batch, result)


def _binary_score(
    batch: Batch, metric: areas.Metric, fallback: Undefined, pos_label: Any, rule: LabelRule
) -> float:
    area = with_rows(batch, lambda rows: areas.area_of_rows(rows, metric), pos_label, rule)
    if not (area.pos or area.neg):
        raise no_rows_error(batch)
    return fallback.settle(area.value)


def _multilabel_score(batch: Batch, score: Callable[[Matrix], Any], pos_label: Any) -> Any:
    def compute(roles: Any) -> Any:
        return score(Matrix(batch.backend, batch.format, batch.scores, None, roles, batch.weights))

    return _exported(batch, with_roles(batch, compute, pos_label, LabelRule.STRICT))


def _exported(batch: Batch, result: Any) -> Any:
    if result is None:
        raise no_rows_error(batch)
    return batch.export(result) if isinstance(result, np.ndarray) else result
