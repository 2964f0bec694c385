"""A matrix of scores, and its columns as binary rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import DROPPED, Rows
from gpuauc._ranking.softmax import Softmax

_CACHE_LINE_COLUMNS = 16


@dataclass(slots=True)
class Matrix:
    """Multi-class samples, which have ``classes``, or multilabel ones, which have ``roles``."""

    backend: Backend
    format: ScoreFormat
    scores: Array  # (rows, columns), in any strides
    classes: Array | None = None  # int32: the column in which a row is positive; -1 drops the row
    roles: Array | None = None  # per cell
    weights: Array | None = None  # per row
    softmax: Softmax | None = None
    first_column: int = 0  # of a strip, in the whole matrix

    def strips(self) -> list[slice]:
        """Column ranges that bound the scratch, yet use whole cache lines of a wide matrix."""
        n_rows, n_columns = self.scores.shape
        fitting = self.backend.strip_cells // n_rows
        if fitting >= _CACHE_LINE_COLUMNS:
            return spans(n_columns, fitting - fitting % _CACHE_LINE_COLUMNS)
        return spans(n_columns, max(1, fitting, min(_CACHE_LINE_COLUMNS, n_columns // 32)))

    def strip(self, columns: slice) -> Matrix:
        """Some columns, with any softmax applied."""
        strip = replace(
            self,
            scores=self.scores[:, columns],
            softmax=None,
            first_column=self.first_column + columns.start,
        )
        if self.softmax is not None:
            strip.scores = self.softmax.scores(self.backend, self.scores, self.format, columns)
            strip.format = FLOAT64
        if self.roles is not None:
            strip.roles = self.roles[:, columns]
        return strip

    def own_columns(self) -> Array:
        """``classes`` within a strip, with those of other strips past its last column."""
        assert self.classes is not None
        if not self.first_column:
            return self.classes
        own = self.classes - np.int32(self.first_column)
        own = self.backend.xp.minimum(own.view(np.uint32), np.uint32(self.scores.shape[1]))
        return self.backend.xp.where(self.classes < 0, self.classes, own.view(np.int32))

    def cell_roles(self) -> Array:
        if self.classes is None:
            return self.roles
        first, n_columns = self.first_column, self.scores.shape[1]
        columns = self.backend.xp.arange(first, first + n_columns, dtype=np.int32)
        roles = (columns[:, np.newaxis] == self.classes).view(np.uint8)
        roles |= (self.classes < 0).view(np.uint8) * np.uint8(DROPPED)
        return roles.T

    def cells(self, *, segmented: bool) -> Rows:
        """All cells as binary rows, column after column; each column a segment, or all pooled."""
        assert self.softmax is None
        xp, (n_rows, n_columns) = self.backend.xp, self.scores.shape
        order = "F" if segmented or self.scores.flags.f_contiguous else "C"

        def flat(array: Array) -> Array:
            return (array.T if order == "F" else array).reshape(-1)

        rows = Rows(self.backend, self.format, flat(self.scores), flat(self.cell_roles()))
        if self.weights is not None:
            rows.weights = flat(xp.broadcast_to(self.weights[:, np.newaxis], (n_rows, n_columns)))
        if segmented:
            rows.segments = flat(
                xp.broadcast_to(xp.arange(n_columns, dtype=np.int32), (n_rows, n_columns))
            )
            rows.n_segments = n_columns
        return rows

    def pooled(self) -> Rows:
        """All cells as one binary problem: the micro average."""
        return self.strip(slice(0, self.scores.shape[1])).cells(segmented=False)

    def transposed(self) -> Matrix:
        """Each row as an unweighted column: the average over samples."""
        whole = self.strip(slice(0, self.scores.shape[1]))
        return Matrix(self.backend, whole.format, whole.scores.T, roles=whole.cell_roles().T)
