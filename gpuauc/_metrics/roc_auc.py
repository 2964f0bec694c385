"""ROC AUC, whole and over a range of rates."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.types import Standing
from gpuauc._inputs.batch import read_batch
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import check_max_fpr, read_label_options
from gpuauc._metrics.averaging import Average, Question, Undefined
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.scoring import score
from gpuauc._ranking.pair_counts import twice_negatives_below


def share_of_negatives_below(at: Standing) -> Array:
    """The height of ROC AUC. A negative that ties with the positive counts half."""
    return twice_negatives_below(at) / (2 * at.neg_total)


def roc_corners(has_pos: Array, has_neg: Array) -> Array:
    """The entries after which a ROC curve may turn: it runs straight through rows of one class."""
    is_corner = has_pos.copy()
    is_corner[:-1] = (has_pos[:-1] | has_pos[1:]) & (has_neg[:-1] | has_neg[1:])
    return is_corner


ROC_AUC = Metric(
    "ROC AUC",
    share_of_negatives_below,
    averages_samples=False,
    counts_pairs=True,
    distinct_entries=roc_corners,
)


@entry_point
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
    class_axis: int | None = None,
    undefined: Undefined = "keep",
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
        Scores of any real dtype, ranked in their own precision. A tie counts half. Binary labels
        may have a column for each class. With more axes, such as ``[batch, tokens, classes]``,
        the labels have all but the class axis.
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
        The class of each column, in order. By default the columns' names, if they are the classes,
        and otherwise the sorted classes of ``y_true``.
    pos_label : optional
        The positive class of binary input, unless the labels are in {0, 1} or {-1, 1}.
    softmax : bool, optional
        For a column per class. True ranks logits by their softmax, False ranks the columns as
        given, and None wants probabilities.
    class_axis : int, optional
        The axis of ``y_score`` that holds the classes, where more than one would fit.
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
    question = Question(roc_auc_up_to(max_fpr), average, undefined, multi_class)
    options = read_label_options(pos_label, ignore_index, softmax, class_axis, labels)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return score(question, batch, per_class=multi_class != "raise")


def roc_auc_up_to(max_fpr: float | None) -> Metric:
    """scikit-learn's ``max_fpr`` as a metric."""
    check_max_fpr(max_fpr)
    return ROC_AUC if max_fpr is None or max_fpr == 1 else partial_roc_auc("fpr", 0.0, max_fpr)


def partial_roc_auc(axis: str, low: float, high: float, *, standardize: bool = True) -> Metric:
    """The area over a range of ``axis``, "fpr" or "tpr". McClish's scale puts chance at 1/2."""
    height, finish = _PARTIAL[axis]
    return replace(
        ROC_AUC,
        name="Partial ROC AUC",
        height=height,
        parameters=(float(low), float(high)),
        finish=functools.partial(finish, standardize=standardize),
        counts_pairs=False,
    )


def _share_of_fpr_range(at: Standing, low: float, high: float) -> Array:
    """How much of the range lies to the right of the positive, on the ROC curve.

    A tie spreads its positives evenly over the FPRs from ``start`` to ``stop``.
    """
    start, stop = at.fp_above / at.neg_total, at.fp / at.neg_total
    first, last = _clip(start, low, high), _clip(stop, low, high)
    share = (high - (first + last) / 2) / (high - low)
    before_range = np.minimum(stop, low) - np.minimum(start, low)
    spread = (before_range + (last - first) * share) / (stop - start)
    return np.where(stop > start, np.minimum(spread, 1), share + 0 * start)  # NaN if no negatives


def _area_over_fpr(share: Array, low: float, high: float, *, standardize: bool) -> Array:
    return 1 - (1 - share) / ((1 - low) + (1 - high)) if standardize else share * (high - low)


def _fpr_in_tpr_range(at: Standing, low: float, high: float) -> Array:
    """The part of the positive's tie that is in the range, times the FPR at that part's middle."""
    start, stop = at.tp_above / at.pos_total, at.tp / at.pos_total
    rise = np.maximum(stop - start, 2.0**-1022)  # a very light tie may not move the TPR
    first, last = (_clip((bound - start) / rise, 0, 1) for bound in (low, high))
    left, right = at.fp_above / at.neg_total, at.fp / at.neg_total
    return (last - first) * (left + (right - left) * (first + last) / 2)


def _area_over_tpr(area_missed: Array, low: float, high: float, *, standardize: bool) -> Array:
    missed = np.minimum(area_missed / (high - low), 1.0)
    return 1 - missed / (low + high) if standardize else (1 - missed) * (high - low)


def _clip(value: Array, low: float, high: float) -> Array:
    return np.minimum(np.maximum(value, low), high)


_PARTIAL = {
    "fpr": (_share_of_fpr_range, _area_over_fpr),
    "tpr": (_fpr_in_tpr_range, _area_over_tpr),
}
