"""Inputs too large for the oracle, around the sizes where the product changes its method."""

import numpy as np
import pytest
from sklearn import metrics

import gpuauc
from tests.arrays import assert_close
from tests.strategies import random_scores, random_weights


def check_against_scikit_learn(labels, scores, weights, device):
    for name in ("roc_auc_score", "average_precision_score"):
        expected = getattr(metrics, name)(labels, scores, sample_weight=weights)
        value = getattr(gpuauc, name)(labels, scores, sample_weight=weights, device=device)
        assert_close(value, expected)


@pytest.mark.parametrize("size", [2**power + step for power in (8, 11, 16) for step in (-1, 0, 1)])
@pytest.mark.parametrize("weighting", [None, "float32"])
def test_sizes_around_powers_of_two(size, weighting, device):
    rng = np.random.default_rng(size)
    labels = rng.random(size) < 0.3
    scores = random_scores(rng, size, n_distinct=size // 2)
    check_against_scikit_learn(labels, scores, random_weights(rng, size, weighting), device)


SHAPES = {
    "ascending": np.sort,
    "descending": lambda scores: np.sort(scores)[::-1],
    "all equal": np.ones_like,
    "all negative": lambda scores: -abs(scores),
    "saturated": lambda scores: np.clip(scores, 0, 1),
    "one negative score": lambda scores: np.append(abs(scores[1:]), -abs(scores[:1])),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.usefixtures("any_block_size")
def test_awkward_distributions(shape, dtype, device):
    rng = np.random.default_rng(1)
    labels = rng.random(700) < 0.3
    check_against_scikit_learn(labels, SHAPES[shape](random_scores(rng, 700, dtype)), None, device)


@pytest.mark.parametrize(
    ("dtype", "weighting"),
    [("float16", None), ("float32", None), ("float64", None), ("float32", "float64")],
)
def test_enough_rows_for_threads(dtype, weighting, device):
    rng = np.random.default_rng(2)
    size = 600_001
    labels = rng.random(size) < 0.3
    scores = (rng.normal(size=size) + labels).astype(dtype)
    check_against_scikit_learn(labels, scores, random_weights(rng, size, weighting), device)


@pytest.mark.parametrize("rare", [0, 1])
def test_one_row_of_a_class_among_many(rare, device):
    size, place = 300_000, 123_456
    labels = np.full(size, 1 - rare)
    labels[place] = rare
    below = place if rare else size - 1 - place
    scores = np.arange(size, dtype=np.float32)
    assert gpuauc.roc_auc_score(labels, scores, device=device) == below / (size - 1)
