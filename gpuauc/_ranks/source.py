"""All ranks' rows together, as a `Source` of areas."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._metrics.averaging import weighted_mean
from gpuauc._metrics.metric import Area, Areas, Metric
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.matrix_state import MatrixState

MAX_PAIRWISE_CLASSES = 100


class AllRanks(NamedTuple):
    ranks: Ranks
    ours: MatrixState
    n_columns: int
    area: Callable[[BinaryState, Metric], Area]  # of a binary problem, given this rank's part

    def pooled_area(self, metric: Metric) -> Area:
        return self.area(self.ours.pooled(), metric)

    def column_areas(self, metric: Metric) -> Areas:
        columns = self.ours.column_states(range(self.n_columns))
        return Areas.of([self.area(column, metric) for column in columns])

    def row_areas(self, metric: Metric) -> tuple[Array, Array]:
        """Each row is ranked alone, so a rank sends two: its defined rows' mean, and a NaN."""
        values, weights = self.ours.row_areas(metric) if self.ours.rows else np.empty((2, 0))
        is_defined = (weights > 0) & ~np.isnan(values)
        mean = weighted_mean(values[is_defined], weights[is_defined]) if is_defined.any() else 0
        ours = [[mean, weights[is_defined].sum()], [np.nan, weights[~is_defined].sum()]]
        values, weights = self.ranks.gather(np.array(ours)).reshape(-1, 2).T
        return values, weights

    def pair_areas(self, metric: Metric) -> tuple[Array, Array]:
        if (n_classes := self.n_columns) > MAX_PAIRWISE_CLASSES:
            raise ValueError(
                f'Over ranks, multi_class="ovo" takes at most {MAX_PAIRWISE_CLASSES} classes, not '
                f"{n_classes}: each pair is an exchange. Use gather(acc).roc_auc()."
            )
        pairs = list(itertools.permutations(range(n_classes), 2))
        one_way, weights = np.full((n_classes, n_classes), np.nan), np.zeros(n_classes)
        for pair, state in zip(pairs, self.ours.pair_states(pairs), strict=True):
            one_way[pair], weights[pair[0]], _ = self.area(state, metric)
        return (one_way + one_way.T) / 2, weights
