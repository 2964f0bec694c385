"""scikit-learn's curve functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import read_label_options
from gpuauc._inputs.shapes import align
from gpuauc._metrics import curve_points
from gpuauc._ranking.tally import rank_some


@entry_point
def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> tuple[Any, ...]:
    """The ROC curve of binary input.

    Parameters
    ----------
    y_true, y_score : arrays
        Binary labels, and one score for each or a column for each class.
    pos_label : optional
        The positive class; every other label is then negative. By default 1, for labels in
        {0, 1} or {-1, 1}.
    drop_intermediate : bool
        Leave out points that do not change the drawn curve.
    sample_weight, softmax, class_axis, mask, ignore_index, device
        As for `roc_auc_score`.

    Returns
    -------
    fpr, tpr, thresholds : arrays
        The rates of the rule ``score >= threshold``, from a threshold of infinity down. For GPU
        input they are of its library, on its device.

    Examples
    --------
    >>> from gpuauc import roc_curve
    >>> fpr, tpr, thresholds = roc_curve([0, 1, 0, 1], [1, 2, 3, 4])
    >>> tpr
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return _curve(batch, curve_points.roc, drop_intermediate)


@entry_point
def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> tuple[Any, ...]:
    """The precision-recall curve of binary input. The parameters are those of `roc_curve`.

    Returns
    -------
    precision, recall, thresholds : arrays
        From the lowest threshold up. The last point, precision 1 at recall 0, has no threshold.

    Examples
    --------
    >>> from gpuauc import precision_recall_curve
    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 0, 1], [1, 2, 3, 4])
    >>> recall
    array([1. , 1. , 0.5, 0.5, 0. ])
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return _curve(batch, curve_points.precision_recall, drop_intermediate)


@entry_point
def det_curve(
    y_true: Any,
    y_score: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    *,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> tuple[Any, ...]:
    """The detection error tradeoff curve. The parameters are those of `roc_curve`.

    Returns
    -------
    fpr, fnr, thresholds : arrays
        From the highest threshold that misses no positive up to the lowest with no false alarm.

    Examples
    --------
    >>> from gpuauc import det_curve
    >>> fpr, fnr, thresholds = det_curve([0, 1, 0, 1], [1, 2, 3, 4])
    >>> fnr
    array([0. , 0.5, 0.5])
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return _curve(batch, curve_points.det, drop_intermediate, weigh=True)


@entry_point
def confusion_matrix_at_thresholds(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> tuple[Any, ...]:
    """The confusion matrix at each distinct score. The parameters are those of `roc_curve`.

    Returns
    -------
    tns, fps, fns, tps, thresholds : arrays
        Counts, or weights, for the rule ``score >= threshold``, from the highest score down.

    Examples
    --------
    >>> from gpuauc import confusion_matrix_at_thresholds
    >>> tns, fps, fns, tps, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [1, 1, 4])
    >>> tps, thresholds
    (array([1., 2.]), array([4, 1]))
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, device)
    return _curve(batch, curve_points.confusion_matrices, weigh=True)


def _curve(
    batch: Batch, trace: Callable[..., Sequence[Array]], *options: bool, weigh: bool = False
) -> tuple[Any, ...]:
    with batch.backend:
        align(batch, "binary", pool=False)
        rank = functools.partial(rank_some, keys=True, weigh=weigh)
        tally = compute_checked(batch, rank, against_rest=True)
        return tuple(map(batch.export, trace(tally, *options)))
