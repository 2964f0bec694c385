"""Every metric, and two that gpuauc has never heard of, is right by every route."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import gpuauc
from gpuauc._grouped import score_groups
from gpuauc._inputs.batch import read_batch
from gpuauc._inputs.options import LabelOptions
from gpuauc._intervals import bootstrap
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.equal_error_rate import EQUAL_ERROR_RATE
from gpuauc._metrics.fpr_at_tpr import fpr_at_tpr
from gpuauc._metrics.log_auc import log_auc
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.roc_auc import ROC_AUC, partial_roc_auc, roc_auc_up_to
from gpuauc._metrics.scoring import score
from gpuauc._metrics.tied_pair_fraction import TIED_PAIR_FRACTION
from gpuauc._metrics.tpr_at_fpr import tpr_at_fpr
from tests import oracle
from tests.arrays import assert_close, to_numpy
from tests.streams.conftest import jobs  # noqa: F401
from tests.streams.rows import binary, filled, multiclass, weights


def reciprocal_rank(at):
    return 1 / (at.tp + at.fp)


def every_field(at, scale):
    """No shortcut may change any of the six."""
    above = at.tp_above + 3 * at.fp_above
    return scale * (above + 5 * at.tp + 7 * at.fp) / (at.pos_total + 2 * at.neg_total)


def squared(mean, scale):
    return mean * mean


def mean_height(height):
    """The oracle of a metric that is given by its height."""

    def expected(labels, scores, weights=None):
        points = [(None, 0, 0), *oracle.counts_at_thresholds(labels, scores, weights)]
        _, pos, neg = points[-1]
        return sum(
            (tp - tp0) * height(tp0, Fraction(tp), fp0, Fraction(fp), pos, neg)
            for (_, tp0, fp0), (_, tp, fp) in itertools.pairwise(points)
        ) / Fraction(pos)

    return expected


def partial_over_tpr(labels, scores, weights=None):
    """From a TPR of 0.6 up, it is the area up to an FPR of 0.4 with the classes swapped."""
    return oracle.partial_roc_auc(1 - labels, -scores, weights, max_fpr=Fraction(2, 5))


def area_on_a_log_axis(*rows):
    """Trapezoids between the curve's points from an FPR of 0.07 to one of 0.63."""
    _, tp, fp = np.array([(0, 0, 0), *oracle.counts_at_thresholds(*rows)], float).T
    fpr, tpr = fp / fp[-1], tp / tp[-1]
    inside, ends = (fpr > 0.07) & (fpr < 0.63), np.interp([0.07, 0.63], fpr, tpr)
    x, y = np.log(np.r_[0.07, fpr[inside], 0.63]), np.r_[ends[0], tpr[inside], ends[1]]
    return np.trapezoid(y, x) / (x[-1] - x[0])


def squared_every_field(*rows):
    def height(tp0, tp, fp0, fp, pos, neg):
        return (tp0 + 3 * fp0 + 5 * tp + 7 * fp) / (pos + 2 * neg) / 4

    return mean_height(height)(*rows) ** 2


def evaluated(labels, scores, weights=None):
    """Its operating points come from a search of the curve, which uses no height."""
    return gpuauc.evaluate(labels, scores, sample_weight=weights, device="cpu")


METRICS = {
    "roc_auc": (ROC_AUC, oracle.roc_auc),
    "average_precision": (AVERAGE_PRECISION, oracle.average_precision),
    "max_fpr": (roc_auc_up_to(0.3), functools.partial(oracle.partial_roc_auc, max_fpr=0.3)),
    "tpr range": (partial_roc_auc("tpr", 0.6, 1), partial_over_tpr),
    "log_auc": (log_auc(0.07, 0.63), area_on_a_log_axis),
    "tied pairs": (TIED_PAIR_FRACTION, mean_height(lambda _, __, fp0, fp, ___, n: (fp - fp0) / n)),
    "fpr_at_tpr": (
        fpr_at_tpr(0.8, is_weighted=True),
        lambda *rows: evaluated(*rows).at_tpr(0.8).fpr,
    ),
    "eer": (EQUAL_ERROR_RATE, lambda *rows: evaluated(*rows).eer()[0]),
    "tpr_at_fpr": (
        tpr_at_fpr(0.31, is_weighted=True),
        mean_height(lambda _, __, ___, fp, ____, neg: fp / neg <= 0.31),
    ),
    "reciprocal rank": (
        Metric("Mean reciprocal rank", reciprocal_rank, needs_negatives=False),
        mean_height(lambda _, tp, __, fp, ___, ____: 1 / (tp + fp)),
    ),
    "every field": (Metric("Every field", every_field, (0.25,), squared), squared_every_field),
}
pytestmark = pytest.mark.parametrize("name", METRICS)
weighted_or_not = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])


def rows(weighted, size=90, dtype=np.float32):
    labels, scores = binary(size, dtype, distinct=60)
    return labels, scores, weights(size) if weighted else None


def expect(name, *rows):
    return float(METRICS[name][1](*rows))


def batch_of(labels, scores, weights, device, **options):
    return read_batch(labels, scores, LabelOptions(**options), weights, device=device)


@weighted_or_not
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.usefixtures("any_block_size")
def test_function(name, weighted, dtype, device):
    given = rows(weighted, dtype=dtype)
    assert_close(score(Question(METRICS[name][0]), batch_of(*given, device)), expect(name, *given))


@weighted_or_not
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.usefixtures("any_block_size")
def test_columns(name, weighted, task, device):
    (classes, scores), row_weights = multiclass(60, 3), weights(60) if weighted else None
    cells = np.eye(3, dtype=int)[classes]
    batch = batch_of(
        classes if task == "multiclass" else cells, scores, row_weights, device, softmax=False
    )
    expected = [expect(name, cells[:, c], scores[:, c], row_weights) for c in range(3)]
    assert_close(score(Question(METRICS[name][0], average=None), batch), expected)


@weighted_or_not
def test_groups(name, weighted, device):
    given = rows(weighted)
    result = score_groups(METRICS[name][0], batch_of(*given, device), np.arange(90) % 3)
    parts = [[x if x is None else x[group::3] for x in given] for group in range(3)]
    assert_close(result.values, [expect(name, *part) for part in parts])


@weighted_or_not
def test_stream(name, weighted, device):
    labels, scores, row_weights = given = rows(weighted)
    accumulator = filled(labels, scores, batch=20, sample_weight=row_weights, device=device)
    assert_close(accumulator._answer(Question(METRICS[name][0])), expect(name, *given))


def test_bounded_stream(name, device):
    """It is exact for the scores as they were merged."""
    labels, scores = binary(700)
    accumulator = filled(labels, scores, max_bytes=2048, device=device)
    assert not accumulator.is_exact
    lowest_of_each = to_numpy(accumulator.evaluate().precision_recall_curve()[2])
    merged = lowest_of_each.searchsorted(scores, "right")
    assert_close(accumulator._answer(Question(METRICS[name][0])), expect(name, labels, merged))


def on_a_rank(group, rank, name, given, device):
    from gpuauc import distributed

    labels, scores, row_weights = (x if x is None else x[rank::4] for x in given)
    accumulator = filled(labels, scores, sample_weight=row_weights, device=device)
    return distributed._answer(accumulator, group, lambda: Question(METRICS[name][0]))


@weighted_or_not
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_ranks(name, weighted, dtype, device, jobs):  # noqa: F811
    given = rows(weighted, dtype=dtype)
    assert_close(jobs("gloo").run(4, on_a_rank, name, given, device), [expect(name, *given)] * 4)


def test_bootstrap(name, device, monkeypatch):
    """Given known draws, each resample has the value of the rows drawn."""
    labels, scores = binary(90)
    order = np.argsort(-scores)
    sides = [order[labels[order] == 1], order[labels[order] == 0]]
    rng = np.random.default_rng(0)
    draws = {len(side): rng.integers(len(side), size=len(side)) for side in sides}

    def resampler(backend, bounds):
        drawn = np.sort(draws[int(bounds[-1])])
        return lambda *_: backend.asarray(drawn.searchsorted(to_numpy(bounds))[np.newaxis])

    tally = gpuauc.evaluate(labels, scores, device=device)._tally
    monkeypatch.setattr(type(tally.backend), "resampler", resampler)
    with tally.backend:
        ((value,),) = bootstrap.resampler_of_counts(tally, METRICS[name][0]).draw(1, rng)
    drawn = np.concatenate([side[draws[len(side)]] for side in sides])
    assert_close(value, expect(name, labels[drawn], scores[drawn]))


def test_undefined(name, device):
    metric = METRICS[name][0]
    for label in (0, 1) if metric.needs_negatives else (0,):
        with pytest.warns(gpuauc.UndefinedMetricWarning, match=metric.name):
            assert math.isnan(score(Question(metric), batch_of([label] * 2, [1, 2], None, device)))
