"""Test data, and results from any device as NumPy arrays."""

from pathlib import Path

import numpy as np
import pytest

CHECKOUT = Path(__file__).resolve().parent.parent


def to_numpy(array):
    """A NumPy, CuPy, PyTorch or JAX array, or a scalar, as a NumPy array."""
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    if hasattr(array, "get"):
        return array.get()
    return np.asarray(array)


def assert_close(actual, expected, tolerance=1e-12):
    """Equal shapes, NaN in the same places, and values within the documented 1e-12."""
    actual, expected = to_numpy(actual), np.asarray(expected, dtype=np.float64)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def bfloat16():
    """NumPy's bfloat16 dtype; skips the test if ml_dtypes is missing."""
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)


def real_scores(name):
    """The arrays of ``tests/data/<name>.npz``, by key."""
    with np.load(CHECKOUT / "tests" / "data" / f"{name}.npz") as arrays:
        return dict(arrays)


def reference_table(name):
    """Third-party data kept beside the checkout; skips the test if it is not there."""
    path = CHECKOUT.parent / "shared" / "reference" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not distributed with gpuauc")
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
