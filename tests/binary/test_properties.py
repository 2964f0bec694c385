"""What must not change a result, and what must change it in a known way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gpuauc
from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import assert_close
from tests.strategies import WEIGHTINGS, binary_samples, generators

both_metrics = pytest.mark.parametrize("metric", [roc_auc_score, average_precision_score])


@given(binary_samples(), generators)
def test_row_order_changes_no_bit_of_roc_auc(device, sample, rng):
    labels, scores, _ = sample
    order = rng.permutation(len(labels))
    shuffled = roc_auc_score(labels[order], scores[order], device=device)
    assert shuffled == roc_auc_score(labels, scores, device="cpu")


@both_metrics
@given(binary_samples(weightings=WEIGHTINGS), generators)
def test_row_order_does_not_matter_with_weights(metric, device, sample, rng):
    labels, scores, weights = sample
    order = rng.permutation(len(labels))
    assert_close(
        metric(labels[order], scores[order], sample_weight=weights[order], device=device),
        metric(labels, scores, sample_weight=weights, device=device),
    )


@both_metrics
@given(binary_samples(), generators)
def test_only_the_order_of_scores_matters(metric, device, sample, rng):
    labels, scores, _ = sample
    distinct, ranks = np.unique(scores, return_inverse=True)
    transformed = np.cumsum(rng.random(len(distinct)) + 0.1)[ranks] - 5
    assert_close(metric(labels, transformed, device=device), metric(labels, scores, device=device))


@both_metrics
@given(binary_samples(weightings=["counts"]))
def test_integer_weights_equal_repeated_rows(metric, device, sample):
    labels, scores, weights = sample
    assert_close(
        metric(labels, scores, sample_weight=weights, device=device),
        metric(labels.repeat(weights), scores.repeat(weights), device=device),
    )


@both_metrics
@given(binary_samples(weightings=["float64"]), st.sampled_from([1e-300, 1e-30, 3, 1e30, 1e300]))
def test_scaling_the_weights_changes_nothing(metric, device, sample, factor):
    labels, scores, weights = sample
    assert_close(
        metric(labels, scores, sample_weight=weights * factor, device=device),
        metric(labels, scores, sample_weight=weights, device=device),
    )


@given(binary_samples(weightings=[None, *WEIGHTINGS]))
def test_flipping_labels_or_signs_gives_the_complement(device, sample):
    labels, scores, weights = sample
    options = {"sample_weight": weights, "device": device}
    complement = 1 - roc_auc_score(labels, scores, **options)
    assert_close(roc_auc_score(labels == 0, scores, **options), complement)
    assert_close(roc_auc_score(labels, -scores, **options), complement)
    assert_close(roc_auc_score(labels, scores, pos_label=0, **options), complement)


@given(binary_samples())
def test_roc_auc_is_the_mann_whitney_statistic_over_the_pairs(device, sample):
    labels, scores, _ = sample
    scores = scores.astype(np.float64)
    positives, negatives = scores[labels == 1], scores[labels == 0]
    u = stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    assert roc_auc_score(*sample[:2], device=device) == u / (len(positives) * len(negatives))


@given(binary_samples(weightings=[None, *WEIGHTINGS]))
def test_the_areas_are_those_under_the_curves(device, sample):
    labels, scores, weights = sample
    options = {"sample_weight": weights, "device": device}
    fpr, tpr, _ = gpuauc.roc_curve(labels, scores, **options)
    assert_close(gpuauc.auc(fpr, tpr), roc_auc_score(labels, scores, **options))
    precision, recall, _ = gpuauc.precision_recall_curve(labels, scores, **options)
    step_sum = -np.diff(recall) @ precision[:-1]
    assert_close(step_sum, average_precision_score(labels, scores, **options))


@both_metrics
def test_weighted_results_repeat_bit_for_bit(metric, device):
    rng = np.random.default_rng(0)
    labels, scores, weights = rng.random(20_000) < 0.3, *rng.random((2, 20_000))
    scores = scores.round(3)
    assert (
        len({metric(labels, scores, sample_weight=weights, device=device) for _ in range(4)}) == 1
    )
