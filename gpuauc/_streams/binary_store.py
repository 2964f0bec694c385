"""Where binary rows go as they arrive. Use a store inside ``with store.backend:``.

A user may repeat an update that raised ``MemoryError``. So once its rows are stored, nothing may
raise that: compacting that fails is left to the next call.
"""

from __future__ import annotations

import sys
from contextlib import suppress

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.keys import FORMAT_OF_DTYPE, Array, ScoreFormat
from gpuauc._backends.layout import KEYS_OF_16_BITS
from gpuauc._backends.protocol import Backend
from gpuauc._backends.row_store import RowStore
from gpuauc._backends.types import (
    NEGATIVE,
    POSITIVE,
    Rows,
)
from gpuauc._streams.binary_state import BinaryState, joined, joined_rows
from gpuauc._streams.score_counts import (
    ScoreCounts,
    tally_of_histogram,
)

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
        self._weighted: list[tuple[Array, Array, Array]] = []
        self._states = [BinaryState(backend, format)]
        self._other_bytes = 0
        self._review_bytes = tuning.STREAM_REVIEW_BYTES

    @property
    def nbytes(self) -> int:
        return self._other_bytes + (self._rows.nbytes if self._rows else 0)

    @property
    def is_exact(self) -> bool:
        return all(state.is_exact for state in self._states)

    def row_store(self) -> RowStore | None:
        """Where unweighted rows may go until the next call of another method."""
        if self._rows is None and not self._weighted:
            self._rows = self._new_row_store()
        return None if self._weighted else self._rows

    def add(self, rows: Rows) -> None:
        if rows.weights is None:
            self._rows = self._rows or self._new_row_store()
            self._rows.add(rows.scores, rows.roles)
        else:
            self._weighted.append((rows.scores.copy(), rows.roles.copy(), rows.weights.copy()))
            self._other_bytes += sum(array.nbytes for array in self._weighted[-1])
        given = self._rows.rows * self.format.storage.itemsize if self._rows else 0
        if max(self.nbytes, self._other_bytes + given) > self._update_bytes():
            with suppress(MemoryError):
                self.contents(review=True)

    def absorb(self, state: BinaryState) -> None:
        self._states.append(state)
        self._other_bytes += state.nbytes
        if self._max_bytes or self.nbytes > self._review_bytes:
            with suppress(MemoryError):
                self.contents(review=True)

    def contents(self, *, review: bool = False) -> BinaryState:
        self._hold(state := self._joined())  # which frees the pieces before any sort
        if review or state.nbytes > self._review_bytes or not state.is_exact:
            self._hold(state := state.compacted(self._max_bytes))
            floor = tuning.STREAM_REVIEW_BYTES
            self._review_bytes = max(4 * state.nbytes, floor, min(16 * floor, state.n_given))
        return state

    def _joined(self) -> BinaryState:
        backend, format, states = self.backend, self.format, [*self._states]
        if row_store := self._rows:
            states.append(BinaryState.of_sides(backend, format, row_store.rows, row_store.sides()))
        if self._weighted:
            scores, roles, _ = weighted = joined_rows(backend, self._weighted)
            states.append(
                BinaryState(backend, format, len(scores), weighted=weighted)
                if roles.max() <= POSITIVE
                else BinaryState.of_rows(Rows(backend, format, *weighted))
            )
        return joined(states)

    def _hold(self, state: BinaryState) -> None:
        self._states, self._weighted, self._rows = [state], [], None
        self._other_bytes = state.nbytes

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
        self._table = backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64)
        self._rows = backend.row_store(format, sys.maxsize, self._table)
        self._class_rows: Array | None = None  # beside a table of weights
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._waiting_bytes = self._n_given = 0

    @property
    def nbytes(self) -> int:
        return int(self._table.nbytes) + self._waiting_bytes

    def row_store(self) -> RowStore | None:
        return self._rows if self._class_rows is None else None

    def add(self, rows: Rows) -> None:
        if rows.weights is None and self._class_rows is None:
            self._rows.add(rows.scores, rows.roles)
        else:
            self._add_weighted(rows.scores, rows.roles, rows.weights)
            self._n_given += len(rows.scores)

    def absorb(self, state: BinaryState) -> None:
        counts = state.counted()
        if counts.is_weighted:
            self._start_weighing()
        table = counts.histogram(self.backend, self._table.dtype)
        self._add_table(table, self.backend.asarray(np.array([counts.n_neg, counts.n_pos])))
        self._n_given += state.n_given

    def contents(self) -> BinaryState:
        backend, format = self.backend, self.format
        self._weigh_waiting_rows()
        if self._class_rows is None:
            tally = backend.histogram_tally(self._table, format)
            class_rows = self._table.sum(axis=1)
        else:
            tally, class_rows = tally_of_histogram(backend, format, self._table), self._class_rows
        counts = ScoreCounts.of(tally, *class_rows.tolist()) if len(tally.tp) else None
        return BinaryState(backend, format, self._n_given + self._rows.rows, counts=counts)

    def _add_table(self, table: Array, class_rows: Array) -> None:
        """In place, so that neither sum can fail for memory without the other."""
        with np.errstate(over="ignore"):  # ranking the table checks its totals
            self._table += table
        if self._class_rows is not None:
            self._class_rows += class_rows

    def _start_weighing(self) -> None:
        if self._class_rows is None:
            idle = self.backend.row_store(self.format, 0, None)
            self._class_rows, self._table = self._table.sum(axis=1), self._table.astype(np.float64)
            self._n_given += self._rows.rows
            self._rows = idle

    def _add_weighted(self, scores: Array, roles: Array, weights: Array | None) -> None:
        self._start_weighing()
        weights = self.backend.xp.ones(len(scores), np.float32) if weights is None else weights
        self._waiting.append((self.backend.keys(scores, self.format), roles.copy(), weights.copy()))
        self._waiting_bytes += sum(array.nbytes for array in self._waiting[-1])
        if self.nbytes > HISTOGRAM_BYTES:
            with suppress(MemoryError):
                self._weigh_waiting_rows()

    def _weigh_waiting_rows(self) -> None:
        """By sorting, since atomic float sums vary from run to run. A GPU is not waited for."""
        if not self._waiting:
            return
        backend, xp = self.backend, self.backend.xp
        keys, roles, weights = joined_rows(backend, self._waiting)
        order = xp.argsort(keys, kind="stable")
        roles, weights = roles[order], backend.widen(weights[order], FORMAT_OF_DTYPE[weights.dtype])
        bins = xp.arange(KEYS_OF_16_BITS + 1, dtype=np.int32)
        starts = xp.searchsorted(keys[order].astype(np.int32), bins).astype(np.int64, copy=False)
        sides = [roles == role for role in (NEGATIVE, POSITIVE)]
        with np.errstate(over="ignore"):
            sums = [backend.segment_sums(xp.where(side, weights, 0.0), starts) for side in sides]
        self._add_table(xp.stack(sums), xp.stack([side.sum() for side in sides]))
        self._waiting, self._waiting_bytes = [], 0
