"""Bring arrays to the current GPU: in place if they are there, through pinned memory if not."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import weakref
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import thread_count, thread_map
from gpuauc._backends.cuda.context import borrow, callers_stream, on_device, torch_stream
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans


def to_device(data: Any, number: int) -> Array:
    """``data`` as a CuPy array that the current stream may read for as long as the array lives."""
    if isinstance(data, np.ndarray):
        return _upload(data)
    stream = cupy.cuda.get_current_stream()
    if hasattr(data, "__torch_function__"):
        data = _view_tensor(data if data.get_device() == number else data.to(number), number)
        producer = torch_stream(number, stream)
    elif isinstance(data, cupy.ndarray):
        producer = callers_stream()
    else:
        data, producer = cupy.from_dlpack(data), None  # DLPack does not tell the producer's stream
    if data.device.id != number:
        with data.device:
            host = data.get()
        return _upload(host)
    if producer is None or producer.ptr != stream.ptr:
        data = _on_loan(data, producer, stream)
    if math.gcd(data.data.ptr, *data.strides) % data.itemsize:
        return _realigned(data)
    return data


class _Loan:
    """Lives for as long as any view of a borrowed array does."""


def _on_loan(array: Array, producer: Any, reader: Any) -> Array:
    """A view of an array from another stream, which gets it back only after our reads.

    The producer may overwrite or reuse the memory as soon as the call returns, when the kernels
    that read it may still be queued.
    """
    if producer is not None:  # or else DLPack has made us wait for it
        reader.wait_event(producer.record())
    loan = _Loan()
    weakref.finalize(loan, _give_back, array, producer, reader).atexit = False
    memory = borrow(array.data.ptr, array.nbytes, loan, array.device.id)
    return cupy.ndarray(array.shape, array.dtype, memory, array.strides)


def _give_back(array: Array, producer: Any, reader: Any) -> None:
    with on_device(array.device.id):
        if producer is None:
            reader.synchronize()
        else:
            producer.wait_event(reader.record())


def _view_tensor(tensor: Any, number: int) -> Array:
    """The same as DLPack gives, in a fifth of the time."""
    dtype = _dtype_of(tensor.dtype)
    memory = borrow(tensor.data_ptr(), tensor.nbytes, tensor, number)
    if tensor.is_contiguous():
        return cupy.ndarray(tensor.shape, dtype, memory)
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    return cupy.ndarray(tensor.shape, dtype, memory, strides)


@functools.cache
def _dtype_of(torch_dtype: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = (
        sys.modules["torch"].empty(0, dtype=torch_dtype, device="cpu").numpy().dtype
    )
    return dtype


def _realigned(array: Array) -> Array:
    """Copy byte by byte: a GPU faults on a misaligned number."""
    shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
    copy = cupy.ndarray(shape, np.uint8, array.data, strides).copy()
    return copy.view(array.dtype).reshape(array.shape)


def _upload(host: Array) -> Array:
    """Threads fill one pinned slot while the other is sent. ``cupy.asarray`` would pin it all."""
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return _upload(host.T).T
    device, stream = cupy.empty(host.shape, host.dtype), cupy.cuda.get_current_stream()
    if host.nbytes <= tuning.GPU_UPLOAD_BYTES // 8:
        if host.size:
            device.set(np.asarray(host, order="C"), stream)
        return device

    source, target = host.reshape(-1), device.reshape(-1)
    size = max(1, tuning.GPU_UPLOAD_BYTES // host.itemsize)
    slots = [
        (
            np.frombuffer(cupy.cuda.alloc_pinned_memory(size * host.itemsize), host.dtype, size),
            event,
        )
        for event in (cupy.cuda.Event(disable_timing=True) for _ in range(2))
    ]
    try:
        for span, (slot, sent) in zip(spans(host.size, size), itertools.cycle(slots)):
            sent.synchronize()
            _copy_in_threads(source[span], slot)
            target[span].set(slot[: span.stop - span.start], stream)
            sent.record(stream)
    finally:
        stream.synchronize()  # before the slots go back to CuPy's pinned pool
    return device


def _copy_in_threads(source: Array, target: Array) -> None:
    pieces = spans(len(source), max(tuning.CPU_BLOCK, -(-len(source) // thread_count())))
    thread_map(lambda piece: np.copyto(target[piece], source[piece]), pieces, len(pieces))
