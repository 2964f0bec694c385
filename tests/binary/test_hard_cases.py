"""Small inputs that other libraries get wrong."""

import math
from itertools import permutations

import numpy as np
import pytest

import gpuauc
from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import assert_close, bfloat16
from tests.outcomes import warns_undefined

Y, S = [0, 1, 0, 1], [1, 2, 3, 4]


def test_the_first_example():
    labels, scores = [0, 0, 1, 1, 1, 0, 1, 0], [0.1, 0.4, 0.35, 0.8, 0.7, 0.3, 0.9, 0.2]
    assert roc_auc_score(labels, scores) == 0.9375


def test_large_logits_are_not_squashed_into_ties(device):
    assert roc_auc_score([0, 0, 1, 1], np.float32([20, 30, 40, 50]), device=device) == 1
    assert roc_auc_score([0, 0, 1, 1], np.array([6.5, 7, 7.5, 8], bfloat16()), device=device) == 1


def test_a_tie_counts_one_half_in_every_row_order(device):
    for rows in permutations([(1, 0.5), (0, 0.5), (1, 0.9)]):
        assert roc_auc_score(*zip(*rows, strict=True), device=device) == 0.75


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("scores", [[-0.0, 0.0], [0.0, -0.0], [np.inf] * 2, [-np.inf] * 2])
@pytest.mark.parametrize("weights", [None, [1.0, 2.0]])
def test_zeros_tie_and_so_do_equal_infinities(scores, dtype, weights, device):
    scores = np.array(scores, dtype)
    assert roc_auc_score([0, 1], scores, sample_weight=weights, device=device) == 0.5


@pytest.mark.parametrize(
    "scores",
    [
        np.float16([0, 6e-8]),
        np.float32([0, 1e-45]),
        np.float32([-1e-45, -0.0]),
        np.float64([0, 5e-324]),
        np.float64([1, 1 + 2**-52]),
        np.float64([1e308, np.inf]),
        np.int64([2**53, 2**53 + 1]),
        np.int64([-(2**63), 2**63 - 1]),
        np.uint64([2**64 - 2, 2**64 - 1]),
        [2**53, 2**53 + 1],
    ],
    ids=repr,
)
@pytest.mark.parametrize("weights", [None, [1.0, 2.0]])
def test_neighbouring_scores_stay_distinct(scores, weights, device):
    assert roc_auc_score([0, 1], scores, sample_weight=weights, device=device) == 1
    assert average_precision_score([0, 1], scores, sample_weight=weights, device=device) == 1
    thresholds = gpuauc.confusion_matrix_at_thresholds([0, 1], scores, device=device)[-1]
    assert thresholds.tolist() == np.array(scores).tolist()[::-1]


@pytest.mark.parametrize("weighted", [False, True])
def test_counters_do_not_saturate(weighted, backend_name, device):
    if backend_name == "emulated":
        pytest.skip("50 million rows take too long under emulation")
    repeats = [2 * 2**24, 1, 2**24]
    labels, scores = np.repeat([True, False, True], repeats), np.float32([2, 1, 0]).repeat(repeats)
    weights = np.ones(len(labels), np.float32) if weighted else None
    assert_close(roc_auc_score(labels, scores, sample_weight=weights, device=device), 2 / 3)


@pytest.mark.parametrize(
    "weight",
    [2**32, 2**63 - 1, 1e200, 1e-200, 2e307, 5e-324, np.float32(3e38), np.float32(1e-45)],
)
def test_weights_of_any_size(weight, device):
    options = {"sample_weight": np.full(4, weight), "device": device}
    assert_close(roc_auc_score(Y, S, **options), 3 / 4)
    assert_close(roc_auc_score(Y, S, max_fpr=0.5, **options), 2 / 3)
    assert_close(average_precision_score(Y, S, **options), 5 / 6)
    assert_close(gpuauc.roc_curve(Y, S, **options)[1], [0, 0.5, 0.5, 1, 1])
    assert_close(gpuauc.precision_recall_curve(Y, S, **options)[0], [1 / 2, 2 / 3, 1 / 2, 1, 1])


def test_one_class_may_be_far_lighter_than_the_other(device):
    for weights in ([1e200, 1e-200] * 2, [1e-200, 1e200] * 2):
        assert_close(roc_auc_score(Y, S, sample_weight=weights, device=device), 3 / 4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.usefixtures("any_block_size")
def test_perfect_separation_is_exactly_one(seed, device):
    rng = np.random.default_rng(seed)
    scores = rng.random(300)
    options = {"sample_weight": rng.random(300), "device": device}
    assert roc_auc_score(scores > 0.6, scores, **options) == 1
    assert roc_auc_score(scores > 0.6, scores, max_fpr=0.1, **options) == 1
    assert roc_auc_score(scores < 0.6, scores, **options) == 0
    assert average_precision_score(scores > 0.6, scores, **options) == 1


def test_weights(device):
    options = {"sample_weight": [1, 3, 1, 1], "device": device}
    assert_close(roc_auc_score(Y, S, **options), 5 / 8)
    assert_close(average_precision_score(Y, S, **options), 17 / 20)


def test_average_precision_is_a_step_sum(device):
    assert_close(average_precision_score([1] + [0] * 9, [0.5] * 10, device=device), 0.1)


def test_signed_labels(device):
    labels, scores = [-1, -1, 1], [0.9, 0.8, 0.1]
    assert roc_auc_score(labels, scores, device=device) == 0
    assert_close(average_precision_score(labels, scores, device=device), 1 / 3)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([1, 1, 1, 1], {}),
        ([0, 0, 0, 0], {}),
        ([-1, -1, -1, -1], {}),
        ([7, 7, 7, 7], {"pos_label": 7}),
        (["a", "a", "a", "a"], {"pos_label": "b"}),
        ([1, 1, 1, 1], {"max_fpr": 0.5}),
        ([0, 0, 0, 0], {"max_fpr": 0.5}),
        (Y, {"sample_weight": [0, 1, 0, 1]}),
        (Y, {"mask": [1, 0, 1, 0]}),
        ([1, -100, 1, -100], {"ignore_index": -100}),
    ],
    ids=str,
)
def test_one_class_is_nan_with_one_warning(labels, options, device):
    with warns_undefined():
        assert math.isnan(roc_auc_score(labels, S, device=device, **options))


def test_hanley_and_mcneil_1982(device):
    labels, ratings = np.repeat([0, 1], 5), np.tile([1, 2, 3, 4, 5], 2)
    counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    expected = 2642 / 2958
    assert roc_auc_score(labels.repeat(counts), ratings.repeat(counts), device=device) == expected
    assert_close(roc_auc_score(labels, ratings, sample_weight=counts, device=device), expected)
