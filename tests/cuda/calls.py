"""A spread of public calls that reaches every kernel, and a comparison with the CPU's answers."""

import dataclasses
from collections.abc import Callable

import numpy as np

import gpuauc
from tests.arrays import assert_close, to_numpy


@dataclasses.dataclass
class Call:
    function: Callable
    arguments: dict
    is_exact: bool = False

    def on_cpu(self):
        return self.function(**self.arguments, device="cpu")

    def placed(self, put):
        """The arguments, with each array passed through ``put``."""
        return {
            name: put(value) if isinstance(value, np.ndarray) else value
            for name, value in self.arguments.items()
        }

    def check(self, result, expected):
        for got, wanted in zip(arrays_of(result), arrays_of(expected), strict=True):
            assert_close(got.astype(np.float64), wanted, 0 if self.is_exact else 1e-12)


def arrays_of(result):
    if isinstance(result, gpuauc.GroupedScores):
        result = result.groups, result.values, result.n_pos, result.n_neg
    return [to_numpy(part) for part in (result if isinstance(result, tuple) else [result])]


def binary(n, dtype=np.float32, seed=0):
    """Labels and signed scores, with both ties and distinct values."""
    rng = np.random.default_rng(seed)
    labels = rng.random(n) < 0.3
    scores = (rng.standard_normal(n) + labels) * 20
    scores[::3] = scores[::3].round()
    return labels, scores.astype(dtype)


def accumulated(y_true, y_score, sample_weight=None, device="auto"):
    accumulator = gpuauc.Accumulator(device=device)
    for batch in np.s_[:10], np.s_[10:500], np.s_[500:]:
        weights = None if sample_weight is None else sample_weight[batch]
        accumulator.update(y_true[batch], y_score[batch], sample_weight=weights)
    return accumulator.roc_auc()


def evaluated(y_true, y_score, device="auto"):
    evaluation = gpuauc.evaluate(y_true, y_score, device=device)
    return (
        evaluation.partial_roc_auc(tpr=(0.5, 0.9)),
        evaluation.tied_pair_fraction(),
        evaluation.at_fpr(0.1).threshold,
        evaluation.confidence_interval().standard_error,
    )


def compared(y_true, y_score, device="auto"):
    return gpuauc.compare(y_true, y_score, y_score.round(), device=device).standard_error


def bootstrapped(y_true, y_score, device="auto", **options):
    """Draws differ between devices, so this gives only what does not depend on them."""
    interval = gpuauc.confidence_interval(
        y_true, y_score, method="bootstrap", n_resamples=8, rng=0, device=device, **options
    )
    return interval.estimate, 0 < interval.standard_error < 0.2


def spread(n):
    """Calls of about ``n`` rows or cells each, by name."""
    rng = np.random.default_rng(1)
    labels, scores = binary(n)
    weights = rng.random(n) + 0.01
    groups = rng.integers(0, max(2, n // 50), n)
    matrix = rng.standard_normal((n // 8, 8)).astype(np.float32).round(2)
    classes = np.arange(len(matrix)) % 8

    def call(function, y_true=labels, y_score=scores, **options):
        is_exact = function is gpuauc.roc_auc_score and y_score.ndim == 1 and not options
        return Call(function, {"y_true": y_true, "y_score": y_score, **options}, is_exact)

    auc, precision = gpuauc.roc_auc_score, gpuauc.average_precision_score
    ovr = {"multi_class": "ovr", "average": None, "softmax": False}
    return {
        **{
            f"auc-{dtype}": call(auc, y_score=scores.astype(dtype))
            for dtype in ("float16", "float32", "float64", "int32", "int64")
        },
        "auc-int64-labels": call(auc, labels.astype(np.int64), abs(scores) / 200),
        "auc-masked": call(auc, mask=weights > 0.2),
        "auc-ignored": call(auc, np.where(weights > 0.2, labels, -100), ignore_index=-100),
        "auc-partial": call(auc, max_fpr=0.1),
        "auc-weights32": call(auc, sample_weight=weights.astype(np.float32)),
        "auc-weights64": call(auc, sample_weight=weights),
        "auc-float64-weights": call(auc, y_score=scores.astype(np.float64), sample_weight=weights),
        "precision": call(precision),
        "precision-float16": call(precision, y_score=scores.astype(np.float16)),
        "precision-float64": call(precision, y_score=scores.astype(np.float64)),
        "precision-weights": call(precision, sample_weight=weights.astype(np.float32)),
        "roc-curve": call(gpuauc.roc_curve, drop_intermediate=False),
        "roc-corners": call(gpuauc.roc_curve),
        "precision-curve": call(gpuauc.precision_recall_curve, sample_weight=weights),
        "evaluation": call(evaluated),
        "comparison": call(compared),
        "bootstrap": call(bootstrapped),
        "bootstrap-clusters": call(bootstrapped, clusters=groups),
        "accumulated": call(accumulated),
        "accumulated-weights": call(
            accumulated, y_score=scores.astype(np.float16), sample_weight=weights
        ),
        "accumulated-float16": call(accumulated, y_score=scores.astype(np.float16)),
        "grouped": call(gpuauc.grouped_roc_auc, groups=groups),
        "grouped-float64": call(
            gpuauc.grouped_average_precision,
            y_score=scores.astype(np.float64),
            groups=groups,
            sample_weight=weights,
        ),
        "one-vs-rest": call(auc, classes, matrix, **ovr),
        "one-vs-rest-float16": call(auc, classes, matrix.astype(np.float16), **ovr),
        "one-vs-rest-rates": call(auc, classes, np.full_like(matrix, 1 / 8), multi_class="ovr"),
        "one-vs-one": call(auc, classes, matrix, multi_class="ovo", softmax=False),
        "multilabel": call(precision, rng.random(matrix.shape) < 0.4, matrix, average=None),
    }


NAMES = list(spread(64))
