"""All that an accumulator knows: what it answers from, saves, and passes to another one."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.select import Origin
from gpuauc._backends.types import SuspectRowsError
from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._evaluation.other_columns import other_column_auc
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.errors import NOT_PROBABILITIES, TOO_HEAVY
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.metric import Areas, Metric
from gpuauc._ranking.scales import from_log_odds, from_softmax_scores
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.binary_state import BinaryState, joined
from gpuauc._streams.entries import entries_of
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, check_grouped
from gpuauc._streams.score_counts import roc_auc_error_bound


@dataclass(frozen=True, slots=True)
class State:
    options: Options
    contents: BinaryState | MatrixState | GroupedState | None = None  # None before the first row
    negative: Any = None  # the label that is not positive, once it has been seen
    n_not_summing: int = 0  # multi-class rows that are not probabilities; a CPU refuses those
    fault: str | None = None  # what was wrong with a batch whose update could not raise

    def check(self, question: Question) -> None:
        """Refuse a question that these rows cannot answer."""
        task = self.options.task
        question.check(task)
        if self.n_not_summing:
            where = f"{self.n_not_summing} rows"
            raise ValueError(
                NOT_PROBABILITIES.format(scores="y_score", where=where)
                + " To keep these rows, merge() them into a new Accumulator with that option."
                * (not self.is_split)
            )
        is_pairwise = task == "multiclass" and question.multi_class == "ovo"
        if self.is_split and (is_pairwise or question.average == "samples"):
            keyword = 'multi_class="ovo"' if is_pairwise else 'average="samples"'
            raise ValueError(
                f"{keyword} needs whole rows, but they outgrew max_bytes, and only each column's "
                "ranking is left. Raise max_bytes, or average over columns against the rest."
            )

    def pooled(self) -> BinaryState | MatrixState | None:
        """The contents, without any groups."""
        if not isinstance(self.contents, GroupedState):
            return self.contents
        with self.contents.backend:
            return self.contents.pooled()

    @property
    def is_split(self) -> bool:
        """Whether a matrix has outgrown ``max_bytes``, and is kept column by column."""
        return isinstance(self.contents, MatrixState) and bool(self.contents.columns)

    def answer(self, question: Question) -> float | Array:
        """A float or a NumPy array."""
        self.check(question)
        with self._ranking() as contents:
            if isinstance(contents, BinaryState):
                return question.metric.value(contents.area(question.metric))
            return question.answer(contents, self.options.task)

    def scores_by_group(self, metric: Metric, origin: Origin) -> GroupedScores:
        check_grouped(self.options)
        if not isinstance(self.contents, GroupedState):
            raise NoRowsError
        with self.contents.backend, ranking():
            return self.contents.scores(metric, origin)

    def roc_auc_bounds(self, question: Question) -> tuple[Any, Any]:
        """An average is off by at most the same average of its parts' errors."""
        value = self.answer(question)
        with self._ranking() as contents:
            if contents.is_exact or np.isnan(value).all():
                return value, value
            parts = [contents] if isinstance(contents, BinaryState) else contents.columns
            if isinstance(contents, BinaryState) or question.average == "micro":
                error = roc_auc_error_bound(joined(parts).counted()).value
            else:
                errors = [roc_auc_error_bound(part.counted()) for part in parts]
                error = replace(question, undefined="skip").over_columns(Areas.of(errors))
        low, high = np.maximum(value - error, 0), np.minimum(value + error, 1)
        return (low, high) if low.ndim else (float(low), float(high))

    def evaluation(self, column: Any, origin: Origin) -> Evaluation:
        other_auc = math.nan
        with self._ranking() as contents:
            if isinstance(contents, MatrixState):
                column, matrix = self._column_number(column), contents
                (contents,) = matrix.column_states([column])
                if matrix.rows and matrix.rows.classes is not None:
                    other_auc = other_column_auc(matrix.rows, column, softmax=matrix.softmax)
            elif column is not None:
                raise ValueError(f"column={column!r} needs num_classes or num_labels.")
            scale = from_softmax_scores if self.options.num_classes else from_log_odds
            entries, n_pos, n_neg = entries_of(contents, scale if self.options.softmax else None)
        n_ignored = contents.n_given - n_pos - n_neg
        return Evaluation(
            entries,
            n_pos=n_pos,
            n_neg=n_neg,
            n_ignored=n_ignored,
            other_column_auc=other_auc,
            has_two_columns=column is None and bool(self.options.softmax or self.options.labels),
            origin=origin,
        )

    def _column_number(self, column: object) -> int:
        last = (self.options.n_columns or 0) - 1
        if not (isinstance(column, numbers.Integral) and 0 <= int(column) <= last):
            raise ValueError(f"column must number one class or label, 0 to {last}, not {column!r}.")
        return int(column)

    @contextlib.contextmanager
    def _ranking(self) -> Iterator[BinaryState | MatrixState]:
        if (contents := self.pooled()) is None:
            raise NoRowsError
        with contents.backend, ranking():
            yield contents


@contextlib.contextmanager
def ranking() -> Iterator[None]:
    """A stream's rows are checked as they come, so a ranking can only object to their weight."""
    try:
        yield
    except SuspectRowsError:
        raise ValueError(TOO_HEAVY) from None
