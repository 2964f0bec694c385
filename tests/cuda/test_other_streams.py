"""Input that another stream wrote is read after it was written, and before it can be reused."""

import sys
import types

import cupy
import numpy as np
import pytest

import gpuauc
from gpuauc._backends import cuda
from gpuauc._backends.cuda import context
from tests.cuda import calls

ROWS = calls.binary(1_000)
AUC = gpuauc.roc_auc_score(*ROWS, device="cpu")


class JaxArray:
    """Known only through DLPack, so its stream is not."""

    def __init__(self, host):
        self._data = cupy.asarray(host)
        self.dtype, self.ndim, self.shape = host.dtype, host.ndim, host.shape

    def devices(self):
        return [types.SimpleNamespace(platform="gpu", local_hardware_id=0)]

    def __dlpack_device__(self):
        return self._data.__dlpack_device__()

    def __dlpack__(self):
        return self._data


class Tensor:
    """As much of a contiguous float32 CUDA tensor as the backend reads."""

    __torch_function__ = None

    def __init__(self, host):
        self._data = cupy.asarray(host)
        self.shape, self.nbytes = host.shape, host.nbytes
        self.dtype = pytest.importorskip("torch").float32

    def get_device(self):
        return 0

    def data_ptr(self):
        return self._data.data.ptr

    def is_contiguous(self):
        return True


@pytest.fixture
def old_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(Array=JaxArray))


@pytest.fixture
def torch_stream(monkeypatch):
    """PyTorch has started CUDA, and this is its current stream."""
    stream = cupy.cuda.Stream()
    monkeypatch.setattr(context, "_started_torch", lambda: True)
    monkeypatch.setattr(context, "raw_stream_getter", lambda: lambda number: stream.ptr)
    monkeypatch.setattr(context, "_torch_allocator", lambda number: cupy.cuda.MemoryPool().malloc)
    return stream


@pytest.mark.usefixtures("old_jax")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_update_has_read_jax_arrays_when_it_returns(dtype):
    labels, scores = ROWS[0], ROWS[1].astype(dtype)
    accumulator = gpuauc.Accumulator()
    with cupy.cuda.Stream() as stream:
        for part in slice(500), slice(500, None):
            accumulator.update(JaxArray(labels[part]), JaxArray(scores[part]))
            assert stream.after
            assert stream.done
    assert accumulator.roc_auc() == gpuauc.roc_auc_score(labels, scores, device="cpu")


@pytest.mark.usefixtures("old_jax")
def test_array_results_name_the_jax_that_they_need():
    with pytest.raises(ImportError, match=r"JAX 0\.8"):
        gpuauc.roc_curve(*map(JaxArray, ROWS))


def test_cupy_arrays_are_read_in_pytorchs_stream_in_order_and_with_no_wait(gpu, torch_stream):
    labels, scores = ROWS
    accumulator = gpuauc.Accumulator(device="cuda")
    accumulator.update(labels[:500], scores[:500])  # from now on it works in PyTorch's stream
    with cupy.cuda.Stream() as producer:
        batch = cupy.asarray(labels[500:]), cupy.asarray(scores[500:])
        producer.note_launch()
        launches, syncs = torch_stream.after[torch_stream.ptr], gpu.syncs
        accumulator.update(*batch)
    assert torch_stream.after[producer.ptr] == 1
    assert producer.after[torch_stream.ptr] == torch_stream.after[torch_stream.ptr] > launches
    assert gpu.syncs == syncs
    assert accumulator.roc_auc() == AUC


def test_a_tensor_is_read_in_cupys_stream_in_order_and_with_no_wait(gpu, torch_stream):
    backend, tensor = cuda.backend(0, "cupy"), Tensor(ROWS[1])
    torch_stream.note_launch()
    syncs = gpu.syncs
    with cupy.cuda.Stream() as reader, backend:
        view = backend.asarray(tensor)[1:]
        assert reader.after[torch_stream.ptr] == 1
        reader.note_launch()
    del view
    assert torch_stream.after[reader.ptr] == 1
    assert gpu.syncs == syncs


def test_input_from_the_same_stream_ties_no_other_stream_to_it(torch_stream):
    backend, tensor = cuda.backend(0, "torch"), Tensor(ROWS[1])
    with cupy.cuda.Stream() as bystander, backend:
        bystander.note_launch()
        view = backend.asarray(tensor)
        torch_stream.note_launch()
        del view
    assert not torch_stream.after[bystander.ptr]
    assert not bystander.after[torch_stream.ptr]
