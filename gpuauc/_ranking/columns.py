"""Areas for every column of a score matrix, a strip of columns at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpuauc._backends.keys import FLOAT64, Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import DROPPED, Rows, SuspectRowsError
from gpuauc._ranking.softmax import Softmax
from gpuauc._ranking.tally import Areas, Metric, area_of_rows, rank

_CACHE_LINE_COLUMNS = 16
_FEW_CLASSES = 24  # with no more, looking up the positives costs more than it saves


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
        height, width = self.scores.shape
        fitting = self.backend.strip_cells // height
        if fitting >= _CACHE_LINE_COLUMNS:
            return spans(width, fitting - fitting % _CACHE_LINE_COLUMNS)
        return spans(width, max(1, fitting, min(_CACHE_LINE_COLUMNS, width // 32)))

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
        first, width = self.first_column, self.scores.shape[1]
        columns = self.backend.xp.arange(first, first + width, dtype=np.int32)
        roles = (columns[:, np.newaxis] == self.classes).view(np.uint8)
        roles |= (self.classes < 0).view(np.uint8) * np.uint8(DROPPED)
        return roles.T

    def cells(self, *, segmented: bool) -> Rows:
        """All cells as binary rows, column after column; each column a segment, or all pooled."""
        assert self.softmax is None
        xp, (height, width) = self.backend.xp, self.scores.shape
        order = "F" if segmented or self.scores.flags.f_contiguous else "C"

        def flat(array: Array) -> Array:
            return (array.T if order == "F" else array).reshape(-1)

        rows = Rows(self.backend, self.format, flat(self.scores), flat(self.cell_roles()))
        if self.weights is not None:
            rows.weights = flat(xp.broadcast_to(self.weights[:, np.newaxis], (height, width)))
        if segmented:
            rows.segments = flat(xp.broadcast_to(xp.arange(width, dtype=np.int32), (height, width)))
            rows.n_segments = width
        return rows

    def pooled(self) -> Rows:
        """All cells as one binary problem: the micro average."""
        return self.strip(slice(0, self.scores.shape[1])).cells(segmented=False)

    def transposed(self) -> Matrix:
        """Each row as an unweighted column: the average over samples."""
        whole = self.strip(slice(0, self.scores.shape[1]))
        return Matrix(self.backend, whole.format, whole.scores.T, roles=whole.cell_roles().T)


def column_areas(matrix: Matrix, metric: Metric) -> Areas:
    """Each column's area against the rest, as NumPy arrays."""
    backend, (height, width) = matrix.backend, matrix.scores.shape
    is_tall = height >= backend.tall_rows
    has_few_positives = (
        matrix.classes is not None
        and matrix.weights is None
        and (width > _FEW_CLASSES or not is_tall)
    )

    def areas_of(columns: slice) -> Array:
        strip = matrix.strip(columns)
        has_nan = False
        if has_few_positives:
            tally, has_nan = backend.tally_columns(strip.scores, strip.format, strip.own_columns())
        elif is_tall:
            return np.array(area_of_rows(strip.pooled(), metric))[:, np.newaxis]
        else:
            tally = rank(strip.cells(segmented=True))
        table = np.array(metric(tally, on_host=True))
        if has_nan:
            raise SuspectRowsError
        if len(tally.segments) == strip.scores.shape[1]:
            return table
        padded = np.tile([[np.nan], [0], [0]], strip.scores.shape[1])
        padded[:, backend.to_host(tally.segments)] = table
        return padded

    strips = spans(width, 1) if is_tall and not has_few_positives else matrix.strips()
    return Areas(*np.concatenate(backend.map(areas_of, strips), axis=1))
