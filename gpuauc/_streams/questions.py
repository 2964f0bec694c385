"""An area with its averaging keywords, asked of an accumulator's rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._inputs.options import check_choice, check_max_fpr
from gpuauc._metrics.averaging import (
    NO_POSITIVES,
    ONE_CLASS,
    Undefined,
    average_values,
    check_averaging,
    score_matrix,
    score_pairs,
)
from gpuauc._ranking import tally as areas
from gpuauc._streams.binary_state import BinaryState, joined
from gpuauc._streams.errors import NoRowsError, check_probabilities, whole_rows_error
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, Snapshot
from gpuauc._streams.score_counts import roc_auc_doubt


class Question(NamedTuple):
    """Plain values, so that the ranks of a job can compare theirs."""

    is_roc_auc: bool  # or else average precision
    average: str | None = "macro"
    undefined: str = "keep"
    multi_class: str = "ovr"
    max_fpr: float | None = None
    wants_probabilities: bool = False  # as ROC AUC always does, unless ``softmax`` is set

    @property
    def metric(self) -> areas.Metric:
        return areas.roc_auc_up_to(self.max_fpr) if self.is_roc_auc else areas.average_precision

    @property
    def fallback(self) -> Undefined:
        return ONE_CLASS if self.is_roc_auc else NO_POSITIVES

    def is_pairwise(self, options: Options) -> bool:
        return self.multi_class == "ovo" and options.num_classes is not None

    def check(self, snapshot: Snapshot) -> None:
        options, contents = snapshot.options, snapshot.contents
        check_choice("multi_class", self.multi_class, ("ovr", "ovo"))
        check_max_fpr(self.max_fpr)
        is_multiclass_roc = self.is_roc_auc and options.num_classes is not None
        check_averaging(
            self.average, self.undefined, self.multi_class if is_multiclass_roc else None
        )
        if is_multiclass_roc or self.wants_probabilities:
            check_probabilities(snapshot.n_not_summing)
        if self.is_pairwise(options) and self.metric is not areas.roc_auc:
            raise ValueError(f'max_fpr={self.max_fpr} needs multi_class="ovr", or binary input.')
        if isinstance(contents, MatrixState) and contents.columns:
            if self.is_pairwise(options):
                raise whole_rows_error('multi_class="ovo"')
            if self.average == "samples":
                raise whole_rows_error('average="samples"')

    def answer(self, contents: BinaryState | MatrixState, options: Options) -> Any:
        """A float or a NumPy array. Call it inside ``with contents.backend:``."""
        if isinstance(contents, BinaryState):
            return self.settle(contents.area(self.metric))
        if contents.columns and self.average == "micro":
            return self.settle(contents.pooled().area(self.metric))
        if contents.columns:
            return self.average_columns(column.area(self.metric) for column in contents.columns)
        if contents.rows is None:
            raise NoRowsError
        matrix = contents.ranked_rows()
        if self.is_pairwise(options):
            return score_pairs(matrix, self.average, self.undefined)
        result = score_matrix(matrix, self.metric, self.fallback, self.average, self.undefined)
        if result is None:
            raise NoRowsError
        return result

    def settle(self, area: areas.Area) -> float:
        if not (area.pos or area.neg):
            raise NoRowsError
        return self.fallback.settle(area.value)

    def average_columns(self, columns: Iterable[areas.Area]) -> Any:
        values, pos, neg = np.array(list(columns), np.float64).T
        if not (pos.any() or neg.any()):
            raise NoRowsError
        weights = pos if self.average == "weighted" else np.ones(len(values))
        reduce = self.average is not None
        return average_values(
            values, weights, self.fallback, self.undefined, "columns", reduce=reduce
        )

    def bounds(self, contents: BinaryState | MatrixState, options: Options) -> tuple[Any, Any]:
        """Around ``answer``. An average is off by at most the same average of its parts' doubts."""
        value = self.answer(contents, options)
        if contents.is_exact or np.isnan(value).all():
            return value, value
        states = [contents] if isinstance(contents, BinaryState) else contents.columns
        if isinstance(contents, BinaryState) or self.average == "micro":
            doubt = roc_auc_doubt(contents.backend, joined(states).digested()).value
        else:
            doubts = (roc_auc_doubt(contents.backend, state.digested()) for state in states)
            doubt = self._replace(undefined="skip").average_columns(doubts)
        low, high = np.maximum(value - doubt, 0), np.minimum(value + doubt, 1)
        return (low, high) if low.ndim else (float(low), float(high))
