"""Where multi-class and multilabel rows go as they arrive."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpuauc._backends.keys import ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._ranking.columns import Matrix
from gpuauc._streams.binary_state import BinaryState, joined
from gpuauc._streams.matrix_state import MatrixState, mapped, nbytes_of
from gpuauc._streams.widening import (
    joined_weights,
)

_LOOSE_PIECES = 256  # then they are joined, because each array carries 100 bytes of its own


class MatrixStore:
    """Use it inside ``with store.backend:``. Columns and waiting rows share ``max_bytes``."""

    def __init__(
        self, backend: Backend, format: ScoreFormat, max_bytes: int | None, *, softmax: bool
    ) -> None:
        self.backend, self.format = backend, format
        self._max_bytes, self._softmax = max_bytes, softmax
        self._pieces: list[Matrix] = []
        self._columns: tuple[BinaryState, ...] = ()
        self.nbytes = self._n_given = self._joined = 0

    @property
    def is_exact(self) -> bool:
        return all(column.is_exact for column in self._columns)

    def add(self, matrix: Matrix) -> None:
        piece = matrix if self.backend.is_asynchronous else _without_dropped_rows(matrix)
        self._hold(mapped(matrix, lambda array: array.copy()) if piece is matrix else piece)
        self._n_given += len(matrix.scores)
        self._keep_in_bounds()

    def absorb(self, state: MatrixState) -> None:
        if state.columns:
            self._add_columns(iter(state.columns), len(state.columns))
        if state.rows:
            self._hold(state.rows)
        self._n_given += state.n_given
        self._keep_in_bounds()

    def contents(self) -> MatrixState:
        state = self._joined_pieces()
        if self._columns and state.rows:
            self._split_into_columns(state)
            state = replace(state, rows=None)
        return replace(state, columns=self._columns)

    def _hold(self, piece: Matrix) -> None:
        self._pieces.append(piece)
        self.nbytes += nbytes_of(piece)
        if len(self._pieces) - self._joined == _LOOSE_PIECES and not self.backend.is_asynchronous:
            self._replace_pieces(
                [*self._pieces[: self._joined], joined_matrices(self._pieces[self._joined :])]
            )

    def _replace_pieces(self, pieces: list[Matrix]) -> None:
        self._pieces, self._joined = pieces, len(pieces)
        self.nbytes = sum(map(nbytes_of, pieces)) + sum(column.nbytes for column in self._columns)

    def _joined_pieces(self) -> MatrixState:
        rows = _without_dropped_rows(joined_matrices(self._pieces)) if self._pieces else None
        rows = rows if rows and len(rows.scores) else None
        self._replace_pieces([rows] if rows else [])
        return MatrixState(self.backend, self.format, self._softmax, self._n_given, rows)

    def _keep_in_bounds(self) -> None:
        if self._max_bytes is not None and self.nbytes > self._max_bytes:
            with suppress(MemoryError):  # the rows are stored, and the next call tries again
                state = self._joined_pieces()
                if self._columns or self.nbytes > self._max_bytes:
                    self._split_into_columns(state)

    def _split_into_columns(self, state: MatrixState) -> None:
        if state.rows:
            n_columns = state.rows.scores.shape[1]
            self._add_columns(state.column_states(range(n_columns)), n_columns)
            self._replace_pieces([])

    def _add_columns(self, columns: Iterator[BinaryState], n_columns: int) -> None:
        share = self._max_bytes and self._max_bytes // (2 * n_columns)
        self._columns = tuple(
            joined([*self._columns[index : index + 1], column]).compacted(share)
            for index, column in enumerate(columns)
        )
        self._replace_pieces(self._pieces)


def _without_dropped_rows(matrix: Matrix) -> Matrix:
    if matrix.classes is None or (is_kept := matrix.classes >= 0).all():
        return matrix
    kept = matrix.backend.xp.flatnonzero(is_kept)
    return mapped(matrix, lambda array: array[kept])


def joined_matrices(pieces: list[Matrix]) -> Matrix:
    first, xp = pieces[0], pieces[0].backend.xp
    if len(pieces) == 1:
        return first
    whole = Matrix(first.backend, first.format, xp.concatenate([p.scores for p in pieces]))
    if first.classes is None:
        whole.roles = xp.concatenate([piece.roles for piece in pieces])
    else:
        whole.classes = xp.concatenate([piece.classes for piece in pieces])
    if any(piece.weights is not None for piece in pieces):
        weights = [
            xp.ones(len(piece.scores), np.float32) if piece.weights is None else piece.weights
            for piece in pieces
        ]
        whole.weights = joined_weights(first.backend, weights)
    return whole
