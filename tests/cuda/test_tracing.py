"""A formula means the same in a kernel as in NumPy, or else it is refused."""

import math

import numpy as np
import pytest

from gpuauc._backends.cuda.tracing import trace_columns, trace_rule
from gpuauc._backends.select import select_backend
from tests.arrays import assert_close
from tests.backends.rows import rows_of


def summed(device, height, *parameters, exact=False):
    rng = np.random.default_rng(0)
    roles, scores = rng.integers(0, 2, 300, np.uint8), rng.integers(0, 40, 300, np.int32)
    backend = select_backend(device)
    with backend:
        tally = backend.tally(rows_of(backend, roles, scores))
        return backend.sum_heights(tally, height, *parameters, exact=exact, on_host=True).total


def test_every_operation_agrees_with_numpy():
    def height(at, k):
        is_middle = (at.tp > 20) & (at.fp <= 100) | (at.tp_above == 0)
        clipped = np.minimum(at.fp, k) - np.maximum(-at.tp, -7) * (at.fp != at.fp_above)
        outside = (at.tp >= 90) * 2.5 + (at.fp < 9) / at.pos_total + np.float32(0.1)
        return np.where(is_middle, clipped, outside)

    assert_close(summed("cuda", height, 50.5), summed("cpu", height, 50.5))


def in_place(at):
    total = at.tp
    total += 1
    return total


REFUSED = {
    "max": lambda at: at.tp / max(at.fp, 1),
    "if": lambda at: 1 if at.tp > 3 else at.fp,
    "chained comparison": lambda at: at.tp * (1 < at.fp < 5),
    "floor division": lambda at: at.tp // 2,
    "remainder": lambda at: at.tp % 2,
    "infinity": lambda at: np.minimum(at.tp, math.inf),
    "NaN": lambda at: np.where(at.fp > 0, at.tp, np.nan),
    "huge integer": lambda at: at.tp / 2**64,
    "array": lambda at: at.tp * np.ones(1),
    "sum of conditions": lambda at: (at.tp > 1) + (at.fp > 1),
    "bits of numbers": lambda at: at.tp | at.fp,
    "outer": lambda at: np.add.outer(at.tp, at.fp),
    "other function": lambda at: np.clip(at.tp, 0, 1),
    "in place": in_place,
}


@pytest.mark.parametrize("height", REFUSED.values(), ids=REFUSED)
def test_what_c_would_read_differently_is_refused(height):
    with pytest.raises(TypeError, match="A formula for a GPU cannot use"):
        summed("cuda", height)


@pytest.mark.parametrize("height", [lambda at: at.tp / 2, lambda at: at.tp * 0.5])
def test_exact_sums_refuse_fractions(height):
    assert_close(summed("cuda", height), summed("cpu", height))
    with pytest.raises(TypeError, match="A formula for a GPU cannot use"):
        summed("cuda", height, exact=True)


@pytest.mark.parametrize(("parameters", "exact"), [([0.5], True), ([1] * 9, False)])
def test_parameters_that_a_kernel_cannot_hold_are_refused(parameters, exact):
    with pytest.raises(TypeError, match="at most 8 parameters, whole if exact"):
        summed("cuda", lambda at, *given: at.tp * given[-1], *parameters, exact=exact)


def test_curves_are_checked_too():
    with pytest.raises(TypeError, match="division of counts"):
        trace_rule(lambda at: at.tp / at.fp != at.tp_above / at.fp_above)
    with pytest.raises(TypeError, match=r"np\.maximum"):
        trace_columns(lambda tp, fp, pos, neg: [tp / max(pos, 1)])
