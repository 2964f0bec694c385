"""Binary rows as they arrive. Use a stream inside ``with stream.backend:``.

Rows that a stream had no memory for may be given again. So once they are stored, nothing may raise
``MemoryError``: compacting that fails is left to the next call.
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
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows
from gpuauc._streams.binary_state import BinaryState, joined, joined_rows
from gpuauc._streams.score_counts import Digest, tally_of_histogram

HISTOGRAM_STREAM_BYTES = 2_000_000


def binary_stream(
    backend: Backend, format: ScoreFormat, max_bytes: int | None
) -> RowStream | HistogramStream:
    if format.bits == 16 and (max_bytes is None or max_bytes >= HISTOGRAM_STREAM_BYTES):
        return HistogramStream(backend, format)
    return RowStream(backend, format, max_bytes)


class RowStream:
    """Keeps the rows, and compacts them each time that they have grown severalfold."""

    def __init__(self, backend: Backend, format: ScoreFormat, max_bytes: int | None) -> None:
        self.backend, self.format, self._max_bytes = backend, format, max_bytes
        self._collector: RowStore | None = None
        self._weighted: list[tuple[Array, Array, Array]] = []
        self._states = [BinaryState(backend, format)]
        self._bytes_beside_collector = 0
        self._review_bytes = tuning.STREAM_REVIEW_BYTES

    @property
    def nbytes(self) -> int:
        return self._bytes_beside_collector + (self._collector.nbytes if self._collector else 0)

    @property
    def is_exact(self) -> bool:
        return all(state.is_exact for state in self._states)

    def collector(self) -> RowStore | None:
        """Where unweighted rows may go until the next call of another method."""
        if self._collector is None and not self._weighted:
            self._collector = self._new_collector()
        return None if self._weighted else self._collector

    def add(self, rows: Rows) -> None:
        if rows.weights is None:
            self._collector = self._collector or self._new_collector()
            self._collector.add(rows.scores, rows.roles)
        else:
            self._weighted.append((rows.scores.copy(), rows.roles.copy(), rows.weights.copy()))
            self._bytes_beside_collector += sum(array.nbytes for array in self._weighted[-1])
        given = self._collector.rows * self.format.storage.itemsize if self._collector else 0
        if max(self.nbytes, self._bytes_beside_collector + given) > self._update_bytes():
            with suppress(MemoryError):
                self.contents(review=True)

    def absorb(self, state: BinaryState) -> None:
        self._states.append(state)
        self._bytes_beside_collector += state.nbytes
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
        if collector := self._collector:
            states.append(BinaryState.of_sides(backend, format, collector.rows, collector.sides()))
        if self._weighted:
            scores, roles, _ = weighted = joined_rows(backend, self._weighted)
            states.append(
                BinaryState(backend, format, len(scores), weighted=weighted)
                if roles.max() <= POSITIVE
                else BinaryState.of_rows(Rows(backend, format, *weighted))
            )
        return joined(states)

    def _hold(self, state: BinaryState) -> None:
        self._states, self._weighted, self._collector = [state], [], None
        self._bytes_beside_collector = state.nbytes

    def _new_collector(self) -> RowStore:
        room = max(0, self._update_bytes() - self._bytes_beside_collector)
        return self.backend.row_store(self.format, room // self.format.storage.itemsize, None)

    def _update_bytes(self) -> int:
        """The size past which an update compacts the rows, and so waits for a GPU."""
        patience = 0 if self.backend.xp is np else tuning.GPU_STREAM_REVIEW_BYTES
        return min(max(self._review_bytes, patience), self._max_bytes or sys.maxsize)


class HistogramStream:
    """Keeps a count, or once any row has had a weight a float64 sum, for each role and key."""

    is_exact = True

    def __init__(self, backend: Backend, format: ScoreFormat) -> None:
        self.backend, self.format = backend, format
        self._table = backend.xp.zeros((2, KEYS_OF_16_BITS), np.int64)
        self._collector = backend.row_store(format, sys.maxsize, self._table)
        self._class_rows: Array | None = None  # beside a table of weights
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._waiting_bytes = self._n_given = 0

    @property
    def nbytes(self) -> int:
        return int(self._table.nbytes) + self._waiting_bytes

    def collector(self) -> RowStore | None:
        return self._collector if self._class_rows is None else None

    def add(self, rows: Rows) -> None:
        if rows.weights is None and self._class_rows is None:
            self._collector.add(rows.scores, rows.roles)
        else:
            self._add_weighted(rows.scores, rows.roles, rows.weights)
            self._n_given += len(rows.scores)

    def absorb(self, state: BinaryState) -> None:
        digest = state.digested()
        if digest.is_weighted:
            self._start_weighing()
        table = digest.histogram(self.backend, self._table.dtype)
        self._add_table(table, self.backend.asarray(np.array([digest.n_neg, digest.n_pos])))
        self._n_given += state.n_given

    def contents(self) -> BinaryState:
        backend, format = self.backend, self.format
        self._weigh_waiting_rows()
        if self._class_rows is None:
            tally = backend.histogram_tally(self._table, format)
            class_rows = self._table.sum(axis=1)
        else:
            tally, class_rows = tally_of_histogram(backend, format, self._table), self._class_rows
        digest = Digest.of(tally, *class_rows.tolist()) if len(tally.tp) else None
        return BinaryState(backend, format, self._n_given + self._collector.rows, digest=digest)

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
            self._n_given += self._collector.rows
            self._collector = idle

    def _add_weighted(self, scores: Array, roles: Array, weights: Array | None) -> None:
        self._start_weighing()
        weights = self.backend.xp.ones(len(scores), np.float32) if weights is None else weights
        self._waiting.append((self.backend.keys(scores, self.format), roles.copy(), weights.copy()))
        self._waiting_bytes += sum(array.nbytes for array in self._waiting[-1])
        if self.nbytes > HISTOGRAM_STREAM_BYTES:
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
