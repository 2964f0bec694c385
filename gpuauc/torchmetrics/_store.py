"""What the ways of keeping a metric's rows have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from torch import Tensor

from gpuauc._backends.select import HOST
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.accumulator import Accumulator
from gpuauc._streams.matrix_state import MatrixState
from gpuauc._streams.options import Options
from gpuauc._streams.state import State

MAIN = "rows"

# Scores are logits if any lies outside this range: [0, 1], and the rounding of a mean or of 1 - p.
LOWEST_PROBABILITY, HIGHEST_PROBABILITY = -(2.0**-16), 1 + 2.0**-16


class Store:
    """Named accumulators. ``template`` has the options that the user gave, and never any rows."""

    torchmetrics_states: tuple[str, ...]  # under which torchmetrics saves the same rows

    def __init__(self, template: Accumulator, thresholds: Tensor | None = None) -> None:
        self.template, self.thresholds = template, thresholds
        self.options: Options = template._stream.options
        self._empty = self._empty_accumulators()
        self.accumulators = {name: each._empty_twin() for name, each in self._empty.items()}

    def _empty_accumulators(self) -> dict[str, Accumulator]:
        return {MAIN: self.template._empty_twin()}

    def add_torchmetrics_states(self, states: Mapping[str, Any]) -> None:
        """Add the rows of a metric of torchmetrics' own."""
        raise NotImplementedError

    def public_accumulator(self) -> Accumulator | None:
        """This rank's rows, for other questions than the metric's."""
        return self.accumulators[MAIN]

    def emptied(self) -> Self:
        twin = copy.copy(self)
        twin.accumulators = {name: each._empty_twin() for name, each in self._empty.items()}
        return twin

    def mapped(self, function: Callable[[Accumulator], Accumulator]) -> Self:
        twin = copy.copy(self)
        twin.accumulators = {name: function(each) for name, each in self.accumulators.items()}
        return twin

    def merge(self, other: Store) -> None:
        if type(other) is not type(self) or _listed(other.thresholds) != _listed(self.thresholds):
            raise ValueError(
                "These rows come from another kind of metric, or from one with other thresholds. "
                "Create both alike."
            )
        self._merge_accumulators(other.accumulators)

    def _merge_accumulators(self, others: Mapping[str, Accumulator]) -> None:
        for name, theirs in others.items():
            self.accumulators[name].merge(theirs)


def with_options(accumulator: Accumulator, **changes: Any) -> Accumulator:
    """An empty accumulator that differs from this one in some options."""
    stream = accumulator._stream
    return Accumulator(**stream.options._replace(**changes)._asdict(), device=stream.device)


def score_range(state: State) -> tuple[float, float] | None:
    """Of the rows that are kept, if there are any."""
    contents = state.contents
    if contents is None:
        return None
    with contents.backend:
        if isinstance(contents, MatrixState):
            if contents.rows and contents.rows.classes is not None:
                scores = contents.format.presentable(contents.rows.scores)
                return scores.min().item(), scores.max().item()
            contents = contents.pooled()
    try:
        return replace(state, contents=contents).evaluation(None, HOST)._score_range()
    except NoRowsError:
        return None


def _listed(thresholds: Tensor | None) -> list[float] | None:
    return None if thresholds is None else thresholds.tolist()
