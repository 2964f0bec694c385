"""Multi-class and multilabel rows, at rest and as they arrive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import DROPPED
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.softmax import Softmax
from gpuauc._streams.binary_state import BinaryState, joined, moved
from gpuauc._streams.widening import joined_weights, widened

_LOOSE_PIECES = 256  # then they are joined, because each array carries 100 bytes of its own


@dataclass(frozen=True, slots=True)
class MatrixState:
    """Whole rows, or else, once those have outgrown ``max_bytes``, a binary state per column."""

    backend: Backend
    format: ScoreFormat
    softmax: bool
    n_given: int = 0  # dropped rows included
    rows: Matrix | None = None  # as given: no softmax is applied
    columns: tuple[BinaryState, ...] = ()  # with any softmax applied

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns) + _nbytes(self.rows)

    @property
    def is_exact(self) -> bool:
        return all(column.is_exact for column in self.columns)

    def total_weight(self) -> float | None:
        """The most that one column has; None if no row has a weight."""
        if self.rows and self.rows.weights is not None:
            weights, roles = self.rows.weights, self.rows.roles
            with np.errstate(over="ignore"):
                kept = weights if roles is None else weights[(roles != DROPPED).any(axis=1)]
                return float(kept.sum(dtype=np.float64))
        return max(filter(None, (column.total_weight() for column in self.columns)), default=None)

    def ranked_rows(self) -> Matrix:
        assert self.rows is not None
        if not self.softmax:
            return self.rows
        return replace(self.rows, softmax=Softmax.of(self.backend, self.rows.scores, self.format))

    def column_states(self, columns: Sequence[int]) -> Iterator[BinaryState]:
        """Each column against the rest, one at a time."""
        matrix = self.rows and self.ranked_rows()
        for column in columns:
            if matrix:
                state = BinaryState.of_rows(matrix.strip(slice(column, column + 1)).pooled())
            else:
                state = self.columns[column] if self.columns else self.empty_column()
            yield replace(state, n_given=self.n_given)

    def pair_states(self, pairs: Sequence[tuple[int, int]]) -> Iterator[BinaryState]:
        """The first class of each pair against the second, on the first's scores."""
        if not self.rows:
            yield from [self.empty_column()] * len(pairs)
            return
        matrix = self.ranked_rows()
        for first, second in pairs:
            rows = matrix.strip(slice(first, first + 1)).pooled()
            rows.roles = self.backend.assign_roles(matrix.classes, first, second, None, None, None)
            yield BinaryState.of_rows(rows)  # which keeps no other class

    def empty_column(self) -> BinaryState:
        return BinaryState(self.backend, FLOAT64 if self.softmax else self.format)

    def pooled(self) -> BinaryState:
        """All cells as one binary problem: the micro average."""
        if self.rows:
            return BinaryState.of_rows(self.ranked_rows().pooled())
        return joined([self.empty_column(), *self.columns])

    def on(self, backend: Backend) -> MatrixState:
        if backend is self.backend:
            return self
        rows = self.rows and mapped(self.rows, lambda array: moved(array, self.backend, backend))
        return replace(
            self,
            backend=backend,
            rows=rows and replace(rows, backend=backend),
            columns=tuple(column.on(backend) for column in self.columns),
        )

    def widened(self, format: ScoreFormat) -> MatrixState:
        if rows := self.rows:
            scores = widened(self.backend, rows.scores, self.format, format)
            rows = replace(rows, format=format, scores=scores)
        columns = self.columns if self.softmax else tuple(c.widened(format) for c in self.columns)
        return replace(self, format=format, rows=rows, columns=columns)


class MatrixStream:
    """Use it inside ``with stream.backend:``. Columns and waiting rows share ``max_bytes``."""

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
        piece = _without_dropped_rows(matrix) if self.backend.xp is np else matrix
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
        self.nbytes += _nbytes(piece)
        if len(self._pieces) - self._joined == _LOOSE_PIECES and self.backend.xp is np:
            self._replace_pieces(
                [*self._pieces[: self._joined], _join(self._pieces[self._joined :])]
            )

    def _replace_pieces(self, pieces: list[Matrix]) -> None:
        self._pieces, self._joined = pieces, len(pieces)
        self.nbytes = sum(map(_nbytes, pieces)) + sum(column.nbytes for column in self._columns)

    def _joined_pieces(self) -> MatrixState:
        rows = _without_dropped_rows(_join(self._pieces)) if self._pieces else None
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
            width = state.rows.scores.shape[1]
            self._add_columns(state.column_states(range(width)), width)
            self._replace_pieces([])

    def _add_columns(self, columns: Iterator[BinaryState], width: int) -> None:
        share = self._max_bytes and self._max_bytes // (2 * width)
        self._columns = tuple(
            joined([*self._columns[index : index + 1], column]).compacted(share)
            for index, column in enumerate(columns)
        )
        self._replace_pieces(self._pieces)


def mapped(matrix: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """Apply ``function`` to each array, all of which have one item per row."""
    return replace(matrix, **{name: function(array) for name, array in arrays_of(matrix).items()})


def arrays_of(matrix: Matrix | None) -> dict[str, Array]:
    names = ("scores", "classes", "roles", "weights") if matrix else ()
    return {name: array for name in names if (array := getattr(matrix, name)) is not None}


def _nbytes(matrix: Matrix | None) -> int:
    return sum(array.nbytes for array in arrays_of(matrix).values())


def _without_dropped_rows(matrix: Matrix) -> Matrix:
    if matrix.classes is None or (is_kept := matrix.classes >= 0).all():
        return matrix
    kept = matrix.backend.xp.flatnonzero(is_kept)
    return mapped(matrix, lambda array: array[kept])


def _join(pieces: list[Matrix]) -> Matrix:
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
