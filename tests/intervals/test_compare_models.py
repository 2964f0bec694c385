"""Choosing among several models."""

import itertools
import pickle

import numpy as np
import pytest

import gpuauc
from gpuauc._intervals.spread import holm
from tests.arrays import assert_close
from tests.intervals.rows import scored_rows
from tests.outcomes import refuses, warns_undefined

LABELS, FIRST, SECOND = scored_rows(200)
SCORES = {"weak": FIRST - LABELS, "best": FIRST + SECOND, 7: SECOND.astype(np.float16)}


def test_holm():
    assert_close(holm([0.01, 0.04, 0.03, 0.005, 0.6]), [0.04, 0.09, 0.09, 0.025, 0.6])
    assert_close(holm([0.6, 0.7]), [1, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "delong", "confidence_level": 0.9},
        {"metric": "eer", "clusters": np.arange(200) // 2},
        {"metric": "average_precision", "sample_weight": np.arange(200) % 3},
        {"method": "bootstrap", "clusters": np.arange(200) // 2, "n_resamples": 20, "rng": 0},
    ],
    ids=lambda options: ", ".join(options),
)
def test_it_is_the_intervals_and_all_the_comparisons(device, options):
    options = options | {"device": device}
    results = gpuauc.compare_models(LABELS, SCORES, **options)
    assert [result.name for result in results] == ["best", 7, "weak"]
    scores = [SCORES[result.name] for result in results]
    for result, own in zip(results, scores, strict=True):
        assert_close(result[1:4], gpuauc.confidence_interval(LABELS, own, **options)[:3])
        assert_close(result.difference, result.estimate - results[0].estimate)
    pairs = itertools.combinations(scores, 2)
    pvalues = [gpuauc.compare(LABELS, *pair, **options).pvalue for pair in pairs]
    np.testing.assert_allclose([result.pvalue for result in results], [1, *holm(pvalues)[:2]])


def test_multiclass_models(device):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    scores = {shift: rng.normal(shift * np.eye(3)[labels]) for shift in (0, 2)}
    best, other = gpuauc.compare_models(labels, scores, softmax=True, device=device)
    assert best.name == 2
    expected = gpuauc.compare(labels, *scores.values(), softmax=True, device=device)
    assert (other.difference, other.pvalue) == (expected.difference, expected.pvalue)


def test_equal_models_keep_their_order(device):
    results = gpuauc.compare_models(LABELS, {"z": FIRST, "a": 2 * FIRST}, device=device)
    assert [(each.name, each.difference, each.pvalue) for each in results] == [
        ("z", 0, 1),
        ("a", 0, 1),
    ]
    assert gpuauc.compare_models(LABELS, {"z": FIRST}, device=device) == results[:1]
    assert pickle.loads(pickle.dumps(results)) == results


def test_one_class_warns_once(device):
    with warns_undefined():
        results = gpuauc.compare_models(0 * LABELS, SCORES, device=device)
    assert [result.name for result in results] == list(SCORES)
    assert np.isnan([result[1:] for result in results]).all()


def test_bad_input(device):
    with refuses("scores['late']", "NaN"):
        gpuauc.compare_models(LABELS, SCORES | {"late": FIRST * np.nan}, device=device)
    with refuses("scores['late']", 200, 5):
        gpuauc.compare_models(LABELS, SCORES | {"late": FIRST[:5]}, device=device)
    with refuses("scores", "at least one"):
        gpuauc.compare_models(LABELS, {})
    with refuses("scores", "name", kind=TypeError):
        gpuauc.compare_models(LABELS, [FIRST, SECOND])
