"""Small batches on a GPU, kept to be checked together.

Checking takes dozens of launches however few the rows, and a bad value is not reported before
the next result in any case.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpuauc._backends import tuning
from gpuauc._backends.atomic import Pieces
from gpuauc._backends.keys import Array
from gpuauc._inputs.batch import Batch

_FIELDS = ("scores", "labels", "weights", "keep")
_MOST_BATCHES = 256


class PendingBatches:
    """Copies of aligned batches with the dtypes of ``example``, which is not one of them."""

    def __init__(self, example: Batch) -> None:
        self._kind = _kind(example)
        self._batches: Pieces[Batch] = Pieces()

    @property
    def nbytes(self) -> int:
        return self._batches.nbytes

    def suits(self, batch: Batch) -> bool:
        is_small = 8 * _nbytes(batch) <= tuning.GPU_BACKLOG_BYTES
        return is_small and batch.names is None and _kind(batch) == self._kind

    @property
    def is_full(self) -> bool:
        return self.nbytes >= tuning.GPU_BACKLOG_BYTES or len(self._batches.items) == _MOST_BATCHES

    def hold(self, batch: Batch) -> None:
        for name, array in _arrays(batch).items():
            setattr(batch, name, array.copy())
        batch.mask, batch.visible = None, []
        self._batches.append(batch, len(batch.scores), _nbytes(batch))

    def joined(self) -> Batch | None:
        if not (batches := self._batches.items):
            return None
        whole = replace(first := batches[0])
        for name in _arrays(first):
            pieces = [getattr(batch, name) for batch in batches]
            setattr(whole, name, first.backend.xp.concatenate(pieces))
        return whole

    def clear(self) -> None:
        self._batches = Pieces()


def _arrays(batch: Batch) -> dict[str, Array]:
    return {name: array for name in _FIELDS if (array := getattr(batch, name)) is not None}


def _nbytes(batch: Batch) -> int:
    return sum(array.nbytes for array in _arrays(batch).values())


def _kind(batch: Batch) -> tuple[Any, ...]:
    return batch.format, [(name, array.dtype) for name, array in _arrays(batch).items()]
