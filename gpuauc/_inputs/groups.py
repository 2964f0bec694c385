"""Read the groups or clusters that rows belong to."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.arrays import Argument, read_argument
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.errors import is_whole, located, no_rows_error
from gpuauc._inputs.numbering import Numbering, number_keys
from gpuauc._inputs.shapes import per_label, per_row
from gpuauc._inputs.strings import MISSING


def read_groups(batch: Batch, groups: Any, name: str, *, dense: bool) -> Numbering:
    """Number the ``groups`` of an aligned batch. They take the shapes that a mask takes."""
    if not len(batch.labels):
        raise no_rows_error(batch)
    keys, names = keys_of_rows(batch, groups, name)
    return replace(number_keys(batch.backend, keys, dense=dense), names=names)


def keys_of_rows(batch: Batch, groups: Any, name: str) -> tuple[Array, Array | None]:
    """Each row's integer key, sound wherever the row is kept, and their names if they are codes."""
    backend = batch.backend
    argument = batch.include(read_argument(name, groups))
    keys, names, is_key = read_keys(argument, backend)
    keys = per_row(batch, name, keys)
    if argument.visible is not None:
        batch.hide(per_label(batch, name, backend.asarray(argument.visible)))
    if is_key is not None and not is_key.all():
        is_bad = batch.as_given(~per_row(batch, name, is_key) & batch.kept())
        if is_bad.any():
            given = per_row(batch, name, argument.as_keys(backend)[0])
            values = batch.as_given(given) if names is None else None
            raise ValueError(
                f"{name} is missing or not a whole number in {located(is_bad, values)}. "
                "Give every row an integer, a string or a date, or drop those rows with mask=."
            )
    return keys, names


def read_keys(argument: Argument, backend: Backend) -> tuple[Array, Array | None, Array | None]:
    """Integer keys, their names if they are codes, and which are sound unless all must be."""
    if isinstance(argument.data, np.ndarray) and argument.data.dtype.kind in "mM":
        argument.data, argument.names = _number_dates(argument.data)
    keys, names = argument.as_keys(backend)
    if names is not None:
        return keys, names, keys != MISSING
    if keys.dtype.kind != "f":
        return keys, None, None
    is_key = is_whole(keys)
    return backend.xp.where(is_key, keys, 0).astype(np.int64), None, is_key


def _number_dates(dates: Array) -> tuple[Array, Array]:
    """Codes, and the distinct dates or durations that they stand for."""
    numbering = number_keys(CPU, dates.reshape(-1).view(np.int64), dense=True)
    names = numbering.keys_of(CPU, np.arange(numbering.count)).view(dates.dtype)
    return np.where(np.isnat(dates), MISSING, numbering.numbers.reshape(dates.shape)), names
