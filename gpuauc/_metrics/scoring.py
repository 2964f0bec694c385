"""Answer a question about arrays in memory: the body of every ``*_score`` function."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.types import SuspectRowsError
from gpuauc._inputs.batch import Batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.shapes import align
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.one_vs_one import pairwise_aucs
from gpuauc._ranking.tally import rank

_FEW_CLASSES = 24  # with no more, looking up the positives costs more than it saves


def score(question: Question, batch: Batch, *, per_class: bool = False) -> Any:
    """``per_class`` makes two score columns two classes to average over, and not binary input."""
    with batch.backend:
        align(batch, pool=question.average == "micro", per_class=per_class)
        question.check(batch.task)
        answer = functools.partial(_answer, question, batch)
        return compute_checked(batch, answer)


def _answer(question: Question, batch: Batch, rows: Any) -> Any:
    if batch.task == "binary":
        return question.metric.value(question.metric.of_rows(rows))
    return batch.export(question.answer(InMemory(rows), batch.task))


class InMemory(NamedTuple):
    """A matrix as a `Source`."""

    matrix: Matrix

    def pooled_area(self, metric: Metric) -> Area:
        return metric.of_rows(self.matrix.pooled())

    def column_areas(self, metric: Metric) -> Areas:
        matrix, (n_rows, n_columns) = self.matrix, self.matrix.scores.shape
        is_tall = n_rows >= matrix.backend.tall_rows
        is_plain_multiclass = matrix.classes is not None and matrix.weights is None
        if is_plain_multiclass and (n_columns > _FEW_CLASSES or not is_tall):
            method, strips = self._by_looking_up_positives, matrix.strips()
        elif is_tall:
            method, strips = self._as_binary_rows, spans(n_columns, 1)
        else:
            method, strips = self._as_segments, matrix.strips()
        tables = matrix.backend.map(functools.partial(method, metric), strips)
        return Areas(*np.concatenate(tables, axis=1))

    def row_areas(self, metric: Metric) -> tuple[Array, Array]:
        matrix = self.matrix
        values, pos, neg = InMemory(matrix.transposed()).column_areas(metric)
        weights = 1.0 if matrix.weights is None else matrix.backend.to_host(matrix.weights)
        return values, np.where(pos + neg > 0, weights, 0).astype(np.float64)

    def pair_areas(self, metric: Metric) -> tuple[Array, Array]:
        return pairwise_aucs(self.matrix)

    # Three ways to a strip's `Areas`, as a table with a row for each field

    def _by_looking_up_positives(self, metric: Metric, columns: slice) -> Array:
        strip = self.matrix.strip(columns)
        backend = strip.backend
        tally, has_nan = backend.tally_columns(strip.scores, strip.format, strip.own_columns())
        table = np.array(metric.of_segments(tally, on_host=True))
        if has_nan:  # read last, when a GPU has been waited for anyway
            raise SuspectRowsError
        return table

    def _as_binary_rows(self, metric: Metric, columns: slice) -> Array:
        return np.array(metric.of_rows(self.matrix.strip(columns).pooled()))[:, np.newaxis]

    def _as_segments(self, metric: Metric, columns: slice) -> Array:
        tally = rank(self.matrix.strip(columns).cells(segmented=True))
        areas = np.array(metric.of_segments(tally, on_host=True))
        if len(tally.segments) == columns.stop - columns.start:
            return areas
        table = np.tile([[np.nan], [0], [0]], columns.stop - columns.start)  # for empty columns
        table[:, tally.backend.to_host(tally.segments)] = areas
        return table
