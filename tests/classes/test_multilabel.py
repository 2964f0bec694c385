"""Indicator matrices."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuauc import average_precision_score, roc_auc_score
from tests import oracle
from tests.arrays import assert_close
from tests.outcomes import warns_undefined
from tests.strategies import SCORE_DTYPES, WEIGHTINGS, multilabel_samples

with_definitions = pytest.mark.parametrize(
    ("metric", "definition"),
    [(roc_auc_score, oracle.roc_auc), (average_precision_score, oracle.average_precision)],
)
both_metrics = pytest.mark.parametrize("metric", [roc_auc_score, average_precision_score])
AVERAGES = [None, "macro", "weighted", "micro", "samples"]


def by_definition(definition, average, labels, scores, weights, keep):
    weights = np.ones(len(labels), int) if weights is None else weights
    cell_weights = keep * weights[:, None]
    if average == "micro":
        return definition(labels, scores, cell_weights)
    if average == "samples":
        rows = [float(definition(*row)) for row in zip(labels, scores, keep, strict=True)]
        return np.average(rows, weights=weights.astype(float))
    columns = zip(labels.T, scores.T, cell_weights.T, strict=True)
    values = np.array([definition(*column) for column in columns], float)
    if average is None:
        return values
    positives = (labels * cell_weights).sum(axis=0, dtype=float)
    return np.average(values, weights=positives if average == "weighted" else None)


@with_definitions
@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.usefixtures("any_block_size")
@given(multilabel_samples(SCORE_DTYPES, [None, None, None, *WEIGHTINGS]), st.sampled_from("CF"))
def test_every_average(metric, definition, average, device, sample, order):
    labels, scores, weights = sample
    matrix = np.asarray(scores, order=order)
    assert_close(
        metric(labels, matrix, average=average, sample_weight=weights, device=device),
        by_definition(definition, average, *sample, np.ones(labels.shape, bool)),
    )


@with_definitions
@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("any_block_size")
def test_missing_labels(metric, definition, average, weighted, to_device):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, (40, 6)), rng.random((40, 6)).round(1)
    weights = rng.random(40) if weighted else None
    keep = rng.random(labels.shape) < 0.7
    keep[:, :2], labels[:, 1] = True, 1 - labels[:, 0]
    expected = by_definition(definition, average, labels, scores, weights, keep)
    labels[~keep], scores[~keep] = -100, np.nan
    labels, scores = to_device(labels), to_device(scores)
    options = {"average": average, "sample_weight": to_device(weights)}
    assert_close(metric(labels, scores, ignore_index=-100, **options), expected)
    assert_close(metric(labels, scores, mask=to_device(keep), **options), expected)


@both_metrics
@pytest.mark.parametrize("average", AVERAGES)
def test_a_mask_with_one_entry_a_row_drops_rows_even_of_a_square_matrix(metric, average, device):
    labels = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]])
    scores = np.random.default_rng(1).random((4, 4))
    assert_close(
        metric(labels, scores, average=average, mask=[1, 1, 1, 0], device=device),
        metric(labels[:3], scores[:3], average=average, device="cpu"),
    )


@given(multilabel_samples(weightings=[None, "float64"]), st.floats(0.01, 1))
def test_partial_roc_auc(device, sample, max_fpr):
    labels, scores, weights = sample
    columns = zip(labels.T, scores.T, strict=True)
    options = {"sample_weight": weights, "max_fpr": max_fpr, "device": device}
    assert_close(
        roc_auc_score(labels, scores, average=None, **options),
        [oracle.partial_roc_auc(*column, weights, max_fpr=max_fpr) for column in columns],
    )


@both_metrics
def test_weighted_average_is_right_where_scikit_learn_gives_zero(metric, device):
    labels = np.array([[1, 0], [0, 1], [1, 1], [0, 0]])
    scores = np.array([[0.9, 0.2], [0.4, 0.3], [0.3, 0.8], [0.1, 0.1]])
    options = {"average": "weighted", "device": device}
    expected = metric(labels, scores, **options)
    assert expected > 0.8
    assert_close(metric(labels, scores, sample_weight=[1e-12] * 4, **options), expected)
    assert_close(metric(2 * labels - 1, scores, **options), expected)


class TestALabelWithoutPositives:
    rows = ([[1, 0, 0], [0, 1, 0], [1, 1, 0]], [[0.9, 0.1, 0.2], [0.2, 0.8, 0.3], [0.7, 0.6, 0.1]])

    def test_is_nan_with_one_warning(self, device):
        with warns_undefined():
            assert_close(roc_auc_score(*self.rows, average=None, device=device), [1, 1, np.nan])
        with warns_undefined():
            assert math.isnan(roc_auc_score(*self.rows, device=device))

    @both_metrics
    def test_has_no_weight_in_the_weighted_average(self, metric, device):
        with warns_undefined():
            assert metric(*self.rows, average="weighted", device=device) == 1

    def test_everywhere_leaves_no_weighted_average(self, device):
        with warns_undefined():
            value = roc_auc_score(np.zeros((3, 3)), self.rows[1], average="weighted", device=device)
        assert math.isnan(value)

    @both_metrics
    def test_can_be_skipped(self, metric, device):
        assert metric(*self.rows, undefined="skip", device=device) == 1

    def test_keeps_its_column_when_wholly_masked(self, device):
        with warns_undefined():
            values = roc_auc_score(*self.rows, average=None, mask=[[0, 1, 1]] * 3, device=device)
        assert_close(values, [np.nan, 1, np.nan])
