"""The curves against their definition. Their exact layout is in ``scikit_learn/test_parity.py``."""

import numpy as np
import pytest
from hypothesis import given

import gpuauc
from tests import oracle
from tests.arrays import assert_close, to_numpy
from tests.outcomes import refuses, warns_undefined
from tests.strategies import SCORE_DTYPES, WEIGHTINGS, binary_samples

CURVES = [
    gpuauc.roc_curve,
    gpuauc.precision_recall_curve,
    gpuauc.det_curve,
    gpuauc.confusion_matrix_at_thresholds,
]
samples = binary_samples(SCORE_DTYPES, [None, None, *WEIGHTINGS])


@pytest.mark.usefixtures("any_block_size")
@given(samples)
def test_confusion_matrix_counts_the_rows_at_or_above_each_score(device, sample):
    labels, scores, weights = sample
    tn, fp, fn, tp, thresholds = gpuauc.confusion_matrix_at_thresholds(
        labels, scores, sample_weight=weights, device=device
    )
    exact_thresholds, exact_tp, exact_fp = zip(*oracle.counts_at_thresholds(*sample), strict=True)
    assert thresholds.tolist() == list(exact_thresholds)
    for above, below, exact in [(tp, fn, exact_tp), (fp, tn, exact_fp)]:
        total = float(exact[-1])
        np.testing.assert_allclose(above, np.array(exact, float), rtol=1e-12)
        assert_close(below / total, [1 - count / total for count in exact])


@pytest.mark.usefixtures("any_block_size")
@given(samples)
def test_roc_curve_climbs_from_exactly_zero_to_exactly_one(device, sample):
    labels, scores, weights = sample
    fpr, tpr, _ = gpuauc.roc_curve(labels, scores, sample_weight=weights, device=device)
    for rate in (fpr, tpr):
        assert (rate[0], rate[-1]) == (0, 1)
        assert (np.diff(rate) >= 0).all()


def test_subnormal_thresholds_survive_widening(device):
    scores = np.float32([1e-45, 3e-45])
    thresholds = gpuauc.roc_curve([0, 1], scores, device=device)[2]
    assert thresholds.tolist() == [np.inf, *scores[::-1].tolist()]


@pytest.mark.parametrize("curve", CURVES)
def test_results_stay_where_the_input_was(curve, to_device):
    labels, scores = [0, 1, 0, 1], np.float32([1, 2, 3, 4])
    results = curve(to_device(labels), to_device(scores))
    for result, expected in zip(results, curve(labels, scores, device="cpu"), strict=True):
        assert type(result) is type(to_device(scores))
        np.testing.assert_array_equal(to_numpy(result), expected, strict=True)


@pytest.mark.parametrize("curve", CURVES)
def test_results_share_no_memory(curve, device):
    scores = np.array([4.0, 3.0, 2.0, 1.0])
    arrays = [scores, *curve([0, 1, 0, 1], scores, device=device)]
    arrays += curve([0, 1, 0, 1], scores, device=device)
    for index, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:index])


@pytest.mark.parametrize(("label", "undefined_rate"), [(1, 0), (0, 1)])
def test_roc_curve_of_one_class_has_one_undefined_rate(label, undefined_rate, device):
    with warns_undefined():
        curve = gpuauc.roc_curve([label] * 2, [0.1, 0.2], device=device)
    assert np.isnan(curve[undefined_rate]).all()
    assert_close(curve[1 - undefined_rate], [0, 0.5, 1])


def test_det_curve_refuses_one_class(device):
    with refuses("y_true", "one class"):
        gpuauc.det_curve([1, 1], [0.1, 0.2], device=device)


@pytest.mark.parametrize(
    ("x", "y", "area"),
    [
        ([0, 1], [0, 1], 0.5),
        ([1, 0], [0, 1], 0.5),
        ([0, 0, 2, 3], [0, 1, 1, 3], 4),
        ([1, 1], [0, 5], 0),
        (np.uint8([200, 100, 0]), np.uint8([200, 200, 200]), 40_000),
        ([2**60 - 1, 2**60 + 2], [1, 1], 3),
        ([-(2**63), 2**63 - 1], [1, 1], 2.0**64),
        (np.uint64([2**64 - 1, 2**64 - 4]), [1, 1], 3),
    ],
)
def test_auc_is_the_trapezoidal_rule(x, y, area, to_device):
    value = gpuauc.auc(to_device(x), to_device(y))
    assert type(value) is float
    assert value == area


def test_auc_leaves_out_masked_points(device):
    x, y = np.ma.masked_equal([0, 9, 1, 2], 9), np.ma.masked_invalid([1, 1, np.nan, 1])
    assert gpuauc.auc(x, y, device=device) == 2


@pytest.mark.parametrize(
    ("x", "y", "mentions"),
    [
        ([0, 1, 2], [0, 1], [3, 2]),
        ([0], [1], [2]),
        ([0, 2, 1], [0, 1, 2], ["x", "increasing", "decreasing"]),
    ],
)
def test_auc_refuses_what_is_not_a_curve(x, y, mentions, to_device):
    with refuses(*mentions):
        gpuauc.auc(to_device(x), to_device(y))
