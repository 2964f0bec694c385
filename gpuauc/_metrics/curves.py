"""scikit-learn's curve functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gpuauc._backends.keys import Array
from gpuauc._backends.select import select_backend
from gpuauc._backends.types import Tally
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.labels import LabelRule, binary_tally
from gpuauc._inputs.libraries import origin_of
from gpuauc._inputs.options import check_choice
from gpuauc._metrics import curve_points as curves
from gpuauc._metrics.trapezoid import read_points
from gpuauc._torch import untraced
from gpuauc._warnings import warn


@untraced
def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> tuple[Any, ...]:
    """The ROC curve of binary input.

    Parameters
    ----------
    y_true, y_score : arrays of shape (n,)
    pos_label : optional
        The positive class; every other label is then negative. By default 1, for labels in
        {0, 1} or {-1, 1}.
    drop_intermediate : bool
        Leave out points that do not change the drawn curve.
    sample_weight, mask, ignore_index, device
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
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)
    return _curve(batch, pos_label, lambda tally: roc_of(tally, drop_intermediate))


@untraced
def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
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
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)
    return _curve(batch, pos_label, lambda tally: precision_recall_of(tally, drop_intermediate))


@untraced
def det_curve(
    y_true: Any,
    y_score: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    *,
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
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)
    return _curve(batch, pos_label, lambda tally: det_of(tally, drop_intermediate))


@untraced
def confusion_matrix_at_thresholds(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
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
    batch = read_batch(y_true, y_score, sample_weight, mask, ignore_index, device)
    return _curve(batch, pos_label, curves.confusion_matrices)


@untraced
def auc(x: Any, y: Any, *, device: str = "auto") -> float:
    """The area under any curve, by the trapezoidal rule.

    For a precision-recall curve that rule is too optimistic: use `average_precision_score`.

    Parameters
    ----------
    x, y : arrays of shape (n,)
        At least two points, with ``x`` increasing or decreasing.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        ``"auto"`` computes where ``x`` lies.

    Examples
    --------
    >>> from gpuauc import auc
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    backend = select_backend(device, origin_of(x))
    with backend:
        area = curves.trapezoid(backend, *read_points(backend, x, y))
    if area is None:
        raise ValueError("x is neither increasing nor decreasing. Sort the points by x.")
    return area


def roc_of(tally: Tally, drop_intermediate: bool) -> curves.Curve:
    check_choice("drop_intermediate", drop_intermediate, (True, False))
    pos, neg = curves.totals(tally)
    if not (pos and neg):
        absent, rate = ("negative", "false") if pos else ("positive", "true")
        warn(f"No {absent} samples in y_true, so the {rate} positive rate is NaN.")
    return curves.roc(tally, drop_intermediate=drop_intermediate)


def precision_recall_of(tally: Tally, drop_intermediate: bool) -> curves.Curve:
    check_choice("drop_intermediate", drop_intermediate, (True, False))
    if not curves.totals(tally)[0]:
        warn("No positive class found in y_true, recall is set to one for all thresholds.")
    return curves.precision_recall(tally, drop_intermediate=drop_intermediate)


def det_of(tally: Tally, drop_intermediate: bool) -> curves.Curve:
    check_choice("drop_intermediate", drop_intermediate, (True, False))
    if not all(curves.totals(tally)):
        raise ValueError(
            "Only one class is present in y_true. A detection error tradeoff curve needs both."
        )
    return curves.det(tally, drop_intermediate=drop_intermediate)


def _curve(
    batch: Batch, pos_label: Any, trace: Callable[[Tally], Sequence[Array]]
) -> tuple[Any, ...]:
    with batch.backend:
        batch.flatten(pool=False)
        return tuple(
            map(batch.export, trace(binary_tally(batch, pos_label, LabelRule.AGAINST_REST)))
        )
