"""What the functions of `gpuauc.distributed` do with an accumulator, and by which method."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpuauc._backends.cpu import CPU
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.errors import TOO_HEAVY
from gpuauc._metrics.averaging import Question
from gpuauc._ranking.tally import NoRowsError
from gpuauc._ranks.agreement import Summary, format_of, meet, together
from gpuauc._ranks.collectives import Ranks
from gpuauc._ranks.groups import scores_over_ranks
from gpuauc._ranks.score_ranges import area_of_summed_histograms, area_over_ranks
from gpuauc._ranks.source import AllRanks
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.binary_state import BinaryState, joined
from gpuauc._streams.group_keys import common_key_dtype
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.matrix_store import joined_matrices
from gpuauc._streams.options import check_grouped
from gpuauc._streams.state import State, ranking

FEW_BYTES = 1 << 22  # on all ranks together; up to here, each collective costs more than ranking


def answer(ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question]) -> Any:
    with together(ranks):
        state, question = _state_of(accumulator), ask()
        pooled, options = state.pooled(), state.options
        summaries = meet(ranks, replace(state, contents=pooled), "answer", question)
        format = format_of(summaries)
        ours = pooled or (
            MatrixState(CPU, format, bool(options.softmax))
            if options.n_columns
            else BinaryState(CPU, format)
        )
        with ours.backend, ranking():
            ours = ours.widened(format)
            is_whole = all(summary.is_exact and not summary.is_split for summary in summaries)
            if is_whole and sum(summary.nbytes for summary in summaries) < FEW_BYTES:
                result = replace(state, contents=_all_rows(ranks, ours)).answer(question)
            else:
                result = _by_exchange(ranks, ours, summaries, question)
        return accumulator._exported(result)


def scores_by_group(
    ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question]
) -> GroupedScores:
    with together(ranks):
        state, question = _state_of(accumulator), ask()
        check_grouped(state.options)
        summaries = meet(ranks, state, "scores_by_group", question)
        if not (dtypes := [s.key_dtype for s in summaries if s.key_dtype is not None]):
            raise NoRowsError
        dtype, format = functools.reduce(common_key_dtype, dtypes), format_of(summaries)
        ours = state.contents or GroupedState(CPU, format)
        assert isinstance(ours, GroupedState)
        with ours.backend, ranking():
            ours = ours.widened(format).with_key_dtype(dtype)
            return scores_over_ranks(ranks, ours, question.metric, accumulator._stream.origin)


def gather(ranks: Ranks, accumulator: Accumulator) -> Accumulator:
    with together(ranks):
        state = _state_of(accumulator)
        meet(ranks, state, "gather", None)
        whole = accumulator._empty_twin()
        with (backend := state.contents.backend if state.contents else CPU):
            # One at a time, so that ``max_bytes`` bounds the memory.
            for theirs in ranks.broadcast_objects(backend, state):
                whole._stream.absorb(theirs, accumulator._stream.origin)
        return whole


def _state_of(accumulator: Accumulator) -> State:
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"acc must be an Accumulator, not {type(accumulator).__name__}.")
    return accumulator._stream.sound_state()


def _all_rows(ranks: Ranks, ours: BinaryState | MatrixState) -> BinaryState | MatrixState:
    """On the host, so that every rank rounds alike."""
    states = ranks.gather_results(ours.on(CPU))
    if isinstance(ours, BinaryState):
        return joined(states)
    pieces = [state.rows for state in states if state.rows]
    return replace(ours, backend=CPU, rows=joined_matrices(pieces) if pieces else None)


def _by_exchange(
    ranks: Ranks, ours: BinaryState | MatrixState, summaries: list[Summary], question: Question
) -> Any:
    options = summaries[0].options
    weights = [summary.weight for summary in summaries if summary.weight is not None]
    copies = options.n_columns or 1 if question.average == "micro" else 1
    if math.isinf(2.0001 * copies * sum(weights)):  # with a margin for each rank's own rounding
        raise ValueError(TOO_HEAVY)
    is_histogram = (
        ours.format.bits == 16 and not options.n_columns and all(s.is_exact for s in summaries)
    )
    method = area_of_summed_histograms if is_histogram else area_over_ranks
    area = functools.partial(method, ranks, weighted=bool(weights))
    if isinstance(ours, BinaryState):
        return question.metric.value(area(ours, question.metric))
    nbytes, is_split = sum(s.nbytes for s in summaries), any(s.is_split for s in summaries)
    source = AllRanks(ranks, ours, options.n_columns or 0, nbytes, is_split, area)
    return question.answer(source, options.task)
