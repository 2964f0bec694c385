"""Read one argument, from any library, as an array of one backend."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from gpuauc._backends.keys import BFLOAT16, FORMAT_OF_DTYPE, Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.frames import column_names_of, index_of
from gpuauc._inputs.libraries import belongs_to, unwrap
from gpuauc._inputs.strings import MISSING, Categories, encode_array, encode_column


@dataclass(slots=True)
class Argument:
    """An argument on its way to a backend."""

    name: str
    data: Array
    is_bfloat16: bool = False
    names: Array | None = None  # if set, ``data`` holds codes
    visible: Array | None = None  # False where a masked array hides a value
    index: Any = None  # pandas'
    columns: list[Any] | None = None  # a data frame's names for them

    def as_scores(self, backend: Backend) -> tuple[Array, ScoreFormat]:
        """Stored scores, in their own precision."""
        data = self._on(backend)
        if self.is_bfloat16:
            return data.view(BFLOAT16.storage), BFLOAT16
        format = FORMAT_OF_DTYPE[data.dtype]
        return (data if data.dtype == format.storage else data.astype(format.storage)), format

    def as_numbers(self, backend: Backend) -> Array:
        """Numbers that ordinary arithmetic understands: 16-bit floats become float32."""
        data = self._on(backend)
        if self.is_bfloat16:
            return BFLOAT16.presentable(data.view(BFLOAT16.storage))
        return data.astype(np.float32) if data.dtype == np.float16 else data

    def as_keys(self, backend: Backend) -> tuple[Array, Array | None]:
        """Labels or group keys: numbers, or else codes and their names."""
        if self.names is None:
            return self.as_numbers(backend), None
        if self.names.dtype.kind in "biuf" and np.all(abs(1.0 * self.names) < 2**53):
            return self.as_numbers(backend), None
        return backend.asarray(self.data), self.names

    def _numbers(self) -> Array:
        if self.names is None:
            return self.data
        names = self.names
        if names.dtype.kind in "biuf" and not (self.data == MISSING).any():
            return np.asarray(names[self.data])
        if names.dtype.kind not in "biuf" and not isinstance(last := names.item(-1), Number):
            raise TypeError(
                f"{self.name} must hold numbers, but holds {last!r}. "
                "Convert it, or check the order of the arguments: labels come first."
            )
        floats = names.astype(np.float64)  # for decimals, and for NaN to mark what is missing
        if (merges := floats[1:] == floats[:-1]).any():
            low, high = names[merges.argmax() :][:2].tolist()
            raise ValueError(
                f"{self.name} holds {low!r} and {high!r}, which float64 cannot tell apart. "
                "Pass an int64 or uint64 array with no missing values, or round them yourself."
            )
        return np.append(floats, np.nan)[self.data]

    def _on(self, backend: Backend) -> Array:
        data = self._numbers()
        on_host = isinstance(data, np.ndarray)
        if not on_host:  # a GPU library's dtype is unknown until now
            data = backend.asarray(data)
        if data.dtype not in FORMAT_OF_DTYPE:
            raise TypeError(
                f"{self.name} has dtype {data.dtype}. "
                "Convert it to bool, an integer type or a float of at most 64 bits."
            )
        return _with_plain_bools(backend.asarray(data)) if on_host else data


def read_argument(name: str, value: Any) -> Argument:
    """Host data becomes NumPy's, in native byte order. GPU data stays where it is."""
    if type(value) is np.ndarray and value.dtype in FORMAT_OF_DTYPE:
        return Argument(name, value)
    if belongs_to(value, "torch", "Tensor") and value.is_cuda:
        return Argument(name, *unwrap(value))
    visible, frame = None, (index_of(value), column_names_of(value))
    if belongs_to(value, "numpy.ma", "MaskedArray"):
        value, visible = value.data, ~value.mask if value.mask.any() else None
    elif hasattr(value, "toarray"):  # a sparse indicator matrix
        value = value.toarray()
    try:
        categories: Categories | None = encode_column(value)
        data, is_bfloat16 = (categories.codes, False) if categories else unwrap(value)
        if not data.ndim and data.dtype == object:
            raise TypeError(f"it is a single {type(value).__name__}")
        if isinstance(data, np.ndarray) and data.dtype.kind in "OSUT":
            categories = encode_array(data)
    except (TypeError, ValueError, RuntimeError) as error:  # the last is PyTorch's
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} is not an array of numbers or strings ({error}). Pass one value per row, "
            "and concatenate or pad batches of unequal length."
        ) from error
    if categories:
        return Argument(
            name, np.asarray(categories.codes), False, categories.names, visible, *frame
        )
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder())
    return Argument(name, data, is_bfloat16, None, visible, *frame)


def _with_plain_bools(data: Array) -> Array:
    """The backends read a bool's byte, and NumPy lets True be any: Pillow's images use 255."""
    if data.dtype.kind != "b":
        return data
    bytes_ = data.view(np.uint8)
    is_plain = isinstance(data, np.ndarray) and np.maximum.reduce(bytes_, None, initial=0) <= 1
    return data if is_plain else bytes_ != 0  # on a GPU, looking first would mean a wait
