"""What holds once ``max_bytes`` has merged scores."""

import pickle

import numpy as np
import pytest

import gpuauc
from tests.arrays import to_numpy
from tests.streams.rows import binary, filled

SIZE = 100_000
RNG = np.random.default_rng(0)
LABELS = RNG.random(SIZE) < 0.5
LOGITS = RNG.normal(size=SIZE) + 2 * LABELS - 1
TIME = np.linspace(0, 1, SIZE)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


CONFIDENT = sigmoid(5 * LOGITS)
SCALES = {
    "confident": np.float32(CONFIDENT),
    "negated": np.float32(-sigmoid(-5 * LOGITS)),
    "logits": np.float32(LOGITS),
    "shifted": 1e6 + CONFIDENT,
    "integers": np.int64(CONFIDENT * 2**50),
    "sharpening": np.float32(sigmoid((1 + 4 * TIME) * LOGITS)),
    "drifting": np.float32(sigmoid(3 * LOGITS + 6 * TIME)),
}
ORDERS = {
    "ascending": np.argsort(CONFIDENT),
    "descending": np.argsort(-CONFIDENT),
    "negatives first": np.argsort(LABELS, kind="stable"),
    "positives first": np.argsort(~LABELS, kind="stable"),
}
STREAMS = {name: (LABELS, scores) for name, scores in SCALES.items()} | {
    name: (LABELS[order], SCALES["confident"][order]) for name, order in ORDERS.items()
}


def assert_tails_are_kept(evaluation, labels, scores, tolerance=0.002):
    exact = gpuauc.evaluate(labels, scores, device="cpu")
    assert not evaluation.is_exact
    assert 0 <= exact.at_fpr(0.001).tpr - evaluation.at_fpr(0.001).tpr < tolerance
    assert 0 <= evaluation.at_tpr(0.999).fpr - exact.at_tpr(0.999).fpr < tolerance


@pytest.mark.parametrize("stream", STREAMS)
def test_both_tails_keep_their_resolution(backend_name, device, stream):
    if backend_name == "emulated" and stream != "confident":
        pytest.skip("too slow under emulation")
    labels, scores = STREAMS[stream]
    accumulator = filled(labels, scores, batch=10_000, max_bytes=200_000, device=device)
    assert_tails_are_kept(accumulator.evaluate(), labels, scores)
    low, high = accumulator.roc_auc_bounds()
    assert low < gpuauc.roc_auc_score(labels, scores, device="cpu") < high < low + 5e-4


def test_each_column_keeps_its_own_tails():
    labels = np.stack([LABELS, ~LABELS], axis=1)
    scores = np.stack([SCALES["confident"], -1000 - np.float32(LOGITS)], axis=1)
    accumulator = filled(labels, scores, batch=10_000, num_labels=2, max_bytes=800_000 - 1)
    for column in 0, 1:
        assert_tails_are_kept(accumulator.evaluate(column), labels[:, column], scores[:, column])


def test_merging_unlike_shards_keeps_the_tails():
    scores = SCALES["sharpening"]
    shards = zip(np.split(LABELS, 2), np.split(scores, 2), strict=True)
    total, other = (filled(*shard, batch=10_000, max_bytes=180_000) for shard in shards)
    assert total.is_exact is other.is_exact is False
    total.merge(other)
    assert_tails_are_kept(total.evaluate(), LABELS, scores)


def test_a_gap_between_the_first_scores_stays_open_for_later_ones():
    labels, scores = binary(30_000)
    scores[:20_000:2] += 100
    scores[20_000:] += 50
    scores[:2] = 33, 63  # two rows alone would be cheap to merge, and all later ones with them
    low, high = filled(labels, scores, batch=5000, max_bytes=16_000).roc_auc_bounds()
    assert high - low < 0.02


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "uint64"])
def test_every_point_is_one_that_its_threshold_reaches(device, dtype):
    labels, scores = binary(3000, np.float64)
    scores = (scores * np.linspace(1, 500, 3000) + 2500 * (dtype == "uint64")).astype(dtype)
    total, other = (
        filled(labels[part], scores[part], batch=500, max_bytes=2048, device=device)
        for part in (slice(1500), slice(1500, None))
    )
    total.merge(other)
    evaluation = total.evaluate()
    _, tpr, thresholds = map(to_numpy, evaluation.roc_curve(drop_intermediate=False))
    assert (tpr == (scores[labels == 1] >= thresholds[:, None]).mean(axis=1)).all()
    for threshold in scores[::300]:
        point = evaluation.at_threshold(threshold)
        assert point.threshold >= threshold
        assert point.tp + point.fp == (scores >= point.threshold).sum()


def codes(evaluation):
    return [finding.code for finding in evaluation.diagnose()]


def test_an_evaluation_says_that_it_is_approximate(device):
    labels, logits = binary(20_000)
    scores = sigmoid(logits - 0.5 + np.log(0.3 / 0.7)).astype(np.float32)  # calibrated
    whole = filled(labels, scores, batch=20_000, device=device).evaluate()
    assert (whole.is_exact, codes(whole), "exact" in repr(whole)) == (True, [], False)
    for max_bytes, expected in (2048, ["merged_scores"]), (30_000, []):
        merged = filled(labels, scores, batch=5000, max_bytes=max_bytes, device=device).evaluate()
        for evaluation in merged, pickle.loads(pickle.dumps(merged)):
            assert (evaluation.is_exact, codes(evaluation)) == (False, expected)
            assert repr(evaluation).endswith(", is_exact=False)")


def test_ties_in_the_input_are_still_found(device):
    labels, scores = binary(20_000)
    merged = filled(labels, np.maximum(scores, 0), batch=5000, max_bytes=30_000, device=device)
    (finding,) = merged.evaluate().diagnose()
    assert finding.code == "many_ties"
    assert (
        f"{gpuauc.evaluate(labels, np.maximum(scores, 0)).tied_pair_fraction():.1%}"
        in finding.message
    )


@pytest.mark.parametrize(
    "question",
    [
        {},
        {"max_fpr": 0.3},
        {"metric": "average_precision"},
        {"metric": "tpr_at_fpr", "max_fpr": 0.3},
        {"metric": "fpr_at_tpr", "min_tpr": 0.7},
        {"metric": "eer"},
    ],
    ids=str,
)
@pytest.mark.parametrize("lead", [-1, 1])
def test_intervals_include_what_merging_may_have_hidden(device, question, lead):
    """So many rows that sampling adds little, and in each bucket one class leads."""
    coarse = np.arange(2000) // 100 * 4096
    labels, fine = np.arange(2000) % 2, np.arange(2000) % 100 * 2
    scores = np.int32(coarse + fine + 1024 * (labels == (lead > 0)))
    exact = gpuauc.evaluate(labels, scores).confidence_interval(**question).estimate
    accumulator = filled(labels, scores, batch=2000, max_bytes=2048, device=device)
    for _ in range(16):
        accumulator.merge(accumulator)
    interval = pickle.loads(pickle.dumps(accumulator.evaluate())).confidence_interval(**question)
    assert interval.low < exact < interval.high < interval.low + 0.15
    if not question:
        low, high = accumulator.roc_auc_bounds()
        assert interval.low < low < high < interval.high
