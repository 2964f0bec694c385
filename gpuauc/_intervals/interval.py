"""How sure a metric is, and whether one model beats another."""

from __future__ import annotations

from typing import Any, Literal

from gpuauc._inputs.batch import read_batch, read_other_model
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import entry_point, without_moving
from gpuauc._inputs.options import (
    check_choice,
    read_label_options,
)
from gpuauc._inputs.shapes import align
from gpuauc._intervals.inference import (
    ALTERNATIVES,
    Comparison,
    Interval,
    comparison_of,
    interval_of,
    make_plan,
)
from gpuauc._intervals.sample import read_sample
from gpuauc._ranking.tally import rank_some


@entry_point
def confidence_interval(
    y_true: Any,
    y_score: Any,
    *,
    metric: Literal["roc_auc", "average_precision", "tpr_at_fpr"] = "roc_auc",
    max_fpr: float | None = None,
    method: Literal["auto", "delong", "bootstrap"] = "auto",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    sample_weight: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Interval:
    """A metric of binary input, with its confidence interval.

    Parameters
    ----------
    y_true, y_score : arrays of one shape
        Binary labels and their scores. All cells are pooled.
    metric : {"roc_auc", "average_precision", "tpr_at_fpr"}
    max_fpr : float, optional
        For ``"tpr_at_fpr"``, the limit on the FPR. For ``"roc_auc"``, the end of a standardised
        partial area.
    method : {"auto", "delong", "bootstrap"}
        DeLong's normal interval, for the full ROC AUC only, or a percentile bootstrap that keeps
        the size of each class. ``"auto"`` takes DeLong's where it applies.
    confidence_level : float in (0, 1)
    clusters : array, optional
        Integers or strings that mark rows which belong together, such as the tokens of a document;
        they broadcast to the shape of ``y_true``. DeLong's method then uses Obuchowski's variance,
        and the bootstrap draws whole clusters.
    n_resamples : int
        From 2 to 1,000,000.
    rng : int or numpy.random.Generator, optional
        One seed gives one result on one kind of device.
    progress : bool
        Show the bootstrap's progress, through tqdm.
    sample_weight : array, optional
        Sampling weights: scaling them does not narrow the interval.
    pos_label, mask, ignore_index, device
        As for `evaluate`.

    Returns
    -------
    Interval

    Examples
    --------
    >>> from gpuauc import confidence_interval
    >>> interval = confidence_interval([0, 0, 1, 0, 1, 1] * 10, [1, 2, 3, 4, 5, 6] * 10)
    >>> print(f"{interval.estimate:.3f} ({interval.low:.3f} to {interval.high:.3f})")
    0.889 (0.808 to 0.970)
    """
    keywords = metric, max_fpr, method, confidence_level, n_resamples, rng, progress
    plan = make_plan(*keywords, is_weighted=sample_weight is not None)
    options = read_label_options(pos_label, ignore_index)
    # A GPU draws other resamples than a CPU does.
    place = device if rng is None else without_moving(device, y_true, y_score)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, place)
    with batch.backend:
        if sample_weight is None and clusters is None:
            align(batch, "binary")
            return interval_of(plan, compute_checked(batch, rank_some))
        return interval_of(plan, read_sample(batch, None, clusters))


@entry_point
def compare(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    metric: Literal["roc_auc", "average_precision", "tpr_at_fpr"] = "roc_auc",
    max_fpr: float | None = None,
    method: Literal["auto", "delong", "bootstrap"] = "auto",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    sample_weight: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Comparison:
    """Test whether two models differ on the same rows.

    Parameters
    ----------
    y_true, score_a, score_b : arrays of one shape
        Binary labels and each model's scores, which may differ in scale and dtype.
    alternative : {"two-sided", "greater", "less"}
        ``"greater"`` asks whether a is better than b.
    metric, max_fpr, method, confidence_level, clusters, n_resamples, rng, progress
        As for `confidence_interval`.
    sample_weight, pos_label, mask, ignore_index, device
        As for `confidence_interval`. A row that is masked for one model is dropped for both.

    Returns
    -------
    Comparison
        Of a minus b. Identical rankings give a difference of 0 and a p-value of 1.

    Examples
    --------
    >>> from gpuauc import compare
    >>> y = [0, 0, 1, 0, 1, 1] * 10
    >>> result = compare(y, [1, 2, 3, 4, 5, 6] * 10, [1, 4, 3, 5, 2, 6] * 10)
    >>> print(f"{result.difference:+.3f}, p = {result.pvalue:.1g}")
    +0.333, p = 3e-06
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    keywords = metric, max_fpr, method, confidence_level, n_resamples, rng, progress
    plan = make_plan(*keywords, is_weighted=sample_weight is not None)
    options = read_label_options(pos_label, ignore_index)
    # A GPU draws other resamples than a CPU does.
    place = device if rng is None else without_moving(device, y_true, score_a)
    batch = read_batch(y_true, score_a, options, sample_weight, mask, place, score_name="score_a")
    with batch.backend:
        other = read_other_model(batch, "score_b", score_b)
        return comparison_of(plan, read_sample(batch, other, clusters), alternative)
