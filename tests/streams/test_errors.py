"""A bad batch is refused whole, or on a GPU spoils every result until ``reset``."""

import copy
import pickle

import numpy as np
import pytest

from gpuauc import Accumulator
from tests.outcomes import refuses
from tests.streams.rows import S, Y, filled

NAN, INF = np.nan, np.inf


def assert_refused(accumulator, device, batch, keywords, mentions, tmp_path):
    before = accumulator.evaluate(0 if batch[1].ndim == 2 else None).to_dict()
    if device == "cpu":
        with refuses(*mentions):
            accumulator.update(*batch, **keywords)
        assert accumulator.evaluate(0 if batch[1].ndim == 2 else None).to_dict() == before
        return
    accumulator.update(*batch, **keywords)
    for result in (
        accumulator.roc_auc,
        accumulator.average_precision,
        accumulator.evaluate,
        accumulator.roc_auc_bounds,
        lambda: accumulator.save(tmp_path / "state"),
        lambda: Accumulator().merge(accumulator),
        lambda: copy.deepcopy(accumulator).roc_auc(),
        lambda: pickle.loads(pickle.dumps(accumulator)).roc_auc(),
    ):
        with refuses(*mentions, "reset"):
            result()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("labels", "scores", "keywords", "mentions"),
    [
        (Y, [1, NAN, -NAN, 4], {}, ("y_score", "NaN", 2)),
        (Y, [1, NAN, 3, 4], {"mask": [1, 1, 1, 0]}, ("y_score", "NaN", 1)),
        ([0, 1, 2, 1], S, {}, ("y_true", 2)),
        ([-1, 1, -1, 1], S, {}, ("y_true", -1)),
        ([0, 1, 2, 1], S, {"sample_weight": S}, ("y_true", 2)),
        ([0, 1, -100, 1], S, {}, ("ignore_index=-100",)),
        ([0, 1, 0.3, 1], S, {}, ("y_true", "fractional", 1)),
        ([0, 1, NAN, 1], S, {"mask": [1] * 4}, ("y_true", "NaN", 1)),
        (Y, S, {"sample_weight": [1, -0.5, 1, 1]}, ("sample_weight", "negative", 1)),
        (Y, S, {"sample_weight": [1, NAN, 1, 1]}, ("sample_weight", "NaN", 1)),
        (Y, S, {"mask": [1, 2, 1, 1]}, ("mask", 1)),
    ],
)
def test_bad_values(device, to_device, tmp_path, dtype, labels, scores, keywords, mentions):
    good = to_device(Y), to_device(np.array(S, dtype))
    bad = to_device(labels), to_device(np.array(scores, dtype))
    accumulator = filled(*good, put=lambda array: array, device=device)
    assert_refused(accumulator, device, bad, keywords, mentions, tmp_path)

    # Again as the batch after one like it, and with more to follow.
    accumulator.reset()
    accumulator.update(*good)
    with refuses(*mentions):
        accumulator.update(*bad, **keywords)
        accumulator.update(*good, sample_weight=S)
        accumulator.roc_auc()
    accumulator.reset()
    accumulator.update(*good)
    assert accumulator.roc_auc() == 0.75


@pytest.mark.parametrize(
    ("kind", "labels", "row", "keywords", "mentions"),
    [
        ("num_classes", [2], [0, 1], {}, ("y_true", "0 to 1")),
        ("num_classes", [0.5], [0, 1], {}, ("y_true",)),
        ("num_classes", [-100], [0, 1], {}, ("ignore_index=-100",)),
        ("num_classes", [0], [0, NAN], {}, ("y_score", "NaN")),
        ("num_classes", [0], [INF, INF], {}, ("no softmax",)),
        ("num_classes", [0], [-INF, -INF], {}, ("no softmax",)),
        ("num_classes", [0], [0, 1], {"sample_weight": [INF]}, ("sample_weight",)),
        ("num_labels", [[0, 2]], [0, 1], {}, ("y_true", 2)),
        ("num_labels", [[0, 1]], [0, NAN], {}, ("y_score", "NaN")),
    ],
)
def test_bad_values_in_a_matrix(device, tmp_path, kind, labels, row, keywords, mentions):
    good = [0, 1] if kind == "num_classes" else np.eye(2), [[INF, -INF], [-INF, 1]]
    accumulator = filled(*good, softmax=kind == "num_classes", device=device, **{kind: 2})
    assert_refused(accumulator, device, (labels, np.float64([row])), keywords, mentions, tmp_path)


def test_a_refused_batch_fixes_neither_dtype_nor_labels():
    accumulator = Accumulator()
    with refuses("NaN"):
        accumulator.update([-1, 1], [0.5, NAN])
    accumulator.update(Y, np.array(S) + 2**53)
    assert accumulator.roc_auc() == 0.75


@pytest.mark.parametrize(
    ("options", "labels", "scores", "mentions"),
    [
        ({}, Y, S[:1], (4, 1)),
        ({}, [], S, (0, 4)),
        ({}, Y, np.ones((4, 2)), ("softmax=True",)),
        ({}, Y, np.ones((4, 3)), ("num_classes=3",)),
        ({}, ["ham", "spam"], [1, 2], ("pos_label",)),
        ({}, [1, 2], [1, 2], ("pos_label",)),
        ({"pos_label": "Spam"}, ["ham", "spam"], [1, 2], ("Spam", "pos_label")),
        ({"num_classes": 3}, Y, np.ones((4, 2)), ("num_classes=3",)),
        ({"num_classes": 3}, np.ones((4, 3)), np.ones((4, 3)), ("one class per row",)),
        ({"num_classes": 3}, np.ones((4, 5)), np.ones((4, 5, 2)), ("num_classes=3",)),
        ({"num_classes": 2}, ["a", "b"], np.eye(2), ("0 to 1", "labels=")),
        ({"labels": ["a", "b"]}, ["a", "c"], np.eye(2), ("'a', 'b'", "labels=")),
        ({"labels": ["a", "b"]}, ["a", None], np.eye(2), ("y_true",)),
        ({"labels": ["a", "b"]}, [0, 1], np.eye(2), ("labels=",)),
        ({"labels": [5, 3]}, [3, 4], np.eye(2), ("5, 3",)),
        ({"labels": [5, 3]}, [3, 6], np.eye(2), ("5, 3",)),
        ({"num_labels": 3}, Y, np.ones((4, 3)), ("one label per cell",)),
    ],
)
def test_batches_that_do_not_fit_the_options(device, options, labels, scores, mentions):
    accumulator = Accumulator(device=device, **options)
    with refuses(*mentions):
        accumulator.update(labels, scores)
        accumulator.roc_auc()


def test_a_wrong_shape_after_a_right_one(device, to_device):
    accumulator = filled(Y, S, put=to_device, device=device)
    with refuses(4, 1):
        accumulator.update(to_device(Y), to_device(S[:1]))
    with refuses("y_score"):
        accumulator.update(to_device(Y), to_device(1))
    assert accumulator.roc_auc() == 0.75


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_weights_that_overflow_only_together(device, dtype):
    accumulator = filled(Y, np.array(S, dtype), sample_weight=np.full(4, 2e307), device=device)
    assert accumulator.roc_auc() == pytest.approx(0.75)
    accumulator.merge(accumulator)
    with refuses("sample_weight", "8.9e307"):
        accumulator.roc_auc()


@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 1},
        {"num_classes": 2.5},
        {"num_labels": "3"},
        {"num_classes": 3, "num_labels": 3},
        {"labels": "abc"},
        {"labels": [1, 1, 2]},
        {"labels": [1, "a"]},
        {"labels": [0.5, 1]},
        {"num_classes": 3, "labels": [1, 2]},
        {"num_labels": 2, "softmax": True},
        {"softmax": "yes"},
        {"num_classes": 3, "pos_label": 2},
        {"max_bytes": 100},
        {"num_labels": 100, "max_bytes": 100_000},
        {"device": "gpu"},
    ],
    ids=str,
)
def test_bad_options(options):
    with refuses([*options][-1], kind=(TypeError, ValueError)):
        Accumulator(**options)


def test_bad_questions():
    binary, matrix = filled(Y, S), filled([0, 1], np.eye(2), num_classes=2)
    for accumulator, column in (binary, 0), (matrix, None), (matrix, 2), (matrix, -1):
        with refuses("column"):
            accumulator.evaluate(column)
    for keywords in {"average": "samples"}, {"multi_class": "ovo", "max_fpr": 0.1}, {"max_fpr": 0}:
        with refuses([*keywords][-1]):
            matrix.roc_auc(**keywords)


def test_accumulators_that_cannot_be_merged():
    accumulator = filled(Y, S)
    for other, mention in [
        (Accumulator(num_classes=2), "num_classes"),
        (Accumulator(pos_label=0), "pos_label"),
        (filled([-1, 1], [1, 2]), "two labels"),
        (filled(Y * 200, np.arange(800), max_bytes=2048), "max_bytes"),
    ]:
        with refuses(mention):
            accumulator.merge(other)
    with refuses("Accumulator", kind=TypeError):
        accumulator.merge([Y, S])
    assert accumulator.roc_auc() == 0.75
