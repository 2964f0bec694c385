"""The least detection cost and the expected calibration error, against their definitions."""

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close


def rows(weighted):
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.3
    scores = (1 / (1 + np.exp(-rng.normal(2 * labels - 1)))).round(2)
    return labels, scores, rng.random(300) if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("costs", [(0.01, 1, 1), (0.05, 10, 1), (0.9, 2, 3)])
def test_min_dcf(costs, weighted, device):
    (labels, scores, weights), (prior, c_miss, c_fa) = rows(weighted), costs
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    tpr, fpr = (
        np.average(scores[side, None] >= thresholds, 0, weights[side] if weighted else None)
        for side in (labels, ~labels)
    )
    each = c_miss * prior * (1 - tpr) + c_fa * (1 - prior) * fpr
    ours = gpuauc.evaluate(labels, scores, sample_weight=weights, device=device).min_dcf(*costs)
    assert_close(ours.cost, each.min() / min(c_miss * prior, c_fa * (1 - prior)))
    assert ours.threshold == thresholds[each.argmin()]


def test_min_dcf_at_its_ends_and_among_equals():
    assert gpuauc.evaluate([0, 1], [1, 2]).min_dcf() == (0, 2)
    assert gpuauc.evaluate([1, 0], [1, 2]).min_dcf() == (1, np.inf)
    assert gpuauc.evaluate([1, 0], [1, 2]).min_dcf(0.9) == (1, 1)
    assert gpuauc.evaluate([0, 1] * 7, range(14)).min_dcf(0.5).threshold == 13
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert np.isnan(gpuauc.evaluate([1, 1], [1, 2]).min_dcf()).all()


@pytest.mark.parametrize(
    "options", [{"p_target": 0}, {"p_target": 1}, {"c_miss": 0}, {"c_fa": np.inf}, {"c_fa": 1e-320}]
)
def test_bad_costs(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gpuauc.evaluate([0, 1], [1, 2]).min_dcf(**options)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_bins", [1, 10, 15])
def test_expected_calibration_error(n_bins, weighted, device):
    labels, scores, weights = rows(weighted)
    evaluation = gpuauc.evaluate(labels, scores, sample_weight=weights, device=device)
    weights = weights if weighted else np.ones(len(labels))
    bins = np.linspace(0, 1, n_bins + 1)[1:-1].searchsorted(scores)
    wanted = abs(np.bincount(bins, weights * (labels - scores))).sum() / weights.sum()
    assert_close(evaluation.expected_calibration_error(n_bins), wanted)


def test_calibration_error_needs_probabilities():
    with pytest.raises(ValueError, match="expected_calibration_error needs probabilities"):
        gpuauc.evaluate([0, 1], [1, 2]).expected_calibration_error()
