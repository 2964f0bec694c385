"""Which card a call touches, and what happens if that one is full, old or absent."""

import gc
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

import gpuauc
from gpuauc._backends import cuda, select, tuning
from gpuauc._backends.types import GpuMemoryError
from tests.cuda import calls
from tests.emulation import machine

ROWS = calls.binary(1_000)
AUC = gpuauc.roc_auc_score(*ROWS, device="cpu")


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def two_idle_gpus(gpu, monkeypatch, forget_kernels):
    """As in a new process, in which "auto" looks at a GPU from 1,000 scores."""
    monkeypatch.setattr(gpu, "device_count", 2)
    monkeypatch.setattr(gpu, "contexts", set())
    monkeypatch.setattr(tuning, "GPU_AUTO_CELLS", 1_000)
    monkeypatch.setattr(tuning, "GPU_START_CELLS", 5_000)
    machine.current.has_context = False
    forget_kernels()
    cuda.backend.cache_clear()
    select._works.cache_clear()
    yield
    gc.collect()  # or arrays in a kept traceback would be freed on the next test's cards
    machine.current.device = 0
    select._works.cache_clear()


def in_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


# A second GPU


@pytest.mark.parametrize(
    "name", ["auc-float32", "roc-curve", "grouped", "one-vs-rest", "accumulated"]
)
def test_work_on_a_second_gpu_starts_nothing_on_the_first(gpu, name):
    call = calls.spread(1_000)[name]
    call.check(call.function(**call.arguments, device="cuda:1"), call.on_cpu())
    assert gpu.contexts == {1}


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_results_asked_for_in_other_threads_start_nothing_on_the_first_gpu(gpu, device):
    cupy.cuda.Device(1).use()
    evaluation = gpuauc.evaluate(*map(cupy.asarray, ROWS), device=device)
    assert in_a_new_thread(evaluation.roc_curve)[0].device.id == 1
    assert gpu.contexts == {1}


def test_memory_freed_in_another_thread_starts_nothing_on_the_first_gpu(gpu):
    kept = [gpuauc.evaluate(*ROWS, device="cuda:1")]
    held = gpu.reserved
    in_a_new_thread(kept.clear)
    assert gpu.reserved < held
    assert gpu.contexts == {1}


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0", "cuda:1", "cpu"])
@pytest.mark.parametrize("name", ["auc-weights64", "roc-curve", "grouped", "one-vs-rest"])
def test_input_on_a_second_gpu_is_answered_there(name, device):
    call = calls.spread(1_000)[name]
    with cupy.cuda.Device(1):
        arguments = call.placed(cupy.asarray)
    result = call.function(**arguments, device=device)
    call.check(result, call.on_cpu())
    assert cupy.cuda.runtime.getDevice() == 0
    if name != "auc-weights64":
        array = result.values if name == "grouped" else result[0]
        assert array.device.id == 1


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(RuntimeError, match="no cuda:7"):
        gpuauc.roc_auc_score(*ROWS, device="cuda:7")


# Host input under "auto"


def test_auto_starts_cuda_only_for_very_large_input(gpu):
    gpuauc.roc_auc_score(*calls.binary(4_999))
    assert not gpu.contexts
    gpuauc.roc_auc_score(*calls.binary(5_000))
    assert gpu.contexts == {0}


def test_auto_moves_large_input_to_the_gpu_in_use(gpu):
    cupy.cuda.Device(1).use()
    launches = gpu.launches
    gpuauc.roc_auc_score(*calls.binary(999))
    assert gpu.launches == launches
    fpr, _, _ = gpuauc.roc_curve(*ROWS)
    assert gpu.launches > launches
    assert isinstance(fpr, np.ndarray)
    assert gpu.contexts == {1}


def seeded_interval(**options):
    return gpuauc.confidence_interval(*ROWS, method="bootstrap", n_resamples=50, rng=0, **options)


def seeded_comparison(**options):
    return gpuauc.compare(
        *ROWS, ROWS[1] // 30, method="bootstrap", n_resamples=50, rng=0, **options
    )


@pytest.mark.parametrize("seeded", [seeded_interval, seeded_comparison])
def test_a_seeded_result_does_not_depend_on_a_free_gpu(seeded):
    assert seeded(device="cuda") != seeded(device="cpu")  # and now the GPU is in use
    assert seeded() == seeded(device="cpu")


def test_what_keeps_host_rows_takes_no_room_on_a_gpu(gpu):
    cupy.cuda.Device(0).use()
    launches, accumulator = gpu.launches, gpuauc.Accumulator()
    accumulator.update(*ROWS)
    assert accumulator.roc_auc() == gpuauc.evaluate(*ROWS).roc_auc() == AUC
    assert gpu.launches == launches


def test_auto_asks_only_the_driver_whether_a_gpu_is_in_use(monkeypatch):
    """Any call of the runtime starts the driver, after which a forked child cannot use CUDA."""

    def not_started():
        raise RuntimeError("CUDA_ERROR_NOT_INITIALIZED")

    monkeypatch.setattr(cupy.cuda.driver, "ctxGetCurrent", not_started)
    for name in "getDevice", "getDeviceCount":
        monkeypatch.delattr(cupy.cuda.runtime, name)
    assert gpuauc.roc_auc_score(*ROWS) == AUC


def test_auto_tries_a_card_again_that_was_full(gpu, monkeypatch):
    rows = calls.binary(5_000)
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "full_devices", {0})
        assert gpuauc.roc_auc_score(*rows) == gpuauc.roc_auc_score(*rows, device="cpu")
        assert not gpu.contexts
    gpuauc.roc_auc_score(*rows)
    assert gpu.contexts == {0}


# A full card


def no_room_for_a_context(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "full_devices", {0, 1})


def no_room_for_arrays(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "capacity", gpu.allocated + 2_048)
    monkeypatch.setattr(cuda, "free_bytes", lambda: 1 << 40)  # it filled up after the check


def no_room_for_kernels(gpu, monkeypatch):
    def load(*arguments):
        kind = cupy.cuda.driver.CUDADriverError
        error = kind.__new__(kind, "CUDA_ERROR_OUT_OF_MEMORY")  # its __init__ needs a driver
        error.status = machine.OUT_OF_MEMORY
        raise error

    monkeypatch.setattr(cupy.RawModule, "get_function", load)


def no_room_for_the_sorts_kernels(gpu, monkeypatch):
    def sort(array):
        raise RuntimeError("radix_sort: failed on 2nd step: cudaErrorMemoryAllocation")

    monkeypatch.setattr(cupy.ndarray, "sort", sort)


each_shortage = pytest.mark.parametrize(
    "fill",
    [no_room_for_a_context, no_room_for_arrays, no_room_for_kernels, no_room_for_the_sorts_kernels],
)


@each_shortage
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_a_named_card_that_is_full_raises_memory_error(gpu, monkeypatch, fill, device):
    fill(gpu, monkeypatch)
    with pytest.raises(GpuMemoryError, match=r'cuda:\d.*device="cpu"'):
        gpuauc.roc_auc_score(*ROWS, device=device)


@each_shortage
@pytest.mark.parametrize(
    "name", ["auc-float32", "roc-curve", "grouped", "one-vs-rest", "comparison"]
)
def test_auto_answers_host_input_when_the_card_is_full(gpu, monkeypatch, fill, name):
    call = calls.spread(20_000)[name]
    if fill is not no_room_for_a_context:
        assert gpuauc.gpu_status().usable  # so the card fills up after it has passed its test
    fill(gpu, monkeypatch)
    call.check(call.function(**call.arguments), call.on_cpu())


def test_gpu_input_does_not_fall_back(gpu, monkeypatch):
    rows = [*map(cupy.asarray, calls.binary(5_000))]
    no_room_for_arrays(gpu, monkeypatch)
    with pytest.raises(GpuMemoryError):
        gpuauc.average_precision_score(*rows)


def test_the_status_of_a_full_card_does_not_advise_an_install(gpu, monkeypatch):
    no_room_for_a_context(gpu, monkeypatch)
    usable, description = gpuauc.gpu_status()
    assert not usable
    assert "Free GPU memory" in description
    assert "install" not in description


# An old card


@pytest.mark.parametrize(
    ("card", "oldest_target", "advice"),
    [("60", 50, "7.0 or later"), ("61", 75, "7.0 or later"), ("70", 75, '"cuda12"')],
)
def test_an_old_card_gets_advice_that_works(gpu, monkeypatch, card, oldest_target, advice):
    monkeypatch.setattr(gpu, "compute_capability", card)
    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", lambda: (oldest_target, 90))
    usable, description = gpuauc.gpu_status()
    assert not usable
    assert advice in description
    assert '"cuda13"' not in description
    with pytest.raises(RuntimeError, match=advice):
        gpuauc.Accumulator(device="cuda")


def test_a_v100_is_usable_with_cuda_12(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "compute_capability", "70")
    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", lambda: (50, 70, 90))
    assert gpuauc.gpu_status().usable


def test_the_status_covers_the_sort(monkeypatch):
    def sort(array):
        raise RuntimeError("cudaErrorNoKernelImageForDevice")

    monkeypatch.setattr(cupy.ndarray, "sort", sort)
    usable, description = gpuauc.gpu_status()
    assert not usable
    assert "cudaErrorNoKernelImageForDevice" in description
