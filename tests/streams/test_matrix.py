"""Multi-class and multilabel accumulators give what the functions give."""

import numpy as np
import pytest

import gpuauc
from gpuauc import Accumulator
from tests.arrays import assert_close, real_scores
from tests.outcomes import refuses, warns_undefined
from tests.streams.rows import filled, multiclass, multilabel, weights


def assert_matches(accumulator, rows, averages, **keywords):
    for average in averages:
        expected = gpuauc.roc_auc_score(*rows, average=average, multi_class="ovr", **keywords)
        assert_close(accumulator.roc_auc(average=average), expected)
        expected = gpuauc.average_precision_score(*rows, average=average, **keywords)
        assert_close(accumulator.average_precision(average=average), expected)


def dropping(keyword, labels, scores):
    """Spoil a tenth of the rows, and return the keywords that drop them."""
    if keyword is None:
        return {}
    row_weights = weights(len(labels))
    labels[row_weights == 0], scores[row_weights == 0] = -100, np.nan
    return {keyword: {"sample_weight": row_weights, "mask": row_weights > 0}.get(keyword, -100)}


@pytest.mark.parametrize("keyword", [None, "sample_weight", "mask", "ignore_index"])
@pytest.mark.parametrize("softmax", [True, False])
def test_multiclass(device, to_device, softmax, keyword):
    rows = multiclass(500)
    keywords = {"softmax": softmax, **dropping(keyword, *rows)}
    accumulator = filled(*rows, batch=170, put=to_device, num_classes=4, device=device, **keywords)
    keywords["labels"] = range(4)
    assert_matches(accumulator, rows, [None, "macro", "weighted", "micro"], **keywords)
    expected = gpuauc.roc_auc_score(*rows, multi_class="ovo", **keywords)
    assert_close(accumulator.roc_auc(multi_class="ovo"), expected)
    assert_close(accumulator.roc_auc(average=None)[2], accumulator.evaluate(2).roc_auc())


@pytest.mark.parametrize("keyword", [None, "sample_weight", "mask", "ignore_index"])
def test_multilabel(device, to_device, keyword):
    rows = multilabel(300)
    keywords = dropping(keyword, *rows)
    accumulator = filled(*rows, batch=110, put=to_device, num_labels=4, device=device, **keywords)
    assert_matches(accumulator, rows, [None, "weighted", "micro", "samples"], **keywords)
    expected = gpuauc.evaluate(*(array[:, 1] for array in rows), **keywords)
    assert repr(accumulator.evaluate(column=1)) == repr(expected)


def test_one_label_and_masks_per_cell(device):
    labels, scores = multilabel(300)
    mask = weights(1200).reshape(300, 4) > 0.2
    expected = gpuauc.roc_auc_score(labels, scores, mask=mask, average=None)
    for width in 1, 4:
        rows = 2 * labels[:, :width] - 1, scores[:, :width]
        accumulator = filled(*rows, mask=mask[:, :width], num_labels=width, device=device)
        assert_close(accumulator.roc_auc(average=None), expected[:width], 0)


def test_real_probabilities_in_many_small_batches(device):
    digits = real_scores("digits_multiclass")
    batch = 2 if device == "cpu" else 200
    accumulator = filled(
        digits["y"], digits["probs_fp32"], batch=batch, num_classes=10, device=device
    )
    assert_close(accumulator.roc_auc(), 0.9969326806902906)
    assert_close(accumulator.roc_auc(multi_class="ovo"), 0.9969341454831885)


def test_merging_other_dtypes_weights_and_devices(device):
    labels, logits = multiclass(300)
    logits[:100], row_weights = logits[:100].astype(np.float16), np.ones(300)
    row_weights[200:] = weights(100)
    options = {"num_classes": 4, "softmax": True}
    first = filled(labels[:100], logits[:100].astype(np.float16), device=device, **options)
    first.roc_auc()
    first.update(labels[100:200], logits[100:200])
    first.merge(filled(labels[200:], logits[200:], sample_weight=row_weights[200:], **options))
    assert_matches(first, (labels, logits), [None], softmax=True, sample_weight=row_weights)


def test_results_are_arrays_of_the_inputs_kind(device, to_device):
    accumulator = filled(*multilabel(50), put=to_device, num_labels=4, device=device)
    assert type(accumulator.roc_auc(average=None)) is type(to_device([0]))


def test_logits_need_a_decision(device):
    rows = [0, 1, 2], np.array([[3, 4, 0], [2, 5, 0], [2, -5, 1]])
    for softmax, expected in (False, [1, 1, 1]), (True, [0.5, 1, 1]):
        accumulator = filled(*rows, batch=1, num_classes=3, softmax=softmax, device=device)
        assert_close(accumulator.roc_auc(average=None), expected)
    undecided = Accumulator(num_classes=3, device=device)
    if device == "cpu":
        with refuses("3 of 3 rows", "softmax=True"):
            undecided.update(*rows)
        assert undecided.nbytes == 0
        return
    undecided.update(*rows)  # a GPU is not waited for, so the advice must work afterwards
    with refuses("3 rows", "softmax=True", "merge()"):
        undecided.roc_auc()
    decided = Accumulator(num_classes=3, softmax=True, device=device)
    decided.merge(undecided)
    assert_close(decided.roc_auc(average=None), [0.5, 1, 1])


def test_an_absent_class(device):
    accumulator = filled([0, 1], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], num_classes=3, device=device)
    for result in accumulator.roc_auc, accumulator.average_precision:
        with warns_undefined():
            assert_close(result(average=None), [1, 1, np.nan])
        assert result(undefined="skip") == 1


@pytest.mark.parametrize(("kind", "labels"), [("num_classes", [7]), ("num_labels", [[7, 7]])])
def test_only_ignored_rows(device, kind, labels):
    accumulator = filled(labels, [[0.5, 0.5]], ignore_index=7, device=device, **{kind: 2})
    for result in (
        accumulator.roc_auc,
        accumulator.average_precision,
        lambda: accumulator.evaluate(0),
    ):
        with refuses("empty"):
            result()


@pytest.mark.parametrize("names", [[1, 2, 3, 4], [7, -1, 100, 0], ["dog", "cat", "fox", "bat"]])
def test_classes_with_other_labels_than_their_columns(device, tmp_path, names):
    columns, logits = multiclass(300)
    labels, kept = np.array(names)[columns], np.arange(300) % 7 > 0
    labels[~kept] = ignored = "-" if isinstance(names[0], str) else -100
    options = {"softmax": True, "device": device}
    filled(labels, logits, labels=names, ignore_index=ignored, **options).save(tmp_path / "rows")
    accumulator = gpuauc.Accumulator.load(tmp_path / "rows", device=device)
    accumulator.update(labels, logits)
    expected = gpuauc.roc_auc_score(
        columns, logits, mask=kept, average=None, multi_class="ovr", **options
    )
    assert_close(accumulator.roc_auc(average=None), expected)
    with pytest.raises(ValueError, match="labels="):
        accumulator.merge(gpuauc.Accumulator(labels=names[::-1], **options))
