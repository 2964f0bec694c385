"""Temporary arrays that a thread reuses from one item of a map to the next.

glibc gives large freed arrays back to the system. Allocating each block's temporaries anew would
therefore fault their pages in again every time, which costs more than the arithmetic on them.
"""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.keys import Array

Result = TypeVar("Result")

_ALIGNMENT = 64  # a cache line


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # of nested maps; each level has its own buffer
        self.buffers: dict[int, Array] = {}


_this_thread = _ThisThread()


def reusing_scratch(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``function``. The outermost such call frees this thread's scratch when it ends."""
    depth = _this_thread.depth
    try:
        _this_thread.depth = depth + 1
        return function(*arguments)
    finally:
        _this_thread.depth = depth
        if not depth:
            _this_thread.buffers.clear()


def scratch(length: int, *dtypes: Any) -> list[Array]:
    """An uninitialised array of each dtype. This thread's next call in this map reuses them."""
    depth = _this_thread.depth
    if length <= tuning.CPU_SCRATCH_ROWS or not depth:
        return list(map(np.empty, [length] * len(dtypes), dtypes))
    room = length + -length % _ALIGNMENT
    *offsets, row_bytes = _offsets(dtypes)
    buffer = _this_thread.buffers.get(depth, ())
    if len(buffer) < room * row_bytes:
        # Leave room for a longer request. Pages that are never written cost nothing.
        capacity = max(room, min(2 * room, tuning.CPU_BLOCK * 9 // 8))
        buffer = _this_thread.buffers[depth] = np.empty(capacity * row_bytes, np.uint8)
    pairs = zip(dtypes, offsets, strict=True)
    return [np.ndarray(length, dtype, buffer, room * offset) for dtype, offset in pairs]


@functools.cache
def _offsets(dtypes: tuple[Any, ...]) -> list[int]:
    return list(itertools.accumulate((np.dtype(dtype).itemsize for dtype in dtypes), initial=0))
