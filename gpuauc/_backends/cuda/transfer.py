"""Move arrays to the current GPU and back: in place if they are there, or through pinned memory."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import threading
from typing import Any

import cupy
import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu.threads import thread_count, thread_map
from gpuauc._backends.cuda.context import borrow
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans

_MAILBOX_BYTES = 1 << 15


class _Mailbox(threading.local):
    @functools.cached_property
    def memory(self) -> Any:
        return cupy.cuda.alloc_pinned_memory(_MAILBOX_BYTES)


_mailbox = _Mailbox()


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


def fetch(array: Array) -> list[Any]:
    """The numbers of a short, contiguous 1-D array, with less overhead than ``get``."""
    pinned, stream = _mailbox.memory, cupy.cuda.get_current_stream()
    if (size := array.nbytes) > _MAILBOX_BYTES:
        return list(array.get().tolist())
    try:
        array.data.copy_to_host_async(pinned.ptr, size, stream)
    finally:
        stream.synchronize()
    return memoryview(pinned)[:size].cast(array.dtype.char).tolist()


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
    """Each thread fills one pinned slot while its other is sent. ``cupy.asarray`` pins it all."""
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return _upload(host.T).T
    device, stream = cupy.empty(host.shape, host.dtype), cupy.cuda.get_current_stream()
    if host.nbytes <= tuning.GPU_UPLOAD_BYTES:
        if host.size:
            device.set(np.ascontiguousarray(host), stream)
        return device

    source, itemsize = host.reshape(-1), host.itemsize
    size = max(1, tuning.GPU_UPLOAD_BYTES // itemsize)
    pieces = spans(host.size, size)

    def send(share: list[slice]) -> None:
        # Not undone, since selecting GPU 0 again in a worker would start a context on it.
        cupy.cuda.runtime.setDevice(device.data.device_id)
        slots = [
            (cupy.cuda.alloc_pinned_memory(size * itemsize), cupy.cuda.Event(disable_timing=True))
            for _ in share[:2]
        ]
        try:
            for piece, (slot, sent) in zip(share, itertools.cycle(slots)):
                sent.synchronize()
                staged = np.frombuffer(slot, host.dtype, piece.stop - piece.start)
                np.copyto(staged, source[piece])
                target = device.data + piece.start * itemsize
                target.copy_from_host_async(slot.ptr, staged.nbytes, stream)
                sent.record(stream)
        finally:
            stream.synchronize()  # before the slots go back to CuPy's pinned pool

    stream.synchronize()  # with per-thread default streams, the others would not wait their turn
    threads = min(thread_count(), len(pieces))
    thread_map(send, [pieces[first::threads] for first in range(threads)])
    return device
