"""Intervals for each group, and for the mean over groups."""

import pickle

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close, to_numpy
from tests.intervals.rows import scored_rows
from tests.outcomes import refuses, warns_undefined

LABELS, SCORES, _ = scored_rows(150)
GROUPS = np.where(np.arange(150) < 147, np.arange(150) % 3 * 10, 99)  # the last is too small
WEIGHTS = np.arange(150) % 5 / 4


@pytest.mark.filterwarnings("ignore:A standard error needs|Only one class|No positive")
@pytest.mark.parametrize(
    ("function", "options", "metric"),
    [
        (gpuauc.grouped_roc_auc, {}, "roc_auc"),
        (gpuauc.grouped_roc_auc, {"max_fpr": 0.3}, "roc_auc"),
        (gpuauc.grouped_average_precision, {}, "average_precision"),
    ],
)
@pytest.mark.parametrize(
    "design", [{}, {"sample_weight": WEIGHTS}, {"clusters": np.arange(150) // 7 * 10**9}], ids=list
)
def test_each_group_has_the_interval_of_its_rows(to_device, function, options, metric, design):
    rows, options = (to_device(LABELS), to_device(SCORES)), options | design
    scores = function(*rows, GROUPS, confidence_level=0.9, **options)
    expected = [
        gpuauc.confidence_interval(
            LABELS, SCORES, metric=metric, mask=group == GROUPS, confidence_level=0.9, **options
        )[:3]
        for group in (0, 10, 20, 99)
    ]
    assert type(scores.low) is type(scores.values)
    assert_close(np.stack([*map(to_numpy, (scores.values, scores.low, scores.high))], 1), expected)


def test_a_small_group_does_not_warn(device):
    scores = gpuauc.grouped_roc_auc(LABELS, SCORES, GROUPS, confidence_level=0.95, device=device)
    assert np.isnan(scores.low).tolist() == [False, False, False, True]


def test_the_mean_by_sample_weight(to_device):
    rows = to_device(LABELS[:147]), to_device(SCORES[:147]), GROUPS[:147]
    scores = gpuauc.grouped_roc_auc(*rows, sample_weight=WEIGHTS[:147] * (1 + GROUPS[:147]))
    totals = np.bincount(GROUPS // 10, WEIGHTS * (1 + GROUPS))[:3]
    assert_close(scores.weights, totals)
    assert_close(scores.mean("weights"), np.average(to_numpy(scores.values), weights=totals))
    unweighted = gpuauc.grouped_roc_auc(*rows)
    assert unweighted.mean("weights") == unweighted.mean("rows")


@pytest.mark.parametrize("weight", ["uniform", "rows", "positives", "pairs", "weights"])
def test_the_interval_of_the_mean(to_device, weight):
    labels, scores, _ = scored_rows(3000)
    groups = np.random.default_rng(0).integers(400, size=3000)
    result = gpuauc.grouped_roc_auc(to_device(labels), to_device(scores), groups)
    table = result.to_dict()
    values, pos, neg = (
        table[name][~np.isnan(table["values"])] for name in ("values", "n_pos", "n_neg")
    )
    weights = {"uniform": pos**0, "positives": pos, "pairs": pos * neg}.get(weight, pos + neg)
    mean = np.average(values, weights=weights)
    error = np.std(weights * (values - mean), ddof=1) * len(values) ** 0.5 / weights.sum()
    interval = result.confidence_interval(weight, confidence_level=0.9)
    assert_close(interval[::3], [mean, error])
    assert_close(interval[1:3], [mean - 1.645 * error, mean + 1.645 * error], error / 20)


def test_large_groups_that_agree_give_students_interval():
    rng = np.random.default_rng(0)
    labels = rng.random((10, 10_000)) < 0.3
    scores = gpuauc.grouped_roc_auc(labels, rng.normal(2 * labels), np.arange(10)[:, np.newaxis])
    interval = scores.confidence_interval()
    assert 1 < (interval.high - interval.low) / (2 * 2.262 * interval.standard_error) < 1.05


def test_copied_groups_tell_nothing_new_within_their_clusters(to_device):
    labels, scores, _ = scored_rows(2000)
    once = gpuauc.grouped_roc_auc(labels, scores, np.arange(2000) // 100).confidence_interval()
    rows = (to_device(np.tile(array, 3)) for array in (labels, scores))
    copied = gpuauc.grouped_roc_auc(*rows, np.arange(6000) // 100)
    users = [f"user {group % 20}" for group in range(60)]
    assert_close(copied.confidence_interval(clusters=users), once, 1e-3)
    with refuses("clusters", "60 groups"):
        copied.confidence_interval(clusters=np.arange(6000))


def test_few_groups(device):
    labels = [0, 1] * 4
    perfect = gpuauc.grouped_roc_auc(labels, labels, [1, 1, 2, 2, 3, 3, 4, 4], device=device)
    assert perfect.confidence_interval().low < 0.5
    with warns_undefined():
        interval = gpuauc.grouped_roc_auc(labels, labels, [1] * 8).confidence_interval()
    assert np.isnan(interval).tolist() == [False, True, True, True]
    with warns_undefined():
        assert np.isnan(gpuauc.grouped_roc_auc(labels, labels, labels).confidence_interval()).all()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_to_dict_makes_a_data_frame(to_device, library):
    names = np.array(["de", "fr", "jp"])[np.arange(150) % 3]
    rows = to_device(LABELS), to_device(SCORES)
    scores = gpuauc.grouped_roc_auc(*rows, names, confidence_level=0.95)
    frame = pytest.importorskip(library).DataFrame(scores.to_dict())
    assert [*frame.columns] == ["groups", "values", "n_pos", "n_neg", "weights", "low", "high"]
    assert [*frame["groups"]] == ["de", "fr", "jp"]
    assert_close(scores.high, frame["high"].to_numpy())
    numbered = gpuauc.grouped_roc_auc(*rows, GROUPS + 2**60).to_dict()
    assert "low" not in numbered
    assert (numbered["groups"] - 2**60).tolist() == [0, 10, 20, 99]


def test_it_still_unpacks_as_four_arrays_and_pickles_whole():
    scores = gpuauc.grouped_roc_auc(LABELS, SCORES, GROUPS, confidence_level=0.95)
    np.testing.assert_equal(pickle.loads(pickle.dumps(scores)).to_dict(), scores.to_dict())
    groups, values, n_pos, n_neg = scores
    bare = gpuauc.GroupedScores(groups, values, n_pos, n_neg)
    assert bare.confidence_interval("rows") == scores.confidence_interval("rows")
    with refuses("weights", "rows"):
        bare.mean("weights")


def test_bad_options():
    with refuses("clusters", "confidence_level"):
        gpuauc.grouped_roc_auc(LABELS, SCORES, GROUPS, clusters=GROUPS)
    with refuses("confidence_level", 0.95):
        gpuauc.grouped_roc_auc(LABELS, SCORES, GROUPS).confidence_interval(confidence_level=95)
