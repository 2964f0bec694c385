"""``mask``, ``ignore_index``, ``pos_label`` and ``device``."""

import numpy as np
import pytest

import gpuauc
from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import assert_close
from tests.outcomes import refuses

FUNCTIONS = [
    roc_auc_score,
    average_precision_score,
    gpuauc.roc_curve,
    gpuauc.precision_recall_curve,
    gpuauc.det_curve,
    gpuauc.confusion_matrix_at_thresholds,
]
Y, S = [0, 1, 0, 1], [1, 2, 3, 4]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("any_block_size")
def test_dropped_rows_may_hold_anything(function, dtype, weighted, to_device):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, 90), rng.normal(size=90).astype(dtype)
    weights, keep = rng.integers(1, 4, 90) / 2, rng.random(90) < 0.6
    keep[:40] = False  # whole blocks too
    options = {"sample_weight": weights[keep]} if weighted else {}
    expected = function(labels[keep], scores[keep], device="cpu", **options)

    def check(labels, **options):
        if weighted:
            options["sample_weight"] = to_device(weights)
        result = function(to_device(labels), to_device(scores), **options)
        if isinstance(result, float):
            assert_close(result, expected)
        else:
            for part, expected_part in zip(result, expected, strict=True):
                assert_close(part, expected_part)

    scores[~keep] = np.resize([np.nan, np.inf, 0, -np.nan], (~keep).sum())
    weights[~keep] = np.resize([np.nan, -1, np.inf], (~keep).sum())
    check(np.where(keep, labels, 7), mask=to_device(keep))
    check(np.where(keep, labels, np.nan), mask=to_device(keep.astype(np.int64)))
    check(np.where(keep, labels, -100), ignore_index=-100)


def test_mask_and_ignore_index_together(device):
    options = {"mask": [1, 1, 1, 1, 1, 0], "ignore_index": 255, "device": device}
    assert roc_auc_score(np.uint8([*Y, 255, 0]), [*S, 9, 9], **options) == 0.75


@pytest.mark.parametrize("labels", [np.uint8(Y), np.array(Y, bool)], ids=["uint8", "bool"])
@pytest.mark.parametrize("ignore_index", [-100, 256, 257, 2**70])
def test_an_ignore_index_outside_the_dtype_drops_nothing(labels, ignore_index, device):
    assert roc_auc_score(labels, S, ignore_index=ignore_index, device=device) == 0.75


def test_ignoring_a_label_that_could_be_a_class(device):
    assert roc_auc_score([*Y, -1], [*S, 9], ignore_index=-1, device=device) == 0.75
    assert roc_auc_score([-1, 1, -1, 1, 0], [*S, 9], ignore_index=0, device=device) == 0.75
    assert (
        roc_auc_score([1, 2, 1, 2, 0], [*S, 9], pos_label=2, ignore_index=0, device=device) == 0.75
    )


@pytest.mark.parametrize("argument", ["y_true", "y_score", "sample_weight"])
def test_a_masked_array_drops_its_masked_rows(argument, device):
    arguments = {"y_true": [*Y, 0, 0], "y_score": [*S, 9, 9], "sample_weight": [1.0] * 6}
    arguments[argument] = np.ma.array(arguments[argument], mask=[0, 0, 0, 0, 1, 0])
    assert roc_auc_score(**arguments, device=device) == 0.5
    assert roc_auc_score(**arguments, mask=[1, 1, 1, 1, 1, 0], device=device) == 0.75


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(1, 0), (1, -1), (5, 2), (True, False), (2.0, 3.0), ("spam", "ham"), (2**53, 2**53 + 1)],
)
def test_pos_label(negative, positive, device):
    labels = [negative, positive] * 2
    assert roc_auc_score(labels, S, pos_label=positive, device=device) == 0.75
    assert_close(average_precision_score(labels, S, pos_label=positive, device=device), 5 / 6)
    tpr = gpuauc.roc_curve(labels, S, pos_label=positive, device=device)[1]
    assert_close(tpr, [0, 0.5, 0.5, 1, 1])


@pytest.mark.parametrize("classes", [(1, 2), (-1, 0), (0, 255), ("no", "yes")], ids=str)
@pytest.mark.usefixtures("any_block_size")
def test_no_class_is_guessed_even_if_one_comes_only_last(classes, device):
    labels, scores = np.repeat(classes, [5000, 1]), np.arange(5001)
    with refuses("pos_label", *classes):
        roc_auc_score(labels, scores, device=device)
    assert roc_auc_score(labels, scores, pos_label=classes[1], device=device) == 1
    assert roc_auc_score(labels, scores, pos_label=classes[0], device=device) == 0


def test_data_can_be_sent_to_the_cpu(to_device):
    assert roc_auc_score(to_device(Y), to_device(S), device="cpu") == 0.75


def test_labels_on_the_host_with_scores_on_the_device(to_device):
    assert roc_auc_score(Y, to_device(S), sample_weight=[1, 1, 1, 1]) == 0.75
    assert roc_auc_score(["a", "b", "a", "b"], to_device(S), pos_label="b") == 0.75
    assert roc_auc_score(to_device(Y), S) == 0.75


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:-1", ""])
def test_an_unknown_device_is_refused(name):
    with refuses("device", "cpu", "cuda"):
        roc_auc_score(Y, S, device=name)


def test_an_absent_gpu_is_not_replaced_by_the_cpu():
    with refuses("cuda:99", kind=(RuntimeError, ValueError)):
        roc_auc_score(Y, S, device="cuda:99")
