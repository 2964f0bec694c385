"""Make all ranks agree on what they will do, and fail together if any of them cannot.

The ranks first tell each other what they hold and what they were asked. After that every rank takes
the same branches, since each depends only on values that all have.
"""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import ScoreFormat
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.errors import TOO_HEAVY
from gpuauc._inputs.labels import negative_among
from gpuauc._metrics.averaging import Question
from gpuauc._ranking.tally import NoRowsError
from gpuauc._ranks.collectives import Ranks
from gpuauc._ranks.groups import scores_over_ranks
from gpuauc._ranks.score_ranges import area_of_summed_histograms, area_over_ranks
from gpuauc._ranks.source import AllRanks
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.group_keys import KeyDtype, common_key_dtype
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, check_mergeable
from gpuauc._streams.state import State, ranking
from gpuauc._streams.widening import common_format


class Summary(NamedTuple):
    """What the ranks tell each other first."""

    call: tuple[Any, ...]  # the function and its keywords
    options: Options
    negative: Any
    format: ScoreFormat | None = None
    nbytes: int = 0
    is_exact: bool = True
    is_split: bool = False
    weight: float | None = None  # in all, if any row has one
    key_dtype: KeyDtype | None = None


@contextlib.contextmanager
def together(ranks: Ranks) -> Iterator[list[Any]]:
    """If the block fails on any rank, all raise. It may use the collectives of ``ranks``.

    It may put values in the list that it is given. Afterwards the list holds every rank's.
    """
    shared: list[Any] = []
    try:
        yield shared
    except Exception as error:
        if isinstance(error, MemoryError):  # free the scratch, since telling takes a little memory
            traceback.clear_frames(error.__traceback__)
        ranks.report(error)
        raise
    shared[:] = ranks.check_in(shared)


def answer(ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question]) -> Any:
    with together(ranks):
        state, question = _state_of(accumulator), ask()
        pooled = state.pooled()
        summaries = _meet(ranks, replace(state, contents=pooled), "answer", question)
        options, format = state.options, _format_of(summaries)
        contents = pooled or (
            MatrixState(CPU, format, bool(options.softmax))
            if options.n_columns
            else BinaryState(CPU, format)
        )
        weights = [summary.weight for summary in summaries if summary.weight is not None]
        copies = options.n_columns or 1 if question.average == "micro" else 1
        if math.isinf(2.0001 * copies * sum(weights)):  # with a margin for each rank's own rounding
            raise ValueError(TOO_HEAVY)
        is_histogram = (
            format.bits == 16 and not options.n_columns and all(s.is_exact for s in summaries)
        )
        method = area_of_summed_histograms if is_histogram else area_over_ranks
        area = functools.partial(method, ranks, weighted=bool(weights))

        with contents.backend, ranking():
            contents = contents.widened(format)
            if isinstance(contents, BinaryState):
                return question.metric.value(area(contents, question.metric))
            nbytes, is_split = sum(s.nbytes for s in summaries), any(s.is_split for s in summaries)
            source = AllRanks(ranks, contents, options.n_columns or 0, nbytes, is_split, area)
            return accumulator._exported(question.answer(source, options.task))


def scores_by_group(
    ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question]
) -> GroupedScores:
    with together(ranks):
        state, question = _state_of(accumulator), ask()
        state.check_grouped()
        summaries = _meet(ranks, state, "scores_by_group", question)
        if not (dtypes := [s.key_dtype for s in summaries if s.key_dtype is not None]):
            raise NoRowsError
        dtype, format = functools.reduce(common_key_dtype, dtypes), _format_of(summaries)
        ours = state.contents or GroupedState(CPU, format)
        assert isinstance(ours, GroupedState)
        with ours.backend, ranking():
            ours = ours.widened(format).with_key_dtype(dtype)
            return scores_over_ranks(ranks, ours, question.metric, accumulator._stream.origin)


def gather(ranks: Ranks, accumulator: Accumulator) -> Accumulator:
    with together(ranks):
        state = _state_of(accumulator)
        _meet(ranks, state, "gather", None)
        whole, backend = (
            accumulator._empty_twin(),
            state.contents.backend if state.contents else CPU,
        )
        with backend:
            # One at a time, so that ``max_bytes`` bounds the memory.
            for theirs in ranks.broadcast_objects(backend, state):
                whole._stream.absorb(theirs, accumulator._stream.origin)
        return whole


def _state_of(accumulator: Accumulator) -> State:
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"acc must be an Accumulator, not {type(accumulator).__name__}.")
    return accumulator._stream.sound_state()


def _meet(ranks: Ranks, state: State, function: str, question: Question | None) -> list[Summary]:
    summaries = ranks.gather_objects(_summary(state, function, question))
    first = summaries[0]
    for number, summary in enumerate(summaries):
        if summary.call != first.call:
            raise ValueError(
                f"Ranks 0 and {number} differ in the function called or in its keywords. "
                "Make the same call on every rank."
            )
        check_mergeable(first.options, summary.options, is_exact=False)
    negatives = [summary.negative for summary in summaries]
    negative_among(negatives, first.options.pos_label, first.options.task)
    return summaries


def _summary(state: State, function: str, question: Question | None) -> Summary:
    call: tuple[Any, ...] = (function,)
    if question:
        state.check(question)
        call += question.metric.name, question.metric.parameters
        call += question.average, question.undefined, question.multi_class
    summary = Summary(call, state.options, state.negative)
    if not (contents := state.contents):
        return summary
    summary = summary._replace(format=contents.format, nbytes=contents.nbytes)
    if isinstance(contents, GroupedState):
        return summary._replace(key_dtype=contents.keys.dtype if contents.keys else None)
    with contents.backend:
        weight = contents.total_weight()
    return summary._replace(is_exact=contents.is_exact, is_split=state.is_split, weight=weight)


def _format_of(summaries: list[Summary]) -> ScoreFormat:
    if not (formats := [summary.format for summary in summaries if summary.format]):
        raise NoRowsError
    return functools.reduce(common_format, formats)
