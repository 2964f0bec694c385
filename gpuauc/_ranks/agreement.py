"""Make all ranks agree before any rows move, so that none is ever left waiting.

Whatever can fail on one rank alone is tried first, and its outcome is shared. After that every rank
takes the same branches, since each depends only on values that all have.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import ScoreFormat
from gpuauc._inputs.errors import TOO_HEAVY
from gpuauc._inputs.labels import negative_among
from gpuauc._metrics.averaging import Question
from gpuauc._ranking.tally import NoRowsError
from gpuauc._ranks.collectives import Ranks
from gpuauc._ranks.score_ranges import area_of_summed_histograms, area_over_ranks
from gpuauc._ranks.source import AllRanks
from gpuauc._streams import file_format
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options, check_mergeable
from gpuauc._streams.state import State
from gpuauc._streams.widening import (
    common_format,
)


class Summary(NamedTuple):
    """What the ranks tell each other first."""

    question: tuple[Any, ...] | None
    options: Options
    negative: Any
    format: ScoreFormat | None = None
    is_exact: bool = True
    weight: float | None = None  # in all, if any row has one


def answer(ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question]) -> Any:
    state, summaries = _meet(ranks, accumulator, ask)
    question, options = ask(), state.options
    if not (formats := {summary.format: None for summary in summaries if summary.format}):
        raise NoRowsError
    format = functools.reduce(common_format, formats)
    contents = state.contents or (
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

    with contents.backend:
        if len(formats) > 1:
            with together(ranks):
                contents = contents.widened(format)
        if isinstance(contents, BinaryState):
            return question.metric.value(area(contents, question.metric))
        source = AllRanks(ranks, contents, options.n_columns or 0, area)
        return accumulator._exported(question.answer(source, options.task))


def gather(ranks: Ranks, accumulator: Accumulator) -> Accumulator:
    state, _ = _meet(ranks, accumulator, None)
    whole = accumulator._empty_twin()
    for source in range(ranks.size):  # one at a time, so that ``max_bytes`` bounds the memory
        ours = file_format.encode(state) if source == ranks.rank else None
        theirs = file_format.decode(ranks.broadcast_object(ours, source), f"Rank {source}")
        whole._stream.absorb(theirs, accumulator._stream.origin)
    return whole


@contextlib.contextmanager
def together(ranks: Ranks) -> Iterator[list[Any]]:
    """If the block fails on any rank, all raise.

    It may put one value in the list that it is given. Afterwards the list holds every rank's.
    """
    shared: list[Any] = []
    failure = cause = None
    try:
        yield shared
    except Exception as error:
        kinds = (kind for kind in (ValueError, TypeError, MemoryError) if isinstance(error, kind))
        failure, cause = (next(kinds, RuntimeError), str(error)), error
    outcomes = ranks.gather_objects((failure, shared))
    for number, (found, _) in enumerate(outcomes):
        if found:
            raise found[0](f"On rank {number}: {found[1]}") from cause
    shared[:] = [value for _, values in outcomes for value in values]


def _meet(
    ranks: Ranks, accumulator: Accumulator, ask: Callable[[], Question] | None
) -> tuple[State, list[Summary]]:
    with together(ranks) as summaries:
        if not isinstance(accumulator, Accumulator):
            raise TypeError(f"acc must be an Accumulator, not {type(accumulator).__name__}.")
        state = accumulator._stream.sound_state()
        summaries.append(_summary(state, ask() if ask else None))
    first = summaries[0]
    for number, summary in enumerate(summaries):
        if summary.question != first.question:
            raise ValueError(
                f"Ranks 0 and {number} differ in the function called or in its keywords. "
                "Make the same call on every rank."
            )
        check_mergeable(first.options, summary.options, is_exact=False)
    negatives = [summary.negative for summary in summaries]
    negative_among(negatives, first.options.pos_label, first.options.task)
    return state, summaries


def _summary(state: State, question: Question | None) -> Summary:
    asked = None
    if question:
        state.check(question)
        metric = question.metric
        asked = (
            metric.name,
            metric.parameters,
            question.average,
            question.undefined,
            question.multi_class,
        )
    summary = Summary(asked, state.options, state.negative)
    if not (contents := state.contents):
        return summary
    with contents.backend:
        weight = contents.total_weight()
    return summary._replace(format=contents.format, is_exact=contents.is_exact, weight=weight)
