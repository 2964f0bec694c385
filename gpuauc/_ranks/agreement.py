"""Make all ranks agree on what they will do, and fail together if any of them cannot.

The ranks first tell each other what they hold and what they were asked. After that every rank takes
the same branches, since each depends only on values that all have.
"""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuauc._backends.keys import ScoreFormat
from gpuauc._inputs.labels import negative_among
from gpuauc._metrics.averaging import Question
from gpuauc._ranking.tally import NoRowsError
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.group_keys import KeyDtype
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.options import Options, check_mergeable
from gpuauc._streams.state import State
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


def meet(ranks: Ranks, state: State, function: str, question: Question | None) -> list[Summary]:
    """Every rank's summary, if they all go together."""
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


def format_of(summaries: list[Summary]) -> ScoreFormat:
    if not (formats := [summary.format for summary in summaries if summary.format]):
        raise NoRowsError
    return functools.reduce(common_format, formats)
