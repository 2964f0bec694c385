"""Columns that grow batch by batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuauc.cli.errors import InputError


def common_dtype(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """The type that holds all these numbers, none of them rounded."""
    dtype = np.result_type(*arrays)
    for array in arrays:
        may_round = array.dtype.kind in "iu" and dtype.kind == "f"
        if may_round and max(int(array.max(initial=0)), -int(array.min(initial=0))) > 2**53:
            raise InputError(
                "integers past 2**53 would be rounded beside another file's or class's numbers. "
                "Store them all in one type."
            )
    return dtype


class Numbers:
    """Copies each batch into one array, so that DuckDB can reuse the batch's memory."""

    def __init__(self, width: int = 0) -> None:
        self._row_shape = (width,) if width > 1 else ()
        self._array: NDArray[Any] = np.empty((0, *self._row_shape), bool)
        self._size = 0

    def append(self, batch: pa.Array | NDArray[Any]) -> None:
        if isinstance(batch, pa.ListArray):
            batch = batch.flatten()
        # Unlike `to_numpy`, DLPack does not spend 0.2 s on importing pandas.
        rows = np.from_dlpack(batch).reshape(-1, *self._row_shape)
        end = self._size + len(rows)
        dtype = common_dtype([self.finish(), rows])
        if end > len(self._array) or dtype != self._array.dtype:
            grown = np.empty((2 * end, *self._row_shape), dtype)  # unwritten pages cost nothing
            grown[: self._size] = self.finish()
            self._array = grown
        self._array[self._size : end] = rows
        self._size = end

    def truncate(self, size: int) -> None:
        self._size = size

    def finish(self) -> NDArray[Any]:
        return self._array[: self._size]


class Identifiers:
    """Text, which ends up as one integer for each distinct value."""

    def __init__(self) -> None:
        self._texts = pa.chunked_array([], pa.string())

    def append(self, batch: pa.Array) -> None:
        self._texts = pa.chunked_array([*self._texts.chunks, batch])

    def truncate(self, size: int) -> None:
        self._texts = self._texts[:size]

    def finish(self) -> NDArray[Any]:
        chunks = self._texts.dictionary_encode().chunks
        return np.concatenate([np.from_dlpack(chunk.indices) for chunk in chunks])
