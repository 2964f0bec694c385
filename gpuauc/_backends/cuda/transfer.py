"""Move arrays to the current GPU and back: in place if they are there, or through pinned memory."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import thread_count, thread_map
from gpuauc._backends.cuda.context import borrow
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans


def to_device(data: Any, number: int, library: str) -> Array:
    if isinstance(data, np.ndarray):
        return _upload(data)
    if hasattr(data, "__torch_function__"):
        if data.get_device() != number:
            data = data.to(number)
        if library != "cupy":  # the context has joined PyTorch's stream
            return _view_tensor(data, number)
    if not isinstance(data, cupy.ndarray):
        data = cupy.from_dlpack(data)
    if data.device.id != number:
        with data.device:
            host = data.get()
        return _upload(host)
    if math.gcd(data.data.ptr, *data.strides) % data.itemsize:
        return _realigned(data)
    return data


def _view_tensor(tensor: Any, number: int) -> Array:
    """The same as DLPack gives, in a fifth of the time."""
    dtype = _dtype_of(tensor.dtype)
    if tensor.is_contiguous():
        return cupy.ndarray(tensor.shape, dtype, borrow(tensor, tensor.nbytes, number))
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    reach = sum((length - 1) * stride for length, stride in zip(tensor.shape, strides, strict=True))
    memory = borrow(tensor, reach + dtype.itemsize, number)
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
            device.set(np.ascontiguousarray(host), stream)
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
    thread_map(lambda piece: np.copyto(target[piece], source[piece]), pieces)
