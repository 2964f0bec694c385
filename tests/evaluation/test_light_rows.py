"""Light rows keep their relative precision beside heavy ones."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import gpuauc
from tests.arrays import to_numpy


def assert_precise(found, expected):
    np.testing.assert_allclose(to_numpy(found), np.array(expected, float), rtol=1e-12, atol=0)


def test_one_light_miss(to_device):
    rows = map(to_device, ([1, 0, 1], [0.9, 0.5, 0.1]))
    evaluation = gpuauc.evaluate(*rows, sample_weight=to_device([1e17, 1, 1]))
    assert evaluation.at_threshold(0.7)[1:5] == (1e17, 0, 1, 1)


class Rows:
    """Tied scores, and weights that fall by 30 orders from the top score to the bottom."""

    def __init__(self, dtype=np.float32, weight_dtype=np.float64):
        rng = np.random.default_rng(0)
        self.labels, self.scores = (
            rng.random(90) < 0.5,
            (rng.integers(41, size=90) / 40).astype(dtype),
        )
        self.weights = (rng.random(90) * 1e30 ** self.scores.astype(float)).astype(weight_dtype)
        self.exact = np.array([Fraction(weight) for weight in self.weights.tolist()])

    def weight(self, is_chosen):
        return self.exact[is_chosen].sum()

    def below(self, label, thresholds):
        return [
            self.weight((self.labels == label) & (self.scores < t)) for t in to_numpy(thresholds)
        ]

    def check_det(self, curve):
        _, fnr, thresholds = curve
        assert_precise(fnr, np.array(self.below(1, thresholds)) / self.weight(self.labels))
        assert to_numpy(fnr)[0] == 0

    def check(self, evaluation):
        points = [
            evaluation.at_threshold(0.3),
            evaluation.at_threshold(0.7),
            evaluation.at_tpr(0.9),
        ]
        thresholds = np.array([point.threshold for point in points], self.scores.dtype)
        assert_precise([point.tn for point in points], self.below(0, thresholds))
        assert_precise([point.fn for point in points], self.below(1, thresholds))
        self.check_det(evaluation.det_curve())
        self.check_det(evaluation.det_curve(drop_intermediate=True, max_points=20))

        scores = np.array([Fraction(score) for score in self.scores.tolist()])
        bins = np.searchsorted(np.linspace(0, 1, 8)[1:-1], self.scores.astype(float))
        for found, values in zip(
            evaluation.calibration_curve(7), (self.labels, scores), strict=True
        ):
            means = [
                (self.exact * values)[bins == b].sum() / self.weight(bins == b) for b in range(7)
            ]
            assert_precise(found, means)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("weight_dtype", [np.float32, np.float64])
def test_functions(to_device, dtype, weight_dtype):
    rows = Rows(dtype, weight_dtype)
    labels, scores, weights = map(to_device, (rows.labels, rows.scores, rows.weights))
    tn, _, fn, _, thresholds = gpuauc.confusion_matrix_at_thresholds(
        labels, scores, sample_weight=weights
    )
    assert_precise(tn, rows.below(0, thresholds))
    assert_precise(fn, rows.below(1, thresholds))
    rows.check_det(gpuauc.det_curve(labels, scores, sample_weight=weights))
    evaluation = gpuauc.evaluate(labels, scores, sample_weight=weights)
    rows.check(pickle.loads(pickle.dumps(evaluation)))
    rows.check(evaluation)


@pytest.mark.parametrize(
    ("dtype", "max_bytes"), [(np.float16, None), (np.float32, None), (np.float32, 2048)]
)
def test_a_stream_after_merging_and_saving(backend_name, device, tmp_path, dtype, max_bytes):
    if backend_name == "emulated" and dtype is np.float16:
        pytest.skip("too slow under emulation")
    rows, shards = Rows(dtype), []
    for part in slice(50), slice(50, None):
        shards.append(gpuauc.Accumulator(max_bytes=max_bytes, device=device))
        for _ in range(8):  # under ``max_bytes``, the repeated scores move into counts
            weights = rows.weights[part] / 8
            shards[-1].update(rows.labels[part], rows.scores[part], sample_weight=weights)
    shards[0].merge(shards[1])
    shards[0].save(tmp_path / "state.npz")
    rows.check(gpuauc.Accumulator.load(tmp_path / "state.npz", device=device).evaluate())


def test_small_errors_of_a_good_model(to_device):
    labels, scores = to_device([1, 0, 1, 0, 1, 0]), to_device([1, 0.75, 0.5, 0.5, 0.25, 0])
    evaluation = gpuauc.evaluate(labels, scores, sample_weight=to_device([1e20, 1, 4, 4, 2, 1e20]))
    assert_precise(evaluation.brier_score(), (3 * 0.75**2 + 8 * 0.25) / 2e20)
    assert_precise(evaluation.eer().rate, 3.5e-20)  # between (1, 6) and (5, 2)
    assert_precise(evaluation.tied_pair_fraction(), 16e-40)
    point = evaluation.at_threshold((cost := evaluation.min_dcf(0.5)).threshold)
    assert_precise(cost.cost, (point.fn + point.fp) / 1e20)


def test_few_pairs_in_order(to_device):
    rows = map(to_device, ([0, 1, 0], [0.9, 0.5, 0.1]))
    assert gpuauc.evaluate(*rows, sample_weight=to_device([1e17, 3, 1])).mann_whitney_u() == 3


def test_rates_run_from_exactly_one_to_exactly_zero(to_device):
    rng = np.random.default_rng(0)
    labels, weights = np.append([0, 0], rng.random(998) < 0.5), rng.random(1000)
    _, fnr, _ = gpuauc.det_curve(
        to_device(labels), to_device(-np.arange(1000)), sample_weight=to_device(weights)
    )
    fnr = to_numpy(fnr)
    assert (fnr[0], *fnr[-3:]) == (0, 1, 1, 1)
    assert (np.diff(fnr) >= 0).all()
