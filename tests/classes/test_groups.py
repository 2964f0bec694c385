"""One value per user, query or document."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuauc import grouped_average_precision, grouped_roc_auc
from tests import oracle
from tests.arrays import assert_close, real_scores, to_numpy
from tests.outcomes import refuses
from tests.strategies import SCORE_DTYPES, WEIGHTINGS, binary_samples, generators

with_definitions = pytest.mark.parametrize(
    ("metric", "definition"),
    [(grouped_roc_auc, oracle.roc_auc), (grouped_average_precision, oracle.average_precision)],
)
both_metrics = pytest.mark.parametrize("metric", [grouped_roc_auc, grouped_average_precision])

KEYS = [
    np.arange(5),
    np.array([7]),
    np.arange(40, dtype=np.int32) * 3 - 60,
    np.int8([-128, 0, 127]),
    np.int64([-(2**63), -1, 2**53, 2**53 + 1, 2**63 - 1]),
    np.uint64([0, 2**63, 2**64 - 1]),
    np.array(["", "10", "9", "Zoë", "zoe"]),
    np.array(["b", "a", "a "], object),
]


@with_definitions
@pytest.mark.parametrize("weightings", [[None], WEIGHTINGS], ids=["unweighted", "weighted"])
@pytest.mark.usefixtures("any_block_size")
@given(data=st.data(), keys=st.sampled_from(KEYS), rng=generators)
def test_each_group_is_ranked_alone(metric, definition, weightings, device, data, keys, rng):
    labels, scores, weights = data.draw(binary_samples(SCORE_DTYPES, weightings))
    groups = rng.choice(keys, len(labels))
    result = metric(labels, scores, groups, sample_weight=weights, device=device)

    weights = np.ones(len(labels), int) if weights is None else weights
    names = sorted(set(groups[weights > 0].tolist()))
    members = [(groups == name) & (weights > 0) for name in names]
    expected = [float(definition(labels[rows], scores[rows], weights[rows])) for rows in members]
    assert result.groups.tolist() == names
    assert_close(result.values, expected)
    assert result.n_undefined == np.isnan(expected).sum()
    if weightings == [None]:
        assert result.n_pos.tolist() == [(labels[rows] == 1).sum() for rows in members]
        assert result.n_neg.tolist() == [(labels[rows] == 0).sum() for rows in members]
        if metric is grouped_roc_auc:
            np.testing.assert_array_equal(result.values, expected)


@pytest.mark.parametrize(
    ("weight", "shares"),
    [("uniform", [1, 1]), ("rows", [2, 5]), ("positives", [1, 2]), ("pairs", [1, 6])],
)
def test_the_mean_is_over_the_defined_groups(weight, shares, to_device):
    labels, scores = [0, 1, 1, 0, 0, 0, 1, 1, 1], [1, 2, 1, 2, 3, 4, 5, 1, 2]
    result = grouped_roc_auc(*map(to_device, (labels, scores, [0, 0, 1, 1, 1, 1, 1, 2, 2])))
    assert_close(result.values, [1, 0.5, np.nan])
    assert (type(result.n_undefined), result.n_undefined) == (int, 1)
    assert type(result.mean(weight=weight)) is float
    assert_close(result.mean(weight=weight), np.average([1, 0.5], weights=shares))


def test_the_mean_of_no_defined_group_is_nan(device):
    result = grouped_roc_auc([0, 1], [0.1, 0.2], ["a", "b"], device=device)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert math.isnan(result.mean())


@both_metrics
def test_results_stay_where_the_input_was(metric, to_device):
    scores = to_device([0.1, 0.2, 0.3, 0.4])
    result = metric(to_device([0, 1, 0, 1]), scores, to_device([9, 9, 4, 4]))
    for array in (result.groups, result.values, result.n_pos, result.n_neg):
        assert type(array) is type(scores)
    assert to_numpy(result.groups).tolist() == [4, 9]


@with_definitions
@pytest.mark.parametrize("sizes", [(1e12, 1e-12), (1e-12, 1e12), (1e200, 1e-200)], ids=str)
@pytest.mark.usefixtures("any_block_size")
def test_a_light_group_keeps_its_precision_beside_a_heavy_one(metric, definition, sizes, device):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, (2, 50)), rng.random((2, 50))
    weights = rng.random((2, 50)) * np.array(sizes)[:, None]
    result = metric(labels, scores, [[0], [1]], sample_weight=weights, device=device)
    assert_close(result.values, list(map(definition, labels, scores, weights)))


def test_each_document_of_a_language_model(to_device):
    tokens = real_scores("llm_tokens")
    arrays = tokens["correct_fp32"], tokens["conf_fp32"], np.arange(320)[:, None]
    result = grouped_roc_auc(*map(to_device, arrays), ignore_index=-100)
    assert (len(result.values), result.n_undefined) == (320, 16)
    assert_close(result.mean(), 0.8001711886110277)


@pytest.mark.parametrize("n_groups", [3, 40_000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_rows_agree_with_the_rank_sum_formula(n_groups, dtype, device):
    pandas = pytest.importorskip("pandas")
    rng = np.random.default_rng(1)
    labels, groups = rng.integers(0, 2, 150_000), rng.integers(0, n_groups, 150_000) * 7
    scores = rng.normal(size=150_000).round(2).astype(dtype)
    ranks = pandas.Series(scores).groupby(groups).rank()
    sums = pandas.DataFrame({"pos": labels, "neg": 1 - labels, "rank": ranks * labels})
    sums = sums.groupby(groups).sum()
    expected = (sums["rank"] - sums.pos * (sums.pos + 1) / 2) / (sums.pos * sums.neg)
    assert_close(grouped_roc_auc(labels, scores, groups, device=device).values, expected)


@pytest.mark.parametrize("groups", [["a", "a", None], [1.0, 1.0, np.nan], [1, 1, None]], ids=str)
def test_a_missing_key_is_refused_unless_its_row_is_dropped(groups, device):
    rows = [0, 1, 1], [0.1, 0.2, 0.3], groups
    with refuses("groups", 1):
        grouped_roc_auc(*rows, device=device)
    result = grouped_roc_auc(*rows, mask=[1, 1, 0], device=device)
    assert (result.groups.tolist(), result.values.tolist()) == (groups[:1], [1])


def test_bad_arguments_are_named(device):
    with refuses("groups", 2, 3):
        grouped_roc_auc([0, 1, 1], [1, 2, 3], [0, 0], device=device)
    with refuses("y_true", "pos_label"):
        grouped_roc_auc([1, 2, 2], [1, 2, 3], [0, 0, 0], device=device)
    with refuses("y_score", "NaN"):
        grouped_roc_auc([0, 1, 1], [1, 2, np.nan], [0, 0, 0], device=device)
    with refuses("weight", "size", "uniform", "rows", "positives", "pairs"):
        grouped_roc_auc([0, 1], [1, 2], [0, 0], device=device).mean(weight="size")


def test_strings_whose_hashes_collide_stay_apart(device):
    """Any polynomial hash modulo 2**64 confuses a Thue-Morse word with its complement."""
    words = ["".join(pair[i.bit_count() % 2] for i in range(2048)) for pair in ("ab", "ba")]
    groups = np.repeat([*words, "c", "d", "e"], 2)
    scores = [1, 2, 4, 3, 1, 1, 1, 2, 2, 1]
    result = grouped_roc_auc([0, 1] * 5, scores, groups, device=device)
    assert result.groups.tolist() == [*words, "c", "d", "e"]
    assert result.values.tolist() == [1, 0, 0.5, 1, 0]
