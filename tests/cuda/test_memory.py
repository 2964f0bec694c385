"""GPU memory: how much a call takes, that it gives it back, and what happens without enough."""

import gc
import re

import cupy
import pytest

import gpuauc
from tests.conftest import BACKENDS
from tests.cuda import calls

ROWS = 1 << 22 if "cuda" in BACKENDS else 1 << 17


@pytest.fixture
def pool():
    """An empty pool, to be the caller's allocator."""
    pool = cupy.cuda.MemoryPool()
    yield pool
    pool.free_all_blocks()


@pytest.fixture
def no_collector():
    """Scratch must be freed as the call ends, not when the cycle collector next runs."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "name",
    ["auc-float16", "auc-float32", "auc-weights64", "roc-curve", "grouped", "one-vs-rest"],
)
def test_a_shrinking_pool_gives_the_right_value_or_a_memory_error(name, pool):
    call = calls.spread(ROWS // 2)[name]
    expected, arguments = call.on_cpu(), call.placed(cupy.asarray)
    with cupy.cuda.using_allocator(pool.malloc):
        call.check(call.function(**arguments), expected)
    needed = pool.total_bytes()

    messages = []
    for fraction in (0.95, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.01, 0):
        pool.free_all_blocks()
        pool.set_limit(size=max(1, int(fraction * needed)))
        try:
            with cupy.cuda.using_allocator(pool.malloc):
                call.check(call.function(**arguments), expected)
        except MemoryError as error:
            messages.append(str(error))
        assert pool.used_bytes() == 0

    assert messages
    for message in messages:
        assert 'device="cpu"' in message
        assert re.search(r"\d (bytes|[KMG]i?B)", message)
    call.check(call.function(**arguments), expected)  # a failure leaves nothing broken


@pytest.mark.parametrize("name", ["auc-float32", "auc-int64-labels"])
def test_unweighted_float32_needs_nine_bytes_a_row(name, pool):
    call = calls.spread(4 * ROWS)[name]
    arguments = call.placed(cupy.asarray)
    pool.set_limit(size=9 * 4 * ROWS)
    with cupy.cuda.using_allocator(pool.malloc):
        assert call.function(**arguments) == call.on_cpu()
    assert pool.total_bytes() > 0  # the scratch did come from this pool


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("name", calls.NAMES)
def test_no_scratch_is_held_after_a_call(name, pool):
    call = calls.spread(20_000)[name]
    arguments = call.placed(cupy.asarray)
    with cupy.cuda.using_allocator(pool.malloc):
        call.function(**arguments)
    assert pool.used_bytes() == 0


def test_the_callers_allocator_and_device_are_left_as_they_were():
    before = cupy.cuda.get_allocator(), cupy.cuda.runtime.getDevice()
    gpuauc.roc_auc_score(*calls.binary(100), device="cuda")
    with pytest.raises(ValueError, match="NaN"):
        gpuauc.roc_auc_score([0, 1], [0.0, float("nan")], device="cuda")
    assert (cupy.cuda.get_allocator(), cupy.cuda.runtime.getDevice()) == before
