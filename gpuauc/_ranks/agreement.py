"""One question, answered by all the ranks of a job together.

Whatever can fail on one rank alone is tried, and its outcome shared, before any rows move. After
that every rank takes the same branches, since each depends only on values that all have.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import ScoreFormat
from gpuauc._metrics.averaging import average_pairs, average_values, weigh_rows, weighted_mean
from gpuauc._ranking.columns import column_areas
from gpuauc._ranking.tally import Area
from gpuauc._ranks import score_ranges as ranges
from gpuauc._streams import file_format as saved
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.batch_checker import Screen
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.errors import (
    NoRowsError,
    check_pairs_over_ranks,
    check_same_question,
    check_total_weight,
    widening,
)
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, Snapshot, check_mergeable
from gpuauc._streams.questions import Question
from gpuauc._streams.widening import common_format

Result = TypeVar("Result")


class Job(ranges.Ranks, Protocol):
    def gather_objects(self, value: Any) -> list[Any]:
        """Every rank's small value."""

    def broadcast_object(self, value: Any, source: int) -> Any:
        """The value of rank ``source``."""


class Summary(NamedTuple):
    """What the ranks tell each other first."""

    question: Question | None
    options: Options
    negative: Any
    format: ScoreFormat | None
    is_exact: bool
    weight: float | None  # in all, if any row has one


def answer(job: Job, accumulator: Accumulator, question: Question) -> Any:
    snapshot, summaries = _meet(job, accumulator, question)
    if not (formats := [summary.format for summary in summaries if summary.format]):
        raise NoRowsError
    format, options = functools.reduce(common_format, formats), snapshot.options
    contents = snapshot.contents or (
        MatrixState(CPU, format, bool(options.softmax))
        if options.width
        else BinaryState(CPU, format)
    )
    weights = [summary.weight for summary in summaries if summary.weight is not None]
    check_total_weight(sum(weights) * (options.width or 1 if question.average == "micro" else 1))
    is_histogram = format.bits == 16 and not options.width and all(s.is_exact for s in summaries)
    method = ranges.area_of_summed_histograms if is_histogram else ranges.area_over_ranks
    area = functools.partial(method, job, metric=question.metric, weighted=bool(weights))

    with contents.backend:
        if len({*formats}) > 1:
            contents, _ = _together(job, functools.partial(_widened, contents, format))
        if isinstance(contents, BinaryState):
            return question.settle(area(contents))
        if question.average == "micro":
            return question.settle(area(contents.pooled()))
        if question.average == "samples":
            return _over_rows(job, contents, question)
        assert options.width is not None
        if question.is_pairwise(options):
            result = _over_pairs(contents, options.width, area, question)
        else:
            result = question.average_columns(
                map(area, contents.column_states(range(options.width)))
            )
        return accumulator._exported(result)


def gather(job: Job, accumulator: Accumulator) -> Accumulator:
    snapshot, _ = _meet(job, accumulator, None)
    whole = accumulator._empty_twin()
    for source in range(job.size):  # one at a time, so that ``max_bytes`` bounds the memory
        arrays = job.broadcast_object(
            saved.encode(snapshot) if source == job.rank else None, source
        )
        whole._intake.absorb(saved.decode(arrays, f"Rank {source}"), accumulator._intake.origin)
    return whole


def _meet(
    job: Job, accumulator: Accumulator, question: Question | None
) -> tuple[Snapshot, list[Summary]]:
    def prepare() -> tuple[Snapshot, Summary]:
        if not isinstance(accumulator, Accumulator):
            raise TypeError(f"acc must be an Accumulator, not {type(accumulator).__name__}.")
        snapshot = accumulator._intake.sound_snapshot()
        if question:
            question.check(snapshot)
        summary = Summary(question, snapshot.options, snapshot.negative, None, True, None)
        if contents := snapshot.contents:
            with contents.backend:
                weight = contents.total_weight()
            summary = summary._replace(
                format=contents.format, is_exact=contents.is_exact, weight=weight
            )
        return snapshot, summary

    snapshot, summaries = _together(job, prepare)
    check_same_question([summary.question for summary in summaries])
    for summary in summaries:
        check_mergeable(summaries[0].options, summary.options, is_exact=False)
    Screen(summaries[0].options).negative_among([summary.negative for summary in summaries])
    return snapshot, summaries


def _together(job: Job, step: Callable[[], tuple[Result, Any]]) -> tuple[Result, list[Any]]:
    """Keep the first half of ``step()`` and share the second. If any rank fails, all raise."""
    failure = cause = shared = None
    try:
        kept, shared = step()
    except Exception as error:
        kinds = (kind for kind in (ValueError, TypeError, MemoryError) if isinstance(error, kind))
        failure, cause = (next(kinds, RuntimeError), str(error)), error
    failures, everyones = zip(*job.gather_objects((failure, shared)), strict=True)
    for rank, found in enumerate(failures):
        if found:
            raise found[0](f"On rank {rank}: {found[1]}") from cause
    return kept, list(everyones)


def _widened(
    contents: BinaryState | MatrixState, format: ScoreFormat
) -> tuple[BinaryState | MatrixState, None]:
    with widening(contents.format, format):
        return contents.widened(format), None


def _over_rows(job: Job, contents: MatrixState, question: Question) -> Any:
    """Each row is ranked alone, so only each rank's mean travels."""
    mean = weight = n_kept = 0.0
    if contents.rows:
        matrix = contents.ranked_rows()
        values, pos, neg = column_areas(matrix.transposed(), question.metric)
        values, weights = weigh_rows(matrix, values, pos + neg > 0)
        n_kept = float(np.count_nonzero(weights))
        counts = (weights > 0) & ~(np.isnan(values) & (question.undefined == "skip"))
        if counts.any():
            mean, weight = weighted_mean(values[counts], weights[counts]), weights[counts].sum()
    means, weights, kept = job.gather(np.array([mean, weight, n_kept])).T
    if not kept.any():
        raise NoRowsError
    fallback, undefined = question.fallback, question.undefined
    return average_values(means, weights, fallback, undefined, "ranks' rows", reduce=True)


def _over_pairs(
    contents: MatrixState, width: int, area: Callable[[BinaryState], Area], question: Question
) -> Any:
    check_pairs_over_ranks(width)
    pairs = list(itertools.permutations(range(width), 2))
    one_way, sizes = np.full((width, width), np.nan), np.zeros(width)
    for pair, state in zip(pairs, contents.pair_states(pairs), strict=True):
        one_way[pair], sizes[pair[0]], _ = area(state)
    if not sizes.any():
        raise NoRowsError
    return average_pairs((one_way + one_way.T) / 2, sizes, question.average, question.undefined)
