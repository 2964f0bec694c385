"""Where multi-class and multilabel rows go as they arrive."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuauc._backends.atomic import Pieces
from gpuauc._backends.keys import ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._ranking.columns import Matrix
from gpuauc._streams.binary_state import joined
from gpuauc._streams.matrix_state import MatrixState, mapped
from gpuauc._streams.widening import joined_weights

_LOOSE_PIECES = 256  # then they are joined, because each array carries 100 bytes of its own


class MatrixStore:
    """Use it inside ``with store.backend:``. Columns and waiting rows share ``max_bytes``.

    Taking rows is the last step of each call, so one that raises has taken all or none.
    """

    def __init__(
        self, backend: Backend, format: ScoreFormat, max_bytes: int | None, *, softmax: bool
    ) -> None:
        self.backend, self.format, self._max_bytes = backend, format, max_bytes
        self._state_of = functools.partial(MatrixState, backend, format, softmax)
        self._states: Pieces[MatrixState] = Pieces()  # only the first may have columns
        self._n_joined = 0

    @property
    def n_given(self) -> int:
        return self._states.n_rows

    @property
    def nbytes(self) -> int:
        return self._states.nbytes

    @property
    def is_exact(self) -> bool:
        return all(state.is_exact for state in self._states.items[:1])

    def add(self, matrix: Matrix) -> None:
        rows = matrix if self.backend.is_asynchronous else _without_dropped_rows(matrix)
        rows = mapped(matrix, lambda array: array.copy()) if rows is matrix else rows
        self.absorb(self._state_of(len(matrix.scores), rows))

    def absorb(self, state: MatrixState) -> None:
        if len(self._states.items) - self._n_joined == _LOOSE_PIECES:
            self._join_loose_pieces()
        nbytes = state.nbytes
        if state.columns or not self._fits(self.nbytes + nbytes):
            self._hold([self._joined([*self._states.items, state])])
        else:
            self._states.append(state, state.n_given, nbytes)

    def contents(self) -> MatrixState:
        if not len(self._states.items) == self._n_joined == 1:
            self._hold([self._joined(self._states.items)])
        return self._states.items[0]

    def _fits(self, nbytes: int) -> bool:
        return self._max_bytes is None or nbytes <= self._max_bytes

    def _hold(self, states: Sequence[MatrixState]) -> None:
        """Keep ``states`` in place of all else."""
        pieces: Pieces[MatrixState] = Pieces()
        for state in states:
            pieces.append(state, state.n_given, state.nbytes)
        self._states, self._n_joined = pieces, len(states)

    def _join_loose_pieces(self) -> None:
        """Not on a GPU, where finding the dropped rows would wait."""
        if not self.backend.is_asynchronous:
            states, cut = self._states.items, self._n_joined
            states = [*states[:cut], self._rows_of(states[cut:])]
            fits = self._fits(sum(state.nbytes for state in states))  # weights may have widened
            self._hold(states if fits else [self._joined(states)])

    def _rows_of(self, states: Sequence[MatrixState]) -> MatrixState:
        """Their whole rows, and all that they were given, as one state."""
        pieces = [state.rows for state in states if state.rows]
        rows = _without_dropped_rows(joined_matrices(pieces)) if pieces else None
        n_given = sum(state.n_given for state in states)
        return self._state_of(n_given, rows if rows and len(rows.scores) else None)

    def _joined(self, states: Sequence[MatrixState]) -> MatrixState:
        """As one state of whole rows if they fit, and otherwise of columns."""
        whole = self._rows_of(states)
        split = [state.columns for state in states if state.columns]
        if not split and self._fits(whole.nbytes):
            return whole
        n_columns = whole.rows.scores.shape[1] if whole.rows else len(split[0])
        share = self._max_bytes and self._max_bytes // (2 * n_columns)
        parts = zip(*split, whole.column_states(range(n_columns)), strict=True)
        columns = tuple(joined(column).compacted(share) for column in parts)
        return replace(whole, rows=None, columns=columns)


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
