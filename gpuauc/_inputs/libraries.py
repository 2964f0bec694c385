"""What is particular to each array library. A library is recognised only if already imported."""

from __future__ import annotations

import importlib
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.select import HOST, Origin, on_gpu


def belongs_to(value: object, library: str, *class_names: str) -> bool:
    module = sys.modules.get(library)
    for name in class_names if module is not None else ():
        if isinstance(value, getattr(module, name, ())):
            return True
    return False


def origin_of(value: Any) -> Origin:
    if type(value) is np.ndarray or value is None:
        return HOST
    if belongs_to(value, "torch", "Tensor"):
        return Origin("torch", value.get_device()) if value.is_cuda else HOST
    if belongs_to(value, "cupy", "ndarray"):
        return Origin("cupy", value.device.id)
    if belongs_to(value, "jax", "Array"):
        device, *others = value.devices()
        if device.platform == "gpu" and not others:
            return Origin("jax", device.local_hardware_id)
    return HOST


def unwrap(value: Any) -> tuple[Array, bool]:
    """An array with bfloat16 viewed as 16-bit integers, and whether it was bfloat16.

    The array is NumPy's, unless it lies on a GPU.
    """
    if belongs_to(value, "torch", "Tensor"):
        torch = sys.modules["torch"]
        value = value.detach().resolve_neg() if value.requires_grad or value.is_neg() else value
        if value.element_size() == 1 and value.is_floating_point():
            value = value.to(torch.bfloat16)  # exact for every float8
        is_bfloat16 = value.dtype is torch.bfloat16
        value = value.view(torch.int16) if is_bfloat16 else value
        return (value if value.is_cuda else value.numpy(force=True)), is_bfloat16
    if isinstance(value, list | tuple):
        value = _read_sequence(value)
    elif origin_of(value).gpu is None:
        value = np.asarray(plain_arrow(value))
        first = value.item(0) if value.dtype == object and value.size else None
        if isinstance(first, int | float | list | np.ndarray):  # a column may hold a matrix's rows
            value = _read_sequence(value.tolist())
    if value.dtype.name.startswith("float8"):
        value = value.astype("bfloat16")
    is_bfloat16 = value.dtype.name == "bfloat16"
    return (value.view(np.int16) if is_bfloat16 else value), is_bfloat16


def plain_arrow(value: Any) -> Any:
    """Arrow data with its columns decoded, and anything else as it is.

    Arrow converts the nulls of a chunked dictionary to some other value of that dictionary.
    """
    if belongs_to(value, "pyarrow", "Table", "RecordBatch"):
        return type(value).from_arrays([*map(plain_arrow, value.columns)], value.column_names)
    if not belongs_to(value, "pyarrow", "Array", "ChunkedArray"):
        return value
    arrow = sys.modules["pyarrow"]
    if isinstance(value.type, arrow.BaseExtensionType):
        is_encoded = arrow.types.is_dictionary(value.type.storage_type)
        return plain_arrow(value.cast(value.type.storage_type)) if is_encoded else value
    if arrow.types.is_run_end_encoded(value.type):
        return plain_arrow(importlib.import_module("pyarrow.compute").run_end_decode(value))
    return value.cast(value.type.value_type) if arrow.types.is_dictionary(value.type) else value


def _kinds_in(items: Sequence[Any]) -> set[type]:
    """The types of the items, and of the items of any lists or tuples among them."""
    kinds = set(map(type, items))
    if kinds & {list, tuple}:
        nested = (item for item in items if type(item) in (list, tuple))
        kinds |= _kinds_in(list(itertools.chain.from_iterable(nested)))
    return kinds


def _read_sequence(items: Sequence[Any]) -> Array:
    """As objects where one dtype may change an item: NaN into "nan", a large int into a float."""
    kinds = _kinds_in(items)
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return np.array(items, object)  # NumPy would also pad every string to the longest
    if any(kind.__module__.startswith("pyarrow") for kind in kinds):
        items = list(map(plain_arrow, items))
    array = np.asarray(items)
    may_round = array.dtype == np.float64 and ((abs(array) >= 2**53) & (abs(array) <= 2**64)).any()
    return np.array(items, object) if may_round or array.dtype.kind in "SU" else array


def export(array: Array, origin: Origin) -> Any:
    """A result in the library, and on the device, that the input came from."""
    on_host = isinstance(array, np.ndarray)
    if not on_host and array.device.id != origin.gpu:
        with on_gpu(array.device.id):
            array, on_host = array.get(), True
    if origin.gpu is None:
        return array
    library = sys.modules[origin.library]
    if origin.library == "torch":
        tensor = library.from_numpy(array) if on_host else library.from_dlpack(array)
        return tensor.to(library.device("cuda", origin.gpu))
    if origin.library == "jax":
        if not hasattr(library, "enable_x64"):
            raise ImportError("Array results on a GPU need JAX 0.8 or later. Upgrade JAX.")
        device = next(d for d in library.local_devices() if d.local_hardware_id == origin.gpu)
        with library.enable_x64():  # or JAX would round the result to float32
            if on_host:
                return library.device_put(array, device)
            return library.numpy.from_dlpack(array.copy())  # a view may be misaligned for JAX
    with on_gpu(origin.gpu):
        return library.asarray(array)
