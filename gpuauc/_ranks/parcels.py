"""Objects that hold arrays of rows, as bytes for other ranks.

The object is pickled, but its arrays of numbers are copied beside the pickle, so that rows on a GPU
stay there. They arrive as the receiver's arrays, and any mention of the backend as the receiver's.
A parcel is its arrays, its pickle, and the pickle's length.
"""

from __future__ import annotations

import io
import itertools
import math
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend

_ALIGNMENT = 16  # of each array, and also the room for the pickle's length


def pack(backend: Backend, values: Sequence[Any]) -> tuple[Array, list[int]]:
    """One buffer with a parcel for each value, and their sizes."""
    packers = [_Packer(backend, value) for value in values]
    sizes = [packer.size for packer in packers]
    buffer = backend.xp.zeros(sum(sizes), np.uint8)
    for packer, parcel in zip(packers, _split(buffer, sizes), strict=True):
        for start, array in packer.arrays:
            _view(parcel, start, array.dtype, array.shape)[...] = array
    return buffer, sizes


def unpack(backend: Backend, buffer: Array, sizes: list[int]) -> list[Any]:
    """The values, whose arrays are views of ``buffer``."""
    return [_Unpacker(backend, parcel).load() for parcel in _split(buffer, sizes)]


class _Packer(pickle.Pickler):
    def __init__(self, backend: Backend, value: Any) -> None:
        super().__init__(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self._backend, self.size = backend, 0
        self.arrays: list[tuple[int, Array]] = []  # each with its start
        self.dump(value)
        length = _aligned(file.tell())
        ending = file.getvalue().ljust(length, b"\0") + length.to_bytes(_ALIGNMENT)
        self._place(backend.asarray(np.frombuffer(ending, np.uint8)))

    def persistent_id(self, part: Any) -> Any:
        if part is self._backend:
            return "backend"
        if isinstance(part, self._backend.xp.ndarray) and part.dtype.kind in "biuf":
            return self._place(part), part.dtype.str, part.shape
        return None

    def _place(self, array: Array) -> int:
        start = self.size
        self.size += _aligned(array.nbytes)
        if array.size:
            self.arrays.append((start, array))
        return start


class _Unpacker(pickle.Unpickler):
    def __init__(self, backend: Backend, parcel: Array) -> None:
        length = int.from_bytes(backend.to_host(parcel[-_ALIGNMENT:]).tobytes())
        super().__init__(io.BytesIO(backend.to_host(parcel[-_ALIGNMENT - length :]).tobytes()))
        self._backend, self._parcel = backend, parcel

    def persistent_load(self, key: Any) -> Any:
        if key == "backend":
            return self._backend
        start, dtype, shape = key
        if not math.prod(shape):
            return self._backend.xp.empty(shape, dtype)
        return _view(self._parcel, start, np.dtype(dtype), shape)


def _split(buffer: Array, sizes: list[int]) -> list[Array]:
    cuts = itertools.accumulate(sizes, initial=0)
    return [buffer[start:stop] for start, stop in itertools.pairwise(cuts)]


def _view(parcel: Array, start: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    return parcel[start : start + dtype.itemsize * math.prod(shape)].view(dtype).reshape(shape)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
