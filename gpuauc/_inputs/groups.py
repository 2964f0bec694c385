"""Read the groups or clusters that rows belong to."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import is_whole, located, no_rows_error
from gpuauc._inputs.numbering import Numbering, number_keys
from gpuauc._inputs.shapes import mismatch
from gpuauc._inputs.strings import MISSING


def read_groups(batch: Batch, groups: Any, name: str, *, dense: bool) -> Numbering:
    """Number the ``groups`` of a flattened batch, to whose labels they broadcast."""
    if not len(batch.labels):
        raise no_rows_error(batch)
    backend, xp = batch.backend, batch.backend.xp
    argument = read_argument(name, groups)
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
