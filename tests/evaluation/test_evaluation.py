"""Areas, curves and calibration from one ranking, and the object itself."""

import gc
import json
import math
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given

import gpuauc
from tests import oracle
from tests.arrays import assert_close, real_scores, reference_table, to_numpy
from tests.outcomes import refuses, warns_undefined
from tests.strategies import binary_samples

Y, S = [0, 1, 0, 1], [1, 2, 3, 4]
CURVES = ["roc_curve", "precision_recall_curve", "det_curve"]
WEIGHTINGS = (None, "counts", "float64")


@given(sample=binary_samples(weightings=WEIGHTINGS))
def test_areas_and_curves(device, any_block_size, sample):
    labels, scores, weights = sample
    options = {"sample_weight": weights, "device": device}
    evaluation = gpuauc.evaluate(labels, scores, **options)
    assert_close(evaluation.roc_auc(), oracle.roc_auc(*sample))
    assert_close(evaluation.average_precision(), oracle.average_precision(*sample))
    partial = oracle.partial_roc_auc(*sample, max_fpr=0.3)
    assert_close(evaluation.partial_roc_auc(fpr=(0, 0.3)), partial)
    for name in CURVES:
        expected = getattr(gpuauc, name)(labels, scores, **options)
        for got, wanted in zip(getattr(evaluation, name)(), expected, strict=True):
            assert_close(got, wanted, 0)

    weights = np.ones(len(labels)) if weights is None else weights
    pairs = np.outer(weights * labels, weights * (labels == 0))
    wins, ties = pairs[scores[:, None] > scores].sum(), pairs[scores[:, None] == scores].sum()
    assert_close(evaluation.mann_whitney_u(), wins + ties / 2)
    assert_close(evaluation.tied_pair_fraction(), ties / pairs.sum())
    assert evaluation.n_pos == np.count_nonzero(weights * labels)
    assert evaluation.n_ignored == np.count_nonzero(weights == 0)


@given(sample=binary_samples(weightings=WEIGHTINGS))
def test_partial_areas_add_up(device, sample):
    evaluation = gpuauc.evaluate(*sample[:2], sample_weight=sample.weights, device=device)
    for axis in "fpr", "tpr":
        ranges = (0, 0.15), (0.15, 0.6), (0.6, 1)
        parts = [evaluation.partial_roc_auc(**{axis: ends}, standardize=False) for ends in ranges]
        assert_close(sum(parts), evaluation.roc_auc())


def test_published_partial_areas(device):
    table = reference_table("aSAH")
    labels = np.char.strip(table["outcome"], '"')
    evaluation = gpuauc.evaluate(labels, table["wfns"], pos_label="Poor", device=device)
    for ends, raw, standardised in [
        ({"fpr": (0.1, 0.2)}, 0.0598373983739837, 0.763749402199904),
        ({"tpr": (0.8, 0.9)}, 0.0609953703703703, 0.770561002178649),
    ]:
        assert_close(evaluation.partial_roc_auc(**ends, standardize=False), raw)
        assert_close(evaluation.partial_roc_auc(**ends), standardised)


def test_tokens_are_pooled(to_device):
    data = real_scores("llm_tokens")
    labels, scores = to_device(data["correct_fp32"]), to_device(data["conf_fp32"])
    evaluation = gpuauc.evaluate(labels, scores, ignore_index=-100)
    numbers = json.loads(json.dumps(evaluation.to_dict("val/")))
    assert_close(numbers["val/roc_auc"], 0.7974135340634286)
    assert_close(numbers["val/average_precision"], 0.6636752641387792)
    assert numbers["val/n_pos"] + numbers["val/n_neg"] == 13_133
    assert numbers["val/n_ignored"] == 320 * 128 - 13_133
    assert "roc_auc=0.797414" in repr(evaluation)
    assert {type(evaluation.roc_curve()[0]), type(evaluation.calibration_curve()[0])} == {
        type(scores)
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CURVES)
def test_a_thinned_curve_is_part_of_the_whole(device, name, weighted):
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < 0.2
    scores, weights = rng.normal(labels * 2), rng.random(20_000) if weighted else None
    curve = getattr(gpuauc.evaluate(labels, scores, sample_weight=weights, device=device), name)
    whole = set(zip(*curve(drop_intermediate=False)[:2], strict=True))
    for max_points in 4, 6, 13, 500:
        points = list(zip(*curve(max_points=max_points)[:2], strict=True))
        assert 0 < len(points) <= max_points
        assert set(points) <= whole
    assert len(points) > 150
    assert len(curve(max_points=2)[0]) == 2
    assert set(zip(*curve(max_points=20_001, drop_intermediate=False)[:2], strict=True)) == whole


def test_a_thinned_curve_keeps_its_shape_and_its_low_end(device):
    rng = np.random.default_rng(0)
    labels = rng.random(50_000) < 0.1
    scores = rng.normal(labels * 2)
    scores[abs(scores) < 0.3] = 0  # one long tie
    evaluation = gpuauc.evaluate(labels, scores, device=device)
    fpr, tpr, _ = evaluation.roc_curve(max_points=400, drop_intermediate=False)
    assert gpuauc.auc(fpr, tpr) == pytest.approx(evaluation.roc_auc(), abs=2e-4)
    assert tpr[fpr == 0].max() == evaluation.at_fpr(0).tpr
    assert fpr[fpr > 0].min() == 1 / evaluation.n_neg
    assert (fpr < 0.001).sum() > 30


@given(sample=binary_samples(["float16", "float32", "float64"], WEIGHTINGS, ["probabilities"]))
def test_calibration_matches_scikit_learn(device, any_block_size, sample):
    metrics = pytest.importorskip("sklearn.metrics")
    calibration = pytest.importorskip("sklearn.calibration")
    labels, scores, weights = sample
    scores[::3] = scores[::3].round(1)  # on the bins' edges
    evaluation = gpuauc.evaluate(labels, scores, sample_weight=weights, device=device)
    scores = scores.astype(np.float64)
    brier = metrics.brier_score_loss(labels, scores, sample_weight=weights)
    assert_close(evaluation.brier_score(), brier)
    if weights is None or weights.dtype.kind == "i":
        rows = np.arange(len(labels)).repeat(1 if weights is None else weights)
        for n_bins in 1, 10:
            expected = calibration.calibration_curve(labels[rows], scores[rows], n_bins=n_bins)
            assert_close(evaluation.calibration_curve(n_bins), expected)


def test_calibration_needs_probabilities(device):
    evaluation = gpuauc.evaluate(Y, [-0.5, 0.2, 0.3, 1.0], device=device)
    for ask in evaluation.brier_score, evaluation.calibration_curve:
        with refuses("[0, 1]", -0.5, "sigmoid"):
            ask()


def test_the_users_arrays_are_not_kept(device):
    labels, scores = np.array(Y, bool), np.array(S, np.float32)
    evaluation = gpuauc.evaluate(labels, scores, device=device)
    labels[:], scores[:] = True, 0
    references = weakref.ref(labels), weakref.ref(scores)
    del labels, scores
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert (evaluation.roc_auc(), evaluation.at_fpr(0).threshold) == (0.75, 4)


def test_a_pickled_copy_loads_on_the_cpu(to_device):
    evaluation = gpuauc.evaluate(to_device(Y), to_device(S), mask=to_device([1, 1, 1, 0]))
    pickled = pickle.dumps(evaluation)
    assert b"cupy" not in pickled
    copy = pickle.loads(pickled)
    assert copy.to_dict() == evaluation.to_dict()
    assert copy.roc_curve()[2].tolist() == to_numpy(evaluation.roc_curve()[2]).tolist()


def test_one_class(device):
    evaluation = gpuauc.evaluate([0, 0], [1, 2], device=device)
    for ask in (
        evaluation.roc_auc,
        evaluation.average_precision,
        evaluation.tied_pair_fraction,
        lambda: evaluation.partial_roc_auc(tpr=(0.5, 1)),
        lambda: evaluation.to_dict()["roc_auc"],
    ):
        with warns_undefined():
            assert math.isnan(ask())
    assert evaluation.mann_whitney_u() == 0
    assert "roc_auc=nan" in repr(evaluation)


def test_bad_input_and_options(device):
    with refuses("y_score", "NaN"):
        gpuauc.evaluate(Y, [1, math.nan, 3, 4], device=device)
    with refuses("empty", "mask"):
        gpuauc.evaluate(Y, S, mask=[0] * 4, device=device)
    evaluation = gpuauc.evaluate(Y, [0.1, 0.2, 0.3, 0.4], device=device)
    for ends in (0.2, 0.2), (0.5, 0.1), (0, 2), (0, math.nan), 0.1, (0, 0.1, 0.2), "ab":
        with refuses("fpr", "0 <= low < high <= 1"):
            evaluation.partial_roc_auc(fpr=ends)
    for ranges in {}, {"fpr": (0, 1), "tpr": (0, 1)}:
        with refuses("exactly one"):
            evaluation.partial_roc_auc(**ranges)
    for n_bins in 0, 2.5, True, 10**9:
        with refuses("n_bins", "10,000"):
            evaluation.calibration_curve(n_bins)
    with refuses("max_points", 2):
        evaluation.roc_curve(max_points=1)


@pytest.mark.parametrize("weight", [5e-324, 1e-320, 2e307])
def test_the_scale_of_the_weights_changes_nothing(weight, device):
    evaluation = gpuauc.evaluate(Y, [0.1, 0.4, 0.6, 0.9], sample_weight=[weight] * 4, device=device)
    assert_close(evaluation.brier_score(), 0.185)
    assert_close(evaluation.calibration_curve(2), [[0.5, 0.5], [0.25, 0.75]])
    assert_close(evaluation.partial_roc_auc(tpr=(0.2, 0.7)), 7 / 9)


@pytest.mark.parametrize("width", [1e-9, 2**-53])
def test_a_narrow_range_at_the_far_end_of_mcclishs_scale(width, device):
    chance, fair = (gpuauc.evaluate(Y, scores, device=device) for scores in ([0] * 4, S))
    assert_close(chance.partial_roc_auc(tpr=(0, width)), 0.5)
    assert fair.partial_roc_auc(tpr=(0, width)) == fair.partial_roc_auc(fpr=(1 - width, 1)) == 1


def test_a_tie_too_light_to_move_the_tpr(device):
    weights = [1, 1e300, 1, 1e-300]
    evaluation = gpuauc.evaluate(Y, S, sample_weight=weights, device=device)
    assert_close(evaluation.partial_roc_auc(tpr=(0, 1)), 0.5)
