"""Columns of logits."""

import numpy as np
import pytest
from scipy.special import logsumexp

from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import assert_close, bfloat16, real_scores
from tests.outcomes import refuses


def per_class(labels, scores, **options):
    return roc_auc_score(labels, scores, multi_class="ovr", average=None, **options)


def log_odds(logits):
    """In float64, and in the order of the softmax."""
    logits = logits.astype(np.float64)
    others = [logsumexp(np.delete(logits, c, axis=1), axis=1) for c in range(logits.shape[1])]
    return logits - np.column_stack(others)


def test_logits_need_a_choice(device):
    labels, logits = [0, 1, 2], [[3, 4, 0], [2, 5, 0], [2, -5, 1]]
    assert_close(per_class(labels, logits, softmax=False, device=device), [1, 1, 1])
    assert_close(per_class(labels, logits, softmax=True, device=device), [0.5, 1, 1])
    with refuses("y_score", "softmax=True", "softmax=False"):
        per_class(labels, logits, device=device)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (roc_auc_score, {"multi_class": "ovr", "average": None}),
        (roc_auc_score, {"multi_class": "ovr", "average": "micro"}),
        (roc_auc_score, {"multi_class": "ovo", "average": None}),
        (average_precision_score, {"average": None, "sample_weight": np.arange(40) % 3}),
    ],
    ids=["ovr", "micro", "ovo", "weighted precision"],
)
@pytest.mark.usefixtures("any_block_size")
def test_ranks_by_the_softmax(metric, options, scale, dtype, device):
    rng = np.random.default_rng(0)
    labels = np.arange(40) % 5
    logits = (rng.normal(size=(40, 5)) * scale).astype(bfloat16() if dtype == "bfloat16" else dtype)
    # Far-apart logits with few bits give log-odds that tie but for a rounding error.
    tolerance = 5e-3 if scale > 1 and "16" in dtype else 1e-12
    assert_close(
        metric(labels, logits, softmax=True, device=device, **options),
        metric(labels, log_odds(logits), softmax=False, device="cpu", **options),
        tolerance,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("margin", [50, 1000, 1e30])
def test_confident_rows_do_not_saturate(margin, dtype, device):
    # Every row's probability of class 0 rounds to 1, and of the others to 0 or nearly.
    logits = np.array([[3, 0, 0], [2, 0.5, 0], [1.25, 0, 0.125]], dtype) * margin
    assert_close(per_class([0, 1, 2], logits, softmax=True, device=device), [1, 0.5, 1])


def test_equal_rows_tie(device):
    logits = np.tile(np.float32([0.3, -1.7, 2.9, 0.1, 1.1]), (75, 1))
    assert_close(per_class(np.arange(75) % 5, logits, softmax=True, device=device), [0.5] * 5)


def test_a_logit_of_minus_infinity_rules_a_class_out(device):
    logits = np.array([[0, -np.inf, -np.inf], [0, 1, -np.inf], [9, 0, 0]])
    assert_close(per_class([0, 1, 2], logits, softmax=True, device=device), [1, 1, 1])


@pytest.mark.parametrize("row", [[np.nan, 0, 0], [np.inf, np.inf, 0], [-np.inf] * 3], ids=str)
def test_a_row_without_a_softmax_is_refused_unless_dropped(row, device):
    labels, logits = [0, 1, 2, 0], np.array([*np.eye(3), row])
    with refuses("y_score"):
        per_class(labels, logits, softmax=True, device=device)
    values = per_class(labels, logits, softmax=True, mask=[1, 1, 1, 0], device=device)
    assert_close(values, [1, 1, 1])


def test_digits(device):
    digits = real_scores("digits_multiclass")
    labels, logits = digits["y"], digits["logits_fp32"]
    expected = per_class(labels, log_odds(logits), softmax=False, device="cpu")
    assert_close(per_class(labels, logits, softmax=True, device=device), expected, tolerance=1e-5)


def test_average_precision_does_not_rank_raw_logits_unasked(device):
    logits = 7 * np.eye(3) + [[0], [10], [20]]
    with refuses("softmax=True", "softmax=False"):
        average_precision_score([0, 1, 2], logits, device=device)
    assert average_precision_score([0, 1, 2], logits, softmax=True, device=device) == 1
    as_given = average_precision_score([0, 1, 2], logits, softmax=False, device=device)
    assert as_given == pytest.approx((1 / 3 + 1 / 2 + 1) / 3)


@pytest.mark.parametrize("labels", [[0, 1], [[0, 1], [1, 0]]], ids=["binary", "multilabel"])
def test_softmax_is_for_multiclass_input_only(labels, device):
    with refuses("softmax"):
        roc_auc_score(labels, np.array(labels, float), softmax=True, device=device)
