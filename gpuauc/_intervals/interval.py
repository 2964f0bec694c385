"""How sure a metric is, and whether one model beats another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import check_choice, read_label_options
from gpuauc._intervals.models import Averaging, estimate_models, read_models
from gpuauc._intervals.plan import Method, MetricName, make_plan
from gpuauc._intervals.results import Comparison, Interval, ModelResult, comparison_of, interval_of
from gpuauc._intervals.spread import holm
from gpuauc._metrics.averaging import Undefined

Average: TypeAlias = Literal["auto", "macro", "weighted", "micro", "samples"]


@entry_point
def confidence_interval(
    y_true: Any,
    y_score: Any,
    *,
    metric: MetricName = "roc_auc",
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    method: Method = "auto",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    average: Average = "auto",
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Undefined = "keep",
    labels: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Interval:
    """A metric, with its confidence interval.

    Parameters
    ----------
    y_true, y_score : arrays
        Binary, multi-class or multilabel input, as for `roc_auc_score`.
    metric : {"roc_auc", "average_precision", "tpr_at_fpr", "fpr_at_tpr", "eer"}
    max_fpr : float, optional
        For ``"tpr_at_fpr"``, the limit on the FPR. For ``"roc_auc"``, the end of a standardised
        partial area.
    min_tpr : float, optional
        For ``"fpr_at_tpr"``, the TPR to reach.
    method : {"auto", "delong", "bootstrap"}
        ``"auto"`` keeps its coverage near a perfect score and with few positives or clusters, and
        draws no random numbers. The others are the textbook methods: DeLong's normal interval for
        the whole ROC AUC, and for binary input a percentile bootstrap that keeps each class's size.
    confidence_level : float in (0, 1)
    clusters : array, optional
        Integers or strings that mark rows which belong together, such as the tokens of a document.
    n_resamples : int
        For the bootstrap: from 2 to 1,000,000.
    rng : int or numpy.random.Generator, optional
        For the bootstrap. One seed gives one result on one kind of device.
    progress : bool
        Show the bootstrap's progress, through tqdm.
    average : {"auto", "macro", "weighted", "micro", "samples"}
        ``"auto"`` is ``"macro"`` for multi-class input. It pools labels and scores of one shape as
        binary rows, as of ``[batch, tokens]``: to read them as multilabel input, name an average.
    sample_weight : array, optional
        Sampling weights: scaling them does not narrow the interval.
    multi_class, undefined, labels, softmax, class_axis, pos_label, mask, ignore_index, device
        As for `roc_auc_score`.

    Returns
    -------
    Interval

    Examples
    --------
    >>> from gpuauc import confidence_interval
    >>> interval = confidence_interval([0, 0, 1, 0, 1, 1] * 10, [1, 2, 3, 4, 5, 6] * 10)
    >>> print(f"{interval.estimate:.3f} ({interval.low:.3f} to {interval.high:.3f})")
    0.889 (0.787 to 0.972)
    """
    keywords = metric, max_fpr, min_tpr, method, confidence_level, n_resamples, rng, progress
    plan = make_plan(*keywords, is_weighted=sample_weight is not None)
    options = read_label_options(pos_label, ignore_index, softmax, class_axis, labels)
    batches = read_models(plan, y_true, {"y_score": y_score}, options, sample_weight, mask, device)
    with batches[0].backend:
        averaging = Averaging(average, undefined, multi_class)
        return interval_of(plan, *estimate_models(plan, averaging, batches, clusters))


@entry_point
def compare(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    metric: MetricName = "roc_auc",
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    method: Method = "auto",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    average: Average = "auto",
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Undefined = "keep",
    labels: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Comparison:
    """Test whether two models differ on the same rows.

    The keywords not listed here are those of `confidence_interval`.

    Parameters
    ----------
    y_true, score_a, score_b : arrays
        The labels and each model's scores, which may differ in scale and dtype. A row that is
        masked for one model is dropped for both.
    alternative : {"two-sided", "greater", "less"}
        ``"greater"`` asks whether a's metric is greater than b's. For an error rate, that is worse.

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
    +0.333, p = 2e-05
    """
    check_choice("alternative", alternative, ("two-sided", "greater", "less"))
    keywords = metric, max_fpr, min_tpr, method, confidence_level, n_resamples, rng, progress
    plan = make_plan(*keywords, is_weighted=sample_weight is not None)
    options = read_label_options(pos_label, ignore_index, softmax, class_axis, labels)
    scores = {"score_a": score_a, "score_b": score_b}
    batches = read_models(plan, y_true, scores, options, sample_weight, mask, device)
    with (backend := batches[0].backend):
        a, b = estimate_models(plan, Averaging(average, undefined, multi_class), batches, clusters)
        return comparison_of(plan, backend, a, b, alternative)


@entry_point
def compare_models(
    y_true: Any,
    scores: Mapping[Any, Any],
    *,
    metric: MetricName = "roc_auc",
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    method: Method = "auto",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    progress: bool = False,
    average: Average = "auto",
    multi_class: Literal["ovr", "ovo"] = "ovr",
    undefined: Undefined = "keep",
    labels: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> list[ModelResult]:
    """Order models by a metric on the same rows, and test each against the best.

    The keywords are those of `confidence_interval`. The rows pick the best model, so any pair could
    have been tested: the p-values have Holm's correction over all pairs.

    Parameters
    ----------
    y_true : array
    scores : mapping
        From each model's name to its scores. A row that is masked for one model is dropped for all.

    Returns
    -------
    list of ModelResult
        Best first, which for an error rate is lowest first. Equal models keep their order.

    Examples
    --------
    >>> from gpuauc import compare_models
    >>> scores = {"early": [1, 4, 3, 5, 2, 6] * 10, "late": [1, 2, 3, 4, 5, 6] * 10}
    >>> for result in compare_models([0, 0, 1, 0, 1, 1] * 10, scores):
    ...     print(f"{result.name} {result.estimate:.3f}, p = {result.pvalue:.1g}")
    late 0.889, p = 1
    early 0.556, p = 2e-05
    """
    if not isinstance(scores, Mapping) or not scores:
        raise (ValueError if isinstance(scores, Mapping) else TypeError)(
            "scores must map the name of at least one model to its scores, as in "
            "{'a': score_a, 'b': score_b}. For the columns of a pandas DataFrame, pass dict(frame)."
        )
    keywords = metric, max_fpr, min_tpr, method, confidence_level, n_resamples, rng, progress
    plan = make_plan(*keywords, is_weighted=sample_weight is not None)
    options = read_label_options(pos_label, ignore_index, softmax, class_axis, labels)
    named = {f"scores[{name!r}]": array for name, array in scores.items()}
    batches = read_models(plan, y_true, named, options, sample_weight, mask, device)
    with (backend := batches[0].backend):
        estimates = estimate_models(
            plan, Averaging(average, undefined, multi_class), batches, clusters
        )
        sign = 1 if plan.influence.lower_is_better else -1
        order = np.argsort([sign * each.value for each in estimates], kind="stable").tolist()
        # The best model's pairs come first.
        pairs = list(itertools.combinations([estimates[index] for index in order], 2))
        tests = [comparison_of(plan, backend, worse, better) for better, worse in pairs]

    names, best = list(scores), estimates[order[0]].value
    pvalues = [
        math.nan if math.isnan(best) else 1.0,
        *holm([test.pvalue for test in tests]).tolist(),
    ]
    differences = [0 * best, *(test.difference for test in tests)]
    return [
        ModelResult(names[index], *interval_of(plan, estimates[index])[:3], difference, pvalue)
        for index, difference, pvalue in zip(order, differences, pvalues, strict=False)
    ]
