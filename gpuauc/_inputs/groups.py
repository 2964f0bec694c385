"""Number the groups, clusters or classes that rows belong to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Rows
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import is_whole, located
from gpuauc._inputs.shapes import mismatch
from gpuauc._inputs.strings import MISSING

MAX_SEGMENTS = 1 << 31


@dataclass(slots=True)
class Numbering:
    """Each row's number in [0, count), in the order of the keys. Some numbers may be unused."""

    numbers: Array
    count: int
    lowest: Any  # number 0's key, if the keys are consecutive
    table: Array | None = None  # otherwise each number's key
    names: Array | None = None  # what the keys stand for, if they are codes

    def keys_of(self, backend: Backend, numbers: Array) -> Array:
        """The users' keys: an array of the backend's, or NumPy's for strings."""
        keys = numbers.astype(self.lowest.dtype) + self.lowest
        keys = keys if self.table is None else self.table[numbers]
        return keys if self.names is None else self.names[backend.to_host(keys)]


def number_keys(backend: Backend, keys: Array, *, dense: bool) -> Numbering:
    """Number integer keys. With ``dense``, an array of ``count`` items is affordable."""
    xp = backend.xp
    if keys.itemsize < 4:
        keys = keys.astype(np.int32)
    low, high = backend.to_host(xp.stack([keys.min(), keys.max()]))
    count = int(high) - int(low) + 1
    if count <= (min(2 * len(keys) + (1 << 16), MAX_SEGMENTS - 1) if dense else MAX_SEGMENTS - 1):
        return Numbering(keys - low if low else keys, count, low)
    format = FORMAT_OF_DTYPE[keys.dtype]  # sparse keys: rank them as if they were scores
    rows = Rows(backend, format, ~keys, xp.zeros(len(keys), np.uint8))
    tally = backend.tally(rows, keys=True, locate=True)
    return Numbering(tally.entry_of_row, len(tally.tp), low, ~format.decode(tally.keys))


def read_groups(batch: Batch, groups: Any, name: str, *, dense: bool) -> Numbering:
    """Number the ``groups`` of a flattened, non-empty batch, to whose labels they broadcast."""
    backend, xp = batch.backend, batch.backend.xp
    argument = read_argument(name, groups, to_host=xp is np)
    keys, names = argument.as_keys(backend)

    def per_label(array: Array) -> Array:
        if array.size != len(batch.labels) or array.squeeze().ndim > 1:
            try:
                array = xp.broadcast_to(array, batch.shape)
            except ValueError:
                is_pooled = len(batch.shape) > 1
                hint = " For one key per row of a 2-D array, pass [:, None]." * is_pooled
                raise mismatch("y_true", batch.shape, name, array.shape, hint) from None
        return array.reshape(-1)

    keys = per_label(keys)
    if argument.visible is not None:
        batch.hide(per_label(backend.asarray(argument.visible)))
    if names is not None or keys.dtype.kind == "f":
        is_key = keys != MISSING if names is not None else is_whole(keys)
        if not is_key.all() and (is_bad := batch.as_given(~is_key & batch.kept())).any():
            values = batch.as_given(keys) if names is None else None
            raise ValueError(
                f"{name} is missing or not a whole number in {located(is_bad, values)}. "
                "Give every row an integer or a string, or drop those rows with mask=."
            )
        if names is None:
            keys = xp.where(is_key, keys, 0).astype(np.int64)
    return replace(number_keys(backend, keys, dense=dense), names=names)
