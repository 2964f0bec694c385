"""The multi-class or multilabel rows that a stream has seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import DROPPED
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._metrics.scoring import InMemory
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.softmax import Softmax
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.binary_state import BinaryState, joined, moved
from gpuauc._streams.widening import widened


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
        return sum(column.nbytes for column in self.columns) + nbytes_of(self.rows)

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
        if self.rows is None:
            raise NoRowsError
        if not self.softmax:
            return self.rows
        return replace(self.rows, softmax=Softmax.of(self.backend, self.rows.scores, self.format))

    # As a `Source` of areas

    def pooled_area(self, metric: Metric) -> Area:
        if self.columns:
            return self.pooled().area(metric)
        return InMemory(self.ranked_rows()).pooled_area(metric)

    def column_areas(self, metric: Metric) -> Areas:
        if self.columns:
            return Areas.of([column.area(metric) for column in self.columns])
        return InMemory(self.ranked_rows()).column_areas(metric)

    def row_areas(self, metric: Metric) -> tuple[Array, Array]:
        return InMemory(self.ranked_rows()).row_areas(metric)

    def pair_areas(self, metric: Metric) -> tuple[Array, Array]:
        return InMemory(self.ranked_rows()).pair_areas(metric)

    # As binary problems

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

    # Copies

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


def mapped(matrix: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """Apply ``function`` to each array, all of which have one item per row."""
    return replace(matrix, **{name: function(array) for name, array in arrays_of(matrix).items()})


def arrays_of(matrix: Matrix | None) -> dict[str, Array]:
    names = ("scores", "classes", "roles", "weights") if matrix else ()
    return {name: array for name in names if (array := getattr(matrix, name)) is not None}


def nbytes_of(matrix: Matrix | None) -> int:
    return sum(array.nbytes for array in arrays_of(matrix).values())
