"""A binary accumulator gives what the functions give for all its rows."""

import copy
import functools
import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuauc
from gpuauc import Accumulator
from tests.arrays import assert_close, bfloat16, real_scores
from tests.outcomes import refuses, warns_undefined
from tests.streams.rows import S, Y, binary, filled, weights

on_cpu = {"device": "cpu"}


def assert_matches(accumulator, y_true, y_score, **keywords):
    expected = gpuauc.evaluate(y_true, y_score, **keywords, **on_cpu)
    actual = accumulator.evaluate()
    if keywords.get("sample_weight") is None:
        assert accumulator.roc_auc() == actual.roc_auc() == expected.roc_auc()
    assert_close(accumulator.roc_auc(), expected.roc_auc())
    assert_close(accumulator.average_precision(), expected.average_precision())
    assert_close(accumulator.roc_auc(max_fpr=0.2), expected.partial_roc_auc(fpr=(0, 0.2)))
    for name in "n_pos", "n_neg", "n_ignored":
        assert getattr(actual, name) == getattr(expected, name)
    for ours, theirs in zip(*(e.precision_recall_curve() for e in (actual, expected)), strict=True):
        assert_close(ours, theirs)


@pytest.mark.usefixtures("any_state_size")
@pytest.mark.parametrize("distinct", [None, 9])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
def test_every_dtype(device, to_device, dtype, distinct):
    labels, scores = binary(2500, dtype, distinct=distinct)
    assert_matches(filled(labels, scores, batch=230, put=to_device, device=device), labels, scores)


def test_bfloat16(device):
    labels, scores = binary(3000, bfloat16())
    assert_matches(filled(labels, scores, device=device), labels, scores)


@pytest.mark.usefixtures("any_state_size")
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("keyword", ["sample_weight", "mask", "ignore_index"])
def test_dropped_rows_may_hold_anything(device, to_device, dtype, keyword):
    labels, scores = binary(1500, dtype)
    is_kept = weights(1500) > 0
    labels[~is_kept], scores[~is_kept] = -100, np.nan
    keywords = {keyword: {"sample_weight": weights(1500), "mask": is_kept}.get(keyword, -100)}
    accumulator = filled(labels, scores, batch=400, put=to_device, device=device, **keywords)
    assert_matches(accumulator, labels, scores, **keywords)


@pytest.mark.parametrize(
    ("names", "pos_label"),
    [
        ([False, True], None),
        ([-1, 1], None),
        (np.float32([0, 1]), None),
        (np.float16([0, 1]), None),
        (np.uint32([0, 1]), None),
        ([1, 0], 0),
        (np.int8([-3, 7]), 7),
        (["ham", "spam"], "spam"),
    ],
)
def test_labels(device, names, pos_label):
    labels, scores = binary(300)
    order = np.argsort(-labels, kind="stable")  # so that most batches hold one label
    named = np.array(names)[labels[order]]
    accumulator = filled(named, scores[order], batch=40, pos_label=pos_label, device=device)
    assert accumulator.roc_auc() == gpuauc.roc_auc_score(labels, scores, **on_cpu)


@pytest.mark.usefixtures("any_state_size")
@given(data=st.data())
def test_any_batching_order_and_merge_tree(backend_name, device, to_device, data):
    size = data.draw(st.integers(2, 400))
    labels, scores = binary(size, distinct=data.draw(st.sampled_from([2, 100])), seed=size)
    labels[:2] = 0, 1
    cuts = sorted(data.draw(st.lists(st.integers(0, size), max_size=6)))
    sample_weight, accumulators = np.ones(size), [Accumulator(device=device) for _ in range(3)]
    may_weigh, dtypes = data.draw(st.booleans()), ["float32", "float64", "float16", "int8"]
    if may_weigh and backend_name == "emulated":  # a weighted histogram takes it a second
        del dtypes[2:]
    for part in data.draw(st.permutations(np.split(np.arange(size), cuts))):
        dtype = data.draw(st.sampled_from(dtypes))
        given = None
        if may_weigh and data.draw(st.booleans()):
            given = sample_weight[part] = weights(len(part)) + 0.5
        accumulator = data.draw(st.sampled_from(accumulators))
        batch = to_device(labels[part]), to_device(scores[part].astype(dtype))
        accumulator.update(*batch, sample_weight=to_device(given))
    while len(accumulators) > 1:
        other = accumulators.pop(data.draw(st.integers(0, len(accumulators) - 1)))
        data.draw(st.sampled_from(accumulators)).merge(other)
    keywords = {"sample_weight": sample_weight} if (sample_weight != 1).any() else {}
    assert_matches(accumulators[0], labels, scores, **keywords)


def test_real_scores_of_any_shape_are_pooled(device, to_device):
    table = real_scores("two_models")
    labels, scores = (table[name][:6000].reshape(-1, 50) for name in ("randhie_y", "randhie_a"))
    assert_matches(filled(labels, scores, batch=32, put=to_device, device=device), labels, scores)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_results_and_copies_do_not_disturb_later_updates(device, to_device, dtype):
    labels, scores = binary(900, dtype)
    accumulator, earlier = Accumulator(device=device), []
    for stop in range(100, 901, 100):
        accumulator.update(
            to_device(labels[stop - 100 : stop]), to_device(scores[stop - 100 : stop])
        )
        if stop % 300 == 0:
            earlier.append((stop, accumulator.evaluate(), copy.deepcopy(accumulator)))
    for stop, evaluation, duplicate in earlier:
        expected = gpuauc.roc_auc_score(labels[:stop], scores[:stop], **on_cpu)
        assert evaluation.roc_auc() == duplicate.roc_auc() == expected


def test_merging_leaves_the_other_as_it_was_on_any_device(device, to_device):
    for ours, theirs in (device, "cpu"), ("cpu", device):
        first, second = filled(Y[:2], S[:2], device=ours), filled(Y[2:], S[2:], device=theirs)
        first.merge(second)
        first.merge(Accumulator())
        assert (first.roc_auc(), second.roc_auc()) == (0.75, 1)
        assert_close(first.average_precision(), 5 / 6)


def test_auto_follows_the_data_to_its_device(to_device):
    accumulator = filled(Y[:2], S[:2])
    accumulator.update(to_device(Y[2:]), to_device(S[2:]))
    assert accumulator.roc_auc() == 0.75
    assert type(accumulator.evaluate().roc_curve()[0]) is type(to_device(Y))


def test_no_batch_is_transformed_on_its_own(device):
    assert filled([0, 1], [0.9, 1.5], batch=1, device=device).roc_auc() == 1


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("weighted", [False, True])
def test_reused_buffers(device, to_device, dtype, weighted):
    accumulator = Accumulator(device=device)
    labels, scores, weight = (to_device(np.zeros(2, d)).copy() for d in (bool, dtype, "float32"))
    for values in [0.1, 0.9], [0.8, 0.2]:
        labels[1], scores[:], weight[:] = True, to_device(np.array(values, dtype)), 1
        accumulator.update(labels, scores, sample_weight=weight if weighted else None)
        labels[1], scores[:], weight[:] = False, 0, 0
    assert accumulator.roc_auc() == 0.75


def test_strided_batches_between_contiguous_ones(device, to_device):
    labels, scores = binary(400)
    on_device, accumulator = (to_device(labels), to_device(scores)), Accumulator(device=device)
    for part in slice(100), slice(100, 300, 2), slice(299, 100, -2), slice(300, None):
        accumulator.update(*(array[part] for array in on_device))
    assert_matches(accumulator, labels, scores)


def test_empty_and_ignored_batches(device):
    accumulator = Accumulator(ignore_index=-100, device=device)
    for labels, scores in ([], []), ([-100], [0.5]):
        accumulator.update(labels, scores)
        for result in accumulator.roc_auc, accumulator.evaluate, accumulator.roc_auc_bounds:
            with refuses("empty", "update"):
                result()
    accumulator.update(Y, S)
    assert accumulator.roc_auc() == 0.75
    accumulator.reset()
    assert accumulator.nbytes == 0
    with refuses("empty"):
        accumulator.average_precision()


def test_one_class(device):
    accumulator = filled([0, 0], [1.0, 2.0], device=device)
    for result in accumulator.roc_auc, accumulator.average_precision:
        with warns_undefined():
            assert math.isnan(result())


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (np.float16(1), np.float32(1 + 2**-23)),
        (np.float32(0), np.float64(1e-300)),
        (np.float64(0), np.float32(1e-45)),
        (np.float32(2**24), np.int32(2**24 + 1)),
        (np.float16(2048), np.int16(2049)),
        (np.int8(-1), np.uint8(255)),
        (np.True_, np.float16(1.5)),
        (np.int64(-1), np.uint64(1)),
    ],
)
def test_dtypes_are_widened_exactly(device, to_device, low, high):
    for order in 1, -1:
        accumulator = Accumulator(device=device)
        for label, score in [(0, low), (1, high)][::order]:
            accumulator.update(to_device([label]), to_device([score]))
        assert accumulator.roc_auc() == 1


def test_the_two_16_bit_floats_meet_in_float32(device):
    accumulator = filled([0, 1], np.array([1, 1e30], bfloat16()), device=device)
    accumulator.update([1, 0], np.float16([1 + 2**-10, 60000]))
    assert accumulator.roc_auc() == 0.75


def test_dtypes_that_would_round_are_refused(device):
    large, fractions = np.array([2**53, 2**53 + 1]), np.array([0.1, 0.2])
    for first, second in (large, fractions), (fractions, large):
        accumulator = filled([0, 1], first, device=device)
        for action in (
            functools.partial(accumulator.update, [1, 0], second),
            functools.partial(accumulator.merge, filled([1, 0], second, device=device)),
        ):
            with refuses("int64", "float64", "rounding"):
                action()
        assert accumulator.roc_auc() == 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_are_copied_and_released(backend_name, dtype):
    torch = pytest.importorskip("torch")
    place = "cuda" if backend_name == "cuda" else "cpu"
    labels, scores = (torch.tensor(array, device=place) for array in binary(1200))
    scores, accumulator, references = scores.to(getattr(torch, dtype)), Accumulator(), []
    for part in (
        slice(200),
        slice(200, 400),
        slice(400, 800, 2),
        slice(401, 800, 2),
        slice(800, None),
    ):
        batch = (scores.clone().requires_grad_() * 1)[part]
        accumulator.update(labels[part], batch)
        references.append(weakref.ref(batch))
        batch.detach().zero_()
    del batch
    gc.collect()
    assert [reference() for reference in references] == [None] * 5
    assert_matches(accumulator, labels.cpu(), scores.cpu())
