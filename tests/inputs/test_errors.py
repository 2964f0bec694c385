"""Bad input is refused with the argument, what was found, how many, and the fix."""

import numpy as np
import pytest

import gpuauc
from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import bfloat16
from tests.outcomes import refuses

every_function = pytest.mark.parametrize(
    "function",
    [
        roc_auc_score,
        average_precision_score,
        gpuauc.roc_curve,
        gpuauc.precision_recall_curve,
        gpuauc.det_curve,
        gpuauc.confusion_matrix_at_thresholds,
    ],
)
both_metrics = pytest.mark.parametrize("metric", [roc_auc_score, average_precision_score])
Y, S = [0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]
NAN = np.nan


@every_function
@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ({"y_score": [NAN, NAN, NAN, 0.4]}, ["y_score", "NaN", 3, "mask"]),
        ({"y_true": [NAN, NAN, NAN, 1]}, ["y_true", 3, "mask"]),
        ({"y_true": [0, 1, 2, 1]}, ["y_true", 2]),
        ({"y_true": [0, 1, 0.3, 1]}, ["y_true", 0.3]),
        ({"y_true": [0, 1, np.inf, 1]}, ["y_true", "inf"]),
        ({"y_true": [0, 1, -100, 1]}, ["y_true", -100, "ignore_index"]),
        ({"y_true": [-100, 1, -100, 1]}, ["y_true", -100, "ignore_index"]),
        ({"y_true": S, "y_score": Y}, ["y_true", "swapped"]),
        ({"y_score": [0.1, 0.2]}, ["y_true", "y_score", 4, 2]),
        ({"y_score": [0.1]}, ["y_true", "y_score", 4, 1]),
        ({"y_score": [[1.5, 0.5]] * 4}, ["y_score", "softmax=True"]),
        ({"y_true": [], "y_score": []}, ["y_true", "empty"]),
        ({"sample_weight": [1, -0.5, 1, 1]}, ["sample_weight", "negative", 1]),
        ({"sample_weight": [NAN, NAN, NAN, 1]}, ["sample_weight", "NaN", 3]),
        ({"sample_weight": [1, np.inf, 1, 1]}, ["sample_weight", 1]),
        ({"sample_weight": [0, 0, 0, 0]}, ["sample_weight"]),
        ({"sample_weight": [1, 1, 1]}, ["sample_weight", 3, 4]),
        ({"sample_weight": [1]}, ["sample_weight", 1, 4]),
        ({"mask": [1, 1, 1]}, ["mask", 3, 4]),
        ({"mask": [1, 1, 1, 0.5]}, ["mask", 0.5]),
        ({"mask": [0, 0, 0, -np.inf]}, ["mask"]),
        ({"mask": [0, 1, 2, 3]}, ["mask"]),
        ({"mask": [0, 0, 0, 0]}, ["mask"]),
    ],
    ids=str,
)
def test_binary_input(function, arguments, mentions, to_device):
    arguments = {"y_true": Y, "y_score": S} | arguments
    with refuses(*mentions):
        function(**{name: to_device(values) for name, values in arguments.items()})


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("place", [0, 37, 99])
@pytest.mark.usefixtures("any_block_size")
def test_one_nan_is_found_on_every_path(dtype, sign, place, device):
    labels, scores = np.arange(100) % 2, np.linspace(0, 1, 100)
    scores[place] = np.copysign(NAN, sign)
    scores = scores.astype(bfloat16() if dtype == "bfloat16" else dtype)
    matrix, classes = scores.reshape(25, 4), np.arange(25) % 4
    options = {"softmax": False, "device": device}
    for call in (
        lambda: roc_auc_score(labels, scores, device=device),
        lambda: roc_auc_score(labels, scores, sample_weight=labels + 1, device=device),
        lambda: average_precision_score(labels, scores, device=device),
        lambda: gpuauc.roc_curve(labels, scores, device=device),
        lambda: gpuauc.grouped_roc_auc(labels, scores, np.arange(100) % 7, device=device),
        lambda: roc_auc_score(classes, matrix, multi_class="ovr", **options),
        lambda: roc_auc_score(classes, matrix, multi_class="ovo", **options),
        lambda: roc_auc_score(np.eye(4)[classes], matrix, device=device),
    ):
        with refuses("y_score", "NaN", 1):
            call()


@pytest.mark.parametrize("stray", [2, -1, 256, 257, 2**32, 2**32 + 1, -(2**63)])
@pytest.mark.usefixtures("any_block_size")
def test_one_stray_label_is_found_whatever_its_low_bits(stray, device):
    labels = np.arange(100) % 2
    labels[77] = stray
    for dtype in ("float16", "float32"):
        with refuses("y_true", stray):
            roc_auc_score(labels, np.arange(100, dtype=dtype), device=device)


@every_function
@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("y_score", ["a", "b", "c", "d"]),
        ("y_score", np.array(S) * 1j),
        ("y_score", None),
        ("y_score", 0.5),
        ("y_score", {0.1, 0.2, 0.3, 0.4}),
        ("y_score", [[0.1], [0.2, 0.3], [0.4], [0.5]]),
        ("y_true", None),
        ("sample_weight", ["a", "b", "c", "d"]),
        ("mask", ["a", "b", "c", "d"]),
    ],
    ids=str,
)
def test_the_wrong_kind_of_thing(function, argument, value, device):
    with refuses(argument, kind=(TypeError, ValueError)):
        function(**{"y_true": Y, "y_score": S, argument: value}, device=device)


def test_weights_whose_sum_overflows(device):
    options = {"sample_weight": np.full(4, 1.7e308), "device": device}
    classes = [0, 1, 2, 2], np.full((4, 3), 1 / 3)
    for call in (
        lambda: roc_auc_score(Y, S, **options),
        lambda: gpuauc.roc_curve(Y, S, **options),
        lambda: gpuauc.grouped_roc_auc(Y, S, [0, 0, 1, 1], **options),
        lambda: roc_auc_score(*classes, multi_class="ovr", **options),
        lambda: roc_auc_score(*classes, multi_class="ovo", **options),
    ):
        with refuses("sample_weight", "limit"):
            call()


@both_metrics
def test_weights_whose_sum_overflows_over_the_columns(metric, device):
    options = {"sample_weight": np.full(3, 2e307), "device": device}
    assert metric(np.eye(3), np.eye(3), **options) == 1
    with refuses("sample_weight", "limit"):
        metric(np.eye(3), np.eye(3), average="micro", **options)


def test_padding_among_strings_is_not_a_class(device):
    with refuses("y_true", -100, "ignore_index"):
        roc_auc_score(["a", -100, "a", -100], S, device=device)


def test_extended_precision_is_not_rounded(device):
    scores = np.array([1, 1 + np.finfo(np.longdouble).eps], np.longdouble)
    if scores.dtype.itemsize == 8:
        pytest.skip("long double is float64 here")
    with refuses("y_score", kind=TypeError):
        roc_auc_score([0, 1], scores, device=device)


@both_metrics
@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"average": "mean"}, ["average", "mean", "macro"]),
        ({"undefined": "drop"}, ["undefined", "drop", "skip"]),
        ({"softmax": "yes"}, ["softmax"]),
        ({"pos_label": 2}, ["pos_label", 2]),
        ({"pos_label": "yes"}, ["pos_label", "yes"]),
    ],
    ids=str,
)
def test_options(metric, options, mentions, device):
    with refuses(*mentions, kind=(TypeError, ValueError)):
        metric(Y, S, device=device, **options)


@pytest.mark.parametrize("max_fpr", [0, -0.1, 1.5, NAN])
def test_max_fpr(max_fpr):
    with refuses("max_fpr", max_fpr):
        roc_auc_score(Y, S, max_fpr=max_fpr)


@pytest.mark.parametrize("labels", [["a", "b", "a", "b"], [1, 2, 1, 2]], ids=str)
def test_a_curve_does_not_guess_the_positive_class(labels, device):
    with refuses("y_true", "pos_label", labels[0], labels[1]):
        gpuauc.roc_curve(labels, S, device=device)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (roc_auc_score, {"multi_class": "ovr"}),
        (roc_auc_score, {"multi_class": "ovo"}),
        (average_precision_score, {}),
    ],
    ids=["ovr", "ovo", "precision"],
)
@pytest.mark.parametrize(
    ("labels", "arguments", "mentions"),
    [
        ([0, 1, 2, 7], {"labels": [0, 1, 2]}, ["y_true", 7, "labels"]),
        (["a", "b", "c", "x"], {"labels": ["a", "b", "c"]}, ["y_true", "x", "labels"]),
        ([0, 1, 2, 3], {}, ["y_true", "y_score", 4, 3]),
        ([0, 2, 0, 2], {}, ["y_score", 3, "labels"]),
        ([0, 1, 2, 2], {"labels": [0, 1, 2, 3]}, ["labels", "y_score", 4, 3]),
        ([0, 1, 2, 2], {"labels": [0, 1, 1]}, ["labels"]),
        ([0, 1, 1, -100], {}, ["y_true", -100, "ignore_index"]),
        ([0, 1, 2, -100], {}, ["y_true", -100, "ignore_index"]),
        (["a", "b", "b", -100], {}, ["y_true", -100, "ignore_index"]),
        ([0, 1, 1, 1e30], {}, ["y_true", "1e+30"]),
        ([0, 1, 1, 0.5], {}, ["y_true", 0.5]),
        ([0, 1, 2, NAN], {}, ["y_true", 1]),
        ([0, 1, 2], {}, ["y_true", "y_score", 3, 4]),
        ([0, 1, 2, 2], {"sample_weight": [1, 1, 1, -1]}, ["sample_weight", "negative"]),
        ([0, 1, 2, 2], {"mask": [0, 0, 0, 0]}, ["mask"]),
        ([0, 1, 2, 2], {"pos_label": 2}, ["pos_label"]),
    ],
    ids=str,
)
def test_multiclass_input(metric, options, labels, arguments, mentions, device):
    with refuses(*mentions):
        metric(labels, np.full((4, 3), 1 / 3), device=device, **options, **arguments)


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({}, ["multi_class", "ovr", "ovo"]),
        ({"multi_class": "all"}, ["multi_class", "all", "ovr"]),
        ({"multi_class": "ovo", "average": "micro"}, ["average", "macro"]),
        ({"multi_class": "ovr", "average": "samples"}, ["average", "macro"]),
        ({"multi_class": "ovo", "max_fpr": 0.5}, ["max_fpr"]),
    ],
    ids=str,
)
def test_multiclass_options(options, mentions, device):
    with refuses(*mentions):
        roc_auc_score([0, 1, 2], np.eye(3), device=device, **options)


def test_one_vs_one_on_too_many_classes_is_refused(device):
    options = {"multi_class": "ovo", "labels": range(200_000), "softmax": False, "device": device}
    with refuses("200,000", "10,000", "ovr"):
        roc_auc_score([0, 1], np.zeros((2, 200_000)), **options)


@both_metrics
@pytest.mark.parametrize(
    ("labels", "shape", "mentions"),
    [
        ([[0, 1, 0], [1, 0, 1]], (2, 2), ["y_true", "y_score", "(2, 3)", "(2, 2)"]),
        ([[0, 1, 0], [1, 0, 1]], (2,), ["y_true", "y_score"]),
        ([[0, 255, 0], [255, 0, 255]], (2, 3), ["y_true", 255, "indicator"]),
        ([[0, 1, 0], [1, 0, 5]], (2, 3), ["y_true", 5]),
        ([[0, 1, 0], [1, 0, -100]], (2, 3), ["y_true", -100, "ignore_index"]),
        ([[[0, 1], [1, 0]]] * 2, (2, 2, 2), ["y_true", "(2, 2, 2)"]),
    ],
    ids=str,
)
def test_multilabel_input(metric, labels, shape, mentions, device):
    with refuses(*mentions):
        metric(labels, np.zeros(shape), device=device)


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ({"y_score": [[0, 1, 2], [3, NAN, 5]]}, ["y_score", "(1, 1)", "cells"]),
        ({"y_true": [[0, 1, 0], [0.5, 1, 0]]}, ["y_true", "(1, 0)"]),
        ({"sample_weight": [[1, 1, -1], [1, 1, 1]]}, ["sample_weight", "(0, 2)"]),
        ({"sample_weight": np.full((2, 3), 4e307), "groups": [[0]]}, ["sample_weight", "limit"]),
        ({"groups": [[0], [NAN]]}, ["groups", "(1, 0)"]),
        ({"y_score": np.zeros((2, 3, 2))}, ["softmax=True", "(0, 0)"]),
        ({"y_score": np.zeros((2, 3, 5))}, ["5 columns", "binary"]),
        ({"y_score": [0, 1]}, ["one-hot", "swapped"]),
        ({"mask": [1, 0]}, ["mask", "[:, None]"]),
    ],
    ids=str,
)
def test_pooled_input_is_described_in_its_own_shape(arguments, mentions, device):
    sound = {"y_true": [[0, 1, 0], [1, 1, 0]], "y_score": np.eye(2, 3), "groups": [[0], [1]]}
    with refuses(*mentions):
        gpuauc.grouped_roc_auc(**sound | arguments, device=device)


def test_multilabel_weights_are_per_row(device):
    with refuses("sample_weight", "(3, 3)", "3 rows"):
        roc_auc_score(np.eye(3), np.eye(3), sample_weight=np.ones((3, 3)), device=device)
