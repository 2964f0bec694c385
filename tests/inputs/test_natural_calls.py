"""Calls as users make them give the right number, or an error whose advice does."""

import datetime
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpuauc
from gpuauc import Accumulator, average_precision_score, evaluate, roc_auc_score
from tests.arrays import assert_close, to_numpy
from tests.outcomes import refuses, warns_undefined
from tests.streams.rows import binary, filled, multiclass

LEVELS = ["low", "mid", "high"]
FRAMES = {
    "pandas": lambda values, names: pd.DataFrame(values, columns=names),
    "polars": lambda values, names: pl.DataFrame(values, names, orient="row"),
    "arrow": lambda values, names: pa.table(dict(zip(names, values.T, strict=True))),
}


def softmax(logits):
    powers = np.exp(np.float64(logits) - np.max(logits, axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("pattern", ["{}", "p_{}", "P({})", "{} score", "prob{}"])
def test_columns_go_by_their_names(frame, pattern, device):
    scores = frame(np.eye(3), [pattern.format(level) for level in LEVELS])
    assert roc_auc_score(LEVELS, scores, multi_class="ovr", device=device) == 1
    assert average_precision_score(LEVELS, scores, device=device) == 1


def test_a_named_column_whose_class_is_absent(device):
    scores = pd.DataFrame(np.eye(3)[[0, 2]], columns=LEVELS)
    with warns_undefined():
        values = average_precision_score(["low", "high"], scores, average=None, device=device)
    assert_close(values, [1, np.nan, 1])


@pytest.mark.parametrize("names", [["low", "medium", "high"], ["p_low", "p_mid", "p_hi"]])
def test_names_that_half_match(names, device):
    scores = pd.DataFrame(np.eye(3), columns=names)
    with refuses("['high', 'low', 'mid']", "Rename"):
        roc_auc_score(LEVELS, scores, multi_class="ovr", device=device)
    assert roc_auc_score(LEVELS, scores, multi_class="ovr", labels=LEVELS, device=device) == 1


def test_names_with_other_separators():
    scores = pd.DataFrame(np.eye(3), columns=["p_very_low", "p_mid", "p_high"])
    assert roc_auc_score(["Very low", "mid", "high"], scores, multi_class="ovr") == 1


def test_unnamed_columns_go_by_order():
    for names in None, ["0", "1", "2"], ["x", "y", "z"], ["column_0", "column_1", "column_2"]:
        scores = pd.DataFrame(np.eye(3), columns=names)
        assert roc_auc_score([1, 2, 3], scores, multi_class="ovr") == 1


def test_two_multilabel_frames_go_by_their_names(device):
    labels = pd.DataFrame(np.eye(3), columns=LEVELS)
    scores = 2 * labels[LEVELS[::-1]]
    assert roc_auc_score(labels, scores, device=device) == 1
    assert evaluate(labels, scores, device=device).roc_auc() == 1


def test_multilabel_names_across_masks_and_batches(device):
    labels = pd.DataFrame({"y_a": [0, 1, 0], "y_b": [1, 0, 1]})
    scores = pd.DataFrame({"p_b": [1, 2, 9], "p_a": [1, 2, 1]})
    mask = pd.DataFrame({"b": [1, 1, 0], "a": [1, 1, 1]})
    assert_close(roc_auc_score(labels, scores, mask=mask, average=None, device=device), [1, 0])
    accumulator = Accumulator(num_labels=2, device=device)
    accumulator.update(labels[:1], scores[:1])
    accumulator.update(labels[1:2].iloc[:, ::-1], scores[1:2])
    assert_close(accumulator.roc_auc(average=None), [1, 0])
    with refuses("Rename"):
        roc_auc_score(labels, scores.set_axis(["y_b", "other"], axis=1))


def test_the_advice_on_shuffled_indexes():
    labels, scores = pd.Series([0, 0, 1, 1]), pd.Series([1, 2, 3, 4])[::-1]
    assert roc_auc_score(labels, scores.reindex(labels.index)) == 1
    assert roc_auc_score(labels, scores.to_numpy()) == 0
    for call in (
        lambda: gpuauc.compare(labels.to_numpy(), labels, scores),
        lambda: gpuauc.grouped_roc_auc(labels, [1, 2, 3, 4], scores),
        lambda: gpuauc.confidence_interval(labels, [1, 2, 3, 4], clusters=scores),
        lambda: gpuauc.auc(labels, scores),
    ):
        with refuses("by index"):
            call()


def test_two_columns_as_two_classes(device):
    rows, options = ([0, 0, 0, 1], [[0, 0], [0, 1], [0, 3], [0, 2]]), {"softmax": True}
    assert average_precision_score(*rows, **options, device=device) == 0.5
    assert average_precision_score(*rows, average="micro", **options) == 0.5
    assert_close(average_precision_score(*rows, average=None, **options), [11 / 12, 0.5])
    assert_close(roc_auc_score(*rows, multi_class="ovr", average=None, **options), [2 / 3] * 2)
    assert filled(*rows, num_classes=2, pos_label=1, **options).average_precision() == 0.5


def test_a_stream_of_two_columns_that_starts_with_its_positive_class(device, tmp_path):
    accumulator = Accumulator(labels=["ok", "fraud"], pos_label="fraud", device=device)
    accumulator.update("fraud", [0.2, 0.8])
    accumulator.save(tmp_path / "rows")
    accumulator = Accumulator.load(tmp_path / "rows", device=device)
    accumulator.update(["ok"], [[0.9, 0.1]])
    assert accumulator.evaluate().best_threshold()[:3] == (0.8, 1, 0)


def test_batches_of_two_columns_with_only_a_pos_label_of_one(device):
    accumulator = Accumulator(pos_label=1, device=device)
    for label, chance in (1, 0.9), (0, 0.2), (1, 0.7):
        accumulator.update([label], [[1 - chance, chance]])
    assert accumulator.evaluate().at_threshold(0.5)[1:3] == (2, 0)
    accumulator.reset()
    accumulator.update([1], [[0.1, 0.9]])
    with refuses("y_true", 2):  # beside 2, the column of 1 would have been the first
        accumulator.update([2], [[0.1, 0.9]])
        accumulator.roc_auc()


def test_two_logits_against_one_score(device):
    labels, logits = multiclass(100, 2)
    margin = np.float64(logits[:, 1]) - logits[:, 0]
    assert gpuauc.compare(labels, logits, margin, softmax=True, device=device).difference == 0


def test_log_odds_are_not_merged_with_probabilities():
    with refuses("softmax"):
        Accumulator(softmax=True).merge(filled([0, 1], [0.1, 0.9]))


def test_a_stream_remembers_its_class_axis(device, to_device):
    labels, logits = multiclass(16, 3)
    accumulator = Accumulator(num_classes=3, softmax=True, device=device)
    for rows, tokens in (slice(10), 5), (slice(10, 16), 3):
        batch = labels[rows].reshape(2, tokens), logits[rows].reshape(2, tokens, 3)
        accumulator.update(*map(to_device, batch))
    assert_close(
        accumulator.roc_auc(), roc_auc_score(labels, logits, multi_class="ovr", softmax=True)
    )


def test_multilabel_maps(device):
    labels, scores = (array.reshape(4, 3, 5, 6) for array in binary(360))
    mask = scores > -1
    flat = [np.moveaxis(array, 1, -1).reshape(-1, 3) for array in (labels, scores, mask)]
    expected = roc_auc_score(*flat[:2], mask=flat[2])
    with refuses('average="micro"', "class_axis="):
        roc_auc_score(labels, scores, device=device)
    assert_close(roc_auc_score(labels, scores, mask=mask, class_axis=1, device=device), expected)
    assert_close(filled(labels, scores, mask=mask, num_labels=3, device=device).roc_auc(), expected)
    assert roc_auc_score(labels, scores, average="micro") == evaluate(labels, scores).roc_auc()


def test_a_class_axis_beside_an_axis_of_length_one():
    labels, scores = (array.reshape(-1, 3) for array in binary(300))
    values = roc_auc_score(labels[:, None], scores[:, None], class_axis=-1, average=None)
    assert_close(values, roc_auc_score(labels, scores, average=None))


def test_pooled_tokens_take_the_options_of_binary_rows(device):
    labels, scores = (array.reshape(-1, 3) for array in binary(300))
    for options in {"pos_label": 0}, {"sample_weight": abs(scores)}:
        expected = evaluate(labels, scores, **options).roc_auc()
        assert_close(
            roc_auc_score(labels, scores, average="micro", **options, device=device), expected
        )


def test_the_advice_on_padded_tokens(device):
    labels, scores = [[0, 1, 1], [1, 0, -100]], [[1, 4, 5], [3, 2, 9]]
    with pytest.warns(gpuauc.UndefinedMetricWarning, match='average="micro" pools'):
        roc_auc_score(labels, scores, ignore_index=-100, device=device)
    assert roc_auc_score(labels, scores, ignore_index=-100, average="micro", device=device) == 1


@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({}, [(0, 0.1), (1, 0.7), (True, np.float32(0.5))]),
        ({"num_classes": 2}, [(0, [0.9, 0.1]), ([1], [0.3, 0.7]), (1, [[0.5, 0.5]])]),
        ({"num_labels": 2}, [([1, 0], [0.9, 0.1]), ([0, 1], [0.3, 0.7])]),
    ],
    ids=["binary", "multi-class", "multilabel"],
)
def test_squeezed_batches_of_one_row(options, batches, device, to_device):
    accumulator = Accumulator(device=device, **options)
    for batch in batches:
        accumulator.update(*map(to_device, batch), sample_weight=to_device(2.0))
    assert accumulator.roc_auc() == 1


class TestSoftmaxGivesProbabilities:
    @pytest.fixture(params=["function", "binary stream", "column", "bounded column", "pickle"])
    def pair(self, request, device):
        """An evaluation of logits, and one of their probabilities."""
        labels, logits = multiclass(200, 3 if "column" in request.param else 2)
        logits = logits + np.random.default_rng(0).random(logits.shape) / 1000  # no near ties
        options = {"softmax": True, "device": device}
        if "column" in request.param:
            options["max_bytes"] = 6144 * 3 if "bounded" in request.param else None
            ours = filled(labels, logits, num_classes=3, **options).evaluate(1)
        elif "stream" in request.param:
            ours = filled(labels, logits, **options).evaluate()
        else:
            ours = evaluate(labels, logits, **options)
        ours = pickle.loads(pickle.dumps(ours)) if request.param == "pickle" else ours
        return ours, evaluate(labels == 1, softmax(logits)[:, 1])

    def test_thresholds(self, pair):
        ours, expected = pair
        for threshold in -1, 0, 0.2, 0.5, 0.9, 1, 2:
            assert_close(ours.at_threshold(threshold), expected.at_threshold(threshold))
        point = ours.at_fpr(0.1)
        assert_close(point, expected.at_fpr(0.1))
        assert ours.at_threshold(point.threshold) == point
        assert_close(ours.eer(), expected.eer())
        for curve in "roc_curve", "precision_recall_curve", "det_curve":
            assert_close(getattr(ours, curve)()[2], getattr(expected, curve)()[2])

    def test_calibration(self, pair):
        ours, expected = pair
        assert_close(ours.brier_score(), expected.brier_score())
        assert_close([*map(to_numpy, ours.calibration_curve())], expected.calibration_curve())

    def test_the_curve_functions(self, device):
        labels, logits = [0, 0, 1, 1], np.array([[2, 0], [1, 0], [0, 0.4], [0, 2]])
        for curve in gpuauc.roc_curve, gpuauc.det_curve, gpuauc.confusion_matrix_at_thresholds:
            expected = curve(labels, softmax(logits))
            assert_close(curve(labels, logits, softmax=True, device=device)[-1], expected[-1])
        stream = filled(labels, logits, num_classes=2, softmax=True, device=device)
        assert stream.evaluate(column=1).at_threshold(0.5).tp == 2


POOLING = {
    "evaluate": lambda *rows, **k: evaluate(*rows, **k).roc_auc(),
    "Accumulator": lambda *rows, **k: filled(*rows, batch=2000, **k).roc_auc(),
    "rows one by one": lambda y, s, **k: filled(y[:40], s[:40], batch=1, **k).roc_auc(),
    "confidence_interval": lambda *rows, **k: gpuauc.confidence_interval(*rows, **k).estimate,
    "compare": lambda y, s, **k: gpuauc.compare(y, s, s, **k).estimate_a,
    "groups": lambda y, s, **k: gpuauc.grouped_roc_auc(y, s, np.zeros_like(y), **k).mean(),
}


@pytest.mark.parametrize("pool", POOLING.values(), ids=POOLING)
def test_one_hot_labels_are_not_pooled_with_probabilities(pool, device):
    rng = np.random.default_rng(1)
    labels, chance = (rng.random(2000) < 0.05).astype(int), rng.random(2000) / 10
    labels[1] = 1
    one_hot, probabilities = np.eye(2)[labels], np.c_[1 - chance, chance]
    with refuses("one-hot", "y_true.argmax(1)"):
        pool(one_hot, probabilities, device=device)
    assert pool(one_hot.argmax(1), probabilities) == pool(labels, chance)


def test_one_hot_labels_are_not_pooled_with_other_forms_of_class_scores(device):
    labels, logits = multiclass(600, 3)
    one_hot, probabilities = np.eye(3)[labels], softmax(logits)
    for call in (
        lambda: evaluate(one_hot, probabilities.round(2), device=device),
        lambda: evaluate(one_hot, np.log(probabilities), device=device),
        lambda: evaluate(np.eye(2)[labels % 2], logits[:, :2], device=device),
        lambda: gpuauc.grouped_roc_auc(one_hot, probabilities, np.c_[0:600] % 4, device=device),
        lambda: roc_auc_score([one_hot], [probabilities], average="micro", device=device),
    ):
        with refuses("one-hot"):
            call()
    chosen_and_rejected = np.tile([1, 0], (600, 1))
    assert evaluate(chosen_and_rejected, logits[:, :2], device=device).n_pos == 600


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.9, 0.05, 0.05]])
@pytest.mark.parametrize("batch_size", [1, 8, 32, 1000])
def test_one_hot_labels_beside_logits_are_found_in_batches_of_any_size(device, shares, batch_size):
    rng, accumulator = np.random.default_rng(0), gpuauc.Accumulator(device=device)
    one_hot = np.eye(len(shares))[rng.choice(len(shares), 1000, p=shares)]
    logits = rng.normal(np.log(shares), size=one_hot.shape)

    def fill():
        for at in range(0, 1000, batch_size):
            accumulator.update(one_hot[at : at + batch_size], logits[at : at + batch_size])

    with refuses("one-hot", "y_true.argmax(1)"):
        fill()


def test_shuffled_candidates_are_pooled(device):
    rng = np.random.default_rng(0)
    labels = np.eye(5)[rng.integers(5, size=2000)]
    scores = rng.normal(labels)
    assert evaluate(labels, scores, device=device).n_pos == 2000


def test_the_advice_on_one_hot_labels_beside_logits():
    with refuses("one-hot", "argmax"):
        roc_auc_score(np.eye(3), 5 * np.eye(3), softmax=True)


def test_one_hot_maps_with_padding_are_not_pooled(device):
    labels, logits = multiclass(600, 3)
    maps = [
        np.moveaxis(x.reshape(6, 10, 10, 3), 3, 1) for x in (np.eye(3)[labels], softmax(logits))
    ]
    maps[0][:, :, 0] = -100
    with refuses("one-hot", "axis 1"):
        evaluate(*maps, ignore_index=-100, device=device)


def test_one_right_answer_among_many_in_each_group(device):
    labels, logits = multiclass(50, 5)
    scores = gpuauc.grouped_roc_auc(np.eye(5)[labels], softmax(logits), np.c_[0:50], device=device)
    assert len(scores.values) == 50


def test_groups_beside_square_input(device):
    rows, keys = ([[0, 1], [1, 0]], [[0.1, 0.2], [0.9, 0.8]]), np.array([0, 1])
    with refuses("groups", "[:, None]"):
        gpuauc.grouped_roc_auc(*rows, keys, device=device)
    with refuses("clusters", "[:, None]"):
        gpuauc.confidence_interval(*rows, clusters=keys, device=device)
    assert gpuauc.grouped_roc_auc(*rows, keys[:, None], device=device).mean() == 1


DAYS = [datetime.date(2020, 1, day) for day in (9, 9, 2, 2)]


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        np.array(DAYS, "M8[D]"),
        np.array(DAYS, "M8[ns]"),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("UTC"),
        pd.Series(pd.to_datetime(DAYS)).dt.to_period("D"),
        pl.Series(DAYS),
        pa.array(DAYS),
    ],
    ids=lambda days: type(days).__name__,
)
def test_dates_as_groups(days, device):
    scores = gpuauc.grouped_roc_auc([0, 1, 1, 0], [1, 2, 3, 4], days, device=device)
    assert_close(scores.values, [0, 1])
    assert [str(day)[:10] for day in scores.groups] == ["2020-01-02", "2020-01-09"]


def test_a_missing_date(device):
    rows, days = ([0, 1, 1], [1, 2, 3]), np.array([*DAYS[:2], None], "M8[D]")
    with refuses("groups", "missing", 1):
        gpuauc.grouped_roc_auc(*rows, days, device=device)
    assert gpuauc.grouped_roc_auc(*rows, days, mask=[1, 1, 0], device=device).mean() == 1


def codes(evaluation):
    return [finding.code for finding in evaluation.diagnose()]


def test_diagnosis_of_reversed_columns(device):
    for n_classes, options in (2, {}), (6, {"num_classes": 6}):
        labels, logits = multiclass(1200, n_classes)
        logits[np.arange(1200), labels] += 1
        options |= {"softmax": True, "device": device, "batch": 1200}
        column = 0 if n_classes > 2 else None
        assert "reversed_columns" not in codes(filled(labels, logits, **options).evaluate(column))
        reversed_ = filled(labels, logits[:, ::-1], **options)
        assert "reversed_columns" in codes(reversed_.evaluate(column))
    labels, logits = multiclass(500, 2)
    assert "reversed_columns" in codes(evaluate(labels, softmax(logits)[:, ::-1], device=device))


def test_diagnosis_of_confidence_scores(device):
    labels, logits = multiclass(500, 2)
    probabilities = softmax(logits)
    assert "confidence_scores" in codes(evaluate(labels, probabilities.max(1), device=device))
    assert "confidence_scores" not in codes(evaluate(labels, probabilities, device=device))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_threads_share_an_accumulator(dtype):
    accumulator, batch, done = Accumulator(), binary(5000, dtype), threading.Event()
    accumulator.update(*batch)

    def read():
        while not done.is_set():
            accumulator.roc_auc()

    def write():
        for _ in range(100):
            accumulator.update(*batch)

    reader, *writers = (threading.Thread(target=job) for job in (read, write, write))
    for thread in reader, *writers:
        thread.start()
    for thread in writers:
        thread.join()
    done.set()
    reader.join()
    evaluation = accumulator.evaluate()
    assert evaluation.n_pos + evaluation.n_neg == 201 * 5000
