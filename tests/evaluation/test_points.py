"""Operating points against a search over every threshold, in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuauc
from tests import oracle
from tests.arrays import assert_close, bfloat16
from tests.outcomes import refuses, warns_undefined
from tests.strategies import SCORE_DTYPES, binary_samples

Y, S = [0, 1, 0, 1], [1, 2, 3, 4]
samples = binary_samples(SCORE_DTYPES, (None, "counts", "float32", "float64"))
rates = st.sampled_from([0, 0.1, 0.2, 0.25, 1 / 3, 0.5, 0.75, 0.9, 1])


def every_point(sample):
    """``(tp, fp)`` from the highest threshold down, and the totals."""
    points = [(0, 0), *(counts[1:] for counts in oracle.counts_at_thresholds(*sample))]
    return points, *points[-1]


def evaluate(sample, device):
    return gpuauc.evaluate(*sample[:2], sample_weight=sample.weights, device=device)


def assert_reached(point, sample):
    """The user's own comparison gives the point's counts."""
    labels, scores = sample.labels.astype(bool), sample.scores
    weights = np.ones(len(labels)) if sample.weights is None else sample.weights.astype(float)
    chosen = (scores.astype("f4") if scores.dtype.name == "bfloat16" else scores) >= point.threshold
    cells = chosen & labels, chosen & ~labels, ~chosen & ~labels, ~chosen & labels
    assert_close(point[1:5], [weights[cell].sum() for cell in cells])


@given(sample=samples, rate=rates)
def test_rules_match_a_search(device, any_block_size, sample, rate):
    evaluation = evaluate(sample, device)
    points, pos, neg = every_point(sample)
    within = [(tp, fp) for tp, fp in points if float(Fraction(fp, neg)) <= rate]
    enough = [(tp, fp) for tp, fp in points if float(Fraction(tp, pos)) >= rate]
    precise = [(tp, fp) for tp, fp in points[1:] if float(Fraction(tp, tp + fp)) >= rate]
    for point, (tp, fp) in [  # ``max`` keeps the first of equals, which has the highest threshold
        (evaluation.at_fpr(rate), max(within, key=lambda p: p[0])),
        (evaluation.at_tpr(rate), max(enough, key=lambda p: (-p[1], p[0]))),
        (evaluation.at_precision(rate), max([(0, 0), *precise], key=lambda p: p[0])),
        (evaluation.best_threshold("youden"), max(points, key=lambda p: p[0] * neg - p[1] * pos)),
        (evaluation.best_threshold("f1"), max(points, key=lambda p: Fraction(p[0], sum(p) + pos))),
    ]:
        precision = tp / (tp + fp) if tp + fp else math.nan
        expected = tp, fp, neg - fp, pos - tp, tp / pos, fp / neg, precision
        assert_close(point[1:], [*expected, 2 * tp / (tp + fp + pos)])
        assert_reached(point, sample)
        assert evaluation.at_threshold(point.threshold)[1:5] == point[1:5]


@given(sample=samples)
def test_equal_error_rate_lies_on_the_curve(device, sample):
    points, pos, neg = every_point(sample)
    curve = [(Fraction(fp, neg), Fraction(pos - tp, pos)) for tp, fp in points]
    after = next(i for i, (fpr, fnr) in enumerate(curve) if fpr >= fnr)
    (x0, y0), (x1, y1) = curve[after - 1 : after + 1]
    evaluation = evaluate(sample, device)
    rate, threshold = evaluation.eer()
    assert_close(rate, x0 + (x1 - x0) * (y0 - x0) / (x1 - x0 + y0 - y1))
    point = evaluation.at_threshold(threshold)
    assert_close(abs(point.fpr + point.tpr - 1), min(abs(x - y) for x, y in curve[1:]))


@given(sample=binary_samples(["float16", "float32", "float64"]), data=st.data())
def test_a_threshold_selects_what_numpy_does(device, sample, data):
    score = float(data.draw(st.sampled_from(sample.scores)))
    evaluation = evaluate(sample, device)
    for number in score, math.nextafter(score, 9), score * 1.0003, 0.7, -1e300, 1e-50, 3:
        for threshold in number, np.float64(number):
            point = evaluation.at_threshold(threshold)
            with np.errstate(over="ignore"):
                assert point.tp + point.fp == (sample.scores >= threshold).sum()
                assert_reached(point, sample)
            assert_reached(point, sample._replace(scores=sample.scores.astype(np.float64)))


def test_a_python_float_takes_the_precision_of_the_scores(device):
    for dtype in np.float32, bfloat16():  # both round 0.7 down
        evaluation = gpuauc.evaluate([0, 1], np.array([0.1, 0.7], dtype), device=device)
        assert evaluation.at_threshold(0.7).tp == 1
        assert evaluation.at_threshold(np.float64(0.7)).tp == 0
        assert evaluation.at_threshold(0.3).threshold == 0.3


@pytest.mark.parametrize(("dtype", "base"), [("int64", 2**53), ("uint64", 2**64 - 4)])
def test_large_integers_are_exact(device, dtype, base):
    evaluation = gpuauc.evaluate(Y, np.array([base + i for i in range(4)], dtype), device=device)
    assert evaluation.at_fpr(0).threshold == base + 3
    assert evaluation.at_threshold(base + 1)[:3] == (base + 1, 2, 1)
    assert evaluation.at_threshold(2**64)[1:3] == (0, 0)
    assert evaluation.at_threshold(-(10**400))[1:3] == (2, 2)
    assert type(evaluation.at_threshold(2.0**53).threshold) is int


def test_fractional_thresholds_on_integers(device):
    evaluation = gpuauc.evaluate(Y, np.array([-2, -1, 0, 1], np.int8), device=device)
    selected = [sum(evaluation.at_threshold(t)[1:3]) for t in (-math.inf, -1.5, -0.5, 0.5, 1e9)]
    assert selected == [4, 3, 2, 1, 0]


def test_predicting_nothing_is_reachable(device):
    nothing = gpuauc.evaluate([1, 0], [1.0, 2.0], device=device).at_fpr(0)
    assert_close(nothing, [math.inf, 0, 0, 1, 1, 0, 0, math.nan, 0])
    evaluation = gpuauc.evaluate([1, 0], [1.0, math.inf], device=device)
    assert math.isnan(evaluation.at_fpr(0).threshold)
    assert evaluation.at_threshold(math.inf).fp == 1
    assert evaluation.at_precision(0.9).tp == 0


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 1e200, 1e-200])
def test_equal_weights_choose_the_same_points(device, weight):
    labels, scores = [1, 0] * 10, np.arange(20)[::-1]
    plain = gpuauc.evaluate(labels, scores, device=device)
    scaled = gpuauc.evaluate(labels, scores, sample_weight=np.full(20, weight), device=device)
    for rate in np.arange(11) / 10:
        for rule in "at_fpr", "at_tpr", "at_precision":
            assert getattr(scaled, rule)(rate).threshold == getattr(plain, rule)(rate).threshold
        assert scaled.at_fpr(rate).fpr <= rate <= scaled.at_tpr(rate).tpr
    assert scaled.best_threshold("youden").threshold == 19


def test_one_class_has_no_point(device):
    evaluation = gpuauc.evaluate([0, 0], [1, 2], device=device)
    for ask in evaluation.at_fpr, evaluation.at_tpr, evaluation.at_precision:
        with warns_undefined():
            assert np.isnan(ask(0.5)).all()
    for ask in evaluation.best_threshold, evaluation.eer:
        with warns_undefined():
            assert np.isnan(ask()).all()
    with warns_undefined():
        assert_close(evaluation.at_threshold(2), [2, 0, 1, 1, 0, math.nan, 0.5, 0, 0])


def test_bad_options():
    evaluation = gpuauc.evaluate(Y, S)
    with refuses("limit", "[0, 1]", 0.05):
        evaluation.at_fpr(5)
    with refuses("floor", "nan"):
        evaluation.at_tpr(math.nan)
    with refuses("floor", "number", kind=TypeError):
        evaluation.at_precision("high")
    with refuses("youden", "f1", "accuracy"):
        evaluation.best_threshold("accuracy")
    with refuses("threshold", "NaN"):
        evaluation.at_threshold(math.nan)
