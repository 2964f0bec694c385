"""One-vs-rest and one-vs-one."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuauc import average_precision_score, roc_auc_score
from tests import oracle
from tests.arrays import assert_close, bfloat16, real_scores, reference_table, to_numpy
from tests.outcomes import warns_undefined
from tests.strategies import SCORE_DTYPES, WEIGHTINGS, multiclass_samples


def one_vs_rest(*arrays, **options):
    return roc_auc_score(*arrays, multi_class="ovr", **options)


def one_vs_one(*arrays, **options):
    return roc_auc_score(*arrays, multi_class="ovo", **options)


def per_class(definition, labels, scores, weights, **options):
    values = [definition(labels == c, s, weights, **options) for c, s in enumerate(scores.T)]
    return np.array(values, float)


weighted_or_not = pytest.mark.parametrize(
    "weightings", [[None], WEIGHTINGS], ids=["unweighted", "weighted"]
)
all_metrics = pytest.mark.parametrize("metric", [one_vs_rest, one_vs_one, average_precision_score])


@weighted_or_not
@pytest.mark.parametrize(
    ("metric", "definition"),
    [(one_vs_rest, oracle.roc_auc), (average_precision_score, oracle.average_precision)],
)
@pytest.mark.usefixtures("any_block_size")
@given(data=st.data(), order=st.sampled_from("CF"))
def test_each_class_against_the_rest(metric, definition, weightings, device, data, order):
    labels, scores, weights = sample = data.draw(multiclass_samples(SCORE_DTYPES, weightings))

    def averaged(average):
        matrix = np.asarray(scores, order=order)
        options = {"sample_weight": weights, "softmax": False, "device": device}
        return metric(labels, matrix, average=average, **options)

    expected = per_class(definition, *sample)
    assert_close(averaged(None), expected)
    assert_close(averaged("macro"), expected.mean())
    assert_close(averaged("weighted"), np.average(expected, weights=np.bincount(labels, weights)))


@pytest.mark.usefixtures("any_block_size")
@given(multiclass_samples(SCORE_DTYPES))
def test_unweighted_one_vs_rest_is_correctly_rounded(device, sample):
    values = one_vs_rest(*sample[:2], average=None, softmax=False, device=device)
    assert values.tolist() == per_class(oracle.roc_auc, *sample).tolist()


@given(multiclass_samples(weightings=[None, "float64"]))
def test_micro_average_pools_the_cells(device, sample):
    labels, scores, weights = sample
    n_classes = scores.shape[1]
    cells = (
        np.eye(n_classes)[labels],
        scores,
        None if weights is None else weights.repeat(n_classes),
    )
    options = {"average": "micro", "sample_weight": weights, "softmax": False, "device": device}
    assert_close(one_vs_rest(labels, scores, **options), oracle.roc_auc(*cells))
    assert_close(
        average_precision_score(labels, scores, **options), oracle.average_precision(*cells)
    )


@given(multiclass_samples(weightings=[None, "float64"]), st.floats(0.01, 1))
def test_partial_one_vs_rest(device, sample, max_fpr):
    labels, scores, weights = sample
    options = {"sample_weight": weights, "softmax": False, "device": device}
    assert_close(
        one_vs_rest(labels, scores, average=None, max_fpr=max_fpr, **options),
        per_class(oracle.partial_roc_auc, *sample, max_fpr=max_fpr),
    )


@weighted_or_not
@pytest.mark.usefixtures("any_block_size")
@given(data=st.data(), order=st.sampled_from("CF"))
def test_each_pair_of_classes(weightings, device, data, order):
    labels, scores, weights = data.draw(multiclass_samples(SCORE_DTYPES, weightings))
    n_classes = scores.shape[1]
    expected = np.full((n_classes, n_classes), np.nan)
    for a, b in combinations(range(n_classes), 2):
        in_pair = np.isin(labels, [a, b]) * (1 if weights is None else weights)
        both_ways = sum(oracle.roc_auc(labels == c, scores[:, c], in_pair) for c in (a, b))
        expected[a, b] = expected[b, a] = both_ways / 2

    def averaged(average):
        matrix = np.asarray(scores, order=order)
        options = {"sample_weight": weights, "softmax": False, "device": device}
        return one_vs_one(labels, matrix, average=average, **options)

    a, b = np.triu_indices(n_classes, 1)
    sizes = np.bincount(labels, weights)
    assert_close(averaged(None), expected)
    assert_close(averaged("macro"), expected[a, b].mean())
    assert_close(averaged("weighted"), np.average(expected[a, b], weights=sizes[a] + sizes[b]))


@all_metrics
@pytest.mark.parametrize(
    "names", [["ant", "bee", "cat"], [-5, 0, 10**12], [1, 2, 3], [0.0, 1.0, 2.0]], ids=str
)
def test_columns_follow_the_sorted_classes(metric, names, device):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 3, 30), rng.dirichlet(np.ones(3), 30)
    expected = metric(labels, scores, average=None, device="cpu")
    for options in ({}, {"labels": names}):
        named = metric(np.array(names)[labels], scores, average=None, device=device, **options)
        assert_close(named, expected)


@all_metrics
@pytest.mark.usefixtures("any_block_size")
def test_dropped_rows_may_hold_anything(metric, to_device):
    rng = np.random.default_rng(1)
    labels, scores = rng.integers(0, 4, 60), rng.dirichlet(np.ones(4), 60)
    keep = rng.random(60) < 0.7
    expected = metric(labels[keep], scores[keep], average=None, device="cpu")
    labels[~keep], scores[~keep] = -100, np.nan
    labels, scores = to_device(labels), to_device(scores)
    assert_close(metric(labels, scores, average=None, ignore_index=-100), expected)
    assert_close(metric(labels, scores, average=None, mask=to_device(keep)), expected)


@all_metrics
def test_results_are_python_floats_or_stay_where_the_input_was(metric, to_device):
    labels, scores = to_device([0, 1, 2]), to_device(np.eye(3))
    assert type(metric(labels, scores)) is float
    values = metric(labels, scores, average=None)
    assert type(values) is type(scores)
    assert to_numpy(values).dtype == np.float64


@all_metrics
@pytest.mark.parametrize("weight", [1e-200, 1e-12, 1e200, 1e306])
def test_weighted_average_with_weights_of_any_size(metric, weight, device):
    rng = np.random.default_rng(2)
    labels, scores = rng.integers(0, 3, 30), rng.dirichlet(np.ones(3), 30)
    options = {"average": "weighted", "device": device}
    assert_close(
        metric(labels, scores, sample_weight=np.full(30, weight), **options),
        metric(labels, scores, **options),
    )


class TestAnAbsentClass:
    rows = ([0, 1], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])

    def test_is_nan_with_one_warning(self, device):
        with warns_undefined():
            values = one_vs_rest(*self.rows, labels=[0, 1, 2], average=None, device=device)
        assert_close(values, [1, 1, np.nan])
        with warns_undefined():
            assert math.isnan(one_vs_rest(*self.rows, labels=[0, 1, 2], device=device))

    @all_metrics
    def test_can_be_skipped(self, metric, device):
        assert metric(*self.rows, labels=[0, 1, 2], undefined="skip", device=device) == 1

    def test_has_no_average_precision(self, device):
        with warns_undefined():
            value = average_precision_score(*self.rows, labels=[0, 1, 2], device=device)
        assert_close(value, np.nan)

    @pytest.mark.parametrize("metric", [one_vs_rest, one_vs_one])
    def test_skipping_every_class_is_still_undefined(self, metric, device):
        with warns_undefined():
            value = metric([0, 0], self.rows[1], labels=[0, 1, 2], undefined="skip", device=device)
        assert math.isnan(value)


@pytest.mark.parametrize(
    ("metric", "scores", "options", "expected"),
    [
        (one_vs_rest, "probs_fp32", {}, 0.9969326806902906),
        (one_vs_one, "probs_fp32", {}, 0.9969341454831885),
        (one_vs_rest, "probs_bf16bits", {}, 0.9967224247221083),
        (one_vs_rest, "logits_fp32", {"softmax": False}, 0.987751734780475),
    ],
)
def test_digits(metric, scores, options, expected, device):
    digits = real_scores("digits_multiclass")
    scores = digits[scores].view(bfloat16()) if "bf16" in scores else digits[scores]
    assert_close(metric(digits["y"], scores, device=device, **options), expected)


def test_a_shard_of_digits_without_one_class(device):
    digits = real_scores("digits_multiclass")
    options = {"mask": digits["shard_without_class8"], "labels": range(10), "undefined": "skip"}
    value = one_vs_rest(digits["y"], digits["probs_fp32"], device=device, **options)
    assert_close(value, 0.9971784564964702)


def test_the_hand_and_till_value_that_yardstick_publishes(device):
    table = reference_table("hpc_cv")
    table = table[table["Resample"] >= "Fold06"]
    scores = np.column_stack([table[name] for name in ("F", "L", "M", "VF")])
    assert_close(one_vs_one(table["obs"], scores, device=device), 0.827387699597311)


@pytest.mark.parametrize(("n_rows", "n_classes", "skew"), [(3000, 70, 1), (30_000, 4, 8)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_larger_matrices_agree_with_the_binary_path(n_rows, n_classes, skew, dtype, device):
    rng = np.random.default_rng(3)
    labels = (rng.random(n_rows) ** skew * n_classes).astype(int)
    scores = (rng.normal(size=(n_rows, n_classes)) + np.eye(n_classes)[labels]).astype(dtype)
    for metric in (one_vs_rest, average_precision_score):
        assert_close(
            metric(labels, scores, average=None, softmax=False, device=device),
            [metric(labels == c, scores[:, c], device="cpu") for c in range(n_classes)],
        )


@pytest.mark.parametrize("metric", [one_vs_rest, one_vs_one, average_precision_score])
@pytest.mark.parametrize(
    "labels",
    [[0, 1, 2, 0, stray] for stray in (-100, 7, -1, 0.5, math.nan)] + [[*"abca", None]],
    ids=str,
)
def test_a_row_of_zero_weight_may_hold_any_label(metric, labels, device):
    scores = np.array([[3, 4, 0], [2, 5, 0], [2, -5, 1], [1, 6, 2], [math.nan] * 3])
    options = {"softmax": False, "device": device}
    expected = metric([0, 1, 2, 0], scores[:4], **options)
    assert_close(metric(labels, scores, sample_weight=[1, 1, 1, 1, 0], **options), expected)


@pytest.mark.parametrize("labels", [[0, 1, 2, -100], [1.0, 5.0, 9.0, math.nan], [*"abc", None]])
def test_a_class_of_zero_weight_keeps_its_column(labels, device):
    options = {"sample_weight": [1, 0, 1, 0], "average": None, "undefined": "skip"}
    values = one_vs_rest(labels, np.eye(3)[[0, 1, 2, 0]], device=device, **options)
    assert_close(values, [1, math.nan, 1])
