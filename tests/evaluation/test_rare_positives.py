"""With few positives an Evaluation keeps no whole tally, and must answer as if it did."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import gpuauc
from gpuauc._backends import tuning
from gpuauc._evaluation.sorted_negatives import SortedNegatives
from tests.arrays import assert_close, to_numpy
from tests.intervals.rows import METRICS

CURVES = ("roc_curve", "precision_recall_curve", "det_curve")


def rows_of(kind, seed, size=400):
    rng = np.random.default_rng(seed)
    labels = np.zeros(size, bool)
    labels[rng.choice(size, rng.integers(1, size // 40), replace=False)] = True
    logits = rng.normal(rng.choice([-9, 0, 2, 9]) * labels)
    scores = {
        "float32": lambda: (1 / (1 + np.exp(-logits))).astype(np.float32),
        "ties": lambda: (1 / (1 + np.exp(-logits))).round(2).astype(np.float32),
        "one long tie": lambda: np.maximum(logits, 0),
        "infinities": lambda: np.where(abs(logits) > 2, logits * np.inf, logits),
        "whole range of integers": lambda: (logits.clip(-2, 2) / 4 + 0.5) * (2**32 - 1),
    }[kind]()
    return labels, scores.astype(np.uint32) if "integers" in kind else scores


def exact_answers(evaluation, thresholds):
    yield evaluation.n_pos, evaluation.n_neg, evaluation.n_ignored
    yield evaluation.roc_auc(), evaluation.mann_whitney_u()
    yield from map(evaluation.at_threshold, [*thresholds, 0.3, np.float64(0.3), -np.inf, 10**400])
    for rate in 0, 0.3, 1:
        yield from (evaluation.at_fpr(rate), evaluation.at_tpr(rate), evaluation.at_precision(rate))
    yield from (evaluation.best_threshold(), evaluation.best_threshold("f1"))
    yield from (evaluation.eer(), evaluation.min_dcf(0.3))
    for name in CURVES:
        for drop, max_points in (True, None), (False, None), (False, 3), (False, 40), (False, 999):
            curve = getattr(evaluation, name)(drop_intermediate=drop, max_points=max_points)
            yield from map(to_numpy, curve)
    yield evaluation.diagnose()


def rounded_answers(evaluation, *, has_probabilities):
    yield evaluation.average_precision(), evaluation.tied_pair_fraction()
    yield evaluation.partial_roc_auc(fpr=(0.1, 0.4)), evaluation.partial_roc_auc(tpr=(0.1, 0.4))
    if evaluation.n_pos > 1:
        for options in METRICS.values():
            yield evaluation.confidence_interval(**options)[:4]
        yield evaluation.confidence_interval(method="bootstrap", n_resamples=20, rng=0)[:4]
    if has_probabilities:
        yield evaluation.brier_score(), evaluation.expected_calibration_error()
        yield from map(to_numpy, evaluation.calibration_curve())


def check_against_whole_tally(make, scores, monkeypatch, *, has_probabilities):
    monkeypatch.setattr(tuning, "RARE_POSITIVE_ROWS", 10**9)
    whole = make()
    monkeypatch.setattr(tuning, "RARE_POSITIVE_ROWS", 300)
    for name in "CPU_TALL_ROWS", "GPU_TALL_ROWS":  # several windows
        monkeypatch.setattr(tuning, name, 90)
    lean = make()
    assert isinstance(lean._entries, SortedNegatives)
    assert not isinstance(whole._entries, SortedNegatives)
    for ours, theirs in zip(*(exact_answers(e, scores[:4]) for e in (lean, whole)), strict=True):
        np.testing.assert_equal(ours, theirs)
    answers = (rounded_answers(e, has_probabilities=has_probabilities) for e in (lean, whole))
    for ours, theirs in zip(*answers, strict=True):
        assert_close(np.array(ours), np.array(theirs))
    return lean


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@pytest.mark.parametrize(
    "kind", ["float32", "ties", "one long tie", "infinities", "whole range of integers"]
)
def test_every_question_has_the_whole_tallys_answer(kind, device, monkeypatch):
    for seed in range(12 if device == "cpu" else 1):
        labels, scores = rows_of(kind, seed)
        keep = labels | (np.arange(len(labels)) % 7 > 0) if seed % 2 == 0 else None

        def make(labels=labels, scores=scores, keep=keep):
            return gpuauc.evaluate(labels, scores, mask=keep, device=device)

        has_probabilities = kind in ("float32", "ties")
        check_against_whole_tally(make, scores, monkeypatch, has_probabilities=has_probabilities)


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@pytest.mark.parametrize("n_repeats", [0, 3000], ids=["plain", "partly counted"])
def test_from_an_accumulator(n_repeats, device, monkeypatch):
    monkeypatch.setattr(tuning, "STREAM_REVIEW_BYTES", 100)
    for seed in range(6 if device == "cpu" else 1):
        labels, scores = rows_of("float32", seed)
        accumulator = gpuauc.Accumulator(device=device)
        accumulator.update(np.zeros(n_repeats), np.resize(scores[:9], n_repeats))
        accumulator.update(labels, scores)
        lean = check_against_whole_tally(
            accumulator.evaluate, scores, monkeypatch, has_probabilities=True
        )
        assert lean._entries.stored()[0].fp[-1] >= n_repeats


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
def test_softmax_thresholds_and_copies(device, monkeypatch):
    labels, logits = rows_of("one long tie", 1)
    matrix = np.stack([np.ones(len(logits)), logits], axis=1)

    def make():
        evaluation = gpuauc.evaluate(labels, matrix, softmax=True, device=device)
        return copy.deepcopy(pickle.loads(pickle.dumps(evaluation)))

    check_against_whole_tally(make, [0.4, 0.6], monkeypatch, has_probabilities=True)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("label", [0, 1])
def test_nan_is_an_error_unless_its_row_is_dropped(nan, label, device):
    labels, scores = np.zeros(200, int), np.arange(200.0)
    labels[150], labels[7], scores[7] = 1, label, nan
    with pytest.raises(ValueError, match=r"NaN or missing in 1 of 200 rows \(first: at index 7"):
        gpuauc.evaluate(labels, scores, device=device)
    assert gpuauc.evaluate(labels, scores, mask=scores == scores, device=device).n_neg == 198
    labels[7], scores[7] = 2, 0
    with pytest.raises(ValueError, match="at most two labels"):
        gpuauc.evaluate(labels, scores, device=device)


@pytest.mark.parametrize("source", ["arrays", "accumulator"])
def test_eight_bytes_a_row_at_the_peak(source):
    rng, size = np.random.default_rng(0), 4_000_000
    labels = (rng.random(size, np.float32) < 0.01).astype(np.int64)
    scores = rng.random(size, np.float32) ** (9 - 8 * labels).astype(np.float32)
    accumulator = gpuauc.Accumulator()
    if source == "accumulator":
        accumulator.update(labels, scores)
    tracemalloc.start()
    try:
        result = gpuauc.evaluate(labels, scores) if source == "arrays" else accumulator.evaluate()
        result.to_dict(), result.eer(), result.at_threshold(0.5), result.best_threshold("f1")
        result.diagnose(), result.confidence_interval(), result.roc_curve(max_points=1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 4 * size < peak <= 8 * size
