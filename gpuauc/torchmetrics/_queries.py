"""Rows by query, for the retrieval metric: their store, and a value for each query."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torchmetrics.utilities.data import dim_zero_cat

from gpuauc._backends.select import HOST
from gpuauc._grouped import GroupedScores
from gpuauc._metrics.metric import Metric
from gpuauc._ranking.tally import NoRowsError, rank
from gpuauc._streams.grouped_state import GroupedState
from gpuauc.torchmetrics._job import Job
from gpuauc.torchmetrics._store import MAIN, Store


class QueryStore(Store):
    torchmetrics_states = "indexes", "preds", "target"

    def update(self, preds: Any, target: Any, indexes: Any) -> None:
        self.accumulators[MAIN].update(target, preds, groups=indexes)

    def add_torchmetrics_states(self, states: Mapping[str, Any]) -> None:
        if len(states["preds"]):
            self.update(**{name: dim_zero_cat(states[name]) for name in self.torchmetrics_states})

    def scores(self, metric: Metric, top_k: int | None, job: Job) -> GroupedScores:
        """The values are of each query's ``top_k`` rows, but the counts are of all its rows."""
        if top_k is None:
            return job.scores_by_group(self.accumulators[MAIN], metric)
        whole = job.gather(self.accumulators[MAIN])._stream.sound_state().contents
        if not isinstance(whole, GroupedState):
            raise NoRowsError
        with whole.backend:
            scores = whole.scores(metric, HOST)
            return scores._replace(values=_top_rows(whole, top_k).scores(metric, HOST).values)


def _top_rows(state: GroupedState, top_k: int) -> GroupedState:
    """The rows with fewer than ``top_k`` above them, so that their order cannot break a tie."""
    if not (state.rows and state.keys):
        raise NoRowsError
    xp, numbering = state.backend.xp, state.keys.numbering(state.backend, dense=False)
    rows = replace(state.rows, segments=numbering.numbers, n_segments=numbering.count)
    tally = rank(rows, locate=True)
    above = xp.concatenate([xp.zeros(1, np.int64), (tally.tp + tally.fp)[:-1]])
    above[tally.starts[:-1]] = 0
    return state.taken(xp.flatnonzero((above < top_k)[tally.entry_of_row]))
