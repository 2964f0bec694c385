"""The default method on binary rows: its variances, and its bounds where few rows decide."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuauc
from gpuauc._intervals.spread import t_quantile, t_tail
from tests.arrays import assert_close
from tests.intervals.rows import METRICS, area, numerical_influences, scored_rows
from tests.outcomes import refuses, warns_undefined
from tests.strategies import binary_samples, generators

each_metric = pytest.mark.parametrize("options", METRICS.values(), ids=METRICS)


@pytest.mark.parametrize("metric", ["roc_auc", "partial", "average_precision"])
@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_variances_are_those_of_numerical_derivatives(
    device, any_block_size, metric, decimals, is_weighted
):
    labels, *models = (array.round(decimals) for array in np.array(scored_rows(40)))
    weights, options = 1.0 + is_weighted * (np.arange(40) % 7), METRICS[metric]
    a, b = (
        numerical_influences(lambda w, s=scores: area(labels, s, w, **options), weights)
        for scores in models
    )
    sizes = np.where(labels, labels.sum(), 40 - labels.sum())
    expected = [(terms**2 * sizes / (sizes - 1)).sum() ** 0.5 for terms in (a, a - b)]

    options = options | {"sample_weight": weights if is_weighted else None, "device": device}
    alone = gpuauc.confidence_interval(labels, models[0], **options)
    paired = gpuauc.compare(labels, *models, **options)
    assert_close([alone.standard_error, paired.standard_error], expected, 1e-8)


@each_metric
def test_many_rows_give_the_bootstraps_interval(options):
    labels, a, b = scored_rows(20_000)
    for function, scores in (gpuauc.confidence_interval, [a]), (gpuauc.compare, [a, a + b / 2]):
        default = function(labels, *scores, **options)
        drawn = function(labels, *scores, method="bootstrap", n_resamples=300, rng=0, **options)
        assert default[0] == drawn[0]
        assert default.standard_error == pytest.approx(drawn.standard_error, rel=0.2)
        assert_close([default.low, default.high], [drawn.low, drawn.high], drawn.standard_error)


def test_it_approaches_delong(device):
    for n_rows, tolerance in (200, 0.05), (5000, 0.002):
        rows = scored_rows(n_rows)
        for function, n_arrays in (gpuauc.confidence_interval, 2), (gpuauc.compare, 3):
            default, delong = (
                function(*rows[:n_arrays], method=method, device=device)
                for method in ("auto", "delong")
            )
            assert_close(default.standard_error, delong.standard_error)
            assert 1 < (default.high - default.low) / (delong.high - delong.low) < 1 + tolerance


@each_metric
def test_every_route_gives_one_interval(device, any_block_size, options):
    labels, scores, _ = scored_rows(90)
    scores, options = scores.round(1), options | {"device": device}
    expected = gpuauc.confidence_interval(labels, scores, **options)
    for weight in 1, 0.1, 1e-200, 1e200:
        weights = np.full(90, float(weight))
        assert_close(
            gpuauc.confidence_interval(labels, scores, sample_weight=weights, **options), expected
        )
    padded = np.append(labels, [-100, 1]), np.append(scores, [np.nan, 0])
    weights = np.append(np.ones(90), [np.nan, 0])
    assert_close(
        gpuauc.confidence_interval(*padded, sample_weight=weights, ignore_index=-100, **options),
        expected,
    )
    evaluation = gpuauc.evaluate(labels, scores, device=options.pop("device"))
    assert evaluation.confidence_interval(**options) == expected


@each_metric
def test_copies_in_a_cluster_tell_nothing_new(device, options):
    labels, scores, _ = scored_rows(300)
    options = options | {"device": device}
    once = gpuauc.confidence_interval(labels, scores, **options)
    copied = [np.repeat(array, 4) for array in (labels, scores, np.arange(300))]
    clustered = gpuauc.confidence_interval(*copied[:2], clusters=copied[2], **options)
    assert_close([clustered.low, clustered.high], [once.low, once.high], (once.high - once.low) / 8)


@each_metric
def test_perfect_separation_has_a_bound_that_shrinks_with_the_rows(device, options):
    widths = []
    for n in 100, 1000:
        labels = np.arange(2 * n) >= n
        interval = gpuauc.confidence_interval(labels, np.arange(2 * n), device=device, **options)
        assert interval.estimate in (interval.low, interval.high)
        widths.append(interval.high - interval.low)
    assert 0.015 < widths[0] < 0.15
    assert 5 < widths[0] / widths[1] < 12


@each_metric
@pytest.mark.parametrize("models", [([1, 2, 3, 4], [4, 3, 2, 1]), ([1, 3, 2, 4], [2, 4, 1, 3])])
def test_four_rows_prove_nothing(device, options, models):
    result = gpuauc.compare([0, 0, 1, 1], *models, device=device, **options)
    assert result.pvalue > 0.05
    assert result.low < 0 < result.high


@pytest.mark.parametrize(("found", "truth"), [(0, 0.5 + 0.085 / 2), (30, 1 - 0.085 / 2)])
def test_hard_predictions_allow_for_positives_that_the_sample_lacks(device, found, truth):
    """A kind of positive that makes up 8.5% is absent from 7% of samples of 30."""
    labels, predictions = np.arange(3000) < 30, np.arange(3000) < found
    interval = gpuauc.confidence_interval(labels, predictions, device=device)
    assert interval.low < truth < interval.high


def test_too_few_rows_beyond_a_threshold_leave_its_rate_open(device):
    """All of 200 rows can easily miss a tail of one in a thousand."""
    labels, scores = np.arange(400) >= 200, np.arange(400)
    tpr, fpr = (
        gpuauc.confidence_interval(labels, scores, device=device, **options)[:3]
        for options in (
            {"metric": "tpr_at_fpr", "max_fpr": 0.001},
            {"metric": "fpr_at_tpr", "min_tpr": 0.999},
        )
    )
    assert (tpr, fpr) == ((1, 0, 1), (0, 0, 1))


def test_a_certain_threshold_leaves_wilsons_interval(device):
    stats = pytest.importorskip("scipy.stats")
    labels, predictions = np.repeat([0, 0, 1, 1], [990, 10, 30, 170]), [0, 1, 0, 1]
    scores = np.repeat(predictions, [990, 10, 30, 170])
    interval = gpuauc.confidence_interval(
        labels, scores, metric="tpr_at_fpr", max_fpr=0.1, device=device
    )
    wilson = stats.binomtest(170, 200).proportion_ci(method="wilson")
    assert_close(interval[:2], [0.85, wilson.low], 5e-4)
    assert wilson.high < interval.high < 0.85 + 2 * interval.standard_error


def test_estimates_of_points_are_the_evaluations(device):
    labels, scores, _ = scored_rows(200)
    evaluation = gpuauc.evaluate(labels, scores.round(1), device=device)
    assert_close(evaluation.confidence_interval(metric="eer").estimate, evaluation.eer()[0])
    for floor in 0, 0.5, 1:
        interval = evaluation.confidence_interval(metric="fpr_at_tpr", min_tpr=floor)
        assert_close(interval.estimate, evaluation.at_tpr(floor).fpr)


@each_metric
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_the_pvalue_and_the_interval_agree(options, alternative):
    labels, a, noise = scored_rows(300)
    options, decisions = options | {"alternative": alternative}, set()
    for gain in np.linspace(-1.5, 1.5, 25):
        result = gpuauc.compare(labels, a + noise / 3 + gain * labels, a, **options)
        assert (result.pvalue < 0.05) == (not result.low <= 0 <= result.high)
        decisions.add(result.pvalue < 0.05)
    assert decisions == {False, True}


@each_metric
def test_swapping_the_models_mirrors_the_comparison(device, options):
    labels, a, b = scored_rows(100)
    options = options | {"clusters": np.arange(100) // 3, "device": device}
    there, back = gpuauc.compare(labels, a, b, **options), gpuauc.compare(labels, b, a, **options)
    assert_close([there.low, there.high, there.pvalue], [-back.high, -back.low, back.pvalue])
    itself = gpuauc.compare(labels, a, 2 * a, **options)
    assert (itself.difference, itself.pvalue) == (0, 1)


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@each_metric
@given(
    sample=binary_samples(weightings=(None, "float32", "counts")),
    rng=generators,
    is_clustered=st.booleans(),
    rate=st.sampled_from([1e-300, 1e-9, 0.5, 1]),
)
def test_intervals_nest_around_the_estimate(device, options, sample, rng, is_clustered, rate):
    labels, scores, weights = sample
    options = {key: rate if key != "metric" else value for key, value in options.items()}
    options |= {"clusters": rng.integers(0, 6, len(labels)) if is_clustered else None}
    narrow, wide = (
        gpuauc.confidence_interval(
            labels, scores, sample_weight=weights, confidence_level=level, device=device, **options
        )
        for level in (0.8, 1 - 1e-15)
    )
    if not math.isnan(narrow.standard_error):
        assert 0 <= wide.low <= narrow.low <= narrow.estimate <= narrow.high <= wide.high <= 1


@each_metric
def test_one_positive_gives_no_interval(device, options):
    with warns_undefined():
        interval = gpuauc.confidence_interval([0, 0, 1, 0], [1, 2, 3, 4], device=device, **options)
    assert np.isnan(interval).tolist() == [False, True, True, True]
    with warns_undefined():
        assert np.isnan(gpuauc.compare([0, 0], [1, 2], [2, 1], device=device, **options)).all()


@pytest.mark.parametrize(("df", "excess"), [(1, 0.4), (2, 0.045), (5, 0.003), (30, 1e-4)])
def test_students_t(df, excess):
    exact = pytest.importorskip("scipy.stats").t.isf(0.025, df)
    assert exact * (1 - 1e-4) < t_quantile(0.025, df) < exact * (1 + excess)
    assert t_tail(t_quantile(0.001, df), df) == pytest.approx(0.001)


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"metric": "fpr_at_tpr"}, ["min_tpr", 0.95]),
        ({"metric": "fpr_at_tpr", "min_tpr": 95}, ["min_tpr", 0.95]),
        ({"metric": "fpr_at_tpr", "min_tpr": 0.9, "max_fpr": 0.1}, ["max_fpr", "leave it out"]),
        ({"min_tpr": 0.9}, ["min_tpr", "fpr_at_tpr"]),
        ({"metric": "eer", "method": "delong"}, ["roc_auc", "auto"]),
    ],
)
def test_bad_options(options, mentions):
    with refuses(*mentions):
        gpuauc.confidence_interval([0, 1], [1, 2], **options)
