"""Number integer keys densely, in their order, without a sort where they are close together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Rows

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
