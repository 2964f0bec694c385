"""What only a real GPU can show: other libraries' arrays, streams, subnormals and races."""

import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close, bfloat16, to_numpy
from tests.cuda import calls

ROWS = 300_007
LATE_CYCLES = 300_000_000  # a sixth of a second, in which a call that does not wait is long done
SPIN = """
extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""

spread = functools.cache(calls.spread)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return jax


@pytest.fixture(params=["cupy", "torch", "jax"])
def library(request):
    return request.param


@pytest.fixture
def put(library, request):
    """Copies a NumPy array, bfloat16 included, to the GPU as the library's array."""
    if library == "cupy":
        return cupy.asarray
    if library == "jax":
        return request.getfixturevalue("jax").device_put
    torch = request.getfixturevalue("torch")

    def to_torch(array):
        if array.dtype.name == "bfloat16":
            return torch.tensor(array.view(np.int16), device="cuda").view(torch.bfloat16)
        return torch.tensor(array, device="cuda")

    return to_torch


def check_against_cpu(host, placed, host_weights=None, weights=None):
    """The shortcut, the general path and a curve all agree with the CPU."""
    assert gpuauc.roc_auc_score(*placed) == gpuauc.roc_auc_score(*host, device="cpu")
    for function in gpuauc.average_precision_score, gpuauc.precision_recall_curve:
        got = function(*placed, sample_weight=weights)
        expected = function(*host, sample_weight=host_weights, device="cpu")
        for part, wanted in zip(calls.arrays_of(got), calls.arrays_of(expected), strict=True):
            assert_close(part, wanted)


# Answers


@pytest.mark.parametrize("rows", [5_000, ROWS, 3_000_017])
@pytest.mark.parametrize("name", calls.NAMES)
def test_every_path_agrees_with_the_cpu(name, rows):
    call = spread(rows)[name]
    call.check(call.function(**call.placed(cupy.asarray)), call.on_cpu())


@pytest.mark.parametrize("name", ["auc-float32", "auc-int64-labels", "auc-weights64", "roc-curve"])
def test_host_input_is_uploaded_whole_and_answered_in_numpy(name):
    call = spread(3_000_017)[name]
    expected = call.on_cpu()
    for _ in range(3):  # the staging buffers are reused
        result = call.function(**call.arguments, device="cuda")
        call.check(result, expected)
    assert type(result[0] if isinstance(result, tuple) else result) in (float, np.ndarray)


@pytest.mark.parametrize(
    "name", ["auc-weights32", "auc-weights64", "precision-weights", "grouped-float64"]
)
def test_weighted_results_have_the_same_bits_every_time(name):
    call = spread(3_000_017)[name]
    arguments = call.placed(cupy.asarray)
    runs = (calls.arrays_of(call.function(**arguments)) for _ in range(100))
    assert len({b"".join(part.tobytes() for part in run) for run in runs}) == 1


def test_calls_from_several_threads_do_not_disturb_each_other():
    samples = [calls.binary(1_000_003, seed=seed) for seed in range(8)]
    expected = [gpuauc.roc_auc_score(*sample, device="cpu") for sample in samples]
    with ThreadPoolExecutor(4) as pool:
        got = pool.map(lambda sample: gpuauc.roc_auc_score(*sample, device="cuda"), samples * 4)
        assert list(got) == expected * 4


@pytest.mark.parametrize("rows", [1_000, ROWS])
def test_float32_subnormals_stay_distinct(rows):
    labels, steps = calls.binary(rows, np.int32)
    scores = steps.astype(np.float32) * np.float32(1e-45)
    weights = (abs(steps) + 1).astype(np.float32) * np.float32(1e-45)
    placed = cupy.asarray(labels), cupy.asarray(scores)

    assert gpuauc.roc_auc_score(*placed) == gpuauc.roc_auc_score(labels, steps, device="cpu")
    check_against_cpu((labels, scores), placed, weights, cupy.asarray(weights))
    thresholds = gpuauc.roc_curve(*placed, drop_intermediate=False)[2]
    np.testing.assert_array_equal(to_numpy(thresholds)[1:], np.unique(scores)[::-1])
    point = gpuauc.evaluate(*placed).at_threshold(float(np.float32(3e-45)))
    assert point.tp == np.count_nonzero(labels & (steps >= 2))


# Arrays of each library


@pytest.mark.parametrize("rows", [1_000, ROWS])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int8", "int32", "bool"])
def test_scores_of_each_library_and_dtype(put, dtype, rows):
    labels, scores = calls.binary(rows)
    scores = scores.clip(-127, 127).astype(bfloat16() if dtype == "bfloat16" else dtype)
    check_against_cpu((labels, scores), (put(labels), put(scores)))


@pytest.mark.parametrize("name", ["roc-curve", "one-vs-rest", "grouped"])
def test_arrays_come_back_in_the_inputs_library_and_on_its_device(put, name):
    call = spread(5_000)[name]
    arguments = call.placed(put)
    result = call.function(**arguments)
    call.check(result, call.on_cpu())

    if name == "grouped":
        result = result.values, result.n_pos
    for array in result if isinstance(result, tuple) else [result]:
        assert type(array) is type(arguments["y_score"])
        assert array.device == arguments["y_score"].device


def test_host_labels_go_with_device_scores(put):
    labels, scores = calls.binary(ROWS)
    check_against_cpu((labels, scores), (labels, put(scores)))


def test_device_arrays_can_be_computed_on_the_cpu(put):
    labels, scores = calls.binary(ROWS)
    scores = scores.astype(bfloat16())
    expected = gpuauc.roc_auc_score(labels, scores, device="cpu")
    assert gpuauc.roc_auc_score(put(labels), put(scores), device="cpu") == expected


@pytest.mark.parametrize("library", ["cupy", "torch"])  # JAX has no views
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("view", [np.s_[1:], np.s_[3:-2], np.s_[::2], np.s_[1::3]], ids=str)
def test_strided_and_misaligned_views(put, dtype, view):
    labels, scores = calls.binary(ROWS, bfloat16() if dtype == "bfloat16" else dtype)
    weights = np.linspace(0.5, 2, ROWS, dtype=np.float32)
    placed = put(labels)[view], put(scores)[view]
    check_against_cpu((labels[view], scores[view]), placed, weights[view], put(weights)[view])


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_labels_and_scores_with_different_alignments(put):
    labels, scores = calls.binary(ROWS)
    check_against_cpu((labels[1:], scores[:-1]), (put(labels)[1:], put(scores)[:-1]))
    check_against_cpu((labels[:-1], scores[1:]), (put(labels)[:-1], put(scores)[1:]))


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_transposed_and_sliced_matrices(put):
    matrix = np.random.default_rng(0).standard_normal((3_001, 37), np.float32)
    classes = np.arange(len(matrix)) % 35
    options = {"multi_class": "ovr", "average": None, "softmax": False}
    expected = gpuauc.roc_auc_score(classes, matrix[:, 1:-1], device="cpu", **options)
    for placed in put(matrix), put(matrix.T.copy()).T:
        assert_close(gpuauc.roc_auc_score(put(classes), placed[:, 1:-1], **options), expected, 0)


def test_reversed_and_broadcast_cupy_arrays():
    labels, scores = calls.binary(ROWS)
    placed = cupy.asarray(labels), cupy.asarray(scores)[::-1]
    weights = cupy.broadcast_to(cupy.asarray(2.0), (ROWS,))
    check_against_cpu((labels, scores[::-1]), placed, np.full(ROWS, 2.0), weights)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_tensors_that_need_grad_are_read_and_left_alone(torch, dtype):
    labels, scores = calls.binary(ROWS)
    leaf = torch.tensor(scores, device="cuda", requires_grad=True)
    output = (leaf * 2).to(getattr(torch, dtype))
    before = output.detach().clone()

    host = labels, to_numpy(output.float())
    check_against_cpu(host, (torch.tensor(labels, device="cuda"), output))
    assert torch.equal(output.detach(), before)
    output.sum().backward()
    assert bool((leaf.grad == 2).all())


# Streams. A first call compiles the kernels, which would otherwise outlast the late write.


def test_scores_written_late_on_a_torch_stream(torch):
    host = calls.binary(ROWS)
    labels, scores = (torch.tensor(array, device="cuda") for array in host)
    check_against_cpu(host, (labels, scores))
    expected_tpr = gpuauc.roc_curve(*host, device="cpu")[1]
    assert_close(gpuauc.roc_curve(labels, scores)[1], expected_tpr)

    def written_late():
        late = torch.zeros_like(scores)
        torch.cuda.synchronize()
        torch.cuda._sleep(LATE_CYCLES)
        return late.copy_(scores)

    expected = gpuauc.roc_auc_score(*host, device="cpu")
    with torch.cuda.stream(torch.cuda.Stream()):
        assert gpuauc.roc_auc_score(labels, written_late()) == expected
        assert gpuauc.roc_auc_score(labels, written_late(), device="cpu") == expected
        assert_close(gpuauc.roc_curve(labels, written_late())[1], expected_tpr)


def test_scores_written_late_on_a_cupy_stream():
    host = calls.binary(ROWS)
    labels, scores = map(cupy.asarray, host)
    expected = gpuauc.roc_auc_score(*host, device="cpu")
    assert gpuauc.roc_auc_score(labels, scores) == expected
    late = cupy.zeros_like(scores)
    cupy.cuda.Device().synchronize()

    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(LATE_CYCLES),))
        late[...] = scores
        assert not stream.done
        assert gpuauc.roc_auc_score(labels, late) == expected


def test_scores_that_jax_is_still_computing(jax):
    host = calls.binary(ROWS)
    labels, scores = map(jax.device_put, host)

    @jax.jit
    def slowly(scores, matrix):
        for _ in range(20):
            matrix = jax.numpy.tanh(matrix @ matrix)
        return scores * jax.numpy.sign(matrix.min())

    ones = jax.numpy.ones((8192, 8192))
    expected = gpuauc.roc_auc_score(*host, device="cpu")
    assert gpuauc.roc_auc_score(labels, slowly(scores, ones)) == expected
    assert gpuauc.roc_auc_score(labels, slowly(-scores, ones)) == pytest.approx(1 - expected)


def test_a_batch_overwritten_on_a_torch_stream_right_after_an_update(torch):
    host = calls.binary(ROWS)
    labels, scores = (torch.tensor(array, device="cuda") for array in host)
    expected = gpuauc.roc_auc_score(*host, device="cpu")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):
            accumulator, buffer = gpuauc.Accumulator(), torch.zeros_like(scores)
            torch.cuda._sleep(LATE_CYCLES)
            accumulator.update(labels, buffer.copy_(scores))
            buffer.zero_()
            assert accumulator.roc_auc() == expected


@pytest.mark.parametrize("late_library", ["cupy", "torch"])
def test_labels_of_the_other_library_written_late_and_then_overwritten(torch, late_library):
    host = calls.binary(ROWS)
    expected = gpuauc.roc_auc_score(*host, device="cpu")
    tensors = [torch.tensor(array, device="cuda") for array in host]
    arrays = [cupy.asarray(array) for array in host]
    labels, scores = (arrays[0], tensors[1]) if late_library == "cupy" else (tensors[0], arrays[1])
    buffer = labels ^ labels
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for cupy_cycles, torch_cycles in (0, 0), (LATE_CYCLES, 0), (0, LATE_CYCLES):
            cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(cupy_cycles),))
            torch.cuda._sleep(torch_cycles)
            accumulator = gpuauc.Accumulator()
            buffer[...] = labels
            accumulator.update(buffer, scores)
            buffer[...] = False
            assert accumulator.roc_auc() == expected


def test_jax_batches_released_right_after_an_update(jax):
    labels, scores = calls.binary(ROWS)
    accumulator = gpuauc.Accumulator()
    for part in np.array_split(np.arange(ROWS), 10):
        cupy.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(LATE_CYCLES // 10),))
        accumulator.update(jax.device_put(labels[part]), jax.device_put(scores[part]))
    assert accumulator.roc_auc() == gpuauc.roc_auc_score(labels, scores, device="cpu")


# Memory


def test_torch_input_takes_nine_bytes_a_row_from_torch_and_returns_them(torch):
    rows = 1 << 25
    scores = torch.rand(rows, device="cuda")
    labels = (torch.rand(rows, device="cuda") < scores).long()
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before, cupy_before = (
        torch.cuda.memory_allocated(),
        cupy.get_default_memory_pool().total_bytes(),
    )

    assert gpuauc.roc_auc_score(labels, scores) == pytest.approx(5 / 6, abs=1e-3)
    assert 0 < torch.cuda.max_memory_allocated() - before <= 9 * rows
    assert torch.cuda.memory_allocated() == before
    assert cupy.get_default_memory_pool().total_bytes() <= cupy_before
