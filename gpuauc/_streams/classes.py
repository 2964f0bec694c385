"""The score column of each multi-class label, found without waiting for a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.batch import Batch


class ClassColumns:
    def __init__(self, labels: tuple[Any, ...] | None, width: int) -> None:
        self._width = width
        self._column_of = labels and {label: column for column, label in enumerate(labels)}
        self._tables: dict[Backend, tuple[Array, Array]] = {}

    def find(self, batch: Batch) -> tuple[Array, Array]:
        """Each row's column, and where that is valid because its label is a class."""
        backend, column_of = batch.backend, self._column_of
        if batch.names is not None:
            known = column_of or {column: column for column in range(self._width)}
            by_code = [known.get(name, -1) for name in batch.names.tolist()]
            columns = backend.asarray(np.array([*by_code, -1]))[batch.labels]  # missing is last
            return columns, columns >= 0
        integers, is_whole = as_integers(batch.labels)
        if not column_of:
            return integers, is_whole & (integers >= 0) & (integers < self._width)
        if isinstance(next(iter(column_of)), str):
            return integers, backend.xp.zeros_like(is_whole)
        if backend not in self._tables:
            labels, columns = np.array(sorted(column_of.items())).T.copy()
            self._tables[backend] = backend.asarray(labels), backend.asarray(columns)
        labels, columns = self._tables[backend]
        at = backend.xp.searchsorted(labels[:-1], integers)
        return columns[at], is_whole & (labels[at] == integers)


def as_integers(labels: Array) -> tuple[Array, Array]:
    """The labels as int64, and where that is their value."""
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int64, copy=False)
    return integers, integers == labels
