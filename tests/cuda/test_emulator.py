"""The emulator refuses what a GPU would refuse, so that passing under it means something."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

from tests.emulation.kernels import KernelFault

SOURCE = """
struct Affine { double scale; int shift; };

extern "C" __global__ void __launch_bounds__(256) block_sums(
    const int* __restrict__ values, long long n, Affine affine, double* sums) {
  extern __shared__ int partial[];
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  int sum = i < n ? values[i] : 0;
  for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 8) return;
  sum = partial[threadIdx.x];
  for (int bit = 4; bit; bit /= 2) sum += __shfl_xor_sync(0xFF, sum, bit);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum * affine.scale + affine.shift;
}

extern "C" __global__ void misbehave(int how, unsigned* data) {
  __shared__ unsigned table[32];
  if (how == 0) data[threadIdx.x] = table[threadIdx.x % 32];
  if (how == 1) data[threadIdx.x + 1] = 0;
  if (how == 2) data[0] = ((const uint4*)(data + 1))->x;
  if (how == 3) table[threadIdx.x] = 0;
  if (how == 4 && threadIdx.x % 2) __syncwarp();
  if (how == 5 && threadIdx.x < 32) __syncthreads();
  if (how >= 4) __syncthreads();
}
"""
AFFINE = np.array([(0.5, 3)], np.dtype([("scale", "f8"), ("shift", "i4")], align=True))


def block_sums(source=SOURCE, **replaced):
    arguments = {
        "values": cupy.arange(1000, dtype=np.int32),
        "n": np.int64(1000),
        "affine": AFFINE,
        "sums": cupy.empty(4),
    } | replaced
    kernel = cupy.RawModule(code=source).get_function("block_sums")
    kernel((4,), (256,), tuple(arguments.values()), shared_mem=32)
    return arguments["sums"].get().tolist()


RIGHT_SUMS = (np.add.reduceat(np.arange(1000), [0, 256, 512, 768]) * 0.5 + 3).tolist()


def misbehave(how):
    data = cupy.zeros(64, np.uint32)
    cupy.RawModule(code=SOURCE).get_function("misbehave")((1,), (64,), (np.int32(how), data))
    return data.get()


def test_kernels_run_from_several_threads():
    assert block_sums() == RIGHT_SUMS
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: block_sums(), range(20))) == [RIGHT_SUMS] * 20


def test_a_missing_barrier_changes_the_answer():
    assert (
        block_sums(SOURCE.replace("  __syncthreads();\n  if (threadIdx", "if (threadIdx"))
        != RIGHT_SUMS
    )


@pytest.mark.parametrize(
    ("how", "fault"),
    [
        (1, "write out of bounds"),
        (2, "misaligned"),
        (3, "index out of bounds"),
        (4, "never arrive"),
        (5, "different barriers"),
    ],
)
def test_kernel_faults_are_reported(how, fault):
    with pytest.raises(KernelFault, match=fault):
        misbehave(how)
    assert block_sums() == RIGHT_SUMS


@pytest.mark.parametrize(
    ("name", "make", "fault"),
    [
        ("values", lambda: np.arange(1000, dtype=np.int32), "argument 0"),
        ("values", lambda: cupy.arange(1000), "argument 0"),
        ("values", lambda: cupy.arange(999, dtype=np.int32), "read out of bounds"),
        ("n", lambda: np.int32(1000), "argument 1"),
        ("n", lambda: 1000.0, "argument 1"),
        ("affine", lambda: np.zeros(1, "f8,i4"), "argument 2"),
        ("sums", lambda: None, "write out of bounds|misaligned"),
    ],
)
def test_arguments_must_fit_the_kernel(name, make, fault):
    with pytest.raises(KernelFault, match=fault):
        block_sums(**{name: make()})


def test_uninitialised_memory_is_poisoned():
    assert misbehave(0).min() > 2**30
    assert cupy.empty(3).get().min() > 1e300


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) < a,
        lambda a: a * [1, 2, 3],
        lambda a: np.asarray(a),
        lambda a: range(a.argmax()),
        lambda a: cupy.zeros(a.argmax()),
        lambda a: cupy.concatenate([a, [1.0]]),
        lambda a: cupy.cumsum([1, 2]),
        lambda a: cupy.searchsorted(a, np.float32(1)),
        lambda a: cupy.where(a > 0, a, np.ones(3)),
        lambda a: cupy.add(a, a, where=a > 0),
        lambda a: a.sum(where=a > 0),
        lambda a: cupy.take(a, a.argsort(), mode="clip"),
        lambda a: a.__setitem__(slice(None), np.ones(3)),
        lambda a: a[::2].sort(),
        lambda a: a.argsort(kind="quicksort"),
        lambda a: a.astype(np.longdouble),
        lambda a: a.flags.writeable,
        lambda a: cupy.maximum.accumulate(a),
        lambda a: cupy.add.at(a.astype(np.uint8), a.argsort(), 1),
        lambda a: cupy.random.default_rng(0).multinomial(3, a),
    ],
)
def test_what_cupy_lacks_is_refused(misuse):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        misuse(cupy.ones(3))


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, a: a.sum(),
        lambda xp, a: a[2],
        lambda xp, a: np.float64(2) * a - 1,
        lambda xp, a: np.int64(2) < a,
        lambda xp, a: np.where(a > 1, np.minimum(a, 2), 0.5),
        lambda xp, a: xp.count_nonzero(a),
        lambda xp, a: xp.searchsorted(xp.sort(a), a, side="right"),
        lambda xp, a: xp.concatenate([xp.zeros(1, a.dtype), xp.cumsum(a)]),
        lambda xp, a: xp.bincount(a, minlength=6),
        lambda xp, a: xp.repeat(xp.arange(4), a),
        lambda xp, a: xp.diff(a, prepend=0)[a > 0],
        lambda xp, a: a.take(xp.argsort(a, kind="stable")).reshape(2, -1).transpose(1, 0),
        lambda xp, a: xp.unique(a, return_inverse=True)[1].view(np.uint8),
        lambda xp, a: (xp.add.at(a, xp.asarray([0, 0]), 1), a)[1],
        lambda xp, a: xp.add.reduceat(a, xp.asarray([0, 2, 2])),
        lambda xp, a: xp.full((2, 2), a[0]) @ a.reshape((2, 2)),
    ],
)
def test_results_are_numpys_as_device_arrays(compute):
    values = [3, 0, 3, 1]
    result = compute(cupy, cupy.asarray(values))
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), compute(np, np.asarray(values)), strict=True)


def test_random_draws_are_seeded_device_arrays():
    first, second = (cupy.random.default_rng(1).integers(0, 9, (2, 50), np.int32) for _ in "ab")
    assert (first == second).all()
    assert cupy.random.default_rng(1).binomial(first, 0.5).shape == (2, 50)


def test_float32_subnormals_flush_in_arithmetic_but_not_in_copies():
    tiny = cupy.asarray(np.float32([1e-45]))
    assert (tiny == 0).all()
    assert tiny.astype(np.float64).item() == 0
    assert tiny.copy().view(np.uint32).item() == 1


def test_waiting_for_the_device_is_counted(gpu):
    values = cupy.arange(4)
    before = gpu.syncs
    total = (values * 2).cumsum()[-1]
    assert gpu.syncs == before
    for wait in (total.item, lambda: bool(total), lambda: values[values > 1], values.nonzero):
        before = gpu.syncs
        wait()
        assert gpu.syncs == before + 1


def test_memory_is_limited_and_returned():
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=4096)
    with cupy.cuda.using_allocator(pool.malloc):
        view = cupy.zeros(512)[:1]
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            view + 1
        del view
    assert pool.used_bytes() == 0
