"""The processes whose rows make up a result: this one alone, or all the ranks of a group."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from gpuauc import distributed
from gpuauc._grouped import GroupedScores
from gpuauc._metrics.averaging import Question
from gpuauc._metrics.metric import Metric
from gpuauc._ranks import agreement
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.accumulator import Accumulator


class Job(NamedTuple):
    is_distributed: bool = False
    group: Any = None

    def together(self) -> AbstractContextManager[list[Any]]:
        """If the block fails on any rank, all raise. Afterwards its list has every rank's items."""
        return agreement.together(Ranks(self.group)) if self.is_distributed else nullcontext([])

    def answer(self, accumulator: Accumulator, question: Question) -> Any:
        if self.is_distributed:
            return distributed._answer(accumulator, self.group, lambda: question)
        return accumulator._answer(question)

    def scores_by_group(self, accumulator: Accumulator, metric: Metric) -> GroupedScores:
        if self.is_distributed:
            return distributed._scores_by_group(accumulator, self.group, lambda: Question(metric))
        return accumulator._scores_by_group(metric)

    def gather(self, accumulator: Accumulator) -> Accumulator:
        return distributed.gather(accumulator, self.group) if self.is_distributed else accumulator


ALONE = Job()
