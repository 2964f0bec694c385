"""NumPy arrays in any dtype, stride, alignment and byte order."""

import numpy as np
import pytest

import gpuauc
from tests import oracle
from tests.arrays import assert_close
from tests.strategies import INTEGER_DTYPES, random_scores


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def record_field(array):
    records = np.zeros(array.shape, [("padding", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "every other": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "negative stride": lambda array: np.flip(np.flip(array).copy()),
    "swapped bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "misaligned": misaligned,
    "record field": record_field,
    "fortran": np.asfortranarray,
    "masked array without a mask": np.ma.asarray,
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
Y, S = np.array([0, 1, 0, 1]), np.array([1.0, 2.0, 3.0, 4.0])


@layouts
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
@pytest.mark.usefixtures("any_block_size")
def test_vectors(layout, dtype, device):
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 2, 50), random_scores(rng, 50, dtype)
    weights, groups = rng.random(50, np.float32), np.full(50, 258)
    y, s, w = map(layout, (labels, scores, weights))
    assert gpuauc.roc_auc_score(y, s, device=device) == float(oracle.roc_auc(labels, scores))
    expected = oracle.average_precision(labels, scores, weights)
    assert_close(gpuauc.average_precision_score(y, s, sample_weight=w, device=device), expected)
    result = gpuauc.grouped_average_precision(y, s, layout(groups), sample_weight=w, device=device)
    assert result.groups.tolist() == [258]
    assert_close(result.values, [expected])


@layouts
@pytest.mark.parametrize(
    "options",
    [{"multi_class": "ovr"}, {"multi_class": "ovo"}, {"multi_class": "ovr", "softmax": True}],
)
def test_matrices(layout, options, device):
    rng = np.random.default_rng(1)
    labels, scores = rng.integers(0, 4, 50), rng.dirichlet(np.ones(4), 50).astype(np.float32)
    expected = gpuauc.roc_auc_score(labels, scores, device="cpu", **options)
    value = gpuauc.roc_auc_score(layout(labels), layout(scores), device=device, **options)
    assert_close(value, expected)


@pytest.mark.parametrize("dtype", ["bool", *INTEGER_DTYPES, "float16", "float32", "float64"])
def test_labels_weights_and_masks_of_any_dtype(dtype, to_device):
    labels, scores = to_device(np.array([0, 1, 0, 1, 0], dtype)), to_device([1, 2, 3, 4, 5])
    ones = to_device(np.array([1, 1, 1, 1, 0], dtype))
    assert gpuauc.roc_auc_score(labels, scores) == 0.5
    assert gpuauc.roc_auc_score(labels, scores, mask=ones) == 0.75
    assert gpuauc.roc_auc_score(labels, scores, sample_weight=ones) == 0.75


@pytest.mark.parametrize("true", [2, 255])  # Pillow's black-and-white images use 255
def test_a_bool_that_is_not_the_byte_one_is_still_true(true, device):
    labels, mask = np.uint8([[0, 1, 0, true, 0], [true, 1, true, 1, 0]]).view(bool)
    assert gpuauc.roc_auc_score(labels, [*S, 5], device=device) == 0.5
    assert gpuauc.roc_auc_score(labels, [*S, 5], mask=mask, device=device) == 0.75
    assert gpuauc.roc_auc_score([1, 1, 0, 0, 0], mask, device=device) == 2 / 3


def test_broadcast_arrays(device):
    constant = np.broadcast_to(np.float32(2), 4)
    assert gpuauc.roc_auc_score(Y, constant, sample_weight=constant, device=device) == 0.5


def test_column_vectors(device):
    assert gpuauc.roc_auc_score(Y[:, None], S[:, None], device=device) == 0.75
    assert gpuauc.roc_auc_score(Y, S[:, None], device=device) == 0.75
    assert gpuauc.roc_auc_score(Y[:, None], S, sample_weight=Y[:, None] + 1, device=device) == 0.75


def test_a_memory_map(tmp_path, device):
    np.save(tmp_path / "scores.npy", S)
    scores = np.load(tmp_path / "scores.npy", mmap_mode="r")
    assert gpuauc.roc_auc_score(Y, scores, device=device) == 0.75


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint32", "int64"])
@pytest.mark.usefixtures("any_block_size")
def test_writable_inputs_are_left_as_they_were(dtype, device):
    rng = np.random.default_rng(2)
    inputs = [
        rng.random(60) < 0.5,
        random_scores(rng, 60, dtype),
        rng.random(60),
        np.arange(60) % 3,
    ]
    labels, scores, weights, groups = inputs
    before = [array.tobytes() for array in inputs]
    for options in ({}, {"sample_weight": weights}, {"mask": groups > 0}):
        gpuauc.roc_auc_score(labels, scores, device=device, **options)
        gpuauc.roc_curve(labels, scores, device=device, **options)
        gpuauc.grouped_roc_auc(labels, scores, groups, device=device, **options)
    assert [array.tobytes() for array in inputs] == before
