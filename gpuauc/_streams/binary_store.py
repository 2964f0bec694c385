"""Where binary rows go as they arrive. Use a store inside ``with store.backend:``.

A store takes rows in one step, as `atomic` describes, so Ctrl-C leaves them wholly in or wholly
out. A user may repeat an update that raised ``MemoryError``. So once its rows are stored, nothing
may raise that: compacting that fails is left to the next call.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.atomic import Pieces
from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows
from gpuauc._streams.binary_state import BinaryState, WeightedRows, joined, joined_rows
from gpuauc._streams.score_counts import ScoreCounts

HISTOGRAM_BYTES = 2_000_000


def binary_store(
    backend: Backend, format: ScoreFormat, max_bytes: int | None
) -> ScoreStore | HistogramStore:
    if format.bits == 16 and (max_bytes is None or max_bytes >= HISTOGRAM_BYTES):
        return HistogramStore(backend, format)
    return ScoreStore(backend, format, max_bytes)


class ScoreStore:
    """Keeps the rows, and compacts them each time that they have grown severalfold."""

    def __init__(self, backend: Backend, format: ScoreFormat, max_bytes: int | None) -> None:
        self.backend, self.format, self._max_bytes = backend, format, max_bytes
        self._rows: RowStore | None = None
        self._weighted: Pieces[WeightedRows] = Pieces()
        self._states: Pieces[BinaryState] = Pieces()
        self._review_bytes = tuning.STREAM_REVIEW_BYTES

    @property
    def n_given(self) -> int:
        return self._states.n_rows + self._weighted.n_rows + (self._rows.rows if self._rows else 0)

    @property
    def nbytes(self) -> int:
        return self._other_bytes + (self._rows.nbytes if self._rows else 0)

    @property
    def is_exact(self) -> bool:
        return all(state.is_exact for state in self._states.items)

    def row_store(self) -> RowStore | None:
        """Where unweighted rows may go until the next call of another method."""
        if self._rows is None and not self._weighted.items:
            self._rows = self._new_row_store()
        return None if self._weighted.items else self._rows

    def add(self, rows: Rows) -> None:
        arrays = [rows.scores] if rows.weights is None else [rows.scores, rows.roles, rows.weights]
        nbytes = sum(array.nbytes for array in arrays)
        if self._max_bytes and self.nbytes + nbytes > self._max_bytes:
            self.absorb(BinaryState.of_rows(rows))
            return
        if rows.weights is None:
            self._rows = self._rows or self._new_row_store()
            self._rows.add(rows.scores, rows.roles)
        else:
            self._weighted.append(tuple(array.copy() for array in arrays), len(rows.scores), nbytes)
        given = self._rows.rows * self.format.storage.itemsize if self._rows else 0
        if max(self.nbytes, self._other_bytes + given) > self._update_bytes():
            with suppress(MemoryError):
                self.contents(review=True)

    def absorb(self, state: BinaryState) -> None:
        if self._max_bytes:  # compact first, so that no interruption leaves the store too large
            self._hold_compacted(self._joined(state))
            return
        self._states.append(state, state.n_given, state.nbytes)
        if self.nbytes > self._review_bytes:
            with suppress(MemoryError):
                self.contents(review=True)

    def contents(self, *, review: bool = False) -> BinaryState:
        state = self._joined()
        if self._max_bytes and state.nbytes > self._max_bytes:  # joining has widened some weights
            return self._hold_compacted(state)
        self._hold(state)  # which frees the pieces before any sort
        is_due = review or state.nbytes > self._review_bytes or not state.is_exact
        return self._hold_compacted(state) if is_due else state

    @property
    def _other_bytes(self) -> int:
        return self._states.nbytes + self._weighted.nbytes

    def _joined(self, *others: BinaryState) -> BinaryState:
        backend, format = self.backend, self.format
        states = [BinaryState(backend, format), *self._states.items, *others]
        if row_store := self._rows:
            states.append(BinaryState.of_sides(backend, format, row_store.rows, row_store.sides()))
        if self._weighted.items:
            scores, roles, _ = weighted = joined_rows(backend, self._weighted.items)
            states.append(
                BinaryState(backend, format, len(scores), weighted=weighted)
                if roles.max() <= POSITIVE
                else BinaryState.of_rows(Rows(backend, format, *weighted))
            )
        return joined(states)

    def _hold(self, state: BinaryState) -> None:
        """Keep ``state`` in place of all else."""
        states: Pieces[BinaryState] = Pieces()
        states.append(state, state.n_given, state.nbytes)
        self._states, self._weighted, self._rows = states, Pieces(), None

    def _hold_compacted(self, state: BinaryState) -> BinaryState:
        self._hold(state := state.compacted(self._max_bytes))
        floor = tuning.STREAM_REVIEW_BYTES
        self._review_bytes = max(4 * state.nbytes, floor, min(16 * floor, state.n_given))
        return state

    def _new_row_store(self) -> RowStore:
        room = max(0, self._update_bytes() - self._other_bytes)
        return self.backend.row_store(self.format, room // self.format.storage.itemsize, None)

    def _update_bytes(self) -> int:
        """The size past which an update compacts the rows, and so waits for a GPU."""
        least = max(self._review_bytes, self.backend.compaction_bytes)
        return min(least, self._max_bytes or sys.maxsize)


class HistogramStore:
    """Keeps a count, or once any row has had a weight a float64 sum, for each role and key."""

    is_exact = True

    def __init__(self, backend: Backend, format: ScoreFormat) -> None:
        self.backend, self.format = backend, format
        self._waiting: Pieces[WeightedRows] = Pieces()  # with keys for scores
        self._histogram = self._counting(backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64), 0)

    @property
    def n_given(self) -> int:
        return self._histogram.n_given + self._waiting.n_rows

    @property
    def nbytes(self) -> int:
        return int(self._histogram.table.nbytes) + self._waiting.nbytes

    def row_store(self) -> RowStore | None:
        return self._histogram.row_store

    def add(self, rows: Rows) -> None:
        if rows.weights is None and (row_store := self.row_store()):
            row_store.add(rows.scores, rows.roles)
            return
        backend, size = self.backend, len(rows.scores)
        weights = backend.xp.ones(size, np.float32) if rows.weights is None else rows.weights.copy()
        piece = backend.keys(rows.scores, self.format), rows.roles.copy(), weights
        nbytes = sum(array.nbytes for array in piece)
        if self.row_store() or self.nbytes + nbytes > HISTOGRAM_BYTES:
            self._weigh([*self._waiting.items, piece])
        else:
            self._waiting.append(piece, size, nbytes)

    def absorb(self, state: BinaryState) -> None:
        counts, ours = state.counted(), self._histogram
        if ours.row_store and not counts.is_weighted:
            table = ours.table + counts.histogram(self.backend, np.int64)
            self._histogram = self._counting(table, ours.n_given + state.n_given)
        else:
            class_rows = self.backend.asarray(np.array([counts.n_neg, counts.n_pos]))
            table = counts.histogram(self.backend, np.float64)
            self._histogram = ours.plus_weights(table, class_rows, state.n_given)

    def contents(self) -> BinaryState:
        if self._waiting.items:
            self._weigh(self._waiting.items)
        n_neg, n_pos = self._histogram.rows_of_each_class().tolist()
        counts = ScoreCounts.of_histogram(self.backend, self._histogram.table, n_neg, n_pos)
        return BinaryState(
            self.backend, self.format, self.n_given, counts=counts if n_neg + n_pos else None
        )

    def _counting(self, table: Array, n_given: int) -> _Histogram:
        row_store = self.backend.row_store(self.format, sys.maxsize, table)
        return _Histogram(table, n_given, row_store=row_store)

    def _weigh(self, pieces: list[WeightedRows]) -> None:
        """Add the waiting rows, which are among ``pieces``, to the table. A GPU is not waited for.

        They are sorted, since atomic float sums vary from run to run.
        """
        backend, xp = self.backend, self.backend.xp
        keys, roles, weights = joined_rows(backend, pieces)
        order = xp.argsort(keys, kind="stable")
        roles, weights = roles[order], backend.widen(weights[order], FORMAT_OF_DTYPE[weights.dtype])
        bins = xp.arange(KEYS_OF_16_BITS + 1, dtype=np.int32)
        starts = xp.searchsorted(keys[order].astype(np.int32), bins).astype(np.int64, copy=False)
        sides = [roles == role for role in (NEGATIVE, POSITIVE)]
        with np.errstate(over="ignore"):
            sums = [backend.segment_sums(xp.where(side, weights, 0.0), starts) for side in sides]
        class_rows = xp.stack([side.sum() for side in sides])
        histogram = self._histogram.plus_weights(xp.stack(sums), class_rows, len(keys))
        self._histogram, self._waiting = histogram, Pieces()


class _Histogram(NamedTuple):
    """A table of counts, to which a row store adds in place, or a table of weights."""

    table: Array
    n_earlier: int  # the rows given, other than through the row store
    row_store: RowStore | None = None  # beside counts
    class_rows: Array | None = None  # beside weights

    @property
    def n_given(self) -> int:
        return self.n_earlier + (self.row_store.rows if self.row_store else 0)

    def rows_of_each_class(self) -> Array:
        return self.table.sum(axis=1) if self.class_rows is None else self.class_rows

    def plus_weights(self, table: Array, class_rows: Array, n_given: int) -> _Histogram:
        with np.errstate(over="ignore"):  # a result checks the totals
            table = table + self.table
        class_rows = class_rows + self.rows_of_each_class()
        return _Histogram(table, self.n_given + n_given, class_rows=class_rows)
